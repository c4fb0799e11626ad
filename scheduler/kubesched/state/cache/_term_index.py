"""The affinity terms of placed pods. Replicas share a term, so there are few however many pods run."""

from collections.abc import Iterable, Mapping

import numpy as np

from kubesched.framework._nodes import IntArray
from kubesched.objects import AffinityTerm, Pod
from kubesched.state._columns import check
from kubesched.state.cache._buckets import SelectorBuckets
from kubesched.state.cache._pod_table import as_array

_WIDESPREAD = 200  # From this many rows, a term keeps its counts as an array too.


class TermIndex:
    def __init__(self) -> None:
        self._rows: dict[AffinityTerm, dict[int, int]] = {}
        self._arrays: dict[AffinityTerm, IntArray] = {}
        self._buckets: SelectorBuckets[AffinityTerm] = SelectorBuckets()

    def change(self, pod: Pod, row: int, sign: int) -> None:
        for term in pod.affinity_terms:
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
        return [term for term in self._buckets.candidates(pod.labels) if term.matches(pod, namespace_labels)]

    def carriers(self, term: AffinityTerm, size: int) -> IntArray:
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
        check(self._rows == fresh._rows, "affinity terms")
        check(set(self._buckets) == self._rows.keys(), "affinity term buckets")
        for term, array in self._arrays.items():
            check(np.array_equal(array, fresh.carriers(term, len(array))), f"counts of {term}")
