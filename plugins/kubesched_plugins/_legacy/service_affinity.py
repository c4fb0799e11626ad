"""ServiceAffinity: keep a Service's pods together under some node labels, and apart under others."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from kubesched import (
    MAX_SCORE,
    Change,
    CycleState,
    IntArray,
    Node,
    Nodes,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    WakeOn,
)
from kubesched.objects import PodSelector, Selector
from kubesched_plugins._pod_topology_spread.workloads import Service

_ELSEWHERE = Status.unschedulable("node(s) didn't match service affinity")


@dataclass(frozen=True, slots=True)
class _Required:
    labels: Selector


class ServiceAffinity(Plugin):
    class Args(Settings):
        affinity_labels: list[str] = []
        anti_affinity_labels_preference: list[str] = []

    args: Args
    watches = (Service,)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        """The labels' values come from the pod's node selector, or else from a node with one of its peers.

        Adding or removing pods on a node changes nothing for that node: it always matches its own labels.
        """
        keys, known = self.args.affinity_labels, pod.spec.node_selector
        if not known.keys() >= set(keys) and self._service(pod):
            peers = nodes.count(PodSelector(Selector.of(pod.labels), frozenset({pod.namespace})))
            if peers.any():
                known = {**nodes[int(peers.argmax())].labels, **known}
        required = {key: known[key] for key in keys if key in known}
        state.write(_Required(Selector.of(required)))
        return None if required else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        if self.args.affinity_labels:
            yield Rejection(~nodes.matches(state.read(_Required).labels), _ELSEWHERE)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        """The mean, over the labels, of the share of the Service's pods that are under other values."""
        peers, scores = np.zeros(len(nodes), np.int64), np.zeros(len(nodes))
        if service := self._service(pod):
            members = Selector.of(service.spec.selector)
            peers = nodes.count(PodSelector(members, frozenset({pod.namespace}), terminating=False))
        keys, total = self.args.anti_affinity_labels_preference, int(peers.sum())
        for key in keys:
            domains = nodes.domains(key)
            elsewhere = (total - np.bincount(domains, peers)[domains]) / total if total else 1.0
            scores += MAX_SCORE * elsewhere / len(keys) * (domains > 0)
        return scores.astype(np.int64)

    def wake_on(self) -> Iterable[WakeOn]:
        return [
            WakeOn(Node, Change.ADD | Change.LABELS),
            WakeOn(Pod, Change.ADD | Change.DELETE | Change.LABELS, _is_peer),
            WakeOn(Service),
        ]

    def _service(self, pod: Pod) -> Service | None:
        """Of the Services that select the pod, the first by name."""
        services = self.handle.store(Service).lookup(_by_namespace, pod.namespace)
        selecting = (
            each
            for each in services
            if each.spec.selector and each.spec.selector.items() <= pod.labels.items()
        )
        return min(selecting, key=lambda each: each.name, default=None)


def _by_namespace(service: Service) -> Iterable[str]:
    return (service.namespace,)


def _is_peer(pod: Pod, old: Pod | None, new: Pod | None) -> bool:
    return any(
        each and each.namespace == pod.namespace and pod.labels.items() <= each.labels.items()
        for each in (old, new)
    )
