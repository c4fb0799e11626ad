"""For queueing hints: whether one node could take a waiting pod, if need be by preemption."""

from typing import NamedTuple

from kubesched import NodeInfo


class Demand(NamedTuple):
    priority: int
    amounts: tuple[tuple[str, int], ...]

    def rounded_down(self) -> "Demand":
        """Pods of many sizes fall into few classes, and room for a pod is room for its class."""
        return Demand(self.priority, tuple((name, _leading_bits(amount)) for name, amount in self.amounts))


class Room:
    def __init__(self, node: NodeInfo | None) -> None:
        self._node = node
        self._free: dict[int, _Free] = {}

    def holds(self, demand: Demand) -> bool:
        if self._node is None:
            return not demand.amounts  # A preemptor is filed so, and must hear of its victims even then.
        if demand.priority not in self._free:
            self._free[demand.priority] = _Free(self._node, demand.priority)
        free = self._free[demand.priority]
        for name, amount in demand.amounts:  # noqa: SIM110 (three times as fast as all())
            if amount > free[name]:
                return False
        return True


class _Free(dict[str, int]):
    """With every pod of lower priority gone. Worked out on demand: a node may have thousands of resources."""

    def __init__(self, node: NodeInfo, priority: int) -> None:
        self._allocatable, self._requested = node.allocatable, node.requested
        self._lower = [pod.requests for pod in node.pods if pod.spec.priority < priority]

    def __missing__(self, name: str) -> int:
        freed = len(self._lower) if name == "pods" else sum([requests[name] for requests in self._lower])
        self[name] = free = self._allocatable[name] - self._requested[name] + freed
        return free


def _leading_bits(amount: int) -> int:
    dropped = max(amount.bit_length() - 2, 0)
    return amount >> dropped << dropped
