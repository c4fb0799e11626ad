"""Counting the pods that match a selector without looking at the others."""

from collections import OrderedDict, defaultdict
from collections.abc import Iterable

import numpy as np
from msgspec.structs import replace

from kubesched.framework._nodes import IntArray
from kubesched.objects import Pod, PodSelector, Requirement, Selector
from kubesched.objects._requirements import LONG, LongRequirements
from kubesched.objects._term_set import size_of
from kubesched.state._columns import check
from kubesched.state.cache._buckets import SelectorBuckets
from kubesched.state.cache._pod_table import PodTable

_BROAD = 100  # From this many candidates, keeping a selector's counts beats counting again.
_FEW_EXCLUDED = 200
_KEPT_BYTES = 48 << 20
# Every added or removed pod is matched against the cached selectors in its buckets, so those are limited.
_KEPT_IN_BUCKET = 32
_KEPT_SIZE = 128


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
        if (pruned := self._pruned(selector)) is not None:
            return self.count(pruned, rows)
        counts, work = self._by_subtraction(selector, rows), _BROAD
        if counts is None:
            slots, work = self._search(selector)
            counts = np.bincount(self._table.rows(slots), minlength=rows)
        if work >= _BROAD and self._is_short(selector):
            while self._counts and len(self._counts) * counts.nbytes > _KEPT_BYTES:
                self._counted.remove(self._counts.popitem(last=False)[0])
            self._counts[selector] = counts
            self._counted.add(selector, selector.labels)
            while (overflow := self._counted.overflow(selector, _KEPT_IN_BUCKET)) is not None:
                self._counted.remove(overflow)
                del self._counts[overflow]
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

    def _pruned(self, selector: PodSelector) -> PodSelector | None:
        """The selector without the values that no pod has, so that more selectors share a cached count."""
        changed, requirements = False, list(selector.labels.requirements)
        for index, each in enumerate(requirements if len(requirements) <= LONG else ()):
            if len(each.values) > 1 and each.operator in ("In", "NotIn"):
                by_value = self._labels.get(each.key, ())
                used = tuple([value for value in each.values if value in by_value])
                if len(used) < len(each.values):
                    changed, requirements[index] = True, Requirement(each.key, each.operator, used)
        return replace(selector, labels=Selector(tuple(requirements))) if changed else None

    def _is_short(self, selector: PodSelector) -> bool:
        namespaces = len(selector.namespaces or ())
        return size_of(selector.labels) <= _KEPT_SIZE and namespaces <= _KEPT_SIZE + 4 * len(self._namespaces)

    def _by_subtraction(self, selector: PodSelector, rows: int) -> IntArray | None:
        """Count a broad selector by subtracting the few pods that it excludes from a cached count."""
        requirements = selector.labels.requirements
        negative = [each for each in requirements if each.accepts(None)] if len(requirements) <= LONG else ()
        if not negative:
            return None
        excluded = [each for rule in negative for each in self._postings(rule, accepted=False)]
        if sum(map(len, excluded)) > _FEW_EXCLUDED:
            return None
        positive = Selector(tuple([each for each in requirements if each not in negative]))
        base = PodSelector(positive, selector.namespaces, selector.terminating)
        counts = self.count(base, rows).copy()
        if base not in self._counts:
            return None
        self._counted.remove(base)  # Added again as the newest, so that its variants do not evict it.
        self._counted.add(base, positive)
        if slots := [slot for slot in set[int]().union(*excluded) if base.matches(self._table.pods[slot])]:
            np.subtract.at(counts, self._table.rows(slots), 1)
        return counts

    def _search(self, selector: PodSelector) -> tuple[set[int], int]:
        """The matching slots, and how many had to be considered."""
        wanted, unwanted = [], [] if selector.terminating else [self._terminating]
        requirements: Iterable[Requirement] = selector.labels.requirements
        if isinstance(requirements, LongRequirements):
            if not self._labels.keys() >= requirements.needed:
                return set(), 0
            by_key = requirements.by_key
            requirements = [each for key in by_key.keys() & self._labels.keys() for each in by_key[key]]
        for requirement in requirements:
            if requirement.accepts(None):
                unwanted += self._postings(requirement, accepted=False)
            elif sets := self._postings(requirement, accepted=True):
                wanted.append(sets)
            else:
                return set(), 0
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
        if excluded := [common for each in unwanted if (common := slots & each)]:
            slots = slots.difference(*excluded)
        return slots, work

    def _postings(self, requirement: Requirement, *, accepted: bool) -> list[set[int]]:
        by_value = self._labels.get(requirement.key)
        if by_value is None:
            return []
        listed = requirement.operator in ("In", "NotIn")
        values = set(requirement.values) if listed and len(requirement.values) < len(by_value) else by_value
        return [
            by_value[each] for each in values if each in by_value and requirement.accepts(each) == accepted
        ]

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
