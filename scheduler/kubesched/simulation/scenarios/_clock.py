"""An event loop whose clock stands still while there is work, so that a run does not depend on its speed."""

import asyncio
import selectors
import threading
from collections.abc import Callable

_PATIENCE_SECONDS = 5.0


class VirtualLoop(asyncio.SelectorEventLoop):
    """Its time moves only from one timer to the next, when nothing else is left to run.

    That takes as long as it says, so that a request to an extender is answered or times out as usual,
    except within `skip_until`.
    """

    def __init__(self) -> None:
        self._clock = _Clock()
        super().__init__(self._clock)

    def time(self) -> float:
        return self._clock.now

    async def until(self, condition: Callable[[], bool], seconds: float) -> bool:
        """Wait until the condition holds at a moment when nothing can run. False if the time runs out."""
        met = self.create_future()

        def check() -> bool:
            if met.done() or not condition():
                return False
            met.set_result(None)
            return True

        self._clock.on_quiet = check
        try:
            await asyncio.wait([met], timeout=seconds)
        finally:
            self._clock.on_quiet = None
        return met.done()

    async def skip_until(self, condition: Callable[[], bool], seconds: float, *, patiently: bool) -> bool:
        """Like `until`, but timers fire at once, or `patiently` only after a chance for real I/O."""
        self._clock.hurry, self._clock.patient = True, patiently
        try:
            return await self.until(condition, seconds)
        finally:
            self._clock.hurry = False


class _Clock(selectors.DefaultSelector):
    def __init__(self) -> None:
        super().__init__()
        self.now = 0.0
        self.hurry = self.patient = False
        self.on_quiet: Callable[[], bool] | None = None
        self._patience = _PATIENCE_SECONDS
        """How long, in all, to wait in vain for the world outside when in a hurry."""

    def select(self, timeout: float | None = None) -> list[tuple[selectors.SelectorKey, int]]:
        if timeout == 0:
            return super().select(0)
        if self.on_quiet and self.on_quiet():
            return []
        wait = timeout
        if self.hurry and timeout is not None:
            # The loop has one socket of its own. Another, or a thread, may be a plugin's awaiting an answer.
            outside = len(self.get_map()) > 1 or threading.active_count() > 1
            wait = min(timeout, self._patience) if self.patient and outside else 0
        events = super().select(wait)
        if not events and timeout is not None and wait is not None:
            self.now += timeout
            self._patience -= wait if self.hurry else 0
        return events
