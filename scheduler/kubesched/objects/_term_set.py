"""Adding up the affinity terms that are about a pod, at a cost that does not grow with their number."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Generic, NamedTuple, TypeVar

import numpy as np
from numpy.typing import NDArray

from kubesched.objects._affinity import AffinityTerm
from kubesched.objects._object import Object
from kubesched.objects._requirements import LongTuple, SelectorSet
from kubesched.objects._selectors import Selector

T = TypeVar("T")
_LARGE = 128
_KEPT_TOTALS, _KEPT_KEYS = 256, 100_000


class Affinities(NamedTuple, Generic[T]):
    """The affinity terms that are about one pod, added up by topology key. Do not change them."""

    attracting: Mapping[str, T]
    """The number of required affinity terms."""
    repelling: Mapping[str, T]
    """The number of required anti-affinity terms."""
    preferred: Mapping[str, T]
    """The weights of preferred terms. Anti-affinity counts as negative."""


def contribution(term: AffinityTerm) -> tuple[int, int]:
    """The field of `Affinities` that the term adds to, and how much."""
    if term.required:
        return int(term.anti), 1
    return 2, -term.weight if term.anti else term.weight


def summed(terms: Iterable[AffinityTerm]) -> Affinities[int]:
    totals: tuple[dict[str, int], ...] = {}, {}, {}
    for term in terms:
        kind, amount = contribution(term)
        totals[kind][term.topology_key] = totals[kind].get(term.topology_key, 0) + amount
    return Affinities(*totals)


def size_of(selector: Selector | None) -> int:
    return sum([len(each.values) or 1 for each in selector.requirements]) if selector else 0


def is_large(terms: Sequence[AffinityTerm]) -> bool:
    """Whether the terms belong in a TermSet."""
    size = 0
    for term in terms:
        size += 1 + len(term.namespaces) + size_of(term.selector) + size_of(term.namespace_selector)
        if size > _LARGE:
            return True
    return False


class TermSet(LongTuple[AffinityTerm]):
    """One pod's terms, when they are many or long."""

    def count(self, term: object) -> int:
        return self._counts[term]

    def about(self, pod: Object, namespace_labels: Mapping[str, str]) -> list[AffinityTerm]:
        return [self[index] for index in np.flatnonzero(self._matches(pod, namespace_labels)).tolist()]

    def totals(self, pod: Object, namespace_labels: Mapping[str, str]) -> Affinities[int]:
        """Pods that the terms cannot tell apart share one answer."""
        seen = (
            self._selectors.relevant(pod.labels),
            pod.namespace if pod.namespace in self._by_namespace else None,
            self._scopes.relevant(namespace_labels),
        )
        totals = self._totals.get(seen)
        if totals is None:
            keys, _ = self._contributions
            if len(self._totals) > min(_KEPT_TOTALS, _KEPT_KEYS // (len(keys) + len(seen[0]))):
                del self._totals[next(iter(self._totals))]
            totals = self._totals[seen] = self._summed(self._matches(pod, namespace_labels))
        return totals

    def _matches(self, pod: Object, namespace_labels: Mapping[str, str]) -> NDArray[np.bool_]:
        in_scope = np.zeros(len(self), bool)
        in_scope[self._scoped] = self._scopes.matches(namespace_labels)
        in_scope[self._by_namespace.get(pod.namespace, [])] = True
        return in_scope & self._selectors.matches(pod.labels)

    def _summed(self, matched: NDArray[np.bool_]) -> Affinities[int]:
        keys, (key, kind, amount) = self._contributions
        totals = []
        for field in range(len(Affinities._fields)):
            counted = matched & (kind == field)
            (used,) = np.bincount(key[counted]).nonzero()
            sums = np.bincount(key[counted], amount[counted])[used].astype(np.int64)
            totals.append(dict(zip(keys[used].tolist(), sums.tolist(), strict=True)))
        return Affinities(*totals)

    @cached_property
    def _contributions(self) -> tuple[NDArray[np.object_], NDArray[np.int64]]:
        """The distinct topology keys, and three rows with each term's key index, field and amount."""
        keys: dict[str, int] = {}
        cells = [(keys.setdefault(term.topology_key, len(keys)), *contribution(term)) for term in self]
        return np.array(list(keys), object), np.array(cells, np.int64).T

    @cached_property
    def _selectors(self) -> SelectorSet:
        return SelectorSet(term.selector.requirements for term in self)

    @cached_property
    def _scopes(self) -> SelectorSet:
        return SelectorSet(term.namespace_selector.requirements for term in self if term.namespace_selector)

    @cached_property
    def _scoped(self) -> NDArray[np.bool_]:
        """The terms that `_scopes` is about."""
        return np.array([term.namespace_selector is not None for term in self])

    @cached_property
    def _by_namespace(self) -> Mapping[str, list[int]]:
        listing: dict[str, list[int]] = {}
        for index, term in enumerate(self):
            for name in term.namespaces:
                listing.setdefault(name, []).append(index)
        return listing

    @cached_property
    def _counts(self) -> Counter[object]:
        return Counter(self)

    @cached_property
    def _totals(self) -> dict[object, Affinities[int]]:
        return {}
