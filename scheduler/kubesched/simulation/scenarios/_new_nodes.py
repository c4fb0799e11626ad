"""Adding nodes that are like an existing one."""

import re
from collections.abc import Iterator
from itertools import count, islice

from kubesched.cluster.memory._cluster import merge
from kubesched.objects import Manifest, Node
from kubesched.simulation._kinds import CSINode, CSIStorageCapacity, ResourceSlice
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import copy_of, is_daemon, is_node_local, pin, workload_of
from kubesched.simulation.volumes._provisioner import HOSTNAME

# Taints that describe one node's current state. New nodes do not inherit them.
_TRANSIENT_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/disrupt",
    "ToBeDeletedBy",
    "DeletionCandidateOf",
)
_NAMES_A_NODE = re.compile(r"(host|node)[-_]?(name|id)?$", re.IGNORECASE)  # Matches label keys.


def add_nodes(box: Sandbox, controllers: Controllers, model: Node, number: int) -> None:
    """Add healthy copies of `model`, with its CSI drivers, devices, DaemonSet pods and static pods."""
    cluster, pods = box.cluster, controllers.pods
    own_names = {model.name, model.labels.get(HOSTNAME, model.name)}
    objects = list(_node_objects(box, model, own_names))
    node_pods = [
        pod
        for pod in box.pods
        if pod.node_name == model.name and is_node_local(pod) and not pod.finished
        if workload_of(pod) not in controllers.workloads  # A DaemonSet in the files creates its own pods.
    ]
    names = (f"{model.name}-new-{serial}" for serial in count(1))
    for name in islice((each for each in names if not cluster.get(Node, each)), number):
        for original in objects:
            cluster.put(_for_node(original, own_names, name))
        for pod in node_pods:
            if is_daemon(pod):
                pin(copy := copy_of(pod, pods.name_like(pod)), name)
            else:
                copy = copy_of(pod, f"{pod.name.removesuffix(f'-{model.name}')}-{name}")
                copy["spec"]["nodeName"] = name
            pods.create(copy, like=pod, devices=pods.claims.device_templates(pod))


def _node_objects(box: Sandbox, model: Node, own_names: set[str]) -> Iterator[Manifest]:
    """The node as it would be on joining, then its CSINode, ResourceSlices and storage capacities."""
    node = model.manifest()
    taints = [
        each
        for each in node.get("spec", {}).get("taints", ())
        if not each["key"].startswith(_TRANSIENT_TAINTS)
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
