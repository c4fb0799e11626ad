"""Asking per-node filters about one node after another, until enough have passed."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import takewhile
from time import perf_counter

import numpy as np

from kubesched.framework._cycle_state import CycleState
from kubesched.framework._nodes import IntArray, NodeInfo
from kubesched.framework._plugin import PLUGIN_FAULTS
from kubesched.framework._status import Status
from kubesched.framework._verdicts import Verdicts
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.runtime._profile import Profile
from kubesched.runtime._supervisor import Supervisor
from kubesched.state.cache._view import View

_MIN_BATCH = 32
_MAX_GROWTH = 4


@dataclass(slots=True)
class NodeWalk:
    profile: Profile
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
        for hook in spent:
            began = perf_counter()
            if answers := self.profile.signatures.answers(hook, self.pod, view):
                numbers, stale = answers.recall(nodes := view.select(batch))
                if len(stale):
                    statuses, which = self._ask(hook, view, batch[stale])
                    numbers[stale] = answers.numbers(statuses)[which]
                    answers.keep(nodes, stale, numbers[stale])
                batch = self.verdicts._set_each(batch, *answers.distinct(numbers))
            else:
                batch = self.verdicts._set_each(batch, *self._ask(hook, view, batch))
            spent[hook] += perf_counter() - began
        return batch

    def _ask(self, hook: Hook, view: View, batch: IntArray) -> tuple[list[Status | None], IntArray]:
        """The distinct answers, and for each node the index of its own."""
        method, state, pod = hook.method, self.state, self.pod
        try:
            results = [method(state, pod, node) for node in map(_infos(view), batch.tolist())]
        except PLUGIN_FAULTS as error:
            raise hook.crashed(error) from error
        # Equal statuses are one object, so there are few distinct answers to look at.
        identities = np.fromiter(map(id, results), np.int64, len(results))
        _, first, which = np.unique(identities, return_index=True, return_inverse=True)
        return [hook.status(results[index]) for index in first.tolist()], which

    async def _side_by_side(self, hooks: Sequence[Hook], positions: list[int], wanted: int) -> list[int]:
        turns: list[int] = []
        crowded = [self._judge(hook, self.crowded) for hook in hooks]
        both = (
            crowded if self.crowded is self.nodes else crowded + [self._judge(h, self.nodes) for h in hooks]
        )

        async def check(turn: int, supervisor: Supervisor) -> None:
            position = positions[turn]
            for judge in both if self._has_nominees(position) else crowded:
                if status := await judge(position, supervisor):
                    self.verdicts._set(position, status)
                    return
            turns.append(turn)

        await self.profile.fan_out.run(check, takewhile(lambda _: len(turns) < wanted, range(len(positions))))
        return [positions[turn] for turn in sorted(turns)]

    def _judge(self, hook: Hook, view: View) -> Callable[[int, Supervisor], Awaitable[Status | None]]:
        info, answers = _infos(view), self.profile.signatures.answers(hook, self.pod, view)

        async def ask(position: int, supervisor: Supervisor) -> Status | None:
            return hook.status(await hook.under(supervisor, self.state, self.pod, info(position)))

        if answers is None:
            return ask
        numbers, stale = answers.recall(view)
        numbers[stale] = -1

        async def recall(position: int, supervisor: Supervisor) -> Status | None:
            if (number := numbers.item(position)) >= 0:
                return answers.statuses[number]
            status = await ask(position, supervisor)
            answers.keep(view, np.array([position]), answers.numbers([status]))
            return status

        return recall

    def _has_nominees(self, position: int) -> bool:
        return self.crowded is not self.nodes and bool(self.crowded[position].added)


def _infos(view: View) -> Callable[[int], NodeInfo]:
    """A hypothetical node is made only when it is asked for."""
    return view.__getitem__ if view.hypothetical else view.infos.__getitem__
