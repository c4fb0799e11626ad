"""A number for each demand and node, as NumPy columns. Each is valid until the node's devices change."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, IntArray, Node, Nodes
from kubesched_plugins._dynamic_resources.work import BoundedCache

_EMPTY_SLOT, _EMPTY_GENERATION = 0, 1 << 62
_DEMANDS = 256
_NUMBER_BITS = 20


class Entry(NamedTuple):
    """Where a node's result is stored, and the generation of the node that it is valid for."""

    slot: int
    generation: int


class KnownFits(NamedTuple):
    """Cached results, with one element for each node of a view."""

    known: BoolArray
    values: IntArray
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
        self._results: BoundedCache[Hashable, tuple[IntArray, IntArray]] = BoundedCache(_DEMANDS)
        """By demand and slot: the generation that was checked, or 0, and the result."""

    def __len__(self) -> int:
        return len(self._numbers)

    def known_fits(self, demand: Hashable, nodes: Nodes) -> KnownFits:
        numbers = nodes.derive(self, self._number, np.int64)
        slots = self._slots[numbers]
        (checked, values), generations = self._columns(demand), self._generations[slots]
        return KnownFits(checked[slots] == generations, values[slots], generations)

    @property
    def changes(self) -> int:
        return self._clock

    def generations(self, nodes: Nodes, offset: int) -> IntArray:
        """Each node's generation plus `offset`, combined with its number so that no two nodes' are equal."""
        numbers = nodes.derive(self, self._number, np.int64)
        generations: IntArray = self._generations[numbers] + offset
        return generations << _NUMBER_BITS | numbers

    def entry(self, node: Node, *, empty: bool) -> Entry:
        """Call this before computing the result, since the node may change during the computation."""
        number = self._number(node)
        slot = self._slots[number] = _EMPTY_SLOT if empty else number
        return Entry(slot, self._generations[slot])

    def record(self, demand: Hashable, entry: Entry, value: int) -> None:
        checked, values = self._columns(demand)
        checked[entry.slot], values[entry.slot] = entry.generation, value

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

    def _columns(self, demand: Hashable) -> tuple[IntArray, IntArray]:
        columns, size = self._results.get(demand), len(self._slots)
        if columns is None:
            columns = self._results.put(demand, (np.zeros(size, np.int64), np.zeros(size, np.int64)))
        elif len(columns[0]) < size:
            columns = self._results[demand] = _padded(columns[0], size), _padded(columns[1], size)
        return columns


def _padded(values: IntArray, size: int) -> IntArray:
    return np.pad(values, (0, size - len(values)))
