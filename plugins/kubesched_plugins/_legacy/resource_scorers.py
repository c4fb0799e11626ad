"""The forerunners of NodeResourcesFit's scoring strategies, for a profile that uses more than one.

Unlike it, they count a resource that the pod does not want, or that the node does not have.
"""

from collections.abc import Iterator

import numpy as np
from pydantic import Field

from kubesched import CycleState, IntArray, Nodes, Plugin, Pod, Settings
from kubesched_plugins._shared.scores import percent, rounded
from kubesched_plugins._shared.shape import Shape, score_table


class _ScoredResource(Settings):
    name: str
    weight: int = Field(ge=1, lt=1 << 31)


class _BoundedResource(_ScoredResource):
    weight: int = Field(ge=1, le=100)


_DEFAULT = (_BoundedResource(name="cpu", weight=1), _BoundedResource(name="memory", weight=1))


class _Scorer(Plugin):
    def _percentages(self, pod: Pod, nodes: Nodes, *, free: bool) -> Iterator[tuple[IntArray, int]]:
        """The share of each resource that would be free, or used, and its weight. 0 if it does not fit."""
        for resource in self.args.resources or _DEFAULT:
            capacity = nodes.allocatable(resource.name)
            used = nodes.requested(resource.name, scoring=True) + pod.scoring_requests[resource.name]
            part = np.where(used > capacity, 0, capacity - used if free else used)
            yield percent(part, capacity), resource.weight


class NodeResourcesLeastAllocated(_Scorer):
    class Args(Settings):
        resources: list[_BoundedResource] = list(_DEFAULT)

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        return _mean(list(self._percentages(pod, nodes, free=True)))


class NodeResourcesMostAllocated(_Scorer):
    Args = NodeResourcesLeastAllocated.Args

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        return _mean(list(self._percentages(pod, nodes, free=False)))


class RequestedToCapacityRatio(_Scorer):
    class Args(Settings):
        shape: Shape
        resources: list[_ScoredResource] = list(_DEFAULT)

    def setup(self) -> None:
        self._by_free_share = score_table(self.args.shape)[::-1]

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        total, weights = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
        for free, weight in self._percentages(pod, nodes, free=True):
            scores = self._by_free_share[free]
            total += scores * weight
            weights += (scores > 0) * weight
        return rounded(total / np.maximum(weights, 1))


def _mean(weighted: list[tuple[IntArray, int]]) -> IntArray:
    total: IntArray = np.sum([scores * weight for scores, weight in weighted], axis=0)
    return total // sum(weight for _, weight in weighted)
