"""Adding nodes that are like a pool's, and giving new nodes their daemons."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from itertools import count, cycle, islice

from kubesched.cluster.memory._cluster import merge
from kubesched.config._errors import some
from kubesched.objects import Manifest, Node, Pod
from kubesched.simulation import _kinds
from kubesched.simulation._kinds import CSINode, CSIStorageCapacity, ResourceSlice
from kubesched.simulation._problems import RefusedError, label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import Pods, is_node_local, subject_of, workload_of
from kubesched.simulation.controllers._successors import copy_of, is_daemon, pin
from kubesched.simulation.controllers._workloads.daemon_set import DaemonSet, target_of
from kubesched.simulation.input._source import Source
from kubesched.simulation.volumes._provisioner import HOSTNAME
from kubesched.state.cache._node_table import zone_of

# The keys of taints that describe one node's current state, or that stay only until it has started up.
TRANSIENT_TAINT = re.compile(
    r"^(node\.kubernetes\.io/|node\.cloudprovider\.kubernetes\.io/|karpenter\.sh/(disrupt|unregistered)"
    r"|(startup|status|ignore)-taint\.cluster-autoscaler\.kubernetes\.io/|readiness\.k8s\.io/"
    r"|ToBeDeletedBy|DeletionCandidateOf)|(not-?ready|uninitialized|startup)$"
)
_TYPE = "node.kubernetes.io/instance-type"
_NAMES_A_NODE = re.compile(r"(host|node)[-_]?(name|id)?$", re.IGNORECASE)  # Matches label keys.


async def add_nodes(
    box: Sandbox, controllers: Controllers, pools: Sequence[tuple[Sequence[Node], int]]
) -> None:
    """Add so many nodes to each pool. They, and the nodes that are manifests, get their DaemonSets' pods."""
    written = [node for node in box.nodes if box.applier.is_new(Node, node.name, "")]
    new_names = {node.name for node in written}
    daemon_sets = _daemon_sets(box, controllers, new_names) if pools or written else []
    # The pods of DaemonSets that are not in the input, and static pods, can only be copied.
    copied = defaultdict(list)
    for pod in box.pods if pools or written else ():
        stays = not (pod.finished or pod.uid in controllers.deleted_pods)
        if stays and is_node_local(pod) and workload_of(pod) not in controllers.workloads:
            copied[target_of(pod)].append(pod)
    described = [pool[0] for pool, number in pools if number and not box.cluster.get(Node, pool[0].name)]
    _name_missing_daemon_sets(box, [*written, *described], copied)
    shares = [share for pool, number in pools for share in _shares(pool, number)]
    per_node = [
        len(copied[model.name]) + sum(each.runs_on(model) for each in daemon_sets) for model, _ in shares
    ]
    controllers.check_size(sum(pods * number for pods, (_, number) in zip(per_node, shares, strict=True)))
    for model, number in shares:
        own_names = {model.name, model.labels.get(HOSTNAME, model.name)}
        objects = list(_node_objects(box, model, own_names))
        names = (f"{model.name}-new-{serial}" for serial in count(1))
        for name in islice((each for each in names if not box.cluster.get(Node, each)), number):
            new_names.add(name)
            for original in objects:
                box.cluster.put(_for_node(original, own_names, name))
            for pod in copied[model.name]:
                _copy_to(name, pod, controllers.pods)
    await box.catch_up()


def _shares(pool: Sequence[Node], number: int) -> list[tuple[Node, int]]:
    """A model from each of the pool's zones, with its share. What is left over goes to the smallest zones."""
    zones = defaultdict(list)
    for node in pool:
        zones[zone_of(node)].append(node)
    ordered = sorted(zones, key=lambda zone: (len(zones[zone]), zone))
    models = [min(zones[zone], key=lambda node: (is_unwell(node), len(node.spec.taints))) for zone in ordered]
    turns = Counter(islice(cycle(range(len(models))), number))
    return [(_healed(models[index], pool), share) for index, share in turns.items()]


def is_unwell(node: Node) -> bool:
    unready = any(each.type == "Ready" and each.status != "True" for each in node.status.conditions)
    return unready or any(
        TRANSIENT_TAINT.search(each.key) and "unschedulable" not in each.key for each in node.spec.taints
    )


def _healed(model: Node, pool: Sequence[Node]) -> Node:
    """A node that is still starting up may lack devices, and have taints that no list could foresee."""
    peers = (
        each for each in pool if not is_unwell(each) and each.labels.get(_TYPE) == model.labels.get(_TYPE)
    )
    if not is_unwell(model) or not (peer := next(peers, None)):
        return model
    healthy = peer.manifest()
    return Node.from_manifest(
        {**model.manifest(), "spec": healthy.get("spec", {}), "status": healthy["status"]}
    )


def _daemon_sets(box: Sandbox, controllers: Controllers, new_names: set[str]) -> list[DaemonSet]:
    """All of them. Those that only a live cluster has now act too, on the new nodes alone."""
    for manifest in box.read(_kinds.DaemonSet):
        source = Source("the cluster", manifest)
        if source.key not in controllers.workloads and "deletionTimestamp" not in manifest["metadata"]:
            with source.naming_errors():
                controllers.workloads[source.key] = adopted = DaemonSet(source, controllers.pods)
            adopted.only_on = new_names
    found = [each for each in controllers.workloads.values() if isinstance(each, DaemonSet)]
    for each in found:
        each.acts_on_new_nodes = True
    return found


def _name_missing_daemon_sets(box: Sandbox, written: Sequence[Node], copied: dict[str, list[Pod]]) -> None:
    if bare := [node.name for node in written if node.name not in copied]:
        pods = (pod for own in copied.values() for pod in own if is_daemon(pod))
        for key in dict.fromkeys(
            subject_of(pod) for pod in pods if not box.applier.is_new(Pod, pod.name, pod.namespace)
        ):
            text = (
                f"{label(*key)} is not in the input, so whether it has a pod for {some(bare)} is not known."
            )
            box.problems.add("missing-object", label(*key), text)


def _copy_to(node_name: str, pod: Pod, pods: Pods) -> None:
    if is_daemon(pod):
        pin(copy := copy_of(pod, pods.name_like(pod)), node_name)
    else:
        copy = copy_of(pod, f"{pod.name.removesuffix(f'-{pod.node_name}')}-{node_name}")
        copy["spec"]["nodeName"] = node_name
    try:
        pods.create(copy, like=pod, devices=pods.claims.device_templates(pod))
    except RefusedError as refusal:
        name = label(*subject_of(pod))
        pods.box.problems.add(
            refusal.code, name, f"{name}: its pods for new nodes would be refused: {refusal}."
        )


def _node_objects(box: Sandbox, model: Node, own_names: set[str]) -> Iterator[Manifest]:
    """The node as it would be on joining, then its CSINode, ResourceSlices and storage capacities."""
    node = model.manifest()
    taints = [
        each for each in node.get("spec", {}).get("taints", ()) if not TRANSIENT_TAINT.search(each["key"])
    ]
    status = {key: value for key, value in node["status"].items() if key in ("capacity", "allocatable")}
    yield {**node, "spec": {"taints": taints}, "status": status}
    if csi_node := box.cluster.get(CSINode, model.name):
        yield csi_node
    yield from (each for each in box.cluster.all(ResourceSlice) if each["spec"].get("nodeName") == model.name)
    for pool in box.cluster.all(CSIStorageCapacity):
        if not own_names.isdisjoint(pool.get("nodeTopology", {}).get("matchLabels", {}).values()):
            yield pool


def _for_node(original: Manifest, own_names: set[str], name: str) -> Manifest:
    """Copy an object for the new node, replacing the old node's name in labels and device pools."""
    metadata = {
        key: value
        for key, value in original["metadata"].items()
        if key in ("name", "namespace", "labels", "annotations")
    }
    copy = {**original, "metadata": metadata}
    if original["kind"] in (Node.kind, CSINode.kind):
        metadata["name"] = name
    else:
        metadata["name"] = f"{name}-{metadata['name']}"
    if "labels" in metadata:
        metadata["labels"] = _renamed(metadata["labels"], own_names, name)
    if original["kind"] == CSIStorageCapacity.kind:
        labels = _renamed(original["nodeTopology"]["matchLabels"], own_names, name)
        copy["nodeTopology"] = {**original["nodeTopology"], "matchLabels": labels}
    elif original["kind"] == ResourceSlice.kind:
        pool = {"name": f"{name}/{original['spec']['pool']['name']}"}
        copy["spec"] = merge(original["spec"], {"nodeName": name, "pool": pool})
    return copy


def _renamed(labels: dict[str, str], own_names: set[str], name: str) -> dict[str, str]:
    return {
        key: name if value in own_names and _NAMES_A_NODE.search(key) else value
        for key, value in labels.items()
    }
