"""TaintToleration: hard taints keep pods off a node, and soft ones lower its score."""

from collections.abc import Hashable, Iterable

import numpy as np

from kubesched import (
    MAX_SCORE,
    BoolArray,
    Change,
    CycleState,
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
from kubesched.objects import Taint, Toleration
from kubesched_plugins._objections.taints import taint_objections
from kubesched_plugins._scores import scaled_to_highest

_COMPARISON_GATE = "TaintTolerationComparisonOperators"
_UNTOLERATED = Status.unresolvable("node(s) had untolerated taint(s)")


class TaintToleration(Plugin):
    reusable = ()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        return [Rejection(repelling_nodes(self.handle, pod, nodes), _UNTOLERATED)]

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        """Nothing to prepare, but configurations enable the plugin here."""

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        tolerations = pod.spec.tolerations
        return nodes.derive(
            (_untolerated, tolerations),
            lambda node: _untolerated(self.handle, tolerations, node, soft=True),
            np.int64,
        )

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        return MAX_SCORE - scaled_to_highest(scores)

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        compare = self.handle.feature_enabled(_COMPARISON_GATE)
        return taint_objections(
            pod, nodes, lambda node: _unanswered(pod.spec.tolerations, node, compare, soft=False)
        )

    def sign(self, pod: Pod) -> Hashable:
        return pod.spec.tolerations

    def wake_on(self) -> Iterable[WakeOn]:
        return [WakeOn(Node, Change.ADD | Change.TAINTS, self._opened)]

    def _opened(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return not repels(self.handle, new, pod) and (old is None or repels(self.handle, old, pod))


def repels(handle: Handle, node: Node, pod: Pod) -> bool:
    return _untolerated(handle, pod.spec.tolerations, node, soft=False) > 0


def repelling_nodes(handle: Handle, pod: Pod, nodes: Nodes) -> BoolArray:
    tolerations = pod.spec.tolerations
    return nodes.derive(
        (repels, tolerations), lambda node: _untolerated(handle, tolerations, node, soft=False) > 0, np.bool_
    )


def _untolerated(handle: Handle, tolerations: tuple[Toleration, ...], node: Node, *, soft: bool) -> int:
    if not node.spec.taints:
        return 0
    return len(_unanswered(tolerations, node, handle.feature_enabled(_COMPARISON_GATE), soft=soft))


def _unanswered(tolerations: tuple[Toleration, ...], node: Node, compare: bool, *, soft: bool) -> list[Taint]:
    return [
        taint
        for taint in node.spec.taints
        if (taint.effect == "PreferNoSchedule") == soft
        and not any(each.tolerates(taint, compare=compare) for each in tolerations)
    ]
