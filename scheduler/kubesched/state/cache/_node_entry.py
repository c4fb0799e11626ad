"""One node with its pods: the real one, and one with pods added or removed."""

import copy
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeVar

from kubesched.framework._nodes import NodeInfo
from kubesched.objects import Node, Pod
from kubesched.objects._object import Metadata

T = TypeVar("T")
PODS = "pods"
NO_ROW = -1


class NodeEntry:
    """Pods can name a node before it exists and after it is gone; the entry then has no row."""

    __slots__ = (
        "_memo", "allocatable", "labels", "name", "node", "nominated", "placed", "requested", "row",
        "scoring",
    )  # fmt: skip
    added: Sequence[Pod] = ()
    removed: Sequence[Pod] = ()

    def __init__(self, name: str) -> None:
        self.name = name
        self.row = NO_ROW
        self.placed: dict[int, Pod] = {}  # By slot in the pod table.
        self.nominated: set[int] = set()
        self.requested: Counter[str] = Counter()
        self.scoring: Counter[str] = Counter()
        self._memo: dict[object, Any] = {}
        self.set_node(Node(Metadata(name=name)))

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.node.annotations

    @property
    def pods(self) -> Collection[Pod]:
        return self.placed.values()

    def memo(self, compute: Callable[[NodeInfo], T]) -> T:
        if compute not in self._memo:
            if len(self._memo) >= 32:  # Bounded, in case a plugin passes a new function every time.
                self._memo.clear()
            self._memo[compute] = compute(self)
        value: T = self._memo[compute]
        return value

    def copy(self) -> "NodeEntry":
        clone = copy.copy(self)
        clone.placed, clone._memo = self.placed.copy(), {}
        clone.requested, clone.scoring = self.requested.copy(), self.scoring.copy()
        return clone

    def set_node(self, node: Node) -> None:
        self.node, self.labels, self.allocatable = node, node.labels, node.status.allocatable
        self._memo.clear()

    def add(self, slot: int, pod: Pod) -> None:
        self.replace(slot, pod)
        self._count(pod, 1)

    def replace(self, slot: int, pod: Pod) -> None:
        """Swap in a version of a pod that requests the same."""
        self.placed[slot] = pod
        self._memo.clear()

    def remove(self, slot: int) -> None:
        self._count(self.placed.pop(slot), -1)
        self._memo.clear()

    def _count(self, pod: Pod, sign: int) -> None:
        _add_requests(self.requested, pod, sign)
        scoring = pod.scoring_requests
        self.scoring["cpu"] += sign * scoring["cpu"]
        self.scoring["memory"] += sign * scoring["memory"]

    def __repr__(self) -> str:
        return f"<NodeInfo {self.name}>"


class WhatIf:
    """A node as it would be with some pods added and others removed."""

    def __init__(self, real: NodeEntry, added: Sequence[Pod], removed: Sequence[Pod]) -> None:
        self.node, self.name = real.node, real.name
        self.labels, self.allocatable = real.labels, real.allocatable
        self.added, self.removed = added, removed
        self._real = real

    @property
    def annotations(self) -> Mapping[str, str]:
        return self.node.annotations

    @property
    def pods(self) -> Collection[Pod]:
        gone = {pod.uid for pod in self.removed}
        return [*(pod for pod in self._real.pods if pod.uid not in gone), *self.added]

    @property
    def requested(self) -> Counter[str]:
        requested = self._real.requested.copy()
        for pods, sign in ((self.added, 1), (self.removed, -1)):
            for pod in pods:
                _add_requests(requested, pod, sign)
        return requested

    def memo(self, compute: Callable[[NodeInfo], T]) -> T:
        return compute(self)

    def __repr__(self) -> str:
        return f"<NodeInfo {self.name} +{len(self.added)} -{len(self.removed)}>"


def _add_requests(total: Counter[str], pod: Pod, sign: int) -> None:
    for name, amount in pod.requests.items():
        if left := total[name] + sign * amount:
            total[name] = left
        else:
            total.pop(name, None)  # Otherwise every resource name ever requested would stay.
    total[PODS] += sign
