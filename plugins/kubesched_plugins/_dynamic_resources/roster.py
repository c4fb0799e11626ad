"""Which nodes a demand fits, remembered as columns. An answer holds until the node's devices change."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, IntArray, Node, Nodes
from kubesched_plugins._dynamic_resources.work import Memo

_BARE, _BARE_STAMP = 0, 1 << 62
_DEMANDS = 256


class Entry(NamedTuple):
    """Where an answer about a node goes, and the state of the node that it is about."""

    slot: int
    stamp: int


class Answers(NamedTuple):
    """For each node of a view."""

    known: BoolArray
    fits: BoolArray
    """Meaningless unless known."""
    stamps: IntArray

    def latest_unknown(self, count: int) -> list[int]:
        """Positions: one bare node, then one for each change, going back in time."""
        unknown = np.flatnonzero(~self.known)
        _, first = np.unique(-self.stamps[unknown], return_index=True)
        positions: list[int] = unknown[first[:count]].tolist()
        return positions


class Roster:
    """Gives each node a number that outlasts its row, and a stamp that is renewed by any change.

    The nodes that are found to reach no device, in most clusters the great majority, share one slot.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        self._slots, self._stamps = np.array([_BARE]), np.array([_BARE_STAMP])
        self._clock = 0
        self._charts: Memo[Hashable, IntArray] = Memo(_DEMANDS)
        """By demand and slot: the stamp that an answer is about, negated for a no. 0 without an answer."""

    def __len__(self) -> int:
        return len(self._numbers)

    def answers(self, demand: Hashable, nodes: Nodes) -> Answers:
        numbers = nodes.derive(self, self._number, np.int64)
        slots = self._slots[numbers]
        charted, stamps = self._chart(demand)[slots], self._stamps[slots]
        return Answers(np.abs(charted) == stamps, charted > 0, stamps)

    def entry(self, node: Node, *, bare: bool) -> Entry:
        """Take it before working the answer out: the node may change meanwhile."""
        number = self._number(node)
        slot = self._slots[number] = _BARE if bare else number
        return Entry(slot, self._stamps[slot])

    def record(self, demand: Hashable, entry: Entry, fits: bool) -> None:
        self._chart(demand)[entry.slot] = entry.stamp if fits else -entry.stamp

    def touch(self, names: Iterable[str]) -> None:
        """Whatever is known about these nodes no longer holds."""
        self._clock += 1
        for number in filter(None, map(self._numbers.get, names)):
            self._slots[number], self._stamps[number] = number, self._clock

    def _number(self, node: Node) -> int:
        """`derive` calls this for each Node that has changed, which is how new labels are noticed."""
        name = node.name
        number = self._numbers.setdefault(name, len(self._numbers) + 1)
        if number == len(self._slots):
            self._slots, self._stamps = _padded(self._slots, 2 * number), _padded(self._stamps, 2 * number)
        if self._labels.get(name) != node.labels:
            self.touch([name])
        self._labels[name] = node.labels
        return number

    def _chart(self, demand: Hashable) -> IntArray:
        chart = self._charts.get(demand)
        if chart is None:
            chart = self._charts.keep(demand, np.zeros(len(self._slots), np.int64))
        elif len(chart) < len(self._slots):
            chart = self._charts[demand] = _padded(chart, len(self._slots))
        return chart


def _padded(values: IntArray, size: int) -> IntArray:
    return np.pad(values, (0, size - len(values)))
