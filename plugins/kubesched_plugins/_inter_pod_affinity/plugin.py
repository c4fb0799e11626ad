"""The filter and the score."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pydantic import Field

from kubesched import (
    MAX_SCORE,
    CycleState,
    IntArray,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    WakeOn,
)
from kubesched.objects import AffinityTerm, Namespace, PodSelector
from kubesched_plugins._domains import domain_totals
from kubesched_plugins._inter_pod_affinity.counts import (
    Count,
    both,
    namespace_labels,
    objecting_counts,
    objecting_keys,
)
from kubesched_plugins._inter_pod_affinity.hints import Hints
from kubesched_plugins._inter_pod_affinity.objections import apart, neighbours, repelled, unwelcome
from kubesched_plugins._scores import largest, smallest

_NOT_NEAR = Status.unresolvable("node(s) didn't match pod affinity rules")
_TOO_NEAR = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
_REPELLED = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")


@dataclass(frozen=True, slots=True)
class _Required:
    attracting: list[Count]
    """For each affinity term's key, the pods that match all the terms."""
    repelling: list[Count]
    objecting: list[Count]
    """Placed pods whose own anti-affinity is about this pod."""
    own_kind: int | None
    """If the pod matches its own affinity terms, the sum of the `attracting` counts over all domains."""
    objects_here: Callable[[Pod], int]
    """Whether a pod objects by a key that `objecting` lacks, as only a nominated pod can."""


@dataclass(frozen=True, slots=True)
class _Preferences:
    weights: Mapping[str, IntArray]
    """By topology key, what each node's pods add to the score of their domain."""


class InterPodAffinity(Plugin):
    class Args(Settings):
        hard_pod_affinity_weight: int = Field(1, ge=0, le=100)
        ignore_preferred_terms_of_existing_pods: bool = False

    args: Args
    watches = (Namespace,)
    reusable = ()

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        labels = namespace_labels(self.handle, pod)
        own = [term for term in pod.affinity_terms if term.required]
        objections = [term for term in nodes.terms_about(pod, labels) if term.required and term.anti]
        objecting = objecting_counts(pod, labels, objections, nodes) if objections else []
        if not own and not any(np.count_nonzero(count.in_domain) for count in objecting):
            return Status.skip()

        attracting, own_kind = [], None
        if affinity := [term for term in own if not term.anti]:
            partners = reduce(both, map(self._selector, affinity))
            on_node = nodes.count(partners)
            keys = dict.fromkeys(term.topology_key for term in affinity)
            attracting = [Count.of(key, nodes, on_node, partners.matches) for key in keys]
            if partners.matches(pod):
                own_kind = sum(int(on_node @ (nodes.domains(key) > 0)) for key in keys)
        repelling = []
        for term in own:
            if term.anti:
                selector = self._selector(term)
                repelling.append(Count.of(term.topology_key, nodes, nodes.count(selector), selector.matches))

        counted = {count.topology_key for count in objecting}

        def objects_here(other: Pod) -> bool:
            node = nodes.get(other.node_name) if other.affinity_terms else None
            keys = set(objecting_keys(other, pod, labels)) - counted
            return node is not None and not keys.isdisjoint(node.labels)

        state.write(_Required(attracting, repelling, objecting, own_kind, objects_here))
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        required = state.read(_Required)
        if attracting := required.attracting:
            near = reduce(np.logical_and, [count.any_near(nodes) for count in attracting])
            if required.own_kind is not None and (nodes.hypothetical or not required.own_kind):
                # The first of a group that wants to be together may go to any node with the labels.
                first = required.own_kind + len(attracting) * nodes.delta(attracting[0].weigh) == 0
                near = near | reduce(
                    np.logical_and, [nodes.domains(c.topology_key) > 0 for c in attracting], first
                )
            yield Rejection(~near, _NOT_NEAR)
        for count in required.repelling:
            yield Rejection(count.any_near(nodes), _TOO_NEAR)
        for count in required.objecting:
            yield Rejection(count.any_near(nodes), _REPELLED)
        if nodes.hypothetical:
            yield Rejection(nodes.delta(required.objects_here) > 0, _REPELLED)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        own, cluster = [term for term in pod.affinity_terms if not term.required], nodes.cluster
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return Status.skip()
        weights: defaultdict[str, Any] = defaultdict(int)
        for term in own:
            weights[term.topology_key] += self._weight(term) * cluster.count(self._selector(term))
        for term in cluster.terms_about(pod, namespace_labels(self.handle, pod)):
            if weight := self._weight(term):
                weights[term.topology_key] += weight * cluster.carriers(term)
        if not any(map(np.count_nonzero, weights.values())):
            return Status.skip()
        state.write(_Preferences(weights))
        return None

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        scores = np.zeros(len(nodes), np.int64)
        for key, on_node in state.read(_Preferences).weights.items():
            scores += domain_totals(nodes.cluster.domains(key), on_node)[nodes.domains(key)]
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        above_lowest = scores - smallest(scores)
        normalized: IntArray = (MAX_SCORE * (above_lowest / max(largest(above_lowest), 1))).astype(np.int64)
        return normalized

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        required, own = state.read(_Required), [term for term in pod.affinity_terms if term.required]
        if required.attracting:
            far = next(iter(self.filter_nodes(state, pod, nodes))).mask
            partners = required.attracting[0]
            yield apart(
                pod, [term for term in own if not term.anti], nodes, far, partners.on_node, partners.weigh
            )
        for term, count in zip((term for term in own if term.anti), required.repelling, strict=True):
            if (near := count.any_near(nodes)).any():
                yield repelled(
                    pod, term, neighbours(nodes, near, count.topology_key, count.on_node, count.weigh)
                )
        for count in required.objecting:
            if (near := count.any_near(nodes)).any():
                yield unwelcome(neighbours(nodes, near, count.topology_key, count.on_node, count.weigh))

    def sign(self, pod: Pod) -> Hashable:
        return pod.namespace, tuple(pod.labels.items()), pod.affinity_terms

    def wake_on(self) -> Iterable[WakeOn]:
        return Hints(self.handle).wake_on()

    def _weight(self, term: AffinityTerm) -> int:
        if term.required:
            return 0 if term.anti else self.args.hard_pod_affinity_weight
        return -term.weight if term.anti else term.weight

    def _selector(self, term: AffinityTerm) -> PodSelector:
        scope = term.namespace_selector
        if scope is None:
            return PodSelector(term.selector, term.namespaces)
        if not scope.requirements:
            return PodSelector(term.selector)
        selected = [each.name for each in self.handle.store(Namespace) if scope.matches(each.labels)]
        return PodSelector(term.selector, term.namespaces.union(selected))
