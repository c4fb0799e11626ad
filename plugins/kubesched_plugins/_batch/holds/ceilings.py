"""What each node will have free once every pod that ever leaves has left."""

from collections.abc import Hashable, Iterable, Sequence

import numpy as np

from kubesched import Demand, Handle, IntArray, Node, Nodes, Pod
from kubesched_plugins._batch.shapes import ABOVE_ALL, Amounts
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL
from kubesched_plugins._shared.pacing import Pacer

_UNKNOWN = -1
_NODES_AT_ONCE = 500
_MAX_RESOURCES = 256


def stays(pod: Pod) -> bool:
    """A DaemonSet's pod or a static one never makes room, and a critical one cannot be waited for."""
    return pod.priority >= SYSTEM_CRITICAL or (
        (owner := pod.controller) is not None and owner.kind in ("DaemonSet", "Node")
    )


class Ceilings:
    """Kept by node number, because a node's position in a view changes when another is deleted."""

    def __init__(self, handle: Handle) -> None:
        self.version = 0
        """Changes whenever a node does, in a way that matters to a job."""
        self.reset()
        handle.observe(Node, self._node_changed)
        handle.observe(Pod, self._pod_changed)

    def reset(self) -> None:
        """Devices come and go without a change to their node, so call it from time to time."""
        self._numbers: dict[str, int] = {}
        self._amounts: dict[Hashable, IntArray] = {}
        self._key = object()
        self.version += 1

    def numbers(self, nodes: Nodes) -> IntArray:
        return nodes.derive(self._key, self._number, np.int64)

    async def of(self, nodes: Nodes, demands: Sequence[Demand]) -> Amounts:
        numbers, ceilings = self.numbers(nodes), {}
        if len(self._amounts) > _MAX_RESOURCES:
            self._amounts.clear()
        for demand in demands:
            if only_selects(demand, free := demand.free(nodes)):
                ceilings[demand.resource] = free
        kept = {each: self._column(each.resource) for each in demands if each.resource not in ceilings}
        unknown = np.zeros(len(nodes), bool)
        for column in kept.values():
            unknown |= column[numbers] == _UNKNOWN
        positions, pace = np.flatnonzero(unknown), Pacer(0)
        for start in range(0, len(positions), _NODES_AT_ONCE):
            some = positions[start : start + _NODES_AT_ONCE]
            residents = nodes.select(some).residents(below_priority=ABOVE_ALL)
            emptied = residents.without(
                np.array([not stays(residents[at]) for at in range(len(residents))], bool)
            )
            for demand, column in kept.items():
                column[numbers[some]] = np.maximum(demand.free(emptied), 0)
            await pace()
        return ceilings | {demand.resource: column[numbers] for demand, column in kept.items()}

    def _number(self, node: Node) -> int:
        return self._numbers.setdefault(node.name, len(self._numbers))

    def _column(self, resource: Hashable) -> IntArray:
        column = self._amounts.get(resource, np.empty(0, np.int64))
        if (missing := len(self._numbers) - len(column)) > 0:
            column = self._amounts[resource] = np.concatenate((column, np.full(missing, _UNKNOWN)))
        return column

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if not (old and new and _alike(old, new)):
            self._forget(each.name for each in (old, new) if each)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and not (old and new) and stays(pod):
            self._forget([pod.node_name])

    def _forget(self, names: Iterable[str]) -> None:
        self.version += 1
        for number in [self._numbers[name] for name in names if name in self._numbers]:
            for column in self._amounts.values():
                column[number : number + 1] = _UNKNOWN


def only_selects(demand: Demand, free: IntArray) -> bool:
    """Whether it is a `Demand.only`, which no pod's exit changes."""
    return demand.amount == 1 and free.max(initial=0) > 1 << 30


def _alike(old: Node, new: Node) -> bool:
    return (old.labels, old.spec, old.status.allocatable) == (new.labels, new.spec, new.status.allocatable)
