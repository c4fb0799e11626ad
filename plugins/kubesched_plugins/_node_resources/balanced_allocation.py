"""NodeResourcesBalancedAllocation: prefer nodes whose resources would be used in equal measure."""

from collections.abc import Hashable

import numpy as np
from numpy.typing import NDArray
from pydantic import field_validator

from kubesched import MAX_SCORE, CycleState, IntArray, Nodes, Plugin, Pod, Settings, Status
from kubesched_plugins._dynamic_resources import ExtendedResources, scored_columns
from kubesched_plugins._node_resources.names import (
    DEFAULT_RESOURCES,
    MAX_SIGNED_RESOURCES,
    WeightedResource,
    is_scored,
)

_HALF = MAX_SCORE // 2


class NodeResourcesBalancedAllocation(Plugin):
    class Args(Settings):
        resources: list[WeightedResource] = DEFAULT_RESOURCES

        @field_validator("resources")
        @classmethod
        def _equal_and_distinct(cls, resources: list[WeightedResource]) -> list[WeightedResource]:
            if any(resource.weight != 1 for resource in resources):
                raise ValueError("every weight must be 1")
            if len({resource.name for resource in resources}) < len(resources):
                raise ValueError("a resource's name is given twice")
            return resources or DEFAULT_RESOURCES

    args: Args

    def setup(self) -> None:
        self._extended = self.handle.shared(ExtendedResources)

    def sign(self, pod: Pod) -> Hashable:
        served = self._extended.wanted_by(pod)
        if served and any(each.name in served for each in self.args.resources):
            return None  # The score depends on devices, which can change while the node does not.
        return None if len(pod.requests) > MAX_SIGNED_RESOURCES else tuple(pod.requests.items())

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        # Pods that request nothing do not change the balance, so they would all go to the same node.
        return None if any(pod.requests[each.name] for each in self.args.resources) else Status.skip()

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        names = [each.name for each in self.args.resources if is_scored(each.name, pod.requests[each.name])]
        columns = [scored_columns(state, nodes, name) for name in names]
        capacity, used = [each[0] for each in columns], [each[1] for each in columns]
        with_pod = [each + pod.requests[name] for name, each in zip(names, used, strict=True)]
        after = _balance(with_pod, capacity, len(nodes))
        if self.handle.kubernetes_version < (1, 36):
            return after
        # The change that the pod makes counts. Leaving the balance as it is scores 75.
        return _HALF + (_HALF + after - _balance(used, capacity, len(nodes))) // 2


def _balance(used: list[IntArray], capacity: list[IntArray], nodes: int) -> IntArray:
    """From 50 to 100, which is for equal shares of all resources."""
    if len(used) < 2:
        return np.full(nodes, MAX_SCORE)
    shares = [
        np.minimum(part, whole) / np.maximum(whole, 1) for part, whole in zip(used, capacity, strict=True)
    ]
    present = [whole > 0 for whole in capacity]
    if len(shares) == 2:
        deviation = np.abs(shares[0] - shares[1]) / 2 * (present[0] & present[1])
    else:
        deviation = _deviation(np.array(shares), np.array(present))
    scores: IntArray = ((1 - deviation) * MAX_SCORE).astype(np.int64)
    return scores


def _deviation(shares: NDArray[np.float64], present: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each node, the standard deviation over the resources that it has.

    The result is truncated, so the order of operations matters. For two it is half their difference.
    """
    count = np.maximum(present.sum(axis=0), 1)
    mean = sum(shares) / count
    deviation = np.sqrt(sum((shares - mean) ** 2 * present) / count)
    spread = shares.max(axis=0) - np.where(present, shares, 1).min(axis=0)
    return np.asarray(np.where(count == 2, spread / 2, deviation))
