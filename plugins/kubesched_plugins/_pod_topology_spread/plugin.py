"""PodTopologySpread's filter, score and queueing hints."""

import math
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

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
    Status,
    Topics,
    WakeOn,
)
from kubesched.objects import Selector, TopologySpreadConstraint
from kubesched_plugins._node_affinity import selects
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._pod_topology_spread.constraints import (
    HOSTNAME,
    Constraint,
    Eligibility,
    SpreadArgs,
    with_every_key,
)
from kubesched_plugins._pod_topology_spread.objections import skew_objections
from kubesched_plugins._pod_topology_spread.skew import Skew
from kubesched_plugins._pod_topology_spread.workloads import CONTROLLERS, Service, default_selector
from kubesched_plugins._shared.domains import domain_totals, is_label_of_any
from kubesched_plugins._shared.pacing import Pacer
from kubesched_plugins._shared.scores import largest, rounded, smallest
from kubesched_plugins._shared.topics import label_topics, topics_of
from kubesched_plugins._taint_toleration import has_untolerated_taint

_MANY_CONSTRAINTS = 16
_SKEWED = Status.unschedulable("node(s) didn't match pod topology spread constraints")
_UNLABELLED = Status.unresolvable(
    "node(s) didn't match pod topology spread constraints (missing required label)"
)


@dataclass(frozen=True, slots=True)
class _Rules:
    """A pod's constraints of one kind. Each is compiled only when it is reached: there may be thousands."""

    pod: Pod
    rules: list[TopologySpreadConstraint]
    selector: Selector | None = None
    """For the profile's defaults, which have none of their own."""

    def __len__(self) -> int:
        return len(self.rules)

    def __iter__(self) -> Iterator[Constraint]:
        return (Constraint.of(self.pod, rule, self.selector) for rule in self.rules)


@dataclass(frozen=True, slots=True)
class _Hard:
    skews: list[Skew]
    """Empty if no node has every key."""


@dataclass(frozen=True, slots=True)
class _Soft:
    constraints: _Rules
    labelled: BoolArray
    """The cluster's nodes that count towards the spread."""
    scored: BoolArray
    """The same, for the nodes being scored. The others get 0."""


class PodTopologySpread(Plugin):
    Args = SpreadArgs
    args: SpreadArgs
    watches = (Service, *CONTROLLERS)
    reusable = ()
    timeout = None  # It does no I/O, and awaits only to yield to the event loop.

    def setup(self) -> None:
        self._defaults = self.args.defaults()

    async def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        constraints = self._constraints(pod, "DoNotSchedule")
        if constraints is None:
            return Status.skip()
        labelled, skews, pace = with_every_key(constraints.rules, nodes), [], Pacer()
        for skew in self._skews(constraints, nodes, labelled) if np.count_nonzero(labelled) else ():
            await pace()
            skews.append(skew)
        state.write(_Hard(skews))
        return None

    async def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        skews, pace = state.read(_Hard).skews, Pacer()
        if not skews:
            return [Rejection(np.ones(len(nodes), bool), _UNLABELLED)]
        # The first constraint that a node fails gives the reason.
        unlabelled, skewed = (
            nodes.domains(skews[0].constraint.rule.topology_key) == 0,
            skews[0].exceeded(nodes),
        )
        for skew in skews[1:]:
            await pace()
            unlabelled |= (nodes.domains(skew.constraint.rule.topology_key) == 0) & ~skewed
            skewed |= skew.exceeded(nodes)
        return [Rejection(unlabelled, _UNLABELLED), Rejection(skewed, _SKEWED)]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        constraints = self._constraints(pod, "ScheduleAnyway")
        if constraints is None:
            return Status.skip()
        # The system's defaults must spread over hosts in a cluster without zones too.
        lenient = not pod.spec.topology_spread_constraints and self.args.defaulting_type == "System"
        labelled = (
            np.ones(len(nodes.cluster), bool) if lenient else with_every_key(constraints.rules, nodes.cluster)
        )
        state.write(_Soft(constraints, labelled, nodes.take(labelled)))
        return None

    async def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        """Higher where a node's domains hold more of the group. `normalize_score` inverts this."""
        soft, cluster, crowding = state.read(_Soft), nodes.cluster, np.zeros(len(nodes))
        eligible, pace = Eligibility(self.handle, pod, cluster, soft.labelled), Pacer()
        for constraint in soft.constraints if np.count_nonzero(soft.scored) else ():
            await pace()
            key, members = constraint.rule.topology_key, constraint.members(cluster)
            if key == HOSTNAME:
                domain_count, neighbours = np.count_nonzero(soft.scored), nodes.take(members)
            else:
                # Under the system's defaults, nodes without the label count as one more domain.
                everywhere = cluster.domains(key, default="")
                here = nodes.take(everywhere)
                domain_count = np.count_nonzero(np.bincount(here[soft.scored]))
                neighbours = domain_totals(everywhere, members * eligible.under(constraint.rule))[here]
            # With many domains each holds few pods, so each pod weighs more. A large maxSkew reduces that.
            crowding += (neighbours * math.log(domain_count + 2) + (constraint.rule.max_skew - 1)) * (
                nodes.domains(key) > 0
            )
        return rounded(crowding)

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        scored = state.read(_Soft).scored
        counted = scores[scored]
        if not np.count_nonzero(counted):
            return MAX_SCORE * scored.astype(np.int64)
        highest = largest(counted)
        normalized: IntArray = MAX_SCORE * (highest + smallest(counted) - scores) // highest * scored
        return normalized

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        skews: Iterable[Skew] = state.read(_Hard).skews
        if not skews and (constraints := self._constraints(pod, "DoNotSchedule")):
            skews = self._skews(constraints, nodes.cluster, np.zeros(len(nodes.cluster), bool))
        return await first_few(skew_objections(pod, nodes, skews), "spread constraints")

    def sign(self, pod: Pod) -> Hashable:
        spec, owner = pod.spec, pod.controller
        rules = msgspec.json.encode(spec.topology_spread_constraints)  # Their selectors are not hashable.
        eligible = tuple(spec.node_selector.items()), spec.affinity.node_affinity.required, spec.tolerations
        return pod.namespace, tuple(pod.labels.items()), owner, rules, eligible

    def wake_on(self) -> Iterable[WakeOn]:
        changes = Change.ADD | Change.DELETE | Change.LABELS | Change.TERMINATING
        groups = Topics(self._group_topics, lambda _, old, new: label_topics(old, new))
        yield WakeOn(Pod, changes, self._pod_changed, groups)
        yield WakeOn(Node, Change.ADD | Change.DELETE | Change.LABELS | Change.TAINTS, self._node_changed)
        if any(rule.when_unsatisfiable == "DoNotSchedule" for rule in self._defaults):
            yield from (WakeOn(kind, Change.ANY, _workload_changed) for kind in self.watches)

    def _constraints(self, pod: Pod, when: str) -> _Rules | None:
        own = pod.spec.topology_spread_constraints
        rules = [rule for rule in own or self._defaults if rule.when_unsatisfiable == when]
        if not rules:
            return None
        selector = None if own else default_selector(self.handle, pod)
        return _Rules(pod, rules, selector) if selector is None or selector.requirements else None

    def _skews(self, constraints: _Rules, cluster: Nodes, labelled: BoolArray) -> Iterator[Skew]:
        eligible = Eligibility(self.handle, constraints.pod, cluster, labelled)
        return (Skew(each, constraints.pod, cluster, eligible.under(each.rule)) for each in constraints)

    def _lacks_a_key(self, pod: Pod) -> bool:
        """Whether one of very many constraints needs a label that no node has. Then no pod change helps."""
        rules = pod.spec.topology_spread_constraints
        return len(rules) > _MANY_CONSTRAINTS and not all(
            is_label_of_any(rule.topology_key, self.handle.nodes)
            for rule in rules
            if rule.when_unsatisfiable == "DoNotSchedule"
        )

    def _group_topics(self, pod: Pod) -> list[Hashable]:
        return topics_of(each.group.labels for each in self._constraints(pod, "DoNotSchedule") or ())

    def _pod_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        """One pod fewer can empty the fullest domain, and one more can fill the emptiest."""
        other = new or old
        if other is None or other.namespace != pod.namespace or self._lacks_a_key(pod):
            return False
        leaves = old and new and old.terminating != new.terminating and not self._awaits(pod, new)
        for constraint in self._constraints(pod, "DoNotSchedule") or ():
            before, after = (each is not None and constraint.group.matches(each) for each in (old, new))
            if before != after or (before and leaves):
                return True
        return False

    def _awaits(self, pod: Pod, other: Pod) -> bool:
        """As under kube-scheduler, a preemptor waits until its victims have gone."""
        return self.handle.nominated_node(pod) == other.node_name and self.handle.is_victim(other)

    def _node_changed(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        constraints = self._constraints(pod, "DoNotSchedule")
        rules = constraints.rules if constraints else []

        def relevant_state(node: Node | None) -> object:
            """All that the constraints see of a node."""
            if node is None or any(rule.topology_key not in node.labels for rule in rules):
                return None
            return (
                [node.labels[rule.topology_key] for rule in rules],
                any(rule.node_affinity_policy == "Honor" for rule in rules) and selects(pod, node),
                any(rule.node_taints_policy == "Honor" for rule in rules)
                and has_untolerated_taint(self.handle, node, pod),
            )

        return not rules or relevant_state(old) != relevant_state(new)


def _workload_changed(pod: Pod, old: Any, new: Any) -> bool:
    """Services and controllers decide which pods the default constraints spread."""
    relevant = not pod.spec.topology_spread_constraints and (new or old).namespace == pod.namespace
    return relevant and (old is None or new is None or old.spec != new.spec)
