"""Keeping the scheduling loop from running far ahead of its writes."""

import asyncio
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_RECHECK_SECONDS = 0.1


class BindingThrottle:
    """Limits how many pods are being bound, or having victims evicted, at once.

    Deciding is faster than binding. Unchecked, the loop would reserve room for a whole backlog, and an
    urgent pod's binding would queue behind all the others. That holds only for writes to the API server,
    so pods that wait for a slow plugin or extender are dropped from the count after a moment.

    Cycles cost less CPU back to back. So at the limit the loop rests until half of the pods are done, and
    while many are under way it runs cycles for up to `burst` seconds without yielding.
    """

    def __init__(self, limit: Callable[[], int], burst: float, unanswered: Callable[[], int]) -> None:
        """`unanswered` gives the number of writes that wait for the API server."""
        self._read_limit, self._burst, self._unanswered = limit, burst, unanswered
        self._limit = limit()
        self._writers: set[object] = set()
        self._room = asyncio.Event()
        self._began, self._cycles = 0.0, 0

    async def wait(self) -> None:
        self._limit = self._read_limit()
        if len(self._writers) < self._limit:
            return
        self._room.clear()
        while not self._room.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(_RECHECK_SECONDS):
                    await self._room.wait()
                    return
            if 2 * self._unanswered() < self._limit:
                self._writers.clear()
                return

    def in_burst(self) -> bool:
        """Asked after each cycle: whether the next may follow without yielding."""
        self._began = self._began if self._cycles else time.perf_counter()
        self._cycles += 1  # These cycles' bindings have not started, so they are not among the writers.
        busy = self._cycles < self._limit - len(self._writers) <= self._limit * 7 // 8
        if not (busy and time.perf_counter() - self._began < self._burst):
            self._cycles = 0
        return self._cycles > 0

    @contextmanager
    def writing(self) -> Iterator[None]:
        self._writers.add(writer := object())
        try:
            yield
        finally:
            self._writers.discard(writer)
            if 2 * len(self._writers) <= self._limit:
                self._room.set()
