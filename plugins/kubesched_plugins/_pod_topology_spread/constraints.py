"""A pod's spread constraints, or the profile's defaults for it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Self

import msgspec
import numpy as np
from pydantic import Field, model_validator

from kubesched import BoolArray, Handle, IntArray, Nodes, Pod, Settings
from kubesched.objects import PodSelector, Requirement, Selector, TopologySpreadConstraint
from kubesched_plugins._node_affinity import selected_nodes
from kubesched_plugins._shared.label_syntax import LabelKey
from kubesched_plugins._taint_toleration import untolerated_nodes

HOSTNAME = "kubernetes.io/hostname"
_SYSTEM_DEFAULTS = (
    TopologySpreadConstraint(3, HOSTNAME, "ScheduleAnyway"),
    TopologySpreadConstraint(5, "topology.kubernetes.io/zone", "ScheduleAnyway"),
)


class DefaultConstraint(Settings):
    """It has no `labelSelector`: that is worked out for each pod."""

    max_skew: int = Field(gt=0)
    topology_key: LabelKey
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    min_domains: int | None = None
    node_affinity_policy: Literal["Honor", "Ignore"] | None = None
    node_taints_policy: Literal["Honor", "Ignore"] | None = None
    match_label_keys: list[str] | None = None


class SpreadArgs(Settings):
    defaulting_type: Literal["System", "List"] = "System"
    default_constraints: list[DefaultConstraint] = []

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.default_constraints and self.defaulting_type == "System":
            raise ValueError("defaultingType: must be List when there are defaultConstraints")
        pairs = [(each.topology_key, each.when_unsatisfiable) for each in self.default_constraints]
        if len(set(pairs)) < len(pairs):
            raise ValueError("defaultConstraints: two have the same topologyKey and whenUnsatisfiable")
        return self

    def defaults(self) -> tuple[TopologySpreadConstraint, ...]:
        if self.defaulting_type == "System":
            return _SYSTEM_DEFAULTS
        written = [each.model_dump(by_alias=True, exclude_none=True) for each in self.default_constraints]
        return msgspec.convert(written, tuple[TopologySpreadConstraint, ...])


@dataclass(frozen=True, slots=True)
class Constraint:
    """A constraint with the pods that it spreads."""

    rule: TopologySpreadConstraint
    group: PodSelector

    @staticmethod
    def of(pod: Pod, rule: TopologySpreadConstraint, selector: Selector | None = None) -> "Constraint":
        if selector is None:
            same = {key: pod.labels[key] for key in rule.match_label_keys if key in pod.labels}
            selector = Selector.compile(rule.label_selector) & Selector.of(same)
        return Constraint(rule, PodSelector(selector, frozenset({pod.namespace})))

    def members(self, cluster: Nodes) -> IntArray:
        """The group's pods on each node. Terminating pods are left out. An empty selector matches none."""
        if not self.group.labels.requirements:
            return np.zeros(len(cluster), np.int64)
        return cluster.count(PodSelector(self.group.labels, self.group.namespaces, terminating=False))


class Eligibility:
    """The nodes that make up the domains. Constraints with the same inclusion policies share the answer."""

    def __init__(self, handle: Handle, pod: Pod, cluster: Nodes, labelled: BoolArray) -> None:
        self._handle, self._pod, self._cluster, self._labelled = handle, pod, cluster, labelled
        self._known: dict[tuple[str, str], BoolArray] = {}

    def under(self, rule: TopologySpreadConstraint) -> BoolArray:
        policies = affinity, taints = rule.node_affinity_policy, rule.node_taints_policy
        if policies not in self._known:
            spec, eligible = self._pod.spec, self._labelled
            if affinity == "Honor" and (spec.node_selector or spec.affinity.node_affinity.required):
                eligible = eligible & selected_nodes(self._pod, self._cluster)
            if taints == "Honor":
                eligible = eligible & ~untolerated_nodes(self._handle, self._pod, self._cluster)
            self._known[policies] = eligible
        return self._known[policies]


def with_every_key(rules: Sequence[TopologySpreadConstraint], nodes: Nodes) -> BoolArray:
    keys = [Requirement(rule.topology_key, "Exists") for rule in rules]
    return nodes.matches(Selector(tuple(keys)))
