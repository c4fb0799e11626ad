"""The nodes as code outside an open transaction sees them: without its tentative changes."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.objects import Affinities, AffinityTerm, Node, NodeSelector, Pod, PodSelector, Selector
from kubesched.state._columns import Scalar
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._node_entry import NO_ROW, NodeEntry
from kubesched.state.cache._node_table import SCORED, lowest_priority
from kubesched.state.cache._view import View


def view_of(cache: Cache) -> View:
    """The whole cluster, as the caller may see it."""
    return _CommittedView(cache) if cache.original_nodes and cache.undo.outside else View(cache)


class _CommittedView(View):
    """Each array is the cache's own, with the rows that the transaction has changed worked out again."""

    def __init__(self, cache: Cache, *selection: Any) -> None:
        super().__init__(cache, *selection)
        self._originals = list(cache.original_nodes.values())
        self._entries = self._entries.copy()
        for entry in self._originals:
            self._entries[entry.row] = entry

    def allocatable(self, resource: str) -> IntArray:
        return self._corrected(super().allocatable(resource), lambda entry: entry.allocatable[resource])

    def requested(self, resource: str, *, scoring: bool = False) -> IntArray:
        part = "scoring" if scoring and resource in SCORED else "requested"
        return self._corrected(
            super().requested(resource, scoring=scoring), lambda each: getattr(each, part)[resource]
        )

    def lowest_priority(self) -> IntArray:
        return self._corrected(super().lowest_priority(), lowest_priority)

    def domains(self, label: str, *, default: str | None = None) -> IntArray:
        codes: dict[str | None, int] = {None: 0}
        values = (entry.labels.get(label, default) for entry in self._entries)
        return self.take(np.array([codes.setdefault(value, len(codes)) for value in values], np.int64))

    def matches(self, selector: Selector | NodeSelector) -> BoolArray:
        if isinstance(selector, NodeSelector):
            return self._corrected(super().matches(selector), lambda entry: selector.matches(entry.node))
        return self._corrected(super().matches(selector), lambda entry: selector.matches(entry.labels))

    def derive(self, key: Hashable, compute: Callable[[Node], Any], dtype: type[Scalar]) -> NDArray[Scalar]:
        return self._corrected(super().derive(key, compute, dtype), lambda entry: compute(entry.node))

    def count(self, selector: PodSelector) -> IntArray:
        return self._summed(super().count(selector), selector.matches)

    def carriers(self, term: AffinityTerm) -> IntArray:
        return self._summed(super().carriers(term), lambda pod: pod.affinity_terms.count(term))

    def terms_about(self, pod: Pod, namespace_labels: Mapping[str, str]) -> Sequence[AffinityTerm]:
        originals = (term for entry in self._originals for each in entry.pods for term in each.affinity_terms)
        terms = dict.fromkeys([*super().terms_about(pod, namespace_labels), *originals])
        return [
            term
            for term in terms
            if term.matches(pod, namespace_labels) and self.cluster.carriers(term).any()
        ]

    def affinity_to(self, pod: Pod, namespace_labels: Mapping[str, str]) -> Affinities[IntArray]:
        totals = [
            {key: self._corrected(amounts, lambda _: 0) for key, amounts in kind.items()}
            for kind in super().affinity_to(pod, namespace_labels)
        ]
        for entry, position in self._changed_here():
            for each in entry.pods:
                for total, amounts in zip(totals, each.affinity_to(pod, namespace_labels), strict=True):
                    for key in amounts.keys() & self._table.labels.keys:
                        total.setdefault(key, np.zeros(len(self), np.int64))[position] += amounts[key]
        return Affinities(*totals)

    def _changed_here(self) -> list[tuple[NodeEntry, int]]:
        positions = ((entry, int(self._positions[entry.row])) for entry in self._originals)
        return [(entry, position) for entry, position in positions if position != NO_ROW]

    def _corrected(self, values: NDArray[Scalar], of: Callable[[NodeEntry], Any]) -> NDArray[Scalar]:
        values = values.copy()
        for entry, position in self._changed_here():
            values[position] = of(entry)
        return values

    def _summed(self, values: IntArray, weigh: Callable[[Pod], int]) -> IntArray:
        return self._corrected(values, lambda entry: sum(map(weigh, entry.pods)))
