"""Finding, for every node at once, the smallest volume or storage pool that a claim can use.

Local storage gives each node items with a selector of their own, far too many to evaluate. But those
selectors differ only in the label values that they ask for. So items are shelved by the form of their
selector, and joined to the nodes on a hash of the values.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from kubesched import BoolArray, IntArray, Node, Nodes
from kubesched.objects import NodeSelector, NodeSelectorTerm, Object, Selector

Item = TypeVar("Item", bound=Object)
_Form: TypeAlias = tuple[tuple[str, ...], Selector | NodeSelector]
"""The labels whose values are looked up, and whatever else a selector requires."""

_NONE = -1
_UNKNOWN = -1
_REMEMBERED_TESTS = 32
_MAX_SELECTORS, _MAX_VALUES = 64, 1000  # An item with more gets one shelf and one row, not one for each.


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
        self._classes: dict[str, dict[_Form, _Shelf[Item]]] = {}
        self._stocked: dict[str, tuple[str, list[tuple[_Form, int]]]] = {}

    def add(self, item: Item, class_name: str, size: int, selectors: Sequence[Selector]) -> None:
        """The item serves the nodes that meet any of the selectors."""
        rows = []
        for form, place in _all_places(selectors):
            shelves = self._classes.setdefault(class_name, {})
            if form not in shelves:
                shelves[form] = _Shelf(form)
            rows.append((form, shelves[form].add(item, size, place)))
        self._stocked[item.key] = class_name, rows

    def discard(self, item: Item) -> None:
        class_name, rows = self._stocked.pop(item.key, ("", ()))
        for form, row in rows:
            shelves = self._classes[class_name]
            shelves[form].remove(row)
            if shelves[form].empty:
                del shelves[form]
            if not shelves:
                del self._classes[class_name]

    def offers(self, class_name: str) -> bool:
        return class_name in self._classes

    def labels(self, class_name: str) -> Iterator[str]:
        """Those that the selectors of the class's items read."""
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
        """Of at least `size`, and not taken on that node. Equal tests share their results."""
        best = Picks.none(len(nodes))
        for shelf in self._classes.get(class_name, {}).values():
            shelf.improve(best, nodes, size, test, taken)
        return best


class _Shelf(Generic[Item]):
    """Items whose selectors have one form, as columns. A vacant row has no size."""

    def __init__(self, form: _Form) -> None:
        self._keys, self._rest = form
        self._rows, self._place = Picks.none(0), np.empty(0, np.int64)
        self._vacant: list[int] = []
        self._order: IntArray | None = None  # By place, then size. Vacating a row does not upset it.
        self._results: dict[Callable[[Item], bool], NDArray[np.int8]] = {}

    @property
    def empty(self) -> bool:
        return len(self._vacant) == len(self._place)

    def add(self, item: Item, size: int, place: int) -> int:
        if not self._vacant:
            self._grow()
        row, rows = self._vacant.pop(), self._rows
        rows.items[row], rows.size[row], rows.identity[row] = item, size, hash(item.key)
        self._place[row], self._order = place, None
        for results in self._results.values():
            results[row] = _UNKNOWN
        return row

    def remove(self, row: int) -> None:
        self._rows.items[row], self._rows.size[row] = None, _NONE
        self._vacant.append(row)

    def improve(
        self,
        best: Picks,
        nodes: Nodes,
        size: int,
        test: Callable[[Item], bool] | None,
        taken: Sequence[Picks],
    ) -> None:
        """Put this shelf's items into `best` where they are smaller."""
        if self._order is None:
            self._order = np.lexsort((self._rows.size, self._place))
        rows = self._order[self._rows.size[self._order] >= size]
        if test:
            rows = rows[self._passing(test, rows)]
        if not len(rows):
            return
        places, keys = self._place[rows], self._keys

        def place_of(node: Node) -> int:
            return hash(tuple(map(node.labels.get, keys)))

        wanted = nodes.derive((_Shelf, keys), place_of, np.int64)
        # Each node starts at the smallest item in its place, and steps over those that are taken.
        asking = np.flatnonzero(nodes.matches(self._rest))
        at = np.searchsorted(places, wanted[asking])
        while len(asking):
            there = (at < len(rows)) & (places.take(at, mode="clip") == wanted[asking])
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
            results = np.full(len(self._place), _UNKNOWN, np.int8)
        self._results[test] = results  # At the end: the first is the least recently used.
        if len(self._results) > _REMEMBERED_TESTS:
            del self._results[next(iter(self._results))]
        unknown = rows[results[rows] == _UNKNOWN]
        results[unknown] = list(map(test, self._rows.items[unknown]))
        return results[rows].astype(bool)

    def _grow(self) -> None:
        old = len(self._place)
        more = Picks.none(max(old, 4))
        self._rows = Picks._make(np.concatenate(pair) for pair in zip(self._rows, more, strict=True))
        self._place = np.concatenate((self._place, more.identity))
        self._vacant = list(reversed(range(old, len(self._place))))
        self._results.clear()


def _copy(source: Picks, rows: IntArray, target: Picks, positions: IntArray) -> None:
    columns: Iterable[tuple[NDArray[Any], NDArray[Any]]] = zip(source, target, strict=True)
    for given, filled in columns:
        filled[positions] = given[rows]


def _all_places(selectors: Sequence[Selector]) -> list[tuple[_Form, int]]:
    values = sum([len(rule.values) or 1 for each in selectors for rule in each.requirements])
    if len(selectors) <= _MAX_SELECTORS and values <= _MAX_VALUES:
        return [place for each in selectors for place in _places(each)]
    terms = tuple([NodeSelectorTerm(each.requirements) for each in selectors])
    everywhere = not all(each.requirements for each in selectors)
    return [(((), Selector() if everywhere else NodeSelector(terms)), hash(()))]


def _places(selector: Selector) -> Iterator[tuple[_Form, int]]:
    """The selector's form, with the hash of each combination of values that it accepts."""
    listing = [each for each in selector.requirements if each.operator == "In"]
    widest = max(listing, key=lambda each: len(each.values), default=None)
    if widest is None:
        yield ((), selector), hash(())
        return
    # Only one list is spelled out, since the combinations of several could be very many.
    fixed = [each for each in listing if len(each.values) == 1 and each is not widest]
    looked_up = {widest, *fixed}
    rest = tuple([each for each in selector.requirements if each not in looked_up])
    form = (widest.key, *[each.key for each in fixed]), Selector(rest)
    values = [each.values[0] for each in fixed]
    for value in dict.fromkeys(widest.values):
        yield form, hash((value, *values))
