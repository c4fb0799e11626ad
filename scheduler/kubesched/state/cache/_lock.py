"""Keeping the cache unchanged during a scheduling cycle."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVarTuple

from kubesched.state.cache._cache import Cache

Arguments = TypeVarTuple("Arguments")
_APPLIED_AT_ONCE = 1000
_holding: ContextVar[object] = ContextVar("cycle", default=None)


class CycleLock:
    """Changes that go through `apply` while the lock is held are buffered, and applied at its release."""

    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._lock = asyncio.Lock()
        self._turn: object = None
        self._held: deque[tuple[Callable[..., object], tuple[Any, ...]]] | None = None

    @property
    def held_by_caller(self) -> bool:
        """Whether the caller holds it, or is a task that the holder has started in this cycle."""
        return self._turn is not None and _holding.get() is self._turn

    @property
    def holds_changes_back(self) -> bool:
        return bool(self._held)

    def apply(self, change: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        if self._held is None:
            change(*arguments)
        else:
            self._held.append((change, arguments))

    async def __aenter__(self) -> None:
        await self._lock.acquire()
        self._held = deque()
        _holding.set(turn := object())
        self._turn = turn
        self._cache.node_table.trim()

    async def __aexit__(self, *_: object) -> None:
        self._turn = None
        self._cache.undo.close()
        try:
            while self._held and len(self._held) > _APPLIED_AT_ONCE:  # After a long cycle.
                self._apply_held(_APPLIED_AT_ONCE)
                await asyncio.sleep(0)
        finally:
            self._release()

    def _apply_held(self, count: int) -> None:
        assert self._held is not None
        for _ in range(count):
            change, arguments = self._held.popleft()
            change(*arguments)

    def _release(self) -> None:
        try:
            while self._held:
                self._apply_held(len(self._held))
        finally:
            self._held = None
            self._lock.release()
