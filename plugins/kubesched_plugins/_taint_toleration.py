"""TaintToleration: hard taints keep pods off a node, and soft ones lower its score."""

from collections.abc import Hashable, Iterable, Iterator

import numpy as np

from kubesched import (
    MAX_SCORE,
    BoolArray,
    Change,
    CycleState,
    Demand,
    Handle,
    IntArray,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    WakeOn,
)
from kubesched.objects import Taint
from kubesched_plugins._objections.taints import taint_objections
from kubesched_plugins._shared.scores import scaled_to_highest

_COMPARISON_GATE = "TaintTolerationComparisonOperators"
_UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")
_MAX_KEPT_TOLERATIONS = 64  # Tolerations are a cache key, so longer lists are not cached.


class TaintToleration(Plugin):
    reusable = ()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        return [Rejection(untolerated_nodes(self.handle, pod, nodes), _UNTOLERATED)]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        """Nothing to prepare, but configurations enable the plugin here."""

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        tolerations = pod.spec.tolerations
        if len(tolerations) > _MAX_KEPT_TOLERATIONS:
            return np.array([_soft_taints(self.handle, node.node, pod) for node in nodes], np.int64)
        return nodes.derive(
            (_soft_taints, tolerations), lambda node: _soft_taints(self.handle, node, pod), np.int64
        )

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        return MAX_SCORE - scaled_to_highest(scores)

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return taint_objections(pod, nodes, lambda node: [*_untolerated(self.handle, node, pod, soft=False)])

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        return [
            Demand.only(
                (self, pod.spec.tolerations), lambda nodes: ~untolerated_nodes(self.handle, pod, nodes)
            )
        ]

    def sign(self, pod: Pod) -> Hashable:
        return pod.spec.tolerations

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.TAINTS, self._became_feasible)]

    def _became_feasible(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return not has_untolerated_taint(self.handle, new, pod) and (
            old is None or has_untolerated_taint(self.handle, old, pod)
        )


def has_untolerated_taint(handle: Handle, node: Node, pod: Pod) -> bool:
    return bool(node.spec.taints) and any(_untolerated(handle, node, pod, soft=False))


def untolerated_nodes(handle: Handle, pod: Pod, nodes: Nodes) -> BoolArray:
    tolerations = pod.spec.tolerations
    if len(tolerations) > _MAX_KEPT_TOLERATIONS:
        return np.array([has_untolerated_taint(handle, node.node, pod) for node in nodes], bool)
    return nodes.derive(
        (has_untolerated_taint, tolerations), lambda node: has_untolerated_taint(handle, node, pod), np.bool_
    )


def _soft_taints(handle: Handle, node: Node, pod: Pod) -> int:
    return len([*_untolerated(handle, node, pod, soft=True)]) if node.spec.taints else 0


def _untolerated(handle: Handle, node: Node, pod: Pod, *, soft: bool) -> Iterator[Taint]:
    compare = handle.feature_enabled(_COMPARISON_GATE)
    for taint in node.spec.taints:
        if (taint.effect == "PreferNoSchedule") == soft and not pod.tolerates(taint, compare=compare):
            yield taint
