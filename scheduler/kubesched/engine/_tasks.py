"""The tasks of one scheduler. If one fails, they all end."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


class Tasks:
    def __init__(self) -> None:
        self.in_flight: set[asyncio.Task[None]] = set()
        """Binding cycles and evictions. They get time to finish at the end."""
        self._background: set[asyncio.Task[None]] = set()
        self._group = asyncio.TaskGroup()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            async with self._group:
                yield
                for task in self._background:
                    task.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from errors.exceptions[0].__cause__

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> None:
        self._start(work, name, self.in_flight)

    def in_background(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        """For a task that is simply cancelled at the end."""
        return self._start(work, name, self._background)

    def _start(
        self, work: Coroutine[Any, Any, None], name: str, among: set[asyncio.Task[None]]
    ) -> asyncio.Task[None]:
        among.add(task := self._group.create_task(work, name=name))
        task.add_done_callback(among.discard)
        return task
