"""Counting the pods that match a selector without looking at the others."""

from collections import OrderedDict, defaultdict

import numpy as np

from kubesched.framework._nodes import IntArray
from kubesched.objects import Pod, PodSelector, Requirement
from kubesched.state._columns import check
from kubesched.state.cache._buckets import SelectorBuckets
from kubesched.state.cache._pod_table import PodTable

_BROAD = 100  # From this many candidates, keeping a selector's counts beats counting again.
_KEPT_BYTES = 48 << 20


class LabelIndex:
    """Postings from labels and namespaces to slots, and running counts for broad selectors."""

    def __init__(self, table: PodTable) -> None:
        self._table = table
        self._labels: dict[str, defaultdict[str, set[int]]] = {}
        self._namespaces: defaultdict[str, set[int]] = defaultdict(set)
        self._terminating: set[int] = set()
        self._counts: OrderedDict[PodSelector, IntArray] = OrderedDict()
        self._counted: SelectorBuckets[PodSelector] = SelectorBuckets()

    def add(self, slot: int, pod: Pod, row: int) -> None:
        for key, value in pod.labels.items():
            if key not in self._labels:
                self._labels[key] = defaultdict(set)
            self._labels[key][value].add(slot)
        self._namespaces[pod.namespace].add(slot)
        if pod.terminating:
            self._terminating.add(slot)
        self._recount(pod, row, 1)

    def remove(self, slot: int, pod: Pod, row: int) -> None:
        for key, value in pod.labels.items():
            _discard(self._labels[key], value, slot)
            if not self._labels[key]:
                del self._labels[key]
        _discard(self._namespaces, pod.namespace, slot)
        self._terminating.discard(slot)
        self._recount(pod, row, -1)

    def count(self, selector: PodSelector, rows: int) -> IntArray:
        """Matching pods in each row. The result may change with the next pod."""
        counts = self._counts.get(selector)
        if counts is not None:
            self._counts.move_to_end(selector)
            return self._widened(selector, rows)[:rows]
        slots, work = self._search(selector)
        counts = np.bincount(self._table.rows(slots), minlength=rows)
        if work >= _BROAD:
            while self._counts and len(self._counts) * counts.nbytes > _KEPT_BYTES:
                self._counted.remove(self._counts.popitem(last=False)[0])
            self._counts[selector] = counts
            self._counted.add(selector, selector.labels)
        return counts[:]

    def slots(self, selector: PodSelector) -> set[int]:
        """The matching pods. Do not change the result."""
        return self._search(selector)[0]

    def validate(self, pods: dict[int, Pod]) -> None:
        fresh = LabelIndex(self._table)
        for slot, pod in pods.items():
            fresh.add(slot, pod, 0)
        check(self._labels == fresh._labels, "label postings")
        check(self._namespaces == fresh._namespaces, "namespace postings")
        check(self._terminating == fresh._terminating, "terminating pods")
        check(set(self._counted) == self._counts.keys(), "counted selectors")
        for selector, counts in self._counts.items():
            rows = self._table.rows([slot for slot, pod in pods.items() if selector.matches(pod)])
            check(np.array_equal(counts, np.bincount(rows, minlength=len(counts))), f"counts of {selector}")

    def _search(self, selector: PodSelector) -> tuple[set[int], int]:
        """The matching slots, and how many had to be considered."""
        wanted, unwanted = [], [] if selector.terminating else [[self._terminating]]
        for requirement in selector.labels.requirements:
            if requirement.accepts(None):
                unwanted.append(self._postings(requirement, accepted=False))
            else:
                wanted.append(self._postings(requirement, accepted=True))
        if selector.namespaces is not None:
            wanted.append(
                [self._namespaces[name] for name in selector.namespaces if name in self._namespaces]
            )
        # Each entry is a union of sets. Only the smallest union is ever built.
        wanted.sort(key=lambda sets: sum(map(len, sets)))
        first = wanted[0] if wanted else list(self._namespaces.values())
        slots = first[0] if len(first) == 1 else set[int]().union(*first)
        work = len(slots)
        for sets in wanted[1:]:
            slots = set[int]().union(*(slots & each for each in sets))
        for sets in unwanted:
            slots = slots.difference(*(slots & each for each in sets))
        return slots, work

    def _postings(self, requirement: Requirement, *, accepted: bool) -> list[set[int]]:
        by_value = self._labels.get(requirement.key) or defaultdict(set)
        listed = requirement.operator in ("In", "NotIn")
        values = [value for value in requirement.values if value in by_value] if listed else by_value
        return [by_value[value] for value in values if requirement.accepts(value) == accepted]

    def _recount(self, pod: Pod, row: int, sign: int) -> None:
        for selector in self._counted.candidates(pod.labels):
            if selector.matches(pod):
                self._widened(selector, row + 1)[row] += sign

    def _widened(self, selector: PodSelector, rows: int) -> IntArray:
        counts = self._counts[selector]
        if len(counts) < rows:
            counts = self._counts[selector] = np.pad(counts, (0, rows + 64 - len(counts)))
        return counts


def _discard(postings: dict[str, set[int]], key: str, slot: int) -> None:
    postings[key].remove(slot)
    if not postings[key]:
        del postings[key]
