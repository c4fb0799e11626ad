"""For queueing hints: whether one node could take a waiting pod, if need be by preemption."""

from collections.abc import Container
from typing import NamedTuple

from kubesched import NodeInfo


class PodRequest(NamedTuple):
    priority: int
    amounts: tuple[tuple[str, int], ...]

    def rounded_down(self) -> "PodRequest":
        """Round into one of few size classes. A node that fits the pod also fits its class."""
        return PodRequest(
            self.priority, tuple((name, _leading_bits(amount)) for name, amount in self.amounts)
        )


class FreeResources:
    def __init__(self, node: NodeInfo | None, served_by_devices: Container[str]) -> None:
        self._node, self._served_by_devices = node, served_by_devices
        self._free: dict[int, _FreeAfterPreemption] = {}

    def fits(self, request: PodRequest) -> bool:
        if self._node is None:
            return not request.amounts  # A nominated pod's class is empty, so that it always wakes.
        if request.priority not in self._free:
            self._free[request.priority] = _FreeAfterPreemption(self._node, request.priority)
        free = self._free[request.priority]
        for name, amount in request.amounts:
            if amount > free[name] and (name not in self._served_by_devices or self._node.allocatable[name]):
                return False
        return True


class _FreeAfterPreemption(dict[str, int]):
    """Free amounts without lower-priority pods. Computed lazily: a node may have thousands of resources."""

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
