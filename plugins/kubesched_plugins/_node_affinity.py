"""NodeAffinity: a pod's node selector and node affinity, and what the profile adds to every pod's."""

import re
from collections.abc import Hashable, Iterable
from typing import Literal, Self

import msgspec
import numpy as np
from pydantic import Field, model_validator

from kubesched import (
    BoolArray,
    Change,
    CycleState,
    Demand,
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
    WakeOn,
    objects,
)
from kubesched.objects import NodeSelector, Selector
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._objections.selectors import selector_objections
from kubesched_plugins._shared.label_syntax import LabelKey, LabelValue
from kubesched_plugins._shared.pacing import Pacer
from kubesched_plugins._shared.scores import scaled_to_highest

_NOT_SELECTED = Status.unresolvable("node(s) didn't match Pod's node affinity/selector")
_NOT_ENFORCED = Status.unresolvable("node(s) didn't match scheduler-enforced node affinity")


class _Expression(Settings):
    key: LabelKey
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: list[LabelValue] = []

    @model_validator(mode="after")
    def _values_suit_operator(self) -> Self:
        if self.operator in ("Gt", "Lt"):
            if len(self.values) != 1 or not re.fullmatch("[0-9]+", self.values[0]):
                raise ValueError(f"values: {self.operator} takes one integer")
        elif bool(self.values) != (self.operator in ("In", "NotIn")):
            raise ValueError(f"values: {self.operator} takes {'none' if self.values else 'at least one'}")
        return self


class _NameField(Settings):
    key: Literal["metadata.name"]
    operator: Literal["In", "NotIn"]
    values: list[str] = Field(min_length=1, max_length=1)


class _Term(Settings):
    match_expressions: list[_Expression] = []
    match_fields: list[_NameField] = []


class _Required(Settings):
    node_selector_terms: list[_Term] = []


class _Preferred(Settings):
    weight: int
    preference: _Term


class _AddedAffinity(Settings):
    required_during_scheduling_ignored_during_execution: _Required | None = None
    preferred_during_scheduling_ignored_during_execution: list[_Preferred] = []


class NodeAffinity(Plugin):
    class Args(Settings):
        added_affinity: _AddedAffinity | None = None

    args: Args
    reusable = ()
    timeout = None  # It does no I/O, and awaits only to yield to the event loop.

    def setup(self) -> None:
        added = self.args.added_affinity
        self._added = msgspec.convert(added.model_dump(by_alias=True) if added else {}, objects.NodeAffinity)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | set[str] | None:
        required = pod.spec.affinity.node_affinity.required
        if required is None:
            return None if pod.spec.node_selector or self._added.required else Status.skip()
        names = _only_names(required)
        return Status.unresolvable("pod affinity terms conflict") if names == set() else names

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        if self._added.required:
            yield Rejection(~nodes.matches(self._added.required), _NOT_ENFORCED)
        yield Rejection(~selected_nodes(pod, nodes), _NOT_SELECTED)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if pod.spec.affinity.node_affinity.preferred or self._added.preferred else Status.skip()

    async def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        scores, pace = np.zeros(len(nodes), np.int64), Pacer()
        for term in self._added.preferred + pod.spec.affinity.node_affinity.preferred:
            await pace()
            scores += term.weight * nodes.matches(NodeSelector((term.preference,)))
        return scores

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        return scaled_to_highest(scores)

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return await first_few(selector_objections(pod, nodes, self._added.required), "node selection rules")

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        if pod.spec.node_selector or pod.spec.affinity.node_affinity.required:
            yield Demand.only((self, self.sign(pod)), lambda nodes: selected_nodes(pod, nodes))
        if added := self._added.required:
            yield Demand.only(self, lambda nodes: nodes.matches(added))

    def sign(self, pod: Pod) -> Hashable:
        return tuple(pod.spec.node_selector.items()), pod.spec.affinity.node_affinity

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.LABELS, self._became_feasible)]

    def _became_feasible(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return self._accepts(pod, new) and not (old and self._accepts(pod, old))

    def _accepts(self, pod: Pod, node: Node) -> bool:
        return selects(pod, node) and (self._added.required is None or self._added.required.matches(node))


def selects(pod: Pod, node: Node) -> bool:
    """Whether the node meets the pod's node selector and required node affinity."""
    required = pod.spec.affinity.node_affinity.required
    return pod.spec.node_selector.items() <= node.labels.items() and (
        required is None or required.matches(node)
    )


def selected_nodes(pod: Pod, nodes: Nodes) -> BoolArray:
    """`selects`, for all nodes at once."""
    selected = nodes.matches(Selector.of(pod.spec.node_selector))
    required = pod.spec.affinity.node_affinity.required
    return selected if required is None else selected & nodes.matches(required)


def _only_names(required: NodeSelector) -> set[str] | None:
    """The only nodes that can match, if every term names its nodes, as a DaemonSet's pods do."""
    names: set[str] = set()
    for term in required.terms:
        named = [set(field.values) for field in term.match_fields if field.operator == "In"]
        if not named:
            return None
        names |= set.intersection(*named)
    return names if required.terms else None
