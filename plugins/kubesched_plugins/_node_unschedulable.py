"""NodeUnschedulable: cordoned nodes take only pods that tolerate it."""

from collections.abc import Hashable, Iterable

import numpy as np

from kubesched import (
    Change,
    CycleState,
    Demand,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    WakeOn,
)
from kubesched_plugins._objections.taints import CORDON, CORDONED, uncordon

_CORDONED = Status.unresolvable("node(s) were unschedulable")


class NodeUnschedulable(Plugin):
    reusable = ()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        if pod.tolerates(CORDON):
            return []
        return [Rejection(nodes.derive(_cordoned, _cordoned, np.bool_), _CORDONED)]

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return [Objection(CORDONED, [uncordon(nodes[0].node)], code="cordoned")]

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        return [] if pod.tolerates(CORDON) else [_NOT_CORDONED]

    def sign(self, pod: Pod) -> Hashable:
        return pod.spec.tolerations

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.TAINTS, _became_feasible)]


def _cordoned(node: Node) -> bool:
    return node.spec.unschedulable


_NOT_CORDONED = Demand.only(_cordoned, lambda nodes: ~nodes.derive(_cordoned, _cordoned, np.bool_))


def _became_feasible(pod: Pod, old: Node | None, new: Node) -> bool:
    return not _cordoned(new) and (old is None or _cordoned(old))
