"""Calling one method of one plugin, so that whatever goes wrong has the plugin's name on it."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar

from kubesched.framework._handle import ApiError
from kubesched.framework._status import Code, Status

logger = logging.getLogger(__name__)
T = TypeVar("T")


class AttemptError(Exception):
    """A plugin or extender broke. It costs one pod one attempt."""


@dataclass(frozen=True, slots=True)
class Hook:
    plugin: str
    point: str
    """As kube-scheduler spells it, such as PreFilter."""
    method: Callable[..., Any]
    is_async: bool
    columns: bool = False

    @staticmethod
    def of(plugin: str, point: str, method: Callable[..., Any], *, columns: bool = False) -> "Hook":
        title = point.title().replace("_", "")
        return Hook(plugin, title, method, inspect.iscoroutinefunction(method), columns)

    async def __call__(self, *args: object) -> Any:
        try:
            return await self.method(*args) if self.is_async else self.method(*args)
        except Exception as error:
            raise self.crashed(error) from error
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            # The plugin awaited something of its own that was cancelled. Nobody is stopping us.
            raise self.crashed(error) from error

    def status(self, result: object, *expected: Code) -> Status | None:
        """None for success, and a rejection or an expected status under the plugin's name. Else it raises."""
        if result is None:
            return None
        if not isinstance(result, Status):
            raise self.error(f"returned {type(result).__name__} instead of a Status or None")
        if result.code is Code.SUCCESS:
            return None
        if result.code in expected or result.is_rejection:
            return result._from(self.plugin)
        if result.code is Code.ERROR:
            raise self.error(result.message)
        raise self.error(f"returned {result.code.value}, which means nothing here")

    def error(self, message: str) -> AttemptError:
        who = (
            f'"{self.plugin}" filter plugin'
            if self.point == "Filter"
            else f'{self.point} plugin "{self.plugin}"'
        )
        return AttemptError(f"running {who}: {message}")  # kube-scheduler words Filter its own way.

    def crashed(self, error: BaseException) -> AttemptError:
        if isinstance(error, AttemptError):
            return error
        if isinstance(error, ApiError):
            return self.error(str(error))
        logger.error("%s of plugin %s raised an exception", self.point, self.plugin, exc_info=error)
        return self.error(f"{type(error).__name__}: {error}")


class FanOut:
    """Runs per-node coroutines side by side, never more than `parallelism` in one scheduler."""

    def __init__(self, parallelism: int) -> None:
        self._parallelism = parallelism
        self._semaphore = asyncio.Semaphore(parallelism)

    async def run(self, work: Callable[[T], Any], items: Iterator[T]) -> None:
        """Start `work` on each item in order. The first failure cancels the rest."""

        async def worker() -> None:
            # A few workers on one iterator: a task for each node would cost more than most plugins do.
            async with self._semaphore:
                for item in items:
                    await work(item)

        workers = [asyncio.create_task(worker(), name="fan-out") for _ in range(self._parallelism)]
        try:
            await asyncio.gather(*workers)
        except BaseException:
            for task in workers:
                task.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            raise
