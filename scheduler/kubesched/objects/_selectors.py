"""Label selectors and node selectors."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np
from msgspec import field
from msgspec.structs import force_setattr
from numpy.typing import NDArray

from kubesched.objects._object import Int32, Object, Struct
from kubesched.objects._requirements import LONG, LongRequirements, LongTuple, SelectorSet
from kubesched.objects._requirements import Requirement as Requirement


def _index(owner: Struct, name: str, requirements: tuple[Requirement, ...]) -> None:
    if not isinstance(requirements, LongRequirements):
        force_setattr(owner, name, LongRequirements(requirements))


class Selector(Struct, frozen=True):
    """Requirements that must all hold. Hashable; with none, it matches everything."""

    requirements: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        if len(self.requirements) > LONG:
            _index(self, "requirements", self.requirements)

    @staticmethod
    def of(labels: Mapping[str, str]) -> "Selector":
        """The selector that requires exactly these labels."""
        return Selector(tuple([Requirement(key, "In", (value,)) for key, value in sorted(labels.items())]))

    @staticmethod
    def compile(selector: "LabelSelector | None") -> "Selector":
        """The meaning of a `labelSelector` field: an absent one matches nothing."""
        if selector is None:
            return _NOTHING
        expressions = selector.match_expressions
        kept = expressions if isinstance(expressions, _Compilable) else None
        if kept is not None and kept.labels is selector.match_labels:
            return kept.compiled
        compiled = Selector.of(selector.match_labels)
        if expressions:
            compiled = Selector(tuple(dict.fromkeys(compiled.requirements + expressions)))
        if kept is not None:
            kept.labels, kept.compiled = selector.match_labels, compiled
        return compiled

    def matches(self, labels: Mapping[str, str]) -> bool:
        if type(self.requirements) is LongRequirements:
            return self.requirements.matches(labels)
        for requirement in self.requirements:  # noqa: SIM110 (twice as fast as all(), on a hot path)
            if not requirement.accepts(labels.get(requirement.key)):
                return False
        return True

    def __and__(self, other: "Selector") -> "Selector":
        if not other.requirements:
            return self
        if len(self.requirements) > LONG and all(each in self.requirements for each in other.requirements):
            return self
        return Selector(tuple(dict.fromkeys(self.requirements + other.requirements)))


_NOTHING = Selector((Requirement("", "In"),))


class _Compilable(tuple[Requirement, ...]):
    """The expressions of a long LabelSelector, which also cache its compiled Selector."""

    labels: Mapping[str, str] | None = None
    compiled: Selector


class LabelSelector(Struct, frozen=True):
    """A selector as a manifest spells it. `Selector.compile` gives its meaning."""

    match_labels: dict[str, str] = {}
    match_expressions: tuple[Requirement, ...] = ()

    def __post_init__(self) -> None:
        if len(self.match_labels) + len(self.match_expressions) > LONG:
            force_setattr(self, "match_expressions", _Compilable(self.match_expressions))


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

    def __post_init__(self) -> None:
        if len(self.match_expressions) > LONG:
            _index(self, "match_expressions", self.match_expressions)
        if len(self.match_fields) > LONG:
            _index(self, "match_fields", self.match_fields)

    def matches(self, node: Object) -> bool:
        return (
            bool(self.match_expressions or self.match_fields)
            and Selector(self.match_expressions).matches(node.labels)
            and Selector(self.match_fields).matches({"metadata.name": node.name})
        )


class _LongTerms(LongTuple[NodeSelectorTerm]):
    @cached_property
    def _sets(self) -> tuple[SelectorSet, SelectorSet]:
        terms = [term for term in self if term.match_expressions or term.match_fields]
        return SelectorSet(t.match_expressions for t in terms), SelectorSet(t.match_fields for t in terms)

    def matching(self, node: Object) -> NDArray[np.bool_]:
        by_labels, by_name = self._sets
        return by_labels.matches(node.labels) & by_name.matches({"metadata.name": node.name})


class NodeSelector(Struct, frozen=True):
    """Terms of which one must match."""

    terms: tuple[NodeSelectorTerm, ...] = field(default=(), name="nodeSelectorTerms")

    def __post_init__(self) -> None:
        if len(self.terms) > LONG:
            force_setattr(self, "terms", _LongTerms(self.terms))

    def matches(self, node: Object) -> bool:
        if isinstance(self.terms, _LongTerms):
            return bool(self.terms.matching(node).any())
        return any(term.matches(node) for term in self.terms)


class PreferredSchedulingTerm(Struct, frozen=True):
    weight: Int32
    preference: NodeSelectorTerm = NodeSelectorTerm()


REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class NodeAffinity(Struct, frozen=True):
    required: NodeSelector | None = field(default=None, name=REQUIRED)
    preferred: tuple[PreferredSchedulingTerm, ...] = field(default=(), name=PREFERRED)
