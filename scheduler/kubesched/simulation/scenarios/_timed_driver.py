"""Running the scheduler and the controllers along a timeline."""

import math
from collections.abc import Callable

from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.scenarios._driver import Driver
from kubesched.simulation.timeline._timeline import Timeline
from kubesched.state.queue._pending import Pool

_QUIET_SECONDS = 24 * 3600
"""For how long after the last event a plugin's timer may still let a pod start."""
_QUIET_ATTEMPTS = 2000
_MAX_YEARS = 50


class TimedDriver(Driver):
    """Between `begin` and `run_to_the_end`, `run` lets no time pass."""

    def __init__(
        self,
        box: Sandbox,
        controllers: Controllers,
        on_progress: Callable[[int, int], None],
        timeline: Timeline,
    ) -> None:
        super().__init__(box, controllers, lambda done, all: on_progress(done, all + timeline.expected_pods))
        self._timeline = timeline
        self._seen: tuple[int, int] | None = None
        self._counted_since = 0.0

    def begin(self) -> None:
        self._box.cluster.graceful, self._skips_waits = True, False

    async def run_to_the_end(self) -> None:
        timeline = self._timeline
        timeline.start()
        async with self._until_stuck():
            while not self.stuck:
                await self._follow_events()
                if not (await self._retry_all() or await self._await_timers()):
                    break
        self._box.cluster.graceful, self._skips_waits = False, True
        self._failures.clear()
        await self.run()
        timeline.conclude()

    async def _follow_events(self) -> None:
        """Until none is left. Each turn begins when the watches have caught up."""
        timeline, due = self._timeline, -math.inf
        while not self.stuck:
            await self._loop.fast_forward(
                due,
                lambda due=due: timeline.next_due < due or self._controllers_may_act(),  # type: ignore[misc]
                self._awaits_answer,
            )
            if timeline.now > _MAX_YEARS * 365 * 24 * 3600:
                self._give_up(f"it has covered {_MAX_YEARS} years")
            if self._controllers_may_act():
                self._seen = self._version()
                self._controllers.act()
                due = -math.inf
            elif timeline.advance():
                due = (
                    -math.inf
                    if timeline.next_due == math.inf or self._controllers.busy
                    else timeline.next_due
                )
            elif (due := timeline.next_due) == math.inf:
                if self._box.idle:
                    return
                await self._settle()
                due = -math.inf

    async def _retry_all(self) -> bool:
        """So that reasons describe the final state. Returns whether anything came of it."""
        before = self._bindings
        self._failures.clear()
        self.forget_failures()
        for pending in list(self._engine.queue):
            self._engine.queue.activate(pending.pod.uid)
        await self._settle()
        return self._goes_on(before)

    async def _await_timers(self) -> bool:
        """Such as a wait in Permit, or the end of a victim's protection. Returns whether one helped."""
        before, limit = self._bindings, self._outcomes + _QUIET_ATTEMPTS
        if any(True for _ in self._engine.queue):
            await self._loop.fast_forward(
                self._loop.time() + _QUIET_SECONDS,
                lambda: self._goes_on(before) or self._outcomes > limit,
                self._awaits_answer,
            )
        return self._goes_on(before)

    def _goes_on(self, bindings_before: int) -> bool:
        return (
            self._bindings != bindings_before
            or self._timeline.next_due < math.inf
            or self._controllers_may_act()
        )

    def _controllers_may_act(self) -> bool:
        return self._controllers.busy and self._seen != self._version()

    def _version(self) -> tuple[int, int]:
        return self._box.cluster.version, self._controllers.starts

    def _awaits_answer(self) -> bool:
        return bool(self._engine.queue.size(Pool.IN_FLIGHT)) and not self._box.idle

    def _failed(self, uid: str) -> int:
        """Only attempts at the same moment are a sign of a loop."""
        if self._loop.time() >= self._counted_since + 1:
            self._counted_since = self._loop.time()
            self._failures.clear()
        return super()._failed(uid)
