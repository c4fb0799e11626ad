"""The filter and the score."""

import asyncio
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np
from pydantic import Field

from kubesched import (
    MAX_SCORE,
    BoolArray,
    CycleState,
    Demand,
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
from kubesched.objects import Affinities, AffinityTerm, Namespace
from kubesched_plugins._inter_pod_affinity.counts import (
    AntiAffinityCounts,
    Count,
    anti_affinity_keys,
    any_in_domain,
    matching_all,
    namespace_labels,
    pod_selector,
)
from kubesched_plugins._inter_pod_affinity.hints import Hints
from kubesched_plugins._inter_pod_affinity.objections import (
    conflicts,
    existing_conflict,
    own_conflict,
    unmet_affinity,
)
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._shared.domains import domain_totals, is_label_of_any
from kubesched_plugins._shared.pacing import Pacer
from kubesched_plugins._shared.scores import largest, smallest

_ANY_NUMBER = 1 << 31
_MANY_TERMS = 1000
_AFFINITY_UNMET = Status.unresolvable("node(s) didn't match pod affinity rules")
_OWN_CONFLICT = Status.unschedulable("node(s) didn't match pod anti-affinity rules")
_EXISTING_CONFLICT = Status.unschedulable("node(s) didn't satisfy existing pods anti-affinity rules")


@dataclass(frozen=True, slots=True)
class _Required:
    attracting: list[Count]
    """For each affinity term's key, the pods that match all the terms."""
    repelling: AntiAffinityCounts
    existing: list[Count]
    """Placed pods whose own anti-affinity matches this pod."""
    self_matches: int | None
    """If the pod matches its own affinity terms, the sum of the `attracting` counts over all domains."""
    nominated_conflict: Callable[[Pod], int]
    """Whether a nominated pod's anti-affinity matches this pod, by a key that no placed pod uses."""


@dataclass(slots=True)
class _Placed:
    """The terms of placed pods that match this one. Computed in PreFilter, and reused in PreScore."""

    totals: Affinities[IntArray]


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
    timeout = None  # It does no I/O, and awaits only to yield to the event loop.

    async def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        labels = namespace_labels(self.handle, pod)
        own = [term for term in pod.affinity_terms if term.required]
        if len(pod.affinity_terms) > _MANY_TERMS:
            await asyncio.sleep(0)  # Compiling that many terms has held up the event loop.
        placed = nodes.affinity_to(pod, labels)
        state.write(_Placed(placed))
        if not own and not placed.repelling:
            return Status.skip()

        def terms_with_key(key: str, other: Pod) -> int:
            return anti_affinity_keys(other, pod, labels).get(key, 0)

        existing, pace = [], Pacer()
        for key, on_node in placed.repelling.items():
            await pace()
            existing.append(Count.of(key, nodes, on_node, partial(terms_with_key, key)))
        if not own and not any(np.count_nonzero(count.in_domain) for count in existing):
            return Status.skip()

        attracting, self_matches = list[Count](), None
        if affinity := [term for term in own if not term.anti]:
            attracting, self_matches = await self._affinity_counts(pod, affinity, nodes)
        repelling = AntiAffinityCounts(self.handle, pod)
        if len(affinity) < len(own):
            await repelling.count([term for term in own if term.anti], nodes)

        def nominated_conflict(other: Pod) -> bool:
            keys = anti_affinity_keys(other, pod, labels)
            node = nodes.get(other.node_name) if keys else None
            return node is not None and bool((keys.keys() & node.labels.keys()) - placed.repelling.keys())

        state.write(_Required(attracting, repelling, existing, self_matches, nominated_conflict))
        return None

    async def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        required, rejections = state.read(_Required), []
        if required.attracting:
            rejections.append(Rejection(await _affinity_unmet(required, nodes), _AFFINITY_UNMET))
        if required.repelling.counts:
            rejections.append(Rejection(await required.repelling.any_in_domain(nodes), _OWN_CONFLICT))
        if required.existing:
            rejections.append(Rejection(await any_in_domain(required.existing, nodes), _EXISTING_CONFLICT))
        if nodes.hypothetical:
            rejections.append(Rejection(nodes.delta(required.nominated_conflict) > 0, _EXISTING_CONFLICT))
        return rejections

    async def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        own, cluster = [term for term in pod.affinity_terms if not term.required], nodes.cluster
        if not own and self.args.ignore_preferred_terms_of_existing_pods:
            return Status.skip()
        known = state.get(_Placed)
        placed = known.totals if known else cluster.affinity_to(pod, namespace_labels(self.handle, pod))
        if not (own or placed.preferred or placed.attracting):
            return Status.skip()
        weights, pace = dict(placed.preferred), Pacer()
        for key, terms in placed.attracting.items():
            weights[key] = weights.get(key, 0) + self.args.hard_pod_affinity_weight * terms
        for term in own:
            await pace()
            if is_label_of_any(key := term.topology_key, cluster):
                weight = -term.weight if term.anti else term.weight
                weights[key] = weights.get(key, 0) + weight * cluster.count(pod_selector(self.handle, term))
        if not any(map(np.count_nonzero, weights.values())):
            return Status.skip()
        state.write(_Preferences(weights))
        return None

    async def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        scores, pace = np.zeros(len(nodes), np.int64), Pacer()
        for key, on_node in state.read(_Preferences).weights.items():
            await pace()
            scores += domain_totals(nodes.cluster.domains(key), on_node)[nodes.domains(key)]
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        above_lowest = scores - smallest(scores)
        normalized: IntArray = (MAX_SCORE * (above_lowest / max(largest(above_lowest), 1))).astype(np.int64)
        return normalized

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        required = state.read(_Required)
        unmet = await _affinity_unmet(required, nodes) if required.attracting else None
        return await first_few(self._objections(required, pod, nodes, unmet), "pod affinity rules")

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        """Pods that repel their own kind go one to a node at most, whatever the topology key."""
        for term in islice(pod.affinity_terms, _MANY_TERMS):
            if term.anti and term.required and term.matches(pod, namespace_labels(self.handle, pod)):
                return [Demand(term, 1, partial(_room_for_one, term))]
        return ()

    def sign(self, pod: Pod) -> Hashable:
        return pod.namespace, tuple(pod.labels.items()), pod.affinity_terms

    def wake_on(self) -> Iterable[WakeOn]:
        return Hints(self.handle).wake_on()

    async def _affinity_counts(
        self, pod: Pod, terms: list[AffinityTerm], nodes: Nodes
    ) -> tuple[list[Count], int | None]:
        """Compute `_Required`'s fields `attracting` and `self_matches`."""
        matching = await matching_all(self.handle, terms)
        on_node, counts, total, pace = nodes.count(matching), [], 0, Pacer()
        itself = matching.matches(pod)
        for key in dict.fromkeys(term.topology_key for term in terms):
            await pace()
            counts.append(Count.of(key, nodes, on_node, matching.matches))
            if not is_label_of_any(key, nodes):  # Then no node fits, whatever the other keys say.
                break
            if itself:
                total += int(on_node @ (nodes.domains(key) > 0))
        return counts, total if itself else None

    def _objections(
        self, required: _Required, pod: Pod, nodes: Nodes, unmet: BoolArray | None
    ) -> Iterator[Objection | None]:
        own, cluster = [term for term in pod.affinity_terms if term.required], nodes.cluster
        written = pod.manifest()["spec"]["affinity"] if own else {}
        if unmet is not None:
            matching = required.attracting[0]
            yield unmet_affinity(
                pod,
                written,
                [term for term in own if not term.anti],
                nodes,
                unmet,
                matching.on_node,
                matching.weigh,
            )
        for term in own:
            yield None
            if term.anti and is_label_of_any(key := term.topology_key, cluster):
                selector = pod_selector(self.handle, term)
                count = Count.of(key, cluster, cluster.count(selector), selector.matches)
                if (near := count.any_in_domain(nodes)).any():
                    yield own_conflict(
                        pod, written, term, conflicts(nodes, near, key, count.on_node, count.weigh)
                    )
        for count in required.existing:
            yield None
            if (near := count.any_in_domain(nodes)).any():
                yield existing_conflict(
                    conflicts(nodes, near, count.topology_key, count.on_node, count.weigh)
                )


async def _affinity_unmet(required: _Required, nodes: Nodes) -> BoolArray:
    """The nodes that the pod's required affinity rules out."""
    attracting, pace = required.attracting, Pacer()
    near = np.ones(len(nodes), bool)
    first = None
    if required.self_matches is not None and (nodes.hypothetical or not required.self_matches):
        # The first pod of a group with affinity to itself may go to any node with the topology keys.
        first = required.self_matches + len(attracting) * nodes.delta(attracting[0].weigh) == 0
    for count in attracting:
        await pace()
        near &= count.any_in_domain(nodes)
        if first is not None:
            first &= nodes.domains(count.topology_key) > 0
    return ~(near if first is None else near | first)


def _room_for_one(term: AffinityTerm, nodes: Nodes) -> IntArray:
    """A node without the topology key is not bound by the term."""
    return np.where(nodes.domains(term.topology_key) > 0, nodes.carriers(term) == 0, _ANY_NUMBER)
