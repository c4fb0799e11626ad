"""Asking per-node filters about one node after another, until enough have passed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter

import numpy as np

from kubesched.engine._hook import FanOut, Hook
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray, NodeInfo
from kubesched.framework._status import Status
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod
from kubesched.state._view import View

_MIN_BATCH = 32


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
        passed: list[int] = []
        while len(positions) and len(passed) < wanted:
            # A comprehension over a batch costs a fraction of a loop that decides after every call.
            size = max(wanted - len(passed), _MIN_BATCH)
            batch, positions = self._sift(spent, positions[:size].tolist(), self.crowded), positions[size:]
            if self.crowded is not self.nodes and (again := [*filter(self._has_nominees, batch)]):
                failed = set(again).difference(self._sift(spent, again, self.nodes))
                batch = [each for each in batch if each not in failed]
            passed += batch
        for hook, seconds in spent.items():
            hook.ran_batch(seconds)
        return np.array(passed, np.int64)

    def _sift(self, spent: dict[Hook, float], batch: list[int], view: View) -> list[int]:
        state, pod, info = self.state, self.pod, _infos(view)
        for hook in spent:
            method, began = hook.method, perf_counter()
            try:
                results = [method(state, pod, node) for node in map(info, batch)]
            except Exception as error:
                raise hook.crashed(error) from error
            spent[hook] += perf_counter() - began
            answers: dict[Status, list[int]] = {}
            for position, result in zip(batch, results, strict=True):
                if isinstance(result, Status):
                    answers.setdefault(result, []).append(position)
                elif result is not None:
                    hook.status(result)  # It raises, naming the type.
            failed: set[int] = set()
            for answer, where in answers.items():
                if status := hook.status(answer):
                    self.verdicts._set(where, status)
                    failed.update(where)
            if failed:
                batch = [each for each in batch if each not in failed]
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
