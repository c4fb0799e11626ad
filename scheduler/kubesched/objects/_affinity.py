"""The rules by which a pod is placed relative to other pods."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import field

from kubesched.objects._object import Int32, Object, Struct
from kubesched.objects._selectors import PREFERRED, REQUIRED, LabelSelector, NodeAffinity, Selector


class TopologySpreadConstraint(Struct, frozen=True):
    max_skew: Int32
    topology_key: str
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"]
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    min_domains: Int32 = 1
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class AffinityTerm(Struct, frozen=True):
    """One pod affinity or anti-affinity term, compiled. Replicas' terms are equal and hash alike."""

    anti: bool
    required: bool
    weight: Int32
    topology_key: str
    selector: Selector
    namespaces: frozenset[str]
    namespace_selector: Selector | None

    def matches(self, pod: Object, namespace_labels: Mapping[str, str]) -> bool:
        """Whether the term is about this pod, given the labels of the pod's namespace."""
        in_scope = pod.metadata.namespace in self.namespaces or (
            self.namespace_selector is not None and self.namespace_selector.matches(namespace_labels)
        )
        return in_scope and self.selector.matches(pod.metadata.labels)


class PodAffinityTerm(Struct, frozen=True):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None

    def _compile(self, own: frozenset[str], *, anti: bool, weight: int | None = None) -> AffinityTerm:
        scope = None if self.namespace_selector is None else Selector.compile(self.namespace_selector)
        namespaces = frozenset(self.namespaces) if self.namespaces or scope else own
        selector = Selector.compile(self.label_selector)
        return AffinityTerm(anti, weight is None, weight or 0, self.topology_key, selector, namespaces, scope)


class WeightedPodAffinityTerm(Struct, frozen=True):
    weight: Int32
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Struct, frozen=True):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name=REQUIRED)
    preferred: tuple[WeightedPodAffinityTerm, ...] = field(default=(), name=PREFERRED)


class Affinity(Struct, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()

    def _terms(self, namespace: str) -> Iterator[AffinityTerm]:
        own = frozenset((namespace,))
        for anti, rules in ((False, self.pod_affinity), (True, self.pod_anti_affinity)):
            for term in rules.required:
                yield term._compile(own, anti=anti)
            for each in rules.preferred:
                yield each.pod_affinity_term._compile(own, anti=anti, weight=each.weight)
