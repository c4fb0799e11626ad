"""Finding, for every node at once, the smallest volume or storage pool that a claim can use.

With local storage every node has items with their own selector, too many to evaluate one by one. But
those selectors have one shape, and differ only in the label values that they require. So there is one
table of items per shape, which is joined to the nodes on a hash of the values.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kubesched import BoolArray, IntArray, Node, Nodes
from kubesched.objects import NodeSelector, NodeSelectorTerm, Object, Selector

Item = TypeVar("Item", bound=Object)
_SelectorShape: TypeAlias = tuple[tuple[str, ...], Selector | NodeSelector]
"""The labels whose values are looked up, and whatever else a selector requires."""

_NONE = -1
_UNKNOWN = -1
_REMEMBERED_TESTS = 32
_MAX_SELECTORS, _MAX_VALUES = 64, 1000  # Above these, an item is stored as a single row, not indexed.


class Picks(NamedTuple):
    """At most one item for each node."""

    items: NDArray[np.object_]
    size: IntArray
    identity: IntArray

    @staticmethod
    def none(nodes: int) -> "Picks":
        return Picks(np.empty(nodes, object), np.full(nodes, _NONE), np.zeros(nodes, np.int64))

    @staticmethod
    def one(item: Object, size: int, where: BoolArray) -> "Picks":
        picks = Picks.none(len(where))
        picks.items[where], picks.size[where], picks.identity[where] = item, size, hash(item.key)
        return picks

    @property
    def found(self) -> BoolArray:
        return self.size > _NONE


class Inventory(Generic[Item]):
    """The items of each storage class."""

    def __init__(self) -> None:
        self._classes: dict[str, dict[_SelectorShape, _Table[Item]]] = {}
        self._rows_by_item: dict[str, tuple[str, list[tuple[_SelectorShape, int]]]] = {}

    def add(self, item: Item, class_name: str, size: int, selectors: Sequence[Selector]) -> None:
        """The item serves the nodes that meet any of the selectors."""
        rows = []
        for shape, value_hash in _all_index_keys(selectors):
            tables = self._classes.setdefault(class_name, {})
            if shape not in tables:
                tables[shape] = _Table(shape)
            rows.append((shape, tables[shape].add(item, size, value_hash)))
        self._rows_by_item[item.key] = class_name, rows

    def discard(self, item: Item) -> None:
        class_name, rows = self._rows_by_item.pop(item.key, ("", ()))
        for shape, row in rows:
            tables = self._classes[class_name]
            tables[shape].remove(row)
            if tables[shape].empty:
                del tables[shape]
            if not tables:
                del self._classes[class_name]

    def offers(self, class_name: str) -> bool:
        return class_name in self._classes

    def labels(self, class_name: str) -> Iterator[str]:
        """The label keys that the selectors of the class's items read."""
        for keys, rest in self._classes.get(class_name, ()):
            yield from keys
            if isinstance(rest, Selector):
                yield from (each.key for each in rest.requirements)
            else:
                yield from (each.key for term in rest.terms for each in term.match_expressions)

    def smallest(
        self,
        nodes: Nodes,
        class_name: str,
        size: int,
        test: Callable[[Item], bool] | None = None,
        taken: Sequence[Picks] = (),
    ) -> Picks:
        """Each node's smallest item of at least `size` that passes `test` and is not `taken` there."""
        best = Picks.none(len(nodes))
        for table in self._classes.get(class_name, {}).values():
            table.update_best(best, nodes, size, test, taken)
        return best


class _Table(Generic[Item]):
    """Items whose selectors have the same shape, stored as columns. A vacant row has size `_NONE`."""

    def __init__(self, shape: _SelectorShape) -> None:
        self._keys, self._rest = shape
        self._rows, self._value_hash = Picks.none(0), np.empty(0, np.int64)
        self._vacant: list[int] = []
        self._order: IntArray | None = None  # Rows by hash, then size. Still valid after a removal.
        self._results: dict[Callable[[Item], bool], NDArray[np.int8]] = {}

    @property
    def empty(self) -> bool:
        return len(self._vacant) == len(self._value_hash)

    def add(self, item: Item, size: int, value_hash: int) -> int:
        if not self._vacant:
            self._grow()
        row, rows = self._vacant.pop(), self._rows
        rows.items[row], rows.size[row], rows.identity[row] = item, size, hash(item.key)
        self._value_hash[row], self._order = value_hash, None
        for results in self._results.values():
            results[row] = _UNKNOWN
        return row

    def remove(self, row: int) -> None:
        self._rows.items[row], self._rows.size[row] = None, _NONE
        self._vacant.append(row)

    def update_best(
        self,
        best: Picks,
        nodes: Nodes,
        size: int,
        test: Callable[[Item], bool] | None,
        taken: Sequence[Picks],
    ) -> None:
        """Put this table's items into `best` where they are smaller."""
        if self._order is None:
            self._order = np.lexsort((self._rows.size, self._value_hash))
        rows = self._order[self._rows.size[self._order] >= size]
        if test:
            rows = rows[self._passing(test, rows)]
        if not len(rows):
            return
        hashes, keys = self._value_hash[rows], self._keys

        def hash_of(node: Node) -> int:
            return hash(tuple(map(node.labels.get, keys)))

        wanted = nodes.derive((_Table, keys), hash_of, np.int64)
        # Each node starts at the smallest item with its hash, and skips those that are taken.
        asking = np.flatnonzero(nodes.matches(self._rest))
        at = np.searchsorted(hashes, wanted[asking])
        while len(asking):
            there = (at < len(rows)) & (hashes.take(at, mode="clip") == wanted[asking])
            asking, at = asking[there], at[there]
            row = rows[at]
            identity, gone = self._rows.identity[row], np.zeros(len(asking), bool)
            for earlier in taken:
                gone |= earlier.identity[asking] == identity
            known = best.size[asking]
            better = ~gone & ((known == _NONE) | (self._rows.size[row] < known))
            _copy(self._rows, row[better], best, asking[better])
            asking, at = asking[gone], at[gone] + 1

    def _passing(self, test: Callable[[Item], bool], rows: IntArray) -> BoolArray:
        results = self._results.pop(test, None)
        if results is None:
            results = np.full(len(self._value_hash), _UNKNOWN, np.int8)
        self._results[test] = results  # Reinserted, so the first entry is the least recently used.
        if len(self._results) > _REMEMBERED_TESTS:
            del self._results[next(iter(self._results))]
        unknown = rows[results[rows] == _UNKNOWN]
        results[unknown] = list(map(test, self._rows.items[unknown]))
        return results[rows].astype(bool)

    def _grow(self) -> None:
        old = len(self._value_hash)
        more = Picks.none(max(old, 4))
        self._rows = Picks._make(np.concatenate(pair) for pair in zip(self._rows, more, strict=True))
        self._value_hash = np.concatenate((self._value_hash, more.identity))
        self._vacant = list(reversed(range(old, len(self._value_hash))))
        self._results.clear()


def _copy(source: Picks, rows: IntArray, target: Picks, positions: IntArray) -> None:
    columns: Iterable[tuple[NDArray[Any], NDArray[Any]]] = zip(source, target, strict=True)
    for given, filled in columns:
        filled[positions] = given[rows]


def _all_index_keys(selectors: Sequence[Selector]) -> list[tuple[_SelectorShape, int]]:
    values = sum([len(rule.values) or 1 for each in selectors for rule in each.requirements])
    if len(selectors) <= _MAX_SELECTORS and values <= _MAX_VALUES:
        return [value_hash for each in selectors for value_hash in _index_keys(each)]
    terms = tuple([NodeSelectorTerm(each.requirements) for each in selectors])
    everywhere = not all(each.requirements for each in selectors)
    return [(((), Selector() if everywhere else NodeSelector(terms)), hash(()))]


def _index_keys(selector: Selector) -> Iterator[tuple[_SelectorShape, int]]:
    """The selector's shape, with the hash of each combination of values that it accepts."""
    listing = [each for each in selector.requirements if each.operator == "In"]
    widest = max(listing, key=lambda each: len(each.values), default=None)
    if widest is None:
        yield ((), selector), hash(())
        return
    # Only one list is expanded, since the combinations of several could be very many.
    fixed = [each for each in listing if len(each.values) == 1 and each is not widest]
    looked_up = {widest, *fixed}
    rest = tuple([each for each in selector.requirements if each not in looked_up])
    shape = (widest.key, *[each.key for each in fixed]), Selector(rest)
    values = [each.values[0] for each in fixed]
    for value in dict.fromkeys(widest.values):
        yield shape, hash((value, *values))
