"""Dividing one resource among the queues."""

from collections.abc import Mapping
from typing import TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubesched import IntArray
from kubesched_plugins._batch.queues.accounting.tree import Tree

Floats: TypeAlias = NDArray[np.float64]
"""One for each queue, by its number."""


class Division:
    """Each queue gets its guarantee, then its `deserved`, and then a part of what remains by its weight.

    Beyond its guarantee it gets no more than it wants, so what it leaves idle goes to its siblings.
    """

    def __init__(self, tree: Tree, resource: str) -> None:
        branches = list(tree.branches.values())
        self._parent = np.array([each.path[min(1, len(each.path) - 1)].number for each in branches])
        depth = np.array([len(each.path) for each in branches])
        self._levels = [np.flatnonzero(depth == each) for each in range(2, depth.max() + 1)]
        self._weight = np.array([each.spec.weight for each in branches], float)

        def column(amounts: str, default: float) -> Floats:
            given: list[Mapping[str, int]] = [getattr(each, amounts) for each in branches]
            return np.array([each.get(resource, default) for each in given], float)

        self._capability = column("capability", np.inf)
        self._limits_a_parent = bool(np.isfinite(self._capability[self._parent]).any())
        # A parent that names no amount has what its children name.
        self._guarantee = self._at_least_children(column("guarantee", 0))
        self._deserved = self._at_least_children(np.maximum(column("deserved", 0), self._guarantee))

    def entitlements(self, amount: float, wanted: Floats) -> Floats:
        """`wanted` is what each queue's own pods, placed or waiting, ask for."""
        wanted = self._summed(wanted, self._capability)
        entitled = wanted.copy()
        if wanted[0] > amount:
            entitled[0] = amount
        elif not self._limits_a_parent:
            return entitled
        for level in self._levels:
            parent, left = self._parent[level], entitled.copy()
            floor, cap = self._guarantee[level], wanted[level]
            given = _fill(left, parent, floor, np.minimum(floor, cap))
            more = np.minimum(self._deserved[level], cap) - given
            given += _fill(left, parent, self._deserved[level], more)
            entitled[level] = given + _fill(left, parent, self._weight[level], cap - given)
        return entitled

    def committed(self, allocated: Floats) -> Floats:
        """What each queue's own pods have, plus each child's commitment or guarantee, whichever is more."""
        summed = allocated.copy()
        for level in reversed(self._levels):
            of_children = np.maximum(summed[level], self._guarantee[level])
            summed += np.bincount(self._parent[level], of_children, len(summed))
        return summed

    def with_children(self, own: Floats) -> Floats:
        summed = own.copy()
        for level in reversed(self._levels):
            summed += np.bincount(self._parent[level], summed[level], len(own))
        return summed

    def _summed(self, own: Floats, limit: Floats) -> Floats:
        summed = own.copy()
        for level in reversed(self._levels):
            summed[level] = np.minimum(np.maximum(summed[level], self._guarantee[level]), limit[level])
            summed += np.bincount(self._parent[level], summed[level], len(own))
        summed[0] = min(summed[0], limit[0])
        return summed

    def _at_least_children(self, amounts: Floats) -> Floats:
        for level in reversed(self._levels):
            amounts = np.maximum(amounts, np.bincount(self._parent[level], amounts[level], len(amounts)))
        return amounts


def _fill(left: Floats, parent: IntArray, weight: Floats, limit: Floats) -> Floats:
    """Divide what each parent has `left` among its children by weight, up to their limits."""
    given, wanting = np.zeros(len(parent)), limit > 0
    while wanting.any():
        weights = weight * wanting
        fair = weights * left[parent] / np.maximum(np.bincount(parent, weights, len(left))[parent], 1e-300)
        satisfied = wanting & (limit <= fair)
        taken = limit * satisfied if satisfied.any() else fair
        given += taken
        left -= np.bincount(parent, taken, len(left))
        if not satisfied.any():
            break
        wanting &= ~satisfied
    np.maximum(left, 0, out=left)
    return given
