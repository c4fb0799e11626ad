"""Counting the pods that affinity terms match, by topology domain."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from kubesched import BoolArray, Handle, IntArray, Nodes, Pod
from kubesched.objects import AffinityTerm, Namespace, PodSelector, Requirement, Selector
from kubesched_plugins._shared.domains import domain_totals, is_label_of_any
from kubesched_plugins._shared.pacing import Pacer

_ANY = Selector()


@dataclass(frozen=True, slots=True, eq=False)
class Count:
    """For each node of the cluster, the number of matching pods in its topology domain."""

    topology_key: str
    on_node: IntArray
    in_domain: IntArray
    weigh: Callable[[Pod], int]
    """What one more pod adds to the count."""

    @staticmethod
    def of(key: str, cluster: Nodes, on_node: IntArray, weigh: Callable[[Pod], int]) -> "Count":
        domains = cluster.domains(key)
        return Count(key, on_node, domain_totals(domains, on_node)[domains], weigh)

    def any_in_domain(self, nodes: Nodes) -> BoolArray:
        count = nodes.take(self.in_domain)
        if nodes.hypothetical:
            count = count + nodes.delta(self.weigh) * (nodes.domains(self.topology_key) > 0)
        return count > 0


class AntiAffinityCounts:
    """The pods that match a pod's required anti-affinity terms, with one Count per topology key."""

    def __init__(self, handle: Handle, pod: Pod) -> None:
        self.counts: list[Count] = []
        self._handle, self._pod = handle, pod
        self._merged: dict[str, Sequence[AffinityTerm]] = {}
        self._weights: dict[str, Mapping[str, int]] = {}
        self._unweighed: list[Pod] = []
        self._selects_namespaces = False

    async def count(self, terms: Iterable[AffinityTerm], cluster: Nodes) -> None:
        by_key: dict[str, list[AffinityTerm]] = {}
        for term in terms:
            by_key.setdefault(term.topology_key, []).append(term)
        pace = Pacer()
        for key, alike in by_key.items():
            await pace()
            if not is_label_of_any(key, cluster):
                continue
            if len(alike) == 1:
                selector = pod_selector(self._handle, alike[0])
                self.counts.append(Count.of(key, cluster, cluster.count(selector), selector.matches))
                continue
            on_node = np.zeros(len(cluster), np.int64)
            for term, times in Counter(alike).items():
                await pace()
                on_node += times * cluster.count(pod_selector(self._handle, term))
            self._merged[key] = alike
            self._selects_namespaces |= any(term.namespace_selector not in (None, _ANY) for term in alike)
            self.counts.append(Count.of(key, cluster, on_node, partial(self._weigh, key)))

    async def any_in_domain(self, nodes: Nodes) -> BoolArray:
        pace = Pacer()
        if self._merged and nodes.hypothetical:
            # `delta` cannot yield to the event loop, so compute the weights that it needs first.
            nodes.delta(self._record_unweighed)
            while self._unweighed:
                await pace()
                other = self._unweighed.pop()
                self._weights[other.uid] = self._weights_of(other)
        return await any_in_domain(self.counts, nodes)

    def _record_unweighed(self, other: Pod) -> int:
        if other.uid not in self._weights:
            self._unweighed.append(other)
        return 0

    def _weigh(self, key: str, other: Pod) -> int:
        return self._weights[other.uid].get(key, 0)

    def _weights_of(self, other: Pod) -> Mapping[str, int]:
        namespace = self._handle.store(Namespace).get(other.namespace)
        if namespace or not self._selects_namespaces:
            matching = self._pod.affinity_to(other, namespace.labels if namespace else {}).repelling
            return {key: matching[key] for key in self._merged.keys() & matching.keys()}
        # The namespace does not exist, so only an empty namespace selector matches it.
        return {
            key: sum(
                (other.namespace in term.namespaces or term.namespace_selector == _ANY)
                and term.selector.matches(other.labels)
                for term in terms
            )
            for key, terms in self._merged.items()
        }


async def any_in_domain(counts: Sequence[Count], nodes: Nodes) -> BoolArray:
    near, pace = counts[0].any_in_domain(nodes), Pacer()
    for count in counts[1:]:
        await pace()
        near |= count.any_in_domain(nodes)
    return near


def anti_affinity_keys(placed: Pod, pod: Pod, labels: Mapping[str, str]) -> Mapping[str, int]:
    """By topology key, how many of a placed pod's required anti-affinity terms keep this pod away.

    `labels` are those of the pod's namespace.
    """
    return placed.affinity_to(pod, labels).repelling if placed.affinity_terms else {}


def pod_selector(handle: Handle, term: AffinityTerm) -> PodSelector:
    scope = term.namespace_selector
    if scope is None:
        return PodSelector(term.selector, term.namespaces)
    if not scope.requirements:
        return PodSelector(term.selector)
    selected = [each.name for each in handle.store(Namespace) if scope.matches(each.labels)]
    return PodSelector(term.selector, term.namespaces.union(selected))


async def matching_all(handle: Handle, terms: Sequence[AffinityTerm]) -> PodSelector:
    if len(terms) == 1:
        return pod_selector(handle, terms[0])
    requirements: dict[Requirement, None] = {}
    namespaces, pace = None, Pacer()
    for term in terms:
        await pace()
        requirements |= dict.fromkeys(term.selector.requirements)
        if (own := pod_selector(handle, term).namespaces) is not None:
            namespaces = own if namespaces is None else namespaces & own
    return PodSelector(Selector(tuple(requirements)), namespaces)


def namespace_labels(handle: Handle, pod: Pod) -> Mapping[str, str]:
    namespace = handle.store(Namespace).get(pod.namespace)
    return namespace.labels if namespace else {}
