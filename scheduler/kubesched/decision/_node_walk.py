"""Asking per-node filters about one node after another, until enough have passed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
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
from kubesched.runtime._signatures import NodeFilter, ResultCache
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
    with_nominated: View
    """The same nodes with their nominated pods. A node that has any must pass in both views."""
    verdicts: Verdicts

    async def run(self, hooks: Sequence[Hook], positions: IntArray, wanted: int) -> IntArray:
        """The positions that pass, in order. The others get their verdicts."""
        if any(hook.is_async for hook in hooks):
            return np.array(await self._concurrently(hooks, positions.tolist(), wanted), np.int64)
        spent = dict.fromkeys(hooks, 0.0)
        passed, asked = positions[:0], 0
        while len(positions) and len(passed) < wanted:
            # A comprehension over a batch costs a fraction of a loop that decides after every call.
            # The batch size is estimated from the pass rate so far, up to a limit.
            per_pass = min(asked / len(passed), _MAX_GROWTH) if len(passed) else 1
            size = max(int((wanted - len(passed)) * per_pass), _MIN_BATCH)
            asked += size
            batch, positions = (
                await self._filter_batch(spent, positions[:size], self.with_nominated),
                positions[size:],
            )
            if self.with_nominated is not self.nodes:
                await self._filter_batch(spent, batch[[*map(self._has_nominees, batch.tolist())]], self.nodes)
                batch = batch[self.verdicts.feasible[batch]]
            passed = np.concatenate((passed, batch))
        for hook, seconds in spent.items():
            hook.ran_batch(seconds)
        return passed

    async def _filter_batch(self, spent: dict[Hook, float], batch: IntArray, view: View) -> IntArray:
        """The positions that pass every hook. Each hook's time is added to `spent`."""
        for hook in spent:
            began = perf_counter()
            if cache := self.profile.signatures.cache_for(hook, self.pod, view):
                numbers = await cache.get(
                    view.select(batch), partial(self._for_cache, hook, cache, view, batch)
                )
                batch = self.verdicts._set_each(batch, *cache.distinct(numbers))
            else:
                batch = self.verdicts._set_each(batch, *self._ask(hook, view, batch))
            spent[hook] += perf_counter() - began
        return batch

    async def _for_cache(
        self, hook: Hook, cache: ResultCache, view: View, batch: IntArray, _: View, stale: IntArray
    ) -> IntArray:
        statuses, which = self._ask(hook, view, batch[stale])
        return cache.numbers(statuses)[which]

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

    async def _concurrently(self, hooks: Sequence[Hook], positions: list[int], wanted: int) -> list[int]:
        passed: list[int] = []
        filters = both = [self._node_filter(hook, self.with_nominated) for hook in hooks]
        if self.with_nominated is not self.nodes:
            both = filters + [self._node_filter(hook, self.nodes) for hook in hooks]

        async def check(index: int, supervisor: Supervisor) -> None:
            position = positions[index]
            for node_filter in both if self._has_nominees(position) else filters:
                if status := await node_filter(position, supervisor):
                    self.verdicts._set(position, status)
                    return
            passed.append(index)

        await self.profile.fan_out.run(
            check, takewhile(lambda _: len(passed) < wanted, range(len(positions)))
        )
        return [positions[index] for index in sorted(passed)]

    def _node_filter(self, hook: Hook, view: View) -> NodeFilter:
        info, cache = _infos(view), self.profile.signatures.cache_for(hook, self.pod, view)

        async def ask(position: int, supervisor: Supervisor) -> Status | None:
            return hook.status(await hook.under(supervisor, self.state, self.pod, info(position)))

        return cache.wrap(view, ask) if cache else ask

    def _has_nominees(self, position: int) -> bool:
        return self.with_nominated is not self.nodes and bool(self.with_nominated[position].added)


def _infos(view: View) -> Callable[[int], NodeInfo]:
    """A hypothetical node is made only when it is asked for."""
    return view.__getitem__ if view.hypothetical else view.infos.__getitem__
