"""NodePreferAvoidPods: a node's annotation names the controllers whose pods it would rather not have."""

import msgspec
import numpy as np

from kubesched import MAX_SCORE, CycleState, IntArray, Node, Nodes, Plugin, Pod
from kubesched.objects import Struct

_ANNOTATION = "scheduler.alpha.kubernetes.io/preferAvoidPods"


class _Controller(Struct, frozen=True):
    kind: str = ""
    uid: str = ""


class _Signature(Struct, frozen=True):
    pod_controller: _Controller | None = None


class _Entry(Struct, frozen=True):
    pod_signature: _Signature = _Signature()


class _Avoided(Struct, frozen=True):
    prefer_avoid_pods: tuple[_Entry, ...] = ()


class NodePreferAvoidPods(Plugin):
    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        scores, owner = np.full(len(nodes), MAX_SCORE), pod.controller
        if owner and owner.kind in ("ReplicationController", "ReplicaSet"):
            # Few nodes have the annotation, and a column for each controller would crowd the cache.
            annotated = nodes.derive(_ANNOTATION, lambda node: _ANNOTATION in node.annotations, np.bool_)
            for position in np.flatnonzero(annotated).tolist():
                if _Controller(owner.kind, owner.uid) in _avoided(nodes[position].node):
                    scores[position] = 0
        return scores


def _avoided(node: Node) -> list[_Controller | None]:
    try:
        entries = msgspec.json.decode(node.annotations[_ANNOTATION], type=_Avoided).prefer_avoid_pods
    except msgspec.DecodeError:
        return []
    return [entry.pod_signature.pod_controller for entry in entries]
