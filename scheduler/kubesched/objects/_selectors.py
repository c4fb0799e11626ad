"""Label selectors and node selectors."""

import re
from collections.abc import Mapping
from typing import Literal

from msgspec import field

from kubesched.objects._object import Int32, Object, Struct

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def _integer(text: str) -> int | None:
    """As Go reads an int64: no spaces, no underscores."""
    return int(text) if _INTEGER.fullmatch(text) and -(1 << 63) <= int(text) < 1 << 63 else None


class Requirement(Struct, frozen=True):
    """One condition on one label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for a missing label, meets the condition."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        if value is None or len(self.values) != 1:
            return False
        number, bound = _integer(value), _integer(self.values[0])
        if number is None or bound is None:
            return False
        return number > bound if operator == "Gt" else number < bound


class Selector(Struct, frozen=True):
    """Requirements that must all hold. Hashable; with none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    @staticmethod
    def of(labels: Mapping[str, str]) -> "Selector":
        """The selector that requires exactly these labels."""
        return Selector(tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels.items())]))

    @staticmethod
    def compile(selector: "LabelSelector | None") -> "Selector":
        """The meaning of a `labelSelector` field: an absent one matches nothing."""
        if selector is None:
            return Selector((Requirement("", "In"),))
        return Selector.of(selector.match_labels) & Selector(selector.match_expressions)

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (twice as fast as all(), on a hot path)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        if not other.requirements:
            return self
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))


class LabelSelector(Struct, frozen=True):
    """A selector as a manifest spells it. `Selector.compile` gives its meaning."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()


class PodSelector(Struct, frozen=True):
    """Pods by label and namespace (None for all), with or without those being deleted."""

    labels: Selector
    namespaces: frozenset[str] | None = None
    terminating: bool = True

    def matches(self, pod: Object) -> bool:
        metadata = pod.metadata
        return (
            (self.namespaces is None or metadata.namespace in self.namespaces)
            and (self.terminating or metadata.deletion_timestamp is None)
            and self.labels.matches(metadata.labels)
        )


class NodeSelectorTerm(Struct, frozen=True):
    """Requirements on a node's labels and name that must all hold. With none, it matches no node."""

    match_expressions: tuple[Requirement, ...] = ()
    match_fields: tuple[Requirement, ...] = ()

    def matches(self, node: Object) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and Selector(self.match_expressions).matches(node.labels)
            and Selector(self.match_fields).matches({"metadata.name": node.name})
        )


class NodeSelector(Struct, frozen=True):
    """Terms of which one must match."""

    terms: tuple[NodeSelectorTerm, ...] = field(default=(), name="nodeSelectorTerms")

    def matches(self, node: Object) -> bool:
        return any(term.matches(node) for term in self.terms)


class PreferredSchedulingTerm(Struct, frozen=True):
    weight: Int32
    preference: NodeSelectorTerm = NodeSelectorTerm()


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredSchedulingTerm, ...] = field(default=(), name=PREFERRED)
