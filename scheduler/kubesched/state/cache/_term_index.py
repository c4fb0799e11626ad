"""The affinity terms of placed pods. Replicas share a term, so there are few however many pods run."""

from collections.abc import Iterable, Mapping, Set
from types import MappingProxyType

import numpy as np

from kubesched.framework._nodes import IntArray
from kubesched.objects import Affinities, AffinityTerm, Pod
from kubesched.objects._term_set import TermSet, contribution
from kubesched.state._columns import check
from kubesched.state.cache._buckets import SelectorBuckets
from kubesched.state.cache._pod_table import as_array

_WIDESPREAD = 200  # From this many rows, a term keeps its counts as an array too.
_SCATTERED = 8  # Up to this many rows, a loop is faster than NumPy.
_NO_TERMS: Affinities[IntArray] = Affinities(*[MappingProxyType({})] * 3)


class TermIndex:
    def __init__(self) -> None:
        self._rows: dict[AffinityTerm, dict[int, int]] = {}
        self._arrays: dict[AffinityTerm, IntArray] = {}
        self._buckets: SelectorBuckets[AffinityTerm] = SelectorBuckets()
        # A pod with many terms has them stored as one set, and matched all at once.
        self._sets: dict[TermSet, dict[int, int]] = {}

    def change(self, pod: Pod, row: int, sign: int) -> None:
        terms = pod.affinity_terms
        if isinstance(terms, TermSet):
            carried = self._sets.setdefault(terms, {})
            carried[row] = carried.get(row, 0) + sign
            if not carried[row]:
                del carried[row]
            if not carried:
                del self._sets[terms]
            return
        for term in terms:
            rows = self._rows.get(term)
            if rows is None:
                rows = self._rows[term] = {}
                self._buckets.add(term, term.selector)
            rows[row] = count = rows.get(row, 0) + sign
            if not count:
                del rows[row]
            array = self._arrays.get(term)
            if array is not None and rows and row < len(array):
                array[row] = count
            elif array is not None:
                del self._arrays[term]
            if not rows:
                del self._rows[term]
                self._buckets.remove(term)

    def about(self, pod: Pod, namespace_labels: Mapping[str, str]) -> list[AffinityTerm]:
        found = self._single_about(pod, namespace_labels)
        for terms in self._sets:
            found += terms.about(pod, namespace_labels)
        return list(dict.fromkeys(found)) if self._sets else found

    def totals(
        self, pod: Pod, namespace_labels: Mapping[str, str], keys: Set[str], size: int
    ) -> Affinities[IntArray]:
        """For each of these topology keys, what the terms about the pod add up to in each row."""
        single = self._single_about(pod, namespace_labels) if self._rows else ()
        if not single and not self._sets:
            return _NO_TERMS
        totals: tuple[dict[str, IntArray], ...] = {}, {}, {}

        def add(kind: int, key: str, amount: int, rows: Mapping[int, int] | IntArray) -> None:
            if key not in totals[kind]:
                totals[kind][key] = np.zeros(size, np.int64)
            total = totals[kind][key]
            if isinstance(rows, np.ndarray):
                total += rows if amount == 1 else amount * rows
            elif len(rows) <= _SCATTERED:
                for row, count in rows.items():
                    total[row] += amount * count
            else:
                total[as_array(rows)] += amount * as_array(rows.values())

        for term in single:
            if term.topology_key in keys:
                kind, amount = contribution(term)
                rows = self._rows[term]
                add(
                    kind,
                    term.topology_key,
                    amount,
                    rows if len(rows) < _WIDESPREAD else self._array(term, size),
                )
        for terms, rows in self._sets.items():
            for kind, amounts in enumerate(terms.totals(pod, namespace_labels)):
                for key in amounts.keys() & keys:
                    add(kind, key, amounts[key], rows)
        return Affinities(*totals)

    def carriers(self, term: AffinityTerm, size: int) -> IntArray:
        array = self._array(term, size)
        for terms, rows in self._sets.items():
            if times := terms.count(term):
                array = array.copy()
                array[as_array(rows)] += times * as_array(rows.values())
        return array

    def _single_about(self, pod: Pod, namespace_labels: Mapping[str, str]) -> list[AffinityTerm]:
        return [term for term in self._buckets.candidates(pod.labels) if term.matches(pod, namespace_labels)]

    def _array(self, term: AffinityTerm, size: int) -> IntArray:
        array = self._arrays.get(term)
        if array is None or len(array) < size:
            rows = self._rows.get(term, {})
            array = np.zeros(size, np.int64)
            array[as_array(rows)] = as_array(rows.values())
            if len(rows) >= _WIDESPREAD or term in self._arrays:
                self._arrays[term] = array
        return array[:size]

    def validate(self, placed: Iterable[tuple[Pod, int]]) -> None:
        fresh = TermIndex()
        for pod, row in placed:
            fresh.change(pod, row, 1)
        check(self._rows == fresh._rows and self._sets == fresh._sets, "affinity terms")
        check(set(self._buckets) == self._rows.keys(), "affinity term buckets")
        for term, array in self._arrays.items():
            check(np.array_equal(array, fresh._array(term, len(array))), f"counts of {term}")
