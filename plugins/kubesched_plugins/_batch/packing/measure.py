"""How much of a node's free GPU the workload can use.

It is the sum of two estimates, each of which sees what the other misses:

- What fits, which looks one pod ahead. The free GPU is in pieces: the idle GPUs together, and what is left of
  each shared one. A piece counts by the weight of the shapes that fit both it and the node's free CPU and
  memory. This is FGD's measure, except that a shape's weight is its number of pods divided by the GPU that it
  can still use in the whole cluster. So the last nodes that take a large pod are the last to be broken up.
- What can be fed, which looks ahead to a full node: as much of the free GPU as the free CPU and memory
  supply, at the workload's CPU and memory per GPU. Pods without GPUs may or may not keep coming to these
  nodes, so it is the mean of the amounts with and without them.
"""

import math
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubesched import IntArray

Floats: TypeAlias = NDArray[np.float64]

GPU = 1_000_000
"""One GPU. Amounts are whole millionths, so that equal shares compare as equal."""
_MAX_STEPS = 64


class Size(NamedTuple):
    """A shape in the measure's units."""

    cpu: float
    memory: float
    gpus: int
    share: int
    """Of each GPU."""

    @property
    def is_share(self) -> bool:
        """Whether it can use what is left of a shared GPU. Larger pods are taken to need idle ones."""
        return self.gpus == 1 and self.share < GPU


class Free(NamedTuple):
    """What is free on some nodes. The last axis of each array is the node."""

    cpu: Floats
    memory: Floats
    pieces: Floats
    """The first row has the idle GPUs, and each other row one shared GPU."""
    shareable: Floats
    """How much of an idle GPU can be shared out: 0 if it is only allocated whole."""

    def at(self, rows: IntArray) -> "Free":
        return Free(*(each.take(rows, axis=-1) for each in self))


class Measure:
    """The weight that fits is looked up in a table, so the cost does not grow with the number of shapes."""

    def __init__(self, sizes: list[Size], pods: list[int]) -> None:
        cpu, memory, gpus, share = np.array(sizes, float).T
        self._pods = np.array(pods, float)
        demand = self._pods * gpus * share
        self._demand: float = demand.sum()
        self._requested = np.array([(self._pods * cpu).sum(), (self._pods * memory).sum()])
        axes = cpu, memory, np.where(gpus == 1, share, gpus * GPU)
        self._steps = [_steps(values, demand) for values in axes]
        self._axes = [len(each) + 1 for each in self._steps]
        cells = [steps.searchsorted(values) + 1 for steps, values in zip(self._steps, axes, strict=True)]
        self._shape_cells = np.ravel_multi_index(cells, self._axes)
        self._fitting: Floats = np.zeros(math.prod(self._axes))
        self._gpu_per_unit = self._unlimited = np.zeros(0)

    def weigh(self, free: Free, others: Floats, offered: Floats) -> None:
        """Set the weights by what is free in the whole cluster. The other two hold CPU and memory.

        `others` is what pods without GPUs need of the GPU nodes. It raises the amount per GPU, at most to
        what those nodes have `offered` per GPU, so that a backlog of such pods does not drown the estimate.
        """
        own, both = self._requested / self._demand, (self._requested + others) / self._demand
        both = np.maximum(own, np.minimum(both, offered))
        per_gpu = np.array([own, both])[..., np.newaxis]
        self._unlimited = np.where(per_gpu > 0, 0, np.inf)  # What no pod asks for limits nothing.
        self._gpu_per_unit = 1 / (per_gpu + self._unlimited)
        cells = self._cells(free) + self._steps[2].searchsorted(free.pieces, "right")
        # Reversing the flat table reverses each axis, which sums the cells at or above each one.
        pieces = np.bincount(cells.ravel(), free.pieces.ravel(), len(self._fitting))
        usable = self._at_or_below(pieces[::-1])[::-1][self._shape_cells]
        weights = np.divide(self._pods, usable, out=np.zeros(len(usable)), where=usable > 0)
        weights /= weights.sum() or 1
        self._fitting = self._at_or_below(np.bincount(self._shape_cells, weights, len(self._fitting)))

    def usable(self, free: Free) -> Floats:
        fitting = self._fits(self._cells(free), free.pieces).sum(axis=0)
        usable: Floats = fitting + _fed(self._feeds(free), free.pieces.sum(axis=0))[0]
        return usable

    def usable_after(self, free: Free, size: Size) -> Floats:
        """With the pod on each node: a row for each piece that it may take from, and -inf where it cannot.

        The first row always has a value, since whether the pod fits is for the filters to say.
        """
        free = Free(free.cpu - size.cpu, free.memory - size.memory, free.pieces, free.shareable)
        cells, feeds, idle = self._cells(free), self._feeds(free), free.pieces[0]
        fitting, total = self._fits(cells, free.pieces), free.pieces.sum(axis=0)
        all_fitting = fitting.sum(axis=0)
        taken = np.minimum(idle, size.gpus * GPU)
        after = all_fitting - fitting[0] + self._fits(cells, idle - taken)
        if size.share == GPU:
            return np.asarray(after + _fed(feeds, total - taken))
        rest, opened = np.maximum(free.shareable - size.share, 0), taken / GPU
        after = after + opened * self._fits(cells, rest) + _fed(feeds, total - taken + opened * rest)
        if not size.is_share:
            return np.asarray(after)
        left = free.pieces[1:] - size.share
        joined = all_fitting - fitting[1:] + self._fits(cells, left) + _fed(feeds, total - size.share)
        room = left >= 0
        after[0, (idle == 0) & room.any(axis=0)] = -np.inf
        return np.vstack([after, np.where(room, joined, -np.inf)])

    def _at_or_below(self, table: NDArray[Any]) -> Floats:
        sums: Floats = table.reshape(self._axes).cumsum(0).cumsum(1).cumsum(2).ravel()
        return sums

    def _cells(self, free: Free) -> IntArray:
        cpu, memory, gpu = self._steps
        row = cpu.searchsorted(free.cpu, "right") * (len(memory) + 1)
        return (row + memory.searchsorted(free.memory, "right")) * (len(gpu) + 1)

    def _fits(self, cells: IntArray, pieces: Floats) -> Floats:
        return pieces * self._fitting.take(cells + self._steps[2].searchsorted(pieces, "right"))

    def _feeds(self, free: Free) -> Floats:
        """How much GPU each node's CPU and memory can feed: without and with the other pods' needs."""
        amounts = np.array([free.cpu, free.memory])
        feeds: Floats = (amounts * self._gpu_per_unit + self._unlimited).min(axis=1, keepdims=True)
        return np.maximum(feeds, 0)


def _fed(feeds: Floats, gpu: Floats) -> Floats:
    """One row, with an entry for each node."""
    without, including = np.minimum(feeds, gpu)
    fed: Floats = (without + including) / 2
    return fed


def _steps(values: Floats, weights: Floats) -> Floats:
    """The distinct values. Of too many, evenly spaced quantiles, to which the others are rounded up."""
    steps = np.unique(values)
    if len(steps) > _MAX_STEPS:
        quantiles = np.linspace(0, 1, _MAX_STEPS + 1)[1:]
        chosen = np.quantile(values, quantiles, weights=weights, method="inverted_cdf")
        steps = np.union1d(chosen, steps[-1:])
    return steps
