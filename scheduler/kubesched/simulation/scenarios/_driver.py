"""Running the scheduler and the controllers by turns, until nothing more is going to happen."""

import asyncio
from collections import Counter
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from kubesched.engine.failure._outcome import Outcome
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.scenarios._clock import VirtualLoop
from kubesched.state.queue._pending import Pool

# Limits on one pod's failed attempts since any pod was last bound.
_MAX_SKIPPED_WAITS = 3
_MAX_ATTEMPTS = 100
_STALL_SECONDS = 60
_LONGEST_WAIT = 16 * 60  # Longer than Permit may take.


class Driver:
    """Needs a `VirtualLoop`. Calls `on_progress(pods_tried, total)` after each attempt."""

    def __init__(
        self, box: Sandbox, controllers: Controllers, on_progress: Callable[[int, int], None]
    ) -> None:
        loop = asyncio.get_running_loop()
        assert isinstance(loop, VirtualLoop)
        self._box, self._engine, self._controllers, self._loop = box, box.engine, controllers, loop
        self._on_progress = on_progress
        self._waiting = sum(1 for _ in box.engine.queue)
        self._outcomes = self._bindings = 0
        self._tried: set[str] = set()
        self._last_failed: dict[str, int] = {}
        """For each pod that has failed, the number of bindings at its last failure."""
        self._failures: Counter[str] = Counter()
        self._scope: asyncio.Timeout | None = None
        self._skips_waits = True
        self.stuck = False
        box.engine.reporter.listeners.append(self._count_outcome)

    async def run(self) -> None:
        async with self._until_stuck():
            while await self._settle():
                if await self._controllers.step():
                    continue
                if not (self._skips_waits and (await self._skip_wait() or self._try_again())):
                    break

    def forget_failures(self) -> None:
        """Do not retry the pods that have failed so far only to bring their reasons up to date."""
        self._last_failed.clear()

    @asynccontextmanager
    async def _until_stuck(self) -> AsyncIterator[None]:
        with suppress(TimeoutError):
            async with asyncio.timeout(None) as self._scope:
                yield
        self._scope = None

    async def _settle(self) -> bool:
        """Let the scheduler do all that it can without waiting. False if it hangs."""
        while not self.stuck:
            before = self._outcomes
            if await self._loop.until(lambda: self._box.idle, _STALL_SECONDS):
                return True
            if self._outcomes == before:
                self._give_up(f"a plugin or an extender has not answered for {_STALL_SECONDS} s")
        return False

    async def _skip_wait(self) -> bool:
        """Skip to the end of a backoff or a Permit wait. False if the waiting pods keep failing anyway."""
        waiting = (each for each in self._engine.queue if each.pool in (Pool.BACKOFF, Pool.IN_FLIGHT))
        if all(self._failures[each.pod.uid] >= _MAX_SKIPPED_WAITS for each in waiting):
            return False
        before = self._outcomes
        return await self._loop.skip_until(
            lambda: self._outcomes != before or not self._box.idle,
            _LONGEST_WAIT,
            patiently=bool(self._engine.binder.waiting),  # The approval may be on its way from outside.
        )

    def _try_again(self) -> bool:
        """Retry pods that failed before the latest binding, so that reasons describe the final state."""
        stale = [uid for uid, bindings in self._last_failed.items() if bindings < self._bindings]
        for uid in stale:
            del self._last_failed[uid]
            self._engine.queue.activate(uid)
        return bool(stale)

    def _count_outcome(self, outcome: Outcome) -> None:
        self._outcomes += 1
        uid = outcome.pod.uid
        if outcome.node:
            self._bindings += 1
            self._failures.clear()
            self._last_failed.pop(uid, None)
        else:
            self._last_failed[uid] = self._bindings
            if self._failed(uid) > _MAX_ATTEMPTS:
                self._give_up(f"{outcome.pod.key} was tried {_MAX_ATTEMPTS} times in a row")
        self._tried.add(uid)
        self._on_progress(len(self._tried), self._waiting + len(self._controllers.pods.made))

    def _failed(self, uid: str) -> int:
        self._failures[uid] += 1
        return self._failures[uid]

    def _give_up(self, why: str) -> None:
        if not self.stuck:
            self.stuck = True
            self._box.problems.add("cut-short", "Simulation", f"The simulation was cut short: {why}.")
            if self._scope:
                self._scope.reschedule(0)
