"""A rough copy of the scheduler, which tries many sets of nodes at once. It only ever proposes."""

from typing import NamedTuple

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.planning.packing._model import NOWHERE, FloatArray, Model

# Scores that the model lacks, such as a workload's spread, become noise, of each strength in turn.
_NOISE = (0.01, 0.2)
_MARGIN, _MAX_MARGIN = 0.03, 12


class Estimate(NamedTuple):
    risk: FloatArray
    """By set. A pod without room adds 1, and one that had room for few more like it adds a little."""
    crowded: list[IntArray]
    """By set, the pods that lacked room in its worst run."""


class Estimator:
    def __init__(self, model: Model, kept: BoolArray, rng: np.random.Generator) -> None:
        """`kept` are about the nodes that will stay."""
        self._model, self._rng = model, rng
        nodes, slots = model.choices(kept)
        self.margins = np.minimum(nodes * _MARGIN, _MAX_MARGIN).astype(np.int64)
        """By pod, the room to leave for more like it. It makes up for the few trials of a large cluster."""
        self._hardness = 1 / (1 + slots)
        self.hardest = np.zeros(model.node_count + 1)
        np.maximum.at(self.hardest, model.homes, self._hardness)
        self.hardest = self.hardest[:-1]
        mean = model.by_home(self._hardness**2)[0] / model.by_home(self._hardness)[0].clip(1e-30)
        self.drain_order = np.lexsort((-mean, -self.hardest))
        """The nodes with the pods that are hardest to place go first, while there is most room."""
        self.cells = 0
        """A measure of the work done so far."""

    def sequence(self, run: int) -> IntArray:
        """An order in which the pods may reach the scheduler. Those without a home come first, as given.

        A drain evicts a node's pods in no particular order. Every other run takes about the worst.
        """
        homes = self._model.homes
        turns = np.where(homes == NOWHERE, -1, np.argsort(self.drain_order)[homes])
        ties = np.where(homes == NOWHERE, np.arange(len(homes)), self._rng.random(len(homes)))
        return np.lexsort((ties, self._hardness * (homes != NOWHERE) * (run % 2 == 0), turns))

    def estimate(self, sets: BoolArray, runs: int) -> Estimate:
        """`sets` has a row for each set of nodes to do without."""
        model, count = self._model, len(sets)
        moving = np.column_stack((sets, np.ones(count, bool)))[:, model.homes]
        steps, queues = int(moving.sum(axis=1).max()), []
        for run in range(runs):
            pods = self.sequence(run)
            first = np.argsort(~moving[:, pods], axis=1, kind="stable")[:, :steps]
            queues.append(np.where(np.take_along_axis(moving, pods[first], axis=1), pods[first], -1))
        queue = np.concatenate(queues)
        noise = np.repeat([_NOISE[(run + 1) // 2 % len(_NOISE)] for run in range(runs)], count)
        slots = self._place(queue, np.tile(~sets, (runs, 1)), noise) - self.margins[queue]
        risk = np.where(queue >= 0, 0.5 ** slots.clip(0, 60), 0).sum(axis=1).reshape(runs, count)
        worst = risk.argmax(axis=0) * count + np.arange(count)
        return Estimate(
            risk.mean(axis=0), [queue[row][(slots[row] <= 0) & (queue[row] >= 0)] for row in worst]
        )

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
        self.cells += queue.size * len(used) + queue.shape[1] * 2000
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
