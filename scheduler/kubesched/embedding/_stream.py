"""Outcomes as an async iterator."""

import asyncio
from collections import deque
from typing import Self

from kubesched.engine.failure._outcome import Outcome

_MAX_BUFFERED = 10_000


class OutcomeStream:
    """A slow reader loses the oldest outcomes instead of blocking the scheduler."""

    def __init__(self) -> None:
        self._outcomes: deque[Outcome] = deque(maxlen=_MAX_BUFFERED)
        self._ready = asyncio.Event()
        self._closed = False

    def put(self, outcome: Outcome) -> None:
        self._outcomes.append(outcome)
        self._ready.set()

    def close(self) -> None:
        self._closed = True
        self._ready.set()

    def __aiter__(self) -> Self:
        return self

    async def __anext__(self) -> Outcome:
        while not self._outcomes:
            if self._closed:
                raise StopAsyncIteration
            self._ready.clear()
            await self._ready.wait()
        return self._outcomes.popleft()
