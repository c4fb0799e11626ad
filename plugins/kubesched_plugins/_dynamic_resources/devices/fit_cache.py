"""Which nodes each demand fits, as NumPy columns. A result is valid until the node's devices change."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, IntArray, Node, Nodes
from kubesched_plugins._dynamic_resources.work import BoundedCache

_EMPTY_SLOT, _EMPTY_GENERATION = 0, 1 << 62
_DEMANDS = 256


class Entry(NamedTuple):
    """Where a node's result is stored, and the generation of the node that it is valid for."""

    slot: int
    generation: int


class KnownFits(NamedTuple):
    """Cached results, with one element for each node of a view."""

    known: BoolArray
    fits: BoolArray
    """Meaningless unless known."""
    generations: IntArray

    def latest_unknown(self, count: int) -> list[int]:
        """Positions of unknown nodes: one without devices, then one for each change, newest first."""
        unknown = np.flatnonzero(~self.known)
        _, first = np.unique(-self.generations[unknown], return_index=True)
        positions: list[int] = unknown[first[:count]].tolist()
        return positions


class FitCache:
    """Each node has a slot, which stays when its row moves, and a generation, which any change renews.

    Nodes that reach no device, in most clusters the great majority, share one slot.
    """

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}
        self._labels: dict[str, Mapping[str, str]] = {}
        self._slots, self._generations = np.array([_EMPTY_SLOT]), np.array([_EMPTY_GENERATION])
        self._clock = 0
        self._results: BoundedCache[Hashable, IntArray] = BoundedCache(_DEMANDS)
        """By demand and slot: the generation checked, negated if the demand did not fit. 0 if unchecked."""

    def __len__(self) -> int:
        return len(self._numbers)

    def known_fits(self, demand: Hashable, nodes: Nodes) -> KnownFits:
        numbers = nodes.derive(self, self._number, np.int64)
        slots = self._slots[numbers]
        checked, generations = self._column(demand)[slots], self._generations[slots]
        return KnownFits(np.abs(checked) == generations, checked > 0, generations)

    def entry(self, node: Node, *, empty: bool) -> Entry:
        """Call this before computing the result, since the node may change during the computation."""
        number = self._number(node)
        slot = self._slots[number] = _EMPTY_SLOT if empty else number
        return Entry(slot, self._generations[slot])

    def record(self, demand: Hashable, entry: Entry, fits: bool) -> None:
        self._column(demand)[entry.slot] = entry.generation if fits else -entry.generation

    def invalidate(self, names: Iterable[str]) -> None:
        """Discard the results for these nodes."""
        self._clock += 1
        for number in filter(None, map(self._numbers.get, names)):
            self._slots[number], self._generations[number] = number, self._clock

    def _number(self, node: Node) -> int:
        """`derive` calls this for each Node that has changed, which is how new labels are noticed."""
        name = node.name
        number = self._numbers.setdefault(name, len(self._numbers) + 1)
        if number == len(self._slots):
            self._slots = _padded(self._slots, 2 * number)
            self._generations = _padded(self._generations, 2 * number)
        if self._labels.get(name) != node.labels:
            self.invalidate([name])
        self._labels[name] = node.labels
        return number

    def _column(self, demand: Hashable) -> IntArray:
        column = self._results.get(demand)
        if column is None:
            column = self._results.put(demand, np.zeros(len(self._slots), np.int64))
        elif len(column) < len(self._slots):
            column = self._results[demand] = _padded(column, len(self._slots))
        return column


def _padded(values: IntArray, size: int) -> IntArray:
    return np.pad(values, (0, size - len(values)))
