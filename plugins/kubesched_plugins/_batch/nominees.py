"""Keeping the room that preemption has made, where the scheduler's own nominations do not.

Those count neither devices, nor against a pod of higher priority.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Sequence, Set

import numpy as np

from kubesched import BoolArray, Change, Demand, Handle, Nodes, Pod, Topics, WakeOn
from kubesched_plugins._batch.shapes import Amounts, encroaches

_REMEMBERED = 20_000


class NominatedRoom:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle
        self._demands: dict[str, Sequence[Demand]] = {}

    def follow(self, nominees: Iterable[Pod]) -> None:
        """Have `wake_on` fire when one of these nominations ends."""
        if len(self._demands) > _REMEMBERED:
            self._demands.clear()
        for pod in nominees:
            if pod.uid not in self._demands:
                self._demands[pod.uid] = self._handle.demands_of(pod)

    def promised(self, nodes: Nodes, demands: Iterable[Demand], nominees: Iterable[Pod]) -> Amounts:
        """How much of each of these resources the nominees need."""
        self.follow(nominees := list(nominees))
        by_node = defaultdict[str, Counter[Hashable]](Counter)
        for pod in nominees:
            by_node[pod.node_name].update({each.resource: each.amount for each in self._demands[pod.uid]})
        positions = np.flatnonzero(nodes.named(by_node))
        theirs = [by_node[node.name] for node in nodes.select(positions)]
        promised = {each.resource: np.zeros(len(nodes), np.int64) for each in demands}
        for resource, amounts in promised.items():
            amounts[positions] = [each[resource] for each in theirs]
        return promised

    def taken(self, pod: Pod, nodes: Nodes, nominees: Iterable[Pod]) -> BoolArray:
        """The nodes on which the pod would take what one of these nominees needs."""
        cluster = nodes.cluster  # The view may have the nominees added, and they must not count twice.
        demands, others = self._handle.demands_of(pod), (each for each in nominees if each.uid != pod.uid)
        return nodes.take(encroaches(demands, cluster, self.promised(cluster, demands, others)))

    def wake_on(self) -> WakeOn:
        """To the queue, the end of a nomination is a pod that leaves its node, or arrives on it."""

        def ended(topics: Set[bool], old: Pod | None, new: Pod | None) -> Iterable[bool]:
            return topics if (pod := old or new) and self._demands.pop(pod.uid, None) is not None else ()

        return WakeOn(Pod, Change.ADD | Change.DELETE, topics=Topics(lambda pod: [True], ended))
