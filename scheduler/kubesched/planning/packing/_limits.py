"""Linear limits on the nodes that can go together: a knapsack with several dimensions.

A node that goes takes its free room away, and adds its pods to those that need room. So for any resource, the
sum of both over those nodes cannot exceed what is free now. That also holds for the pods that are confined to
some nodes, and for large pods when room is counted in whole pods.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from heapq import nsmallest
from typing import Self, TypeAlias

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.planning.packing._model import FloatArray, Model

Row: TypeAlias = tuple[FloatArray, float]
"""What each node's going uses up, and how much there is."""

_MASKS, _RESOURCES, _SIZES = 32, 8, 48
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Limits:
    weights: FloatArray
    """By limit and node, as shares of the limit."""
    possible: BoolArray
    """The candidates that no limit rules out on their own."""

    @classmethod
    def of(cls, model: Model, masks: IntArray, candidates: BoolArray, more: Sequence[Row] = ()) -> Self:
        """`masks` has each pod's."""
        rows = [(weights, max(room, 0)) for weights, room in (*_rows(model, masks), *more)]
        possible = candidates.copy()
        for weights, room in rows:
            possible &= weights <= room * (1 + _ROUNDING)
        binding = [weights * possible / room for weights, room in rows if weights[possible].sum() > room > 0]
        return cls(np.unique(np.array([*binding, np.zeros(len(possible))]), axis=0), possible)

    def addable(self, chosen: BoolArray) -> BoolArray:
        """The nodes of which any one could go as well."""
        fits: BoolArray = np.logical_and.reduce(self.weights <= self._left(chosen)[:, None])
        return fits & self.possible & ~chosen

    def relax(self, values: FloatArray, chosen: BoolArray, steps: int = 600) -> tuple[float, FloatArray]:
        """An upper bound on the value that could go as well, and each node's value for what it uses up.

        Any weighted sum of the limits is a limit too, and a knapsack with one dimension is solved by sorting,
        if a node may go in part. The weights move towards the limits that this solution breaks.
        """
        (open_,) = self.addable(chosen).nonzero()
        weights, left, worth = self.weights[:, open_], self._left(chosen), values[open_]
        scale = weights.max(axis=1, initial=0).clip(_ROUNDING)  # So that a limit is counted in nodes.
        weights, left = weights / scale[:, None], left / scale
        multipliers, best, yields = np.where(weights.any(axis=1), 1.0, 0.0), np.inf, np.zeros(len(values))
        for step in range(steps):
            costs = (multipliers @ weights).clip(1e-30)
            order = np.argsort(-worth / costs, kind="stable")
            taken = np.zeros(len(open_))
            budget = (
                max(float(multipliers @ left), 0) + 1e-20
            )  # Enough for all the nodes that use nothing up.
            taken[order] = ((budget - costs[order].cumsum()) / costs[order] + 1).clip(0, 1)
            if (value := float(worth @ taken)) < best:
                best, yields[open_] = value, worth / costs
            excess = weights @ taken - left
            if excess.max() <= _ROUNDING:
                break
            multipliers *= np.exp((excess / excess.max()).clip(-1) * 2 / (1 + step) ** 0.6)
            multipliers = np.maximum(multipliers / multipliers.max(), 1e-9) * (multipliers > 0)
        return best * (1 + _ROUNDING), yields

    def fill(self, values: FloatArray) -> BoolArray:
        """A good set within the limits. The ranking is renewed as they fill up."""
        chosen = np.zeros(len(values), bool)
        while self.addable(chosen).any():
            bound, yields = self.relax(values, chosen, steps=100)
            left, gained = self._left(chosen), 0.0
            for node in np.argsort(-yields, kind="stable")[: np.count_nonzero(yields)].tolist():
                if gained <= bound / 3 and (self.weights[:, node] <= left).all():
                    chosen[node] = True
                    left, gained = left - self.weights[:, node], gained + values[node]
        return chosen

    def _left(self, chosen: BoolArray) -> FloatArray:
        left: FloatArray = 1 + _ROUNDING - self.weights @ chosen
        return left


def _rows(model: Model, masks: IntArray) -> Iterator[Row]:
    if not len(masks):
        return
    amounts = {
        int(each): model.amount_of(each) for each in np.unique(model.resources) if each < len(model.free) - 1
    }
    common = sorted(amounts, key=lambda each: -np.count_nonzero(amounts[each]))[:_RESOURCES]

    def confined_to(nodes: BoolArray) -> BoolArray:
        inside: BoolArray = ~np.logical_or.reduce(model.masks & ~nodes, axis=1)
        return inside[masks]

    def row(needs: FloatArray, supply: FloatArray) -> Row:
        own, homeless = model.by_home(needs)
        supply = np.minimum(supply, needs.sum())
        return own + supply, supply.sum() - homeless

    def resource_row(needs: FloatArray, resource: int) -> Row:
        users, supply = needs > 0, model.free[resource]
        supply = supply * (model.masks[np.unique(masks[users])].any(axis=0) & (supply >= needs[users].min()))
        for other, sizes in enumerate(model.sizes[users].T):  # Memory is of no use without CPU to go with it.
            if sizes.all():
                supply = np.minimum(supply, model.free[other] * (needs[users] / sizes).max())
        return row(needs, supply)

    yield from (resource_row(needs, resource) for resource, needs in amounts.items())
    counts = np.bincount(masks)
    for mask in np.argsort(-counts, kind="stable")[: min(_MASKS, np.count_nonzero(counts))]:
        inside = confined_to(model.masks[mask])
        yield from (resource_row(needs, each) for each in common if (needs := amounts[each] * inside).any())
    first, _ = model.kinds

    def slots(pod: int) -> FloatArray:
        usable: FloatArray = model.slots(pod) * model.masks[masks[pod]]
        return usable

    for pod in nsmallest(_SIZES, first.tolist(), key=lambda pod: slots(pod).sum()):
        own = zip(model.resources[pod].tolist(), model.amounts[pod], strict=True)
        if multiples := [amounts[resource] // amount for resource, amount in own if resource in amounts]:
            yield row(np.min(multiples, axis=0) * confined_to(model.masks[masks[pod]]), slots(pod))
