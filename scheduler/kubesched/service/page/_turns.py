"""Taking the cycle lock for a reader of the page, in a way that puts scheduling first."""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import TypeVar

from kubesched.decision._asking import only_asking
from kubesched.decision._decider import Decider
from kubesched.runtime._supervisor import stop
from kubesched.service.page._source import Source
from kubesched.state.cache._lock import CycleLock

T = TypeVar("T")
TURN_SECONDS = 0.1
"""A turn that lasts longer is cancelled as soon as the scheduler has anything to do.

That is enough for one attempt with preemption on 5,000 nodes.
"""
_REST = 9
"""After a turn that the scheduler waited for, the next one waits so many times as long."""
_CHECK_SECONDS = 0.005


class Turns:
    """Work on the scheduler's own cache and plugins, in turns that take at most a tenth of its time."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._one_at_a_time = asyncio.Lock()
        self._rest_until = -math.inf

    async def run(self, work: Callable[[Decider], Awaitable[T]]) -> T:
        """Each `async with decider.lock` in `work` is a turn. If one is cancelled, the work starts again.

        So call it under a timeout.
        """

        async def attempt() -> T:
            decider = self._source.engine.decider
            # A dry run never schedules, so its plugins may keep what they work out.
            with nullcontext() if self._source.dry_run else only_asking():
                return await work(replace(decider, lock=_YieldingLock(self, decider.lock)))

        while True:
            task = asyncio.create_task(attempt(), name="work for the page")
            try:
                await asyncio.wait([task])
            finally:
                await stop([task])
            if not task.cancelled():
                return task.result()

    @property
    def _wanted(self) -> bool:
        """Whether the scheduler waits for the lock, or for a change that the lock holds back."""
        engine = self._source.engine
        return self._source.schedules and (engine.loop.busy or engine.decider.lock.holds_changes_back)


class _YieldingLock(CycleLock):
    def __init__(self, turns: Turns, lock: CycleLock) -> None:
        self._turns, self._real, self._loop = turns, lock, asyncio.get_running_loop()

    @property
    def held_by_caller(self) -> bool:
        return self._real.held_by_caller

    async def __aenter__(self) -> None:
        turns = self._turns
        await turns._one_at_a_time.acquire()
        try:
            await asyncio.sleep(max(0, turns._rest_until - self._loop.time()))
            await self._real.__aenter__()
        except BaseException:
            turns._one_at_a_time.release()
            raise
        self._last_idle = self._loop.time()  # The scheduler has not waited from before this.
        self._timer = self._loop.call_later(TURN_SECONDS, self._give_way, asyncio.current_task())

    async def __aexit__(self, *_: object) -> None:
        self._timer.cancel()
        turns, now = self._turns, self._loop.time()
        if turns._wanted or (turns._source.schedules and turns._source.engine.queue.has_work):
            turns._rest_until = now + _REST * (now - self._last_idle)
        turns._one_at_a_time.release()
        await self._real.__aexit__()

    def _give_way(self, holder: "asyncio.Task[object] | None") -> None:
        if holder and self._turns._wanted:
            holder.cancel()
        else:
            self._last_idle = self._loop.time()
            self._timer = self._loop.call_later(_CHECK_SECONDS, self._give_way, holder)
