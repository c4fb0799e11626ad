"""A rough copy of the scheduler, which tries many choices of nodes at once. It only ever proposes."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.planning.packing._model import NOWHERE, FloatArray, Model

# Scores that the model lacks, such as a workload's spread, become noise, of each strength in turn.
_NOISE = (0.01, 0.2, 1.0)
_MARGIN, _MAX_MARGIN = 0.03, 12
_CELLS_A_STEP = 2000  # What NumPy's overhead is worth.


@dataclass(frozen=True, eq=False)
class Choice:
    """Nodes to do without, and the order in which to drain them."""

    gone: BoolArray
    turns: FloatArray
    """By node, whether or not it goes. The lowest is drained first."""

    @cached_property
    def order(self) -> IntArray:
        nodes = np.flatnonzero(self.gone)
        return nodes[self.turns[nodes].argsort(kind="stable")]

    @property
    def key(self) -> bytes:
        return self.order.tobytes()


class Estimate(NamedTuple):
    risk: FloatArray
    """By choice and pod, from 0 to 1. It is 1 if the pod never had room, and falls with its room."""
    crowded: list[IntArray]
    """By choice, the pods that lacked room in its worst run."""


class Estimator:
    def __init__(self, model: Model, kept: BoolArray, rng: np.random.Generator) -> None:
        """`kept` are about the nodes that will stay."""
        self._model, self._rng = model, rng
        nodes, slots = model.choices(kept)
        self.margins = np.minimum(nodes * _MARGIN, _MAX_MARGIN).astype(np.int64)
        """By pod, the room to leave for more like it. It makes up for the few trials of a large cluster."""
        self._hardness = 1 / (1 + slots)
        hardest = np.zeros(model.node_count + 1)
        np.maximum.at(hardest, model.homes, self._hardness)
        self.hardest = hardest[:-1]
        mean = model.by_home(self._hardness**2)[0] / model.by_home(self._hardness)[0].clip(1e-30)
        self.turns = np.lexsort((-mean, -self.hardest)).argsort().astype(float)
        """A first order: the nodes with the pods that are hardest to place go while there is most room."""
        self.cells = 0
        """A measure of the work done so far."""

    def queue(self, choice: Choice, run: int) -> IntArray:
        """The pods that need a node, as they may reach the scheduler. Those without a home come first.

        A drain evicts a node's pods in no particular order. Every other run takes about the worst.
        """
        pods = self._model.moving(choice.gone)
        homes, turns = self._model.homes[pods], np.full(len(choice.gone) + 1, -1)
        turns[choice.order] = np.arange(len(choice.order))
        ties = np.where(homes == NOWHERE, pods, self._rng.random(len(pods)))
        hardest_last = self._hardness[pods] * (homes != NOWHERE) * (run % 2 == 0)
        return pods[np.lexsort((ties, hardest_last, turns[homes]))]

    def estimate(self, choices: Sequence[Choice], runs: int) -> Estimate:
        count, pods = len(choices), len(self._model.homes)
        queues = [self.queue(choice, run) for run in range(runs) for choice in choices]
        padded = np.full((len(queues), max(map(len, queues))), -1)
        for row, queue in zip(padded, queues, strict=True):
            row[: len(queue)] = queue
        kept = np.tile([~each.gone for each in choices], (runs, 1))
        noise = np.repeat([_NOISE[run % len(_NOISE)] for run in range(runs)], count)
        slots = self._place(padded, kept, noise) - self.margins[padded]
        by_pod = np.zeros((len(queues), pods + 1))  # The last column takes the padding.
        np.put_along_axis(by_pod, padded, 0.5 ** slots.clip(0, 60), axis=1)
        risks = by_pod[:, :pods].reshape(runs, count, pods)
        worst = risks[risks.sum(axis=2).argmax(axis=0), np.arange(count)]
        return Estimate(risks.mean(axis=0), [np.flatnonzero(each == 1) for each in worst])

    def _place(self, queue: IntArray, kept: BoolArray, strength: FloatArray) -> FloatArray:
        """Place each row's pods in turn. Returns for how many like it there was room at each pod's turn."""
        used = np.flatnonzero(kept.any(axis=0))
        found = np.zeros(queue.shape)
        if not len(used):
            return found
        model, kept, each = self._model, kept[:, used], np.arange(len(queue))
        free, masks, scale = (
            model.free[None, :, used] * kept[:, None],
            model.masks[:, used],
            model.allocatable[:, used],
        )
        noise = self._rng.random((61, *kept.shape)) * strength[:, None]
        direction, rows = 1 if model.spreads else -1, each[:, None]
        self.cells += queue.size * len(used) + queue.shape[1] * _CELLS_A_STEP
        for step, pods in enumerate(queue.T):
            resources, amounts = model.resources[pods], model.amounts[pods]
            slots = (
                np.floor((free[rows, resources] / amounts[:, :, None]).min(axis=1))
                * masks[model.likely[pods]]
            )
            found[:, step] = total = slots.sum(axis=1)
            cpu, memory = ((free[:, :2] - model.sizes[pods][:, :, None]) / scale).swapaxes(0, 1)
            scores = (direction * (cpu + memory) - np.abs(cpu - memory)) / 2 + noise[step % len(noise)]
            chosen = np.where(slots > 0, scores, -np.inf).argmax(axis=1)
            free[rows, resources, chosen[:, None]] -= amounts * ((total > 0) & (pods >= 0))[:, None]
        return found
