"""Placed and nominated pods in columns. Each pod has an index, its slot, so a set of pods is an array."""

from collections.abc import Collection

import numpy as np

from kubesched.framework._nodes import IntArray
from kubesched.objects import Pod
from kubesched.state._columns import Columns, check
from kubesched.state.cache._node_entry import PODS, NodeEntry

NOT_STARTED = 1 << 62


class PodTable:
    def __init__(self) -> None:
        self.pods: dict[int, Pod] = {}
        self.entries: dict[int, NodeEntry] = {}
        self.columns = Columns(dense=8)
        self._free: list[int] = []

    def add(self, pod: Pod, entry: NodeEntry) -> int:
        slot = self._free.pop() if self._free else len(self.pods)
        self.columns.reserve(slot + 1)
        self.pods[slot], self.entries[slot] = pod, entry
        for name, value in _cells(pod, entry):
            self.columns[name][slot] = value
        for name, amount in pod.requests.items():
            if name != PODS:
                self.columns.put(("requested", name), slot, amount)
        return slot

    def replace(self, slot: int, pod: Pod) -> None:
        """Swap in a version of a pod that requests the same."""
        self.pods[slot] = pod
        self.columns["start time"][slot] = _start_time(pod)

    def remove(self, slot: int) -> None:
        for name in self.pods.pop(slot).requests:
            if name != PODS:
                self.columns.put(("requested", name), slot, 0)
        del self.entries[slot]
        self._free.append(slot)

    def follow(self, entry: NodeEntry) -> None:
        """Update the `row` of a node's pods, after the node has got a new row or lost it."""
        self.columns["row"][[*entry.placed, *entry.nominated]] = entry.row

    def rows(self, slots: Collection[int]) -> IntArray:
        return self.columns["row"][as_array(slots)]

    def validate(self) -> None:
        check(sorted([*self.pods, *self._free]) == list(range(len(self.pods) + len(self._free))), "slots")
        columns = {name: self.columns.read(name) for name in self.columns.names()}
        for slot, pod in self.pods.items():
            cells: dict[object, int] = {
                ("requested", name): each for name, each in pod.requests.items() if each
            }
            cells.update(_cells(pod, self.entries[slot]))
            check(
                {name: column[slot] for name, column in columns.items() if column[slot] or name in cells}
                == cells,
                repr(pod),
            )


def as_array(slots: Collection[int]) -> IntArray:
    return np.fromiter(slots, np.int64, len(slots))


def _cells(pod: Pod, entry: NodeEntry) -> list[tuple[object, int]]:
    return [
        ("row", entry.row),
        ("priority", pod.spec.priority),
        ("start time", _start_time(pod)),
        (("requested", PODS), 1),
    ]


def _start_time(pod: Pod) -> int:
    started = pod.status.start_time
    return NOT_STARTED if started is None else int(started.timestamp())
