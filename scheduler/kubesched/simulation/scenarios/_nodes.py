"""Draining nodes, and adding more like one that is there."""

import re
from collections.abc import Iterator, Sequence
from itertools import count, islice

import msgspec

from kubesched.cluster.memory._cluster import merge
from kubesched.config._errors import InputError, suggestion
from kubesched.objects import LabelSelector, Manifest, Node, Pod, PodSelector, Requirement, Selector
from kubesched.simulation._kinds import CSINode, CSIStorageCapacity, PodDisruptionBudget, ResourceSlice
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import copy_of, is_daemon, is_mirror, pin, workload_of
from kubesched.simulation.controllers._provisioner import HOSTNAME

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
# They tell of the state that one node is in, and not of what such nodes are like.
_PASSING_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/disrupt",
    "ToBeDeletedBy",
    "DeletionCandidateOf",
)
_NAMES_A_NODE = re.compile(r"(host|node)[-_]?(name|id)?$", re.IGNORECASE)  # As the key of a label.
_REQUIREMENT = re.compile(
    r"\s*(?P<absent>!)?\s*(?P<key>[\w./-]+)\s*"
    r"(?:(?P<sign>==?|!=)\s*(?P<value>[\w.-]*)|\s(?P<word>in|notin)\s*\((?P<values>[\w.,\s-]*)\))?\s*(?:,|$)"
)


def find_nodes(box: Sandbox, wanted: str) -> list[Node]:
    """By name, or by a label selector as kubectl takes it."""
    nodes = [node for node in box.nodes if node.name == wanted.removeprefix("node/")]
    if not nodes and (selector := _selector(wanted)):
        nodes = [node for node in box.nodes if selector.matches(node.labels)]
    if not nodes:
        hint = suggestion(wanted, (node.name for node in box.nodes))
        raise InputError(f"no node has the name or the labels {wanted!r}{hint}")
    return nodes


def drain(box: Sandbox, controllers: Controllers, nodes: Sequence[Node]) -> None:
    """Cordon them all, and then evict what `kubectl drain --ignore-daemonsets` would."""
    for node in nodes:
        manifest = node.manifest()
        taints = [each for each in _taints(manifest) if each["key"] != _CORDON["key"]]
        box.cluster.put(merge(manifest, {"spec": {"unschedulable": True, "taints": [*taints, _CORDON]}}))
    names = {node.name for node in nodes}
    evicted = [
        pod for pod in box.pods if pod.node_name in names and not (pod.finished or _belongs_to_node(pod))
    ]
    for pod in evicted:
        controllers.evict(pod, "drained", even_bare=True)
    if bare := [pod.key for pod in evicted if not pod.controller]:
        others = f" and {len(bare) - 1} more" if len(bare) > 1 else ""
        box.note(f"No controller would make {bare[0]}{others} again, so a real drain needs --force.")
    for name in _spent_budgets(box, evicted):
        box.note(f"The PodDisruptionBudget {name} allows no eviction now, and would block the drain.")


def _spent_budgets(box: Sandbox, evicted: Sequence[Pod]) -> Iterator[str]:
    for budget in box.cluster.all(PodDisruptionBudget):
        namespace, status = budget["metadata"]["namespace"], budget.get("status", {})
        if status.get("expectedPods") and not status.get("disruptionsAllowed"):
            labels = msgspec.convert(budget.get("spec", {}).get("selector"), LabelSelector | None)
            if any(map(PodSelector(Selector.compile(labels), frozenset({namespace})).matches, evicted)):
                yield f"{namespace}/{budget['metadata']['name']}"


def add_nodes(box: Sandbox, controllers: Controllers, model: Node, number: int) -> None:
    """Empty and healthy copies, with what belongs to a node: drivers, devices, daemons and static pods."""
    cluster, pods = box.cluster, controllers.pods
    own_names = {model.name, model.labels.get(HOSTNAME, model.name)}
    parts = list(_parts(box, model, own_names))
    residents = [
        pod
        for pod in box.pods
        if pod.node_name == model.name and _belongs_to_node(pod) and not pod.finished
        if workload_of(pod) not in controllers.workloads  # Such a DaemonSet makes its own.
    ]
    names = (f"{model.name}-new-{serial}" for serial in count(1))
    for name in islice((each for each in names if not cluster.get(Node, each)), number):
        for part in parts:
            cluster.put(_for_node(part, own_names, name))
        for pod in residents:
            if is_daemon(pod):
                pin(copy := copy_of(pod, pods.name_like(pod)), name)
            else:
                copy = copy_of(pod, f"{pod.name.removesuffix(f'-{model.name}')}-{name}")
                copy["spec"]["nodeName"] = name
            pods.create(copy, like=pod, devices=pods.claims.device_templates(pod))


def _parts(box: Sandbox, model: Node, own_names: set[str]) -> Iterator[Manifest]:
    """The node as it would join the cluster, and the objects that are about it alone."""
    node = model.manifest()
    taints = [each for each in _taints(node) if not each["key"].startswith(_PASSING_TAINTS)]
    status = {key: value for key, value in node["status"].items() if key in ("capacity", "allocatable")}
    yield {**node, "spec": {"taints": taints}, "status": status}
    if csi_node := box.cluster.get(CSINode, model.name):
        yield csi_node
    yield from (each for each in box.cluster.all(ResourceSlice) if each["spec"].get("nodeName") == model.name)
    for pool in box.cluster.all(CSIStorageCapacity):
        if not own_names.isdisjoint(pool.get("nodeTopology", {}).get("matchLabels", {}).values()):
            yield pool


def _taints(node: Manifest) -> list[Manifest]:
    return list(node.get("spec", {}).get("taints", ()))


def _belongs_to_node(pod: Pod) -> bool:
    return is_daemon(pod) or is_mirror(pod)


def _for_node(part: Manifest, own_names: set[str], name: str) -> Manifest:
    """A copy for the new node. A label or a device pool that has the old one's name gets the new one's."""
    metadata = {
        key: value
        for key, value in part["metadata"].items()
        if key in ("name", "namespace", "labels", "annotations")
    }
    copy = {**part, "metadata": metadata}
    if part["kind"] in (Node.kind, CSINode.kind):
        metadata["name"] = name
    else:
        metadata["name"] = f"{name}-{metadata['name']}"
    if "labels" in metadata:
        metadata["labels"] = _renamed(metadata["labels"], own_names, name)
    if part["kind"] == CSIStorageCapacity.kind:
        labels = _renamed(part["nodeTopology"]["matchLabels"], own_names, name)
        copy["nodeTopology"] = {**part["nodeTopology"], "matchLabels": labels}
    elif part["kind"] == ResourceSlice.kind:
        pool = {"name": f"{name}/{part['spec']['pool']['name']}"}
        copy["spec"] = merge(part["spec"], {"nodeName": name, "pool": pool})
    return copy


def _renamed(labels: dict[str, str], own_names: set[str], name: str) -> dict[str, str]:
    return {
        key: name if value in own_names and _NAMES_A_NODE.search(key) else value
        for key, value in labels.items()
    }


def _selector(text: str) -> Selector | None:
    requirements, end = [], 0
    while end < len(text) and (match := _REQUIREMENT.match(text, end)):
        key, end = match["key"], match.end()
        if match["sign"] or match["word"]:
            values = [match["value"]] if match["sign"] else match["values"].split(",")
            negated = match["sign"] == "!=" or match["word"] == "notin"
            if match["absent"]:
                return None
            requirements.append(Requirement(key, "NotIn" if negated else "In", tuple(map(str.strip, values))))
        else:
            requirements.append(Requirement(key, "DoesNotExist" if match["absent"] else "Exists"))
    return Selector(tuple(requirements)) if requirements and end == len(text) else None
