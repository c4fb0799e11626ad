"""NodeUnschedulable: cordoned nodes take only pods that tolerate it."""

from collections.abc import Iterable

import numpy as np

from kubesched import Change, CycleState, Node, Nodes, Plugin, Pod, Rejection, Rejections, Status, WakeOn
from kubesched.objects import Taint

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
_CORDONED = Status.unresolvable("node(s) were unschedulable")


class NodeUnschedulable(Plugin):
    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        for toleration in pod.spec.tolerations:
            if toleration.tolerates(_CORDON):
                return []
        return [Rejection(nodes.derive(_cordoned, _cordoned, np.bool_), _CORDONED)]

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.TAINTS, _opened)]


def _cordoned(node: Node) -> bool:
    return node.spec.unschedulable


def _opened(pod: Pod, old: Node | None, new: Node) -> bool:
    return not _cordoned(new) and (old is None or _cordoned(old))
