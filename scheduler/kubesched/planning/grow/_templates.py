"""The kinds of node that `grow` may add."""

from collections import defaultdict
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from kubesched.objects import Node, Pod
from kubesched.planning._prices import instance_type
from kubesched.simulation._lookup import find_nodes
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.input._manifests import Source
from kubesched.simulation.scenarios._new_nodes import TRANSIENT_TAINT, is_unwell
from kubesched.simulation.volumes._provisioner import HOSTNAME
from kubesched.state.cache._node_table import zone_of


class Template(NamedTuple):
    node: Node
    like: str | Node
    """As a `Scenario` takes it."""


def templates(box: Sandbox, like: Sequence[str | Source], pods: Iterable[Pod]) -> list[Template]:
    """One for each manifest, and for each kind of node that a name or selector finds, the rarest first.

    Nodes are of one kind if they have the same zone, type and taints, and these pods select them alike.
    """
    keys, kinds = _selected_labels(pods), defaultdict(list)
    found = {node.name: node for each in like if isinstance(each, str) for node in find_nodes(box, each)}
    for node in found.values():
        taints = frozenset(each for each in node.spec.taints if not TRANSIENT_TAINT.search(each.key))
        size = (
            instance_type(node),
            node.status.allocatable["cpu"],
            round(node.status.allocatable["memory"] / 2**30),
        )
        devices = frozenset(each for each in node.status.allocatable.items() if "/" in each[0] and each[1])
        kinds[zone_of(node), size, devices, taints, tuple(map(node.labels.get, keys))].append(node)
    ordered = sorted(kinds.values(), key=lambda nodes: (len(nodes), zone_of(nodes[0])))
    models = [min(nodes, key=lambda node: (is_unwell(node), len(node.spec.taints))) for nodes in ordered]
    described = [_described(each) for each in like if isinstance(each, Source)]
    for source, node in zip((each for each in like if isinstance(each, Source)), described, strict=True):
        if sum(node.name == each.name for each in (*models, *described)) > 1:
            raise source.error("another node to copy has this name")
    return [*(Template(node, node.name) for node in models), *(Template(node, node) for node in described)]


def _described(source: Source) -> Node:
    if source.kind != Node.kind:
        raise source.error("only a Node can be copied")
    with source.naming_errors():
        manifest = source.copy().manifest
        status = manifest.setdefault("status", {})
        if not status.setdefault("allocatable", status.get("capacity", {})):
            raise ValueError("status.allocatable is missing")
        manifest["metadata"].setdefault("labels", {})[HOSTNAME] = source.name
        return Node.from_manifest(manifest)


def _selected_labels(pods: Iterable[Pod]) -> Set[str]:
    keys = set[str]()
    for spec in (pod.spec for pod in pods):
        required = spec.affinity.node_affinity.required
        keys |= {each.key for term in (required.terms if required else ()) for each in term.match_expressions}
        keys |= spec.node_selector.keys() | {each.topology_key for each in spec.topology_spread_constraints}
    return keys - {HOSTNAME}
