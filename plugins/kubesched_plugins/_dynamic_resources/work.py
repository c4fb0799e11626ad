"""Long computations on the event loop: taking turns, a time limit, and bounded memory of results."""

import asyncio
import math
import time
from collections.abc import Generator
from itertools import count
from typing import TypeAlias, TypeVar

T = TypeVar("T")
K = TypeVar("K")

Work: TypeAlias = Generator[None, None, T]
"""A computation that yields after each small step, and returns its result."""

_TURN_SECONDS = 0.005
_EASY_STEPS = 300


class Pace:
    """Runs the work of one scheduling attempt, one piece at a time.

    Each piece gets its first steps for free, and the rest of all pieces share the time limit. So a thousand
    hard nodes take no longer than one, and do not cost the pod a node where it fits easily.

    It reads the system's clock: the event loop's stands still during a turn, and a virtual one for good.
    """

    def __init__(self, seconds: float) -> None:
        self._left = seconds or math.inf
        self._turn_ends = time.monotonic() + _TURN_SECONDS
        self._lock = asyncio.Lock()

    async def run(self, work: Work[T]) -> T:
        """Raises TimeoutError."""
        async with self._lock:
            before, steps = time.monotonic(), count()
            while True:
                if before > self._turn_ends:
                    await asyncio.sleep(0)
                    self._turn_ends = time.monotonic() + _TURN_SECONDS
                try:
                    next(work)
                except StopIteration as finished:
                    result: T = finished.value
                    return result
                now = time.monotonic()
                if next(steps) > _EASY_STEPS:
                    self._left -= now - before
                    if self._left <= 0:
                        raise TimeoutError
                before = now


def if_easy(work: Work[T], otherwise: T) -> T:
    """The result, if it takes only a few steps. For callers that cannot wait."""
    try:
        for _ in range(_EASY_STEPS):
            next(work)
    except StopIteration as finished:
        otherwise = finished.value
    return otherwise


class Memo(dict[K, T]):
    """A dictionary that starts afresh when it is full, which keeps a hit as cheap as a dictionary's."""

    __slots__ = ("_limit",)

    def __init__(self, limit: int) -> None:
        self._limit = limit

    def keep(self, key: K, value: T) -> T:
        if len(self) >= self._limit:
            self.clear()
        self[key] = value
        return value
