"""An event loop whose clock stands still while there is work, so that a run does not depend on its speed."""

import asyncio
import math
import selectors
import threading
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")
_MAX_IO_WAIT_SECONDS = 5.0
_TURNS_PER_POLL = 64


class LoopThread(threading.Thread):
    """Runs an event loop of ours. Other loops know that no answer comes from it."""


class VirtualLoop(asyncio.SelectorEventLoop):
    """Time advances only when nothing can run, and then jumps to the next timer.

    Outside `skip_until`, the loop really waits for that timer, so requests to extenders work as usual.
    """

    def __init__(self) -> None:
        self._clock = _Clock()
        super().__init__(self._clock)
        self._clock_resolution = 5e-7  # After months, a float no longer holds asyncio's nanosecond.

    def time(self) -> float:
        return self._clock.now

    def run_in_executor(self, executor: Any, func: Callable[..., T], *args: Any) -> asyncio.Future[T]:  # type: ignore[override]
        future, jobs = super().run_in_executor(executor, func, *args), self._clock.jobs
        jobs.add(future)
        future.add_done_callback(jobs.discard)
        return future

    async def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Wait until the condition holds at a moment when nothing can run. False if the time runs out."""
        met = self.create_future()

        def check() -> bool:
            if met.done() or not condition():
                return False
            met.set_result(None)
            return True

        self._clock.on_idle = check
        try:
            await asyncio.wait([met], timeout=seconds)
        finally:
            self._clock.on_idle = None
        return met.done()

    async def skip_until(self, condition: Callable[[], bool], seconds: float, *, patiently: bool) -> bool:
        """Like `until`, but timers fire at once. If `patiently`, real I/O gets some time first."""
        self._clock.skipping, self._clock.wait_for_io = True, patiently
        try:
            return await self.until(condition, seconds)
        finally:
            self._clock.skipping = False

    async def fast_forward(
        self, deadline: float, condition: Callable[[], bool], awaits_answer: Callable[[], bool]
    ) -> None:
        """Fire timers at once, until nothing can run and the deadline has come or the condition holds.

        While `awaits_answer` and some socket or thread may bring one, time passes as it really does.
        """
        clock, met = self._clock, self.create_future()

        def check() -> bool:
            if met.done() or not (clock.now >= deadline or condition()):
                return False
            met.set_result(None)
            return True

        clock.on_idle, clock.deadline, clock.awaits_answer = check, deadline, awaits_answer
        try:
            await met
        finally:
            clock.on_idle = clock.awaits_answer = None


class _Clock(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self.skipping = self.wait_for_io = False
        self.on_idle: Callable[[], bool] | None = None
        self.deadline = math.inf
        self.awaits_answer: Callable[[], bool] | None = None
        """Set during `fast_forward`."""
        self.jobs: set[object] = set()
        """What the loop has given to executors, whose threads may be older than it."""
        self._older_threads = set(threading.enumerate())
        self._turns = 0
        self._io_wait_left = _MAX_IO_WAIT_SECONDS
        """The real time that may still be spent waiting for I/O while skipping."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            self._turns += 1
            # The loop's own socket only wakes it, so alone it is not worth a system call in each turn.
            return super().select(0) if len(self.get_map()) > 1 or not self._turns % _TURNS_PER_POLL else []
        if self.on_idle and self.on_idle():
            return []
        if self.awaits_answer:
            return self._jump(min(self.deadline, math.inf if timeout is None else self.now + timeout))
        wait = timeout
        if self.skipping and timeout is not None:
            wait = min(timeout, self._io_wait_left) if self.wait_for_io and self._has_outside() else 0
        events = super().select(wait)
        if not events and timeout is not None and wait is not None:
            self.now += timeout
            self._io_wait_left -= wait if self.skipping else 0
        return events

    def _jump(self, to: float) -> list[tuple[selectors.SelectorKey, int]]:
        if self._has_outside():
            waits = self.awaits_answer and self.awaits_answer()
            if events := super().select(min(to - self.now, _MAX_IO_WAIT_SECONDS) if waits else 0):
                return events
            to = min(to, self.now + _MAX_IO_WAIT_SECONDS) if waits else to
        self.now = to
        return []

    def _has_outside(self) -> bool:
        """The loop owns one socket. Any other socket, or a newer thread, may belong to a plugin's request."""
        newer = (each for each in threading.enumerate() if each not in self._older_threads)
        return (
            len(self.get_map()) > 1 or bool(self.jobs) or any(type(each) is not LoopThread for each in newer)
        )
