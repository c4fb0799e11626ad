"""The objections of TaintToleration and NodeUnschedulable."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from itertools import chain

import msgspec
import numpy as np

from kubesched import Node, Nodes, Objection, Pod, Remedy
from kubesched.objects import Manifest, Taint

CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
CORDONED = "cordoned"
"""A cordon is both a field and a taint. Both plugins use this text, so `explain` reports it once."""

_MAX_TAINTS, _MAX_TAINTS_OF_ONE_NODE = 5, 10
_CONDITIONS = {
    "node.kubernetes.io/not-ready": "not ready",
    "node.kubernetes.io/unreachable": "unreachable",
    "node.kubernetes.io/memory-pressure": "under memory pressure",
    "node.kubernetes.io/disk-pressure": "under disk pressure",
    "node.kubernetes.io/pid-pressure": "under PID pressure",
    "node.kubernetes.io/network-unavailable": "without a network",
    "node.kubernetes.io/out-of-service": "out of service",
    "node.cloudprovider.kubernetes.io/uninitialized": "not initialized",
}
"""Taints that say what is wrong with a node. To tolerate them would be bad advice."""


def taint_objections(
    pod: Pod, nodes: Nodes, untolerated: Callable[[Node], list[Taint]]
) -> Iterator[Objection]:
    groups: defaultdict[Taint, dict[int, None]] = defaultdict(dict)
    for position, node in enumerate(nodes):
        for taint in untolerated(node.node):
            # A condition comes as a NoSchedule and a NoExecute taint at once.
            groups[Taint(taint.key, "NoSchedule") if taint.key in _CONDITIONS else taint][position] = None
    taints = sorted(groups, key=lambda each: (each != CORDON, -len(groups[each])))
    named = min(len(taints), _MAX_TAINTS_OF_ONE_NODE)
    if len(nodes) > 1 and named > _MAX_TAINTS:
        named = sum(each == CORDON or len(groups[each]) > 1 for each in taints[: _MAX_TAINTS - 1])
    for taint in taints[:named]:
        text, remedy = _describe(pod, taint, nodes[next(iter(groups[taint]))].node)
        code = "cordoned" if taint == CORDON else "node-condition" if taint.key in _CONDITIONS else "taint"
        yield Objection(
            text, [remedy], mask=np.bincount([*groups[taint]], minlength=len(nodes)) > 0, code=code
        )
    if rest := taints[named:]:
        carried = np.bincount([*chain.from_iterable(map(groups.__getitem__, rest))], minlength=len(nodes))
        _, remedy = _describe(pod, rest[0], nodes[next(iter(groups[rest[0]]))].node)
        text = f"one of {len(rest):,} rarer untolerated taints, such as {_spelt(rest[0])}"
        yield Objection(text, [remedy], mask=carried > 0, code="taint")
        yield Objection("a second of those rarer taints", mask=carried > 1, code="taint")


def uncordon(node: Node) -> Remedy:
    spec = {"unschedulable": None, **_without(node, CORDON.key)}
    return Remedy(f"uncordon {node.name}", {"spec": spec}, node=node.name, code="uncordon")


def _describe(pod: Pod, taint: Taint, node: Node) -> tuple[str, Remedy]:
    if taint == CORDON:
        return CORDONED, uncordon(node)
    if state := _CONDITIONS.get(taint.key):
        repair = f"repair {node.name}, which is {state}"
        return f"{state} (taint {taint.key})", Remedy(
            repair, {"spec": _without(node, taint.key)}, node=node.name, code="repair-node"
        )
    tolerations = [*(pod.manifest()["spec"].get("tolerations") or ()), msgspec.to_builtins(taint)]
    tolerate = Remedy(
        f"tolerate the taint {_spelt(taint)}", {"spec": {"tolerations": tolerations}}, code="tolerate-taint"
    )
    return f"untolerated taint {_spelt(taint)}", tolerate


def _without(node: Node, key: str) -> Manifest:
    return {"taints": [msgspec.to_builtins(each) for each in node.spec.taints if each.key != key]}


def _spelt(taint: Taint) -> str:
    return f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
