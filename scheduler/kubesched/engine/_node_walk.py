"""Asking per-node filters about one node after another, until enough have passed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter

import numpy as np

from kubesched.engine._hook import FanOut, Hook
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray, NodeInfo
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod
from kubesched.state._view import View

_MIN_BATCH = 32
_MAX_GROWTH = 4


@dataclass(slots=True)
class NodeWalk:
    fan_out: FanOut
    state: CycleState
    pod: Pod
    nodes: View
    crowded: View
    """The same nodes with their nominated pods. A node that has any must pass in both views."""
    verdicts: Verdicts

    async def run(self, hooks: Sequence[Hook], positions: IntArray, wanted: int) -> IntArray:
        """The positions that pass, in order. The others get their verdicts."""
        if any(hook.is_async for hook in hooks):
            return np.array(await self._side_by_side(hooks, positions.tolist(), wanted), np.int64)
        spent = dict.fromkeys(hooks, 0.0)
        passed, asked = positions[:0], 0
        while len(positions) and len(passed) < wanted:
            # A comprehension over a batch costs a fraction of a loop that decides after every call.
            # It is as large as the share that has passed so far says it must be, within reason.
            per_pass = min(asked / len(passed), _MAX_GROWTH) if len(passed) else 1
            size = max(int((wanted - len(passed)) * per_pass), _MIN_BATCH)
            asked += size
            batch, positions = self._sift(spent, positions[:size], self.crowded), positions[size:]
            if self.crowded is not self.nodes:
                self._sift(spent, batch[[*map(self._has_nominees, batch.tolist())]], self.nodes)
                batch = batch[self.verdicts.feasible[batch]]
            passed = np.concatenate((passed, batch))
        for hook, seconds in spent.items():
            hook.ran_batch(seconds)
        return passed

    def _sift(self, spent: dict[Hook, float], batch: IntArray, view: View) -> IntArray:
        state, pod, info = self.state, self.pod, _infos(view)
        for hook in spent:
            method, began = hook.method, perf_counter()
            try:
                results = [method(state, pod, node) for node in map(info, batch.tolist())]
            except Exception as error:
                raise hook.crashed(error) from error
            spent[hook] += perf_counter() - began
            # Equal statuses are one object, so there are few distinct answers to look at.
            identities = np.fromiter(map(id, results), np.int64, len(results))
            _, first, which = np.unique(identities, return_index=True, return_inverse=True)
            statuses = [hook.status(results[index]) for index in first.tolist()]
            batch = self.verdicts._set_each(batch, statuses, which)
        return batch

    async def _side_by_side(self, hooks: Sequence[Hook], positions: list[int], wanted: int) -> list[int]:
        info, turns = _infos(self.crowded), list[int]()

        async def check(turn: int) -> None:
            position = positions[turn]
            for node in (
                (info(position), self.nodes[position]) if self._has_nominees(position) else (info(position),)
            ):
                for hook in hooks:
                    if status := hook.status(await hook(self.state, self.pod, node)):
                        self.verdicts._set(position, status)
                        return
            turns.append(turn)

        await self.fan_out.run(check, takewhile(lambda _: len(turns) < wanted, range(len(positions))))
        return [positions[turn] for turn in sorted(turns)]

    def _has_nominees(self, position: int) -> bool:
        return self.crowded is not self.nodes and bool(self.crowded[position].added)


def _infos(view: View) -> Callable[[int], NodeInfo]:
    """A hypothetical node is made only when it is asked for."""
    return view.__getitem__ if view.hypothetical else view.infos.__getitem__
