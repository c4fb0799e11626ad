"""Yielding to the event loop during long computations."""

import asyncio
from time import perf_counter

_SLICE_SECONDS = 0.02


class Pacer:
    """Await it at each step of a long loop, and it yields once the current slice is used up.

    The first `grace` steps never yield, so the decisions on ordinary pods do not depend on a clock.
    """

    __slots__ = ("_grace", "_until")

    def __init__(self, grace: int = 8) -> None:
        self._grace, self._until = grace, perf_counter() + _SLICE_SECONDS

    async def __call__(self) -> None:
        self._grace -= 1
        if self._grace < 0 and perf_counter() > self._until:
            await asyncio.sleep(0)
            self._until = perf_counter() + _SLICE_SECONDS
