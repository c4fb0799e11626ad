"""The plugin."""

import math
from collections.abc import Hashable, Iterable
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
from kubesched_plugins._domains import domain_totals
from kubesched_plugins._node_affinity import selects
from kubesched_plugins._pod_topology_spread.constraints import (
    HOSTNAME,
    Constraint,
    SpreadArgs,
    with_every_key,
)
from kubesched_plugins._pod_topology_spread.objections import skew_objections
from kubesched_plugins._pod_topology_spread.skew import Skew
from kubesched_plugins._pod_topology_spread.workloads import CONTROLLERS, Service, default_selector
from kubesched_plugins._scores import largest, rounded, smallest
from kubesched_plugins._taint_toleration import repels
from kubesched_plugins._topics import label_topics, selector_topics

_SKEWED = Status.unschedulable("node(s) didn't match pod topology spread constraints")
_UNLABELLED = Status.unresolvable(
    "node(s) didn't match pod topology spread constraints (missing required label)"
)


@dataclass(frozen=True, slots=True)
class _Hard:
    skews: list[Skew]


@dataclass(frozen=True, slots=True)
class _Soft:
    constraints: list[Constraint]
    labelled: BoolArray
    """The cluster's nodes that take part."""
    scored: BoolArray
    """The same, for the nodes being scored. The others get 0."""


class PodTopologySpread(Plugin):
    Args = SpreadArgs
    args: SpreadArgs
    watches = (Service, *CONTROLLERS)
    reusable = ()

    def setup(self) -> None:
        self._defaults = self.args.defaults()

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        constraints = self._constraints(pod, "DoNotSchedule")
        if not constraints:
            return Status.skip()
        labelled = with_every_key(constraints, nodes)
        state.write(
            _Hard([Skew(self.handle, constraint, pod, nodes, labelled) for constraint in constraints])
        )
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        for skew in state.read(_Hard).skews:
            yield Rejection(nodes.domains(skew.constraint.rule.topology_key) == 0, _UNLABELLED)
            yield Rejection(skew.exceeded(nodes), _SKEWED)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        constraints = self._constraints(pod, "ScheduleAnyway")
        if not constraints:
            return Status.skip()
        # The system's defaults must spread over hosts in a cluster without zones too.
        lenient = not pod.spec.topology_spread_constraints and self.args.defaulting_type == "System"
        labelled = (
            np.ones(len(nodes.cluster), bool) if lenient else with_every_key(constraints, nodes.cluster)
        )
        state.write(_Soft(constraints, labelled, nodes.take(labelled)))
        return None

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        """The more crowded a node's domains, the higher; `normalize_score` turns that around."""
        soft, cluster, crowding = state.read(_Soft), nodes.cluster, np.zeros(len(nodes))
        for constraint in soft.constraints:
            key, members = constraint.rule.topology_key, constraint.members(cluster)
            if key == HOSTNAME:
                domain_count, neighbours = np.count_nonzero(soft.scored), nodes.take(members)
            else:
                # Under the system's defaults, nodes without the label count as one more domain.
                everywhere = cluster.domains(key, default="")
                here = nodes.take(everywhere)
                domain_count = np.count_nonzero(np.bincount(here[soft.scored]))
                neighbours = domain_totals(
                    everywhere, members * constraint.eligible(self.handle, pod, cluster, soft.labelled)
                )[here]
            # With many domains each holds few pods, so each pod weighs more. A wide maxSkew waters it down.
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

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return skew_objections(pod, nodes, state.read(_Hard).skews)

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

    def _constraints(self, pod: Pod, when: str) -> list[Constraint]:
        if own := pod.spec.topology_spread_constraints:
            return [Constraint.of(pod, rule) for rule in own if rule.when_unsatisfiable == when]
        defaults = [rule for rule in self._defaults if rule.when_unsatisfiable == when]
        if not defaults:
            return []
        selector = default_selector(self.handle, pod)
        return [Constraint.of(pod, rule, selector) for rule in defaults] if selector.requirements else []

    def _group_topics(self, pod: Pod) -> list[Hashable]:
        constraints = self._constraints(pod, "DoNotSchedule")
        return [topic for each in constraints for topic in selector_topics(each.group.labels)]

    def _pod_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        """One pod fewer can empty the fullest domain, and one more can fill the emptiest."""
        other = new or old
        if other is None or other.namespace != pod.namespace:
            return False
        for constraint in self._constraints(pod, "DoNotSchedule"):
            before, after = (each is not None and constraint.group.matches(each) for each in (old, new))
            if before != after or (before and old and new and old.terminating != new.terminating):
                return True
        return False

    def _node_changed(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        rules = [constraint.rule for constraint in self._constraints(pod, "DoNotSchedule")]

        def standing(node: Node | None) -> object:
            """All that the constraints see of a node."""
            if node is None or any(rule.topology_key not in node.labels for rule in rules):
                return None
            return [
                (
                    node.labels[rule.topology_key],
                    rule.node_affinity_policy == "Honor" and selects(pod, node),
                    rule.node_taints_policy == "Honor" and repels(self.handle, node, pod),
                )
                for rule in rules
            ]

        return not rules or standing(old) != standing(new)


def _workload_changed(pod: Pod, old: Any, new: Any) -> bool:
    """Services and controllers decide which pods the default constraints spread."""
    relevant = not pod.spec.topology_spread_constraints and (new or old).namespace == pod.namespace
    return relevant and (old is None or new is None or old.spec != new.spec)
