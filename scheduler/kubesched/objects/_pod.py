"""Pods."""

from collections.abc import Mapping
from typing import Any

from msgspec import field
from msgspec.structs import force_setattr, replace

from kubesched.objects._affinity import AffinityTerm
from kubesched.objects._node import Condition, Taint, TolerationIndex
from kubesched.objects._object import Object
from kubesched.objects._pod_parts import PodSpec as PodSpec
from kubesched.objects._pod_parts import PodStatus
from kubesched.objects._quantity import Resources
from kubesched.objects._requests import ResizeRules, plain_requests, pod_requests, scoring_requests
from kubesched.objects._requirements import LONG
from kubesched.objects._term_set import Affinities, TermSet, is_large, summed


class Pod(Object, frozen=True):
    api_version = "v1"
    kind = "Pod"
    plural = "pods"

    spec: PodSpec = field(default_factory=PodSpec)
    status: PodStatus = PodStatus()
    _resize_rules: Any = field(default=ResizeRules(), name="kubesched:resizeRules")
    # Worked out on first use.
    _requests: Any = field(default=None, name="kubesched:requests")
    _scoring_requests: Any = field(default=None, name="kubesched:scoringRequests")
    _affinity_terms: Any = field(default=None, name="kubesched:affinityTerms")
    _toleration_index: Any = field(default=None, name="kubesched:tolerationIndex")

    @property
    def priority(self) -> int:
        return self.spec.priority

    @property
    def node_name(self) -> str:
        """The node that the pod is bound to or assumed on; empty while it is pending."""
        return self.spec.node_name

    @property
    def finished(self) -> bool:
        return self.status.phase in ("Succeeded", "Failed")

    @property
    def requests(self) -> Resources:
        """What the pod takes from a node, with init containers, sidecars, overhead and resizes."""
        if self._requests is None:
            plain = plain_requests(self.spec, self.status)
            total, scoring = plain or (pod_requests(self.spec, self.status, self._resize_rules), None)
            force_setattr(self, "_requests", total)
            force_setattr(self, "_scoring_requests", scoring)
        requests: Resources = self._requests
        return requests

    @property
    def scoring_requests(self) -> Resources:
        """Like `requests`, but a container that asks for no CPU or memory counts as 100m and 200Mi."""
        plain = self.requests  # For most pods, that works out both.
        if self._scoring_requests is None:
            total = scoring_requests(self.spec, self.status, self._resize_rules, plain)
            force_setattr(self, "_scoring_requests", total)
        requests: Resources = self._scoring_requests
        return requests

    @property
    def affinity_terms(self) -> tuple[AffinityTerm, ...]:
        """All pod affinity and anti-affinity terms, required and preferred."""
        if self._affinity_terms is None:
            compiled = tuple(self.spec.affinity._terms(self.namespace))
            large = compiled and is_large(compiled)
            force_setattr(self, "_affinity_terms", TermSet(compiled) if large else compiled)
        terms: tuple[AffinityTerm, ...] = self._affinity_terms
        return terms

    def affinity_to(self, other: Object, namespace_labels: Mapping[str, str]) -> Affinities[int]:
        """This pod's terms that are about another, added up. The labels are of the other's namespace."""
        terms = self.affinity_terms
        if isinstance(terms, TermSet):
            return terms.totals(other, namespace_labels)
        return summed([term for term in terms if term.matches(other, namespace_labels)])

    def tolerates(self, taint: Taint, *, compare: bool = False) -> bool:
        """Whether any of its tolerations does. The cost does not grow with their number."""
        tolerations = self.spec.tolerations
        if len(tolerations) > LONG:
            if self._toleration_index is None:
                force_setattr(self, "_toleration_index", TolerationIndex(tolerations))
            tolerations = self._toleration_index.about(taint)
        for each in tolerations:  # noqa: SIM110 (twice as fast as any(), on a hot path)
            if each.tolerates(taint, compare=compare):
                return True
        return False

    def condition(self, type: str) -> Condition | None:
        for condition in self.status.conditions:
            if condition.type == type:
                return condition
        return None

    def with_spec(self, **fields: object) -> "Pod":
        """A copy with these fields of `spec` replaced. Its `manifest()` remains the original's."""
        spec = replace(self.spec, **fields)
        if fields.keys() == {"node_name"}:
            return replace(self, spec=spec)
        return Pod(self.metadata, self._json, spec, self.status, self._resize_rules)

    def _counted_by(self, rules: ResizeRules) -> "Pod":
        """The pod as one scheduler counts it. If its requests have been read already, that is a copy."""
        if rules == self._resize_rules:
            return self
        if self._requests is not None:
            return replace(self, _resize_rules=rules, _requests=None, _scoring_requests=None)
        force_setattr(self, "_resize_rules", rules)
        return self
