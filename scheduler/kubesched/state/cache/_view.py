"""Read-only views of the cache's nodes, as they are or with pods added or removed."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kubesched.framework._nodes import BoolArray, IntArray, NodeInfo
from kubesched.objects import (
    Affinities,
    AffinityTerm,
    Node,
    NodeSelector,
    NodeSelectorTerm,
    Pod,
    PodSelector,
    Selector,
)
from kubesched.state._columns import Scalar, frozen
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._node_entry import NO_ROW, WhatIf
from kubesched.state.cache._node_labels import as_mask
from kubesched.state.cache._node_table import SCORED
from kubesched.state.cache._pod_table import as_array

HYPOTHETICAL = -1
_KEPT_COLUMNS = 64  # A pod may ask about thousands of resources.


class View:
    """Implements `Nodes`. Without `rows` it is the whole cluster, and its columns are not copied."""

    _generations: IntArray | None = None

    def __init__(
        self, cache: Cache, rows: IntArray | None = None, deltas: tuple[_PodDelta, ...] = ()
    ) -> None:
        self._cache = cache
        self._table = cache.node_table
        self._entries = self._table.entries
        self._rows = rows
        self._size = len(self._table.entries) if rows is None else len(rows)
        self._deltas = deltas
        self._columns: dict[Hashable, IntArray] = {}

    def __len__(self) -> int:
        return self._size

    def __iter__(self) -> Iterator[NodeInfo]:
        return iter(self.infos)

    def __getitem__(self, position: int) -> NodeInfo:
        entry = self._entries[position if self._rows is None else self._rows[position]]
        if not self._deltas:
            return entry
        added, removed = self._added_and_removed.get(int(position), ((), ()))
        return WhatIf(entry, added, removed) if added or removed else entry

    @cached_property
    def infos(self) -> Sequence[NodeInfo]:
        if self._deltas:
            return [self[position] for position in range(self._size)]
        entries = self._entries
        return entries if self._rows is None else [entries[row] for row in self._rows.tolist()]

    @property
    def is_cluster(self) -> bool:
        return self._rows is None and not self._deltas

    @property
    def cluster(self) -> View:
        return self if self.is_cluster else type(self)(self._cache)

    @property
    def cluster_size(self) -> int:
        return len(self._table.entries)

    @property
    def rows(self) -> IntArray:
        return np.arange(self._size) if self._rows is None else self._rows

    @property
    def generations(self) -> IntArray:
        """For each node, a number that changes whenever it or its pods do. HYPOTHETICAL if simulated."""
        if not self._deltas:
            return self._column("generation")
        if self._generations is None:
            self._generations = self._column("generation").copy()
            for pods, sign in self._deltas:
                self._generations[pods.position[sign != 0]] = HYPOTHETICAL
        return self._generations

    def get(self, name: str) -> NodeInfo | None:
        position = self.position(name)
        return None if position is None else self[position]

    def position(self, name: str) -> int | None:
        entry = self._cache.node(name)
        if entry is None:
            return None
        position = entry.row if self._rows is None else int(self._positions[entry.row])
        return None if position == NO_ROW else position

    def allocatable(self, resource: str) -> IntArray:
        return self._column(("allocatable", resource))

    def requested(self, resource: str, *, scoring: bool = False) -> IntArray:
        if scoring and resource in SCORED:
            real = self._column(("scoring", resource))
            return real + self.delta(lambda pod: pod.scoring_requests[resource]) if self._deltas else real
        real = self._column(("requested", resource))
        if not self._deltas or not self._cache.pod_table.columns.has(("requested", resource)):
            return real
        return real + self._sum(lambda pods: pods.requests(resource))

    def lowest_priority(self) -> IntArray:
        return self._column("lowest priority")

    def domains(self, label: str, *, default: str | None = None) -> IntArray:
        return self.take(self._table.domains(label, default))

    def matches(self, selector: Selector | NodeSelector) -> BoolArray:
        if isinstance(selector, NodeSelector):
            rows = 0
            for term in selector.terms:
                rows |= self._meeting(term)
        else:
            rows = self._table.labels.meeting(selector.requirements)
        return self.take(as_mask(rows, len(self._table.entries)))

    def named(self, names: Collection[str]) -> BoolArray:
        mask = np.zeros(len(self._table.entries), bool)
        mask[[entry.row for entry in map(self._cache.node, names) if entry]] = True
        return self.take(mask)

    def derive(self, key: Hashable, compute: Callable[[Node], Any], dtype: type[Scalar]) -> NDArray[Scalar]:
        return self.take(self._table.derive(key, compute, dtype))

    def count(self, selector: PodSelector) -> IntArray:
        real = self.take(frozen(self._cache.labels.count(selector, len(self._table.entries))))
        return real + self._sum(lambda pods: pods.matches(selector)) if self._deltas else real

    def terms_about(self, pod: Pod, namespace_labels: Mapping[str, str]) -> Sequence[AffinityTerm]:
        return self._cache.terms.about(pod, namespace_labels)

    def carriers(self, term: AffinityTerm) -> IntArray:
        real = self.take(frozen(self._cache.terms.carriers(term, len(self._table.entries))))
        return real + self.delta(lambda pod: pod.affinity_terms.count(term)) if self._deltas else real

    def affinity_to(self, pod: Pod, namespace_labels: Mapping[str, str]) -> Affinities[IntArray]:
        totals = self._cache.terms.totals(pod, namespace_labels, self._table.labels.keys, self.cluster_size)
        if self._rows is None:
            return totals
        return Affinities(*({key: self.take(each) for key, each in kind.items()} for kind in totals))

    def take(self, values: NDArray[Scalar]) -> NDArray[Scalar]:
        return values if self._rows is None else values.take(self._rows)

    @property
    def hypothetical(self) -> bool:
        return bool(self._deltas)

    def delta(self, weigh: Callable[[Pod], int]) -> IntArray:
        return self._sum(lambda pods: pods.weights(weigh))

    def select(self, positions: IntArray) -> View:
        rows = positions if self._rows is None else self._rows[positions]
        if not self._deltas:
            return type(self)(self._cache, rows)
        moved = _inverse(positions, self._size)
        deltas = []
        for pods, sign in self._deltas:
            kept = moved[pods.position] != NO_ROW
            deltas.append(_PodDelta(PodSet(self, pods.slots[kept], moved[pods.position[kept]]), sign[kept]))
        return type(self)(self._cache, rows, tuple(deltas))

    def residents(self, *, below_priority: int) -> PodSet:
        entries, columns = self._entries, self._cache.pod_table.columns
        rows = self.take(np.arange(len(entries)))[self.lowest_priority() < below_priority]
        slots = np.fromiter(chain.from_iterable([entries[row].placed for row in rows.tolist()]), np.int64)
        slots = slots[columns["priority"][slots] < below_priority]
        position = self._positions[columns["row"][slots]]
        order = np.lexsort((columns["start time"][slots], -columns["priority"][slots], position))
        return PodSet(self, slots[order], position[order])

    def with_nominees(self, pod: Pod) -> tuple[View, IntArray] | None:
        """This view plus the other nominated pods that `pod` must leave room for, and their positions."""
        slots = self._cache.nominated_slots
        if not len(slots):
            return None
        columns = self._cache.pod_table.columns
        position = self._positions[columns["row"][slots]]
        counted = (position != NO_ROW) & (columns["priority"][slots] >= pod.priority)
        counted &= slots != self._cache.nomination_slot(pod.uid)
        if not counted.any():
            return None
        nominees = PodSet(self, slots[counted], position[counted])
        return self._with_delta(nominees, np.ones(len(nominees), np.int64)), nominees.position

    def _with_delta(self, pods: PodSet, sign: IntArray) -> View:
        view = type(self)(self._cache, self._rows, (*self._deltas, _PodDelta(pods, sign)))
        view._columns = self._columns
        return view

    def _column(self, name: Hashable) -> IntArray:
        column = self._columns.get(name)
        if column is None:
            column = self._table.column(name)
            if self._rows is not None:
                column = frozen(column.take(self._rows))
            if len(self._columns) < _KEPT_COLUMNS:
                self._columns[name] = column
        return column

    def _sum(self, weights: Callable[[PodSet], NDArray[Any]]) -> IntArray:
        total = np.zeros(self._size, np.int64)
        for pods, sign in self._deltas:
            np.add.at(total, pods.position, sign * weights(pods))
        return total

    def _meeting(self, term: NodeSelectorTerm) -> int:
        """The rows that match, as bits."""
        if not term.match_expressions and not term.match_fields:
            return 0
        rows = self._table.labels.meeting(term.match_expressions)
        for field in term.match_fields:  # The API allows only In and NotIn on metadata.name.
            named = sum({1 << entry.row for entry in map(self._cache.node, field.values) if entry})
            rows &= named if field.operator == "In" else ~named
        return rows

    @cached_property
    def _positions(self) -> IntArray:
        size = len(self._table.entries)
        return _inverse(self.take(np.arange(size)), size)

    @cached_property
    def _added_and_removed(self) -> dict[int, tuple[list[Pod], list[Pod]]]:
        by_position: dict[int, tuple[list[Pod], list[Pod]]] = {}
        for pods, sign in self._deltas:
            for index, (position, each) in enumerate(zip(pods.position.tolist(), sign.tolist(), strict=True)):
                if each:
                    by_position.setdefault(position, ([], []))[each < 0].append(pods[index])
        return by_position


class PodSet:
    """Implements `Residents`. It remembers weights, so the many views made from it share that work."""

    def __init__(self, view: View, slots: IntArray, position: IntArray) -> None:
        self.slots, self.position = slots, position
        self._view = view
        self._table = view._cache.pod_table
        self._weights: dict[object, NDArray[Any]] = {}

    def __len__(self) -> int:
        return len(self.slots)

    def __iter__(self) -> Iterator[Pod]:
        return map(self._table.pods.__getitem__, self.slots.tolist())

    def __getitem__(self, index: int) -> Pod:
        return self._table.pods[int(self.slots[index])]

    @property
    def priority(self) -> IntArray:
        return self._table.columns["priority"][self.slots]

    @property
    def start_time(self) -> IntArray:
        return self._table.columns["start time"][self.slots]

    def matches(self, selector: PodSelector) -> BoolArray:
        if selector not in self._weights:
            cache = self._view._cache
            # Nominated pods are in no index.
            indexed = len(self) > 0 and cache.pod(self[0].uid) is self[0]
            found = cache.labels.slots(selector) if indexed else None
            if found is not None and len(found) < 10 * len(self):
                self._weights[selector] = np.isin(self.slots, as_array(found))
            else:
                self._weights[selector] = self.weights(selector.matches).astype(bool)
        return self._weights[selector]

    def requests(self, resource: str) -> IntArray:
        amounts = self._weights.get(resource)
        if amounts is None:
            amounts = self._table.columns.read(("requested", resource))[self.slots]
            if len(self._weights) < _KEPT_COLUMNS:
                self._weights[resource] = amounts
        return amounts

    def weights(self, weigh: Callable[[Pod], int]) -> IntArray:
        if weigh not in self._weights:
            self._weights[weigh] = np.fromiter(map(weigh, self), np.int64, len(self.slots))
        return self._weights[weigh]

    def without(self, gone: BoolArray) -> View:
        return self._view._with_delta(self, -gone.astype(np.int64))


class _PodDelta(NamedTuple):
    """Pods, each added to its node (1), removed from it (-1) or left alone (0)."""

    pods: PodSet
    sign: IntArray


def _inverse(rows: IntArray, size: int) -> IntArray:
    """Each row's position in `rows`. One entry longer, so that NO_ROW maps to NO_ROW."""
    positions = np.full(size + 1, NO_ROW)
    positions[rows] = np.arange(len(rows))
    return positions
