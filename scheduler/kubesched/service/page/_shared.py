"""One piece of work for all readers who ask the same question."""

import asyncio
from collections.abc import Awaitable, Callable, Hashable
from dataclasses import dataclass
from typing import Generic, TypeVar

T = TypeVar("T")


class BusyError(Exception):
    """Too many different questions are open."""


@dataclass
class _Question(Generic[T]):
    lock: asyncio.Lock
    readers: int = 0
    answer: tuple[float, T] | None = None


class SharedAnswers(Generic[T]):
    """The work runs in a reader's own task, so none goes on once all readers have left."""

    def __init__(self, kept_seconds: float, max_open: int = 1) -> None:
        self._kept_seconds, self._max_open = kept_seconds, max_open
        self._questions: dict[Hashable, _Question[T]] = {}

    async def get(self, key: Hashable, work: Callable[[], Awaitable[T]]) -> tuple[T, float]:
        """The answer, and its age in seconds."""
        now = asyncio.get_running_loop().time
        self._questions = {
            name: each
            for name, each in self._questions.items()
            if each.readers or (each.answer and now() - each.answer[0] < self._kept_seconds)
        }
        if key not in self._questions and self._open >= self._max_open:
            raise BusyError
        question = self._questions.setdefault(key, _Question(asyncio.Lock()))
        question.readers += 1
        try:
            async with question.lock:
                if question.answer is None:
                    value = await work()
                    question.answer = now(), value
        finally:
            question.readers -= 1
        return question.answer[1], now() - question.answer[0]

    @property
    def _open(self) -> int:
        return sum(each.answer is None for each in self._questions.values())
