"""InterPodAffinity: keeping pods together, or apart, within topology domains."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from pydantic import Field

from kubesched import (
    MAX_SCORE,
    BoolArray,
    Change,
    CycleState,
    IntArray,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    Topics,
    WakeOn,
)
from kubesched.objects import AffinityTerm, Namespace, PodSelector
from kubesched_plugins._domains import domain_totals
from kubesched_plugins._objections.pod_affinity import apart, neighbours, repelled, unwelcome
from kubesched_plugins._scores import largest, smallest
from kubesched_plugins._topics import label_topics, selector_topics

_NOT_NEAR = Status.unresolvable("node(s) didn't match pod affinity rules")
_TOO_NEAR = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
_REPELLED = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")


@dataclass(frozen=True, slots=True, eq=False)
class _Count:
    """For each node of the cluster, how many pods of some sort its domain has."""

    topology_key: str
    on_node: IntArray
    in_domain: IntArray
    weigh: Callable[[Pod], int]
    """What one more pod adds to the count."""

    @staticmethod
    def of(key: str, cluster: Nodes, on_node: IntArray, weigh: Callable[[Pod], int]) -> "_Count":
        domains = cluster.domains(key)
        return _Count(key, on_node, domain_totals(domains, on_node)[domains], weigh)

    def any_near(self, nodes: Nodes) -> BoolArray:
        count = nodes.take(self.in_domain)
        if nodes.hypothetical:
            count = count + nodes.delta(self.weigh) * (nodes.domains(self.topology_key) > 0)
        return count > 0


@dataclass(frozen=True, slots=True)
class _Required:
    attracting: list[_Count]
    """For each affinity term's key, the pods that match all the terms."""
    repelling: list[_Count]
    objecting: list[_Count]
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
        labels = self._namespace_labels(pod)
        own = [term for term in pod.affinity_terms if term.required]
        objections = [term for term in nodes.terms_about(pod, labels) if term.required and term.anti]
        objecting = _objecting(pod, labels, objections, nodes) if objections else []
        if not own and not any(np.count_nonzero(count.in_domain) for count in objecting):
            return Status.skip()

        attracting, own_kind = [], None
        if affinity := [term for term in own if not term.anti]:
            partners = reduce(_both, map(self._selector, affinity))
            on_node = nodes.count(partners)
            keys = dict.fromkeys(term.topology_key for term in affinity)
            attracting = [_Count.of(key, nodes, on_node, partners.matches) for key in keys]
            if partners.matches(pod):
                own_kind = sum(int(on_node @ (nodes.domains(key) > 0)) for key in keys)
        repelling = []
        for term in own:
            if term.anti:
                selector = self._selector(term)
                repelling.append(_Count.of(term.topology_key, nodes, nodes.count(selector), selector.matches))

        counted = {count.topology_key for count in objecting}

        def objects_here(other: Pod) -> bool:
            node = nodes.get(other.node_name) if other.affinity_terms else None
            keys = set(_objections(other, pod, labels)) - counted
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
        for term in cluster.terms_about(pod, self._namespace_labels(pod)):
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
        return [
            WakeOn(
                Pod, Change.ADD | Change.DELETE | Change.LABELS, self._pod_changed, Topics(_topics, _touched)
            ),
            WakeOn(Node, Change.ADD | Change.DELETE | Change.LABELS, self._node_changed),
            WakeOn(Namespace, Change.ADD | Change.DELETE | Change.OTHER, self._namespace_changed),
        ]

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

    def _namespace_labels(self, pod: Pod) -> Mapping[str, str]:
        namespace = self.handle.store(Namespace).get(pod.namespace)
        return namespace.labels if namespace else {}

    def _pod_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        def matches(term: AffinityTerm, other: Pod | None) -> bool:
            return other is not None and term.matches(other, self._namespace_labels(other))

        required = [term for term in pod.affinity_terms if term.required]
        if any(term.anti and matches(term, old) and not matches(term, new) for term in required):
            return True
        if affinity := [term for term in required if not term.anti]:
            before, after, itself = (
                all(matches(term, each) for term in affinity) for each in (old, new, pod)
            )
            # When the last of its own kind goes, the pod becomes the first of its group.
            if before != after and (after or itself):
                return True
        return new is None and old is not None and bool(_objections(old, pod, self._namespace_labels(pod)))

    def _node_changed(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        if old is None or new is None:  # A node that goes takes its pods out of their domains.
            return True
        if (
            old.labels.keys() - new.labels.keys()
        ):  # It may be the key of a nominated pod, which is in no index.
            return True
        terms = [*pod.affinity_terms, *self.handle.nodes.terms_about(pod, self._namespace_labels(pod))]
        keys = {term.topology_key for term in terms if term.required}
        return any(old.labels.get(key) != new.labels.get(key) for key in keys)

    def _namespace_changed(self, pod: Pod, old: Namespace | None, new: Namespace | None) -> bool:
        if old and new and old.labels == new.labels:
            return False
        changed = new or old
        selects = any(term.required and term.namespace_selector for term in pod.affinity_terms)
        return selects or (changed is not None and changed.name == pod.namespace)


def _topics(pod: Pod) -> list[Hashable]:
    """The pods that a waiting pod's terms are about, and the terms that could be about it."""
    sought = [
        topic for term in pod.affinity_terms if term.required for topic in selector_topics(term.selector)
    ]
    return [*sought, *((_REPELLED, topic) for topic in label_topics(pod))]


def _touched(topics: object, old: Pod | None, new: Pod | None) -> list[Hashable]:
    gone = [term for term in old.affinity_terms if term.required and term.anti] if old and not new else []
    lifted = [(_REPELLED, topic) for term in gone for topic in selector_topics(term.selector)]
    return [*label_topics(old, new), *lifted]


def _objecting(
    pod: Pod, labels: Mapping[str, str], objections: list[AffinityTerm], nodes: Nodes
) -> list[_Count]:
    def count(key: str) -> _Count:
        on_node = reduce(np.add, [nodes.carriers(term) for term in objections if term.topology_key == key])
        return _Count.of(key, nodes, on_node, lambda other: _objections(other, pod, labels).count(key))

    return [count(key) for key in dict.fromkeys(term.topology_key for term in objections)]


def _objections(placed: Pod, pod: Pod, namespace_labels: Mapping[str, str]) -> list[str]:
    """The topology keys by which a placed pod's required anti-affinity keeps this pod away."""
    terms = placed.affinity_terms
    return [
        term.topology_key
        for term in terms
        if term.required and term.anti and term.matches(pod, namespace_labels)
    ]


def _both(one: PodSelector, other: PodSelector) -> PodSelector:
    scopes = [each.namespaces for each in (one, other) if each.namespaces is not None]
    return PodSelector(one.labels & other.labels, frozenset.intersection(*scopes) if scopes else None)
