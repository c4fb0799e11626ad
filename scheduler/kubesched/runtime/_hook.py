"""Calling one method of one plugin, so that whatever goes wrong has the plugin's name on it."""

import asyncio
import inspect
import logging
import math
import types
from collections.abc import Callable, Coroutine, Generator, Iterator
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from kubesched.config._model import format_duration
from kubesched.framework._handle import ApiError
from kubesched.framework._status import Code, Status

logger = logging.getLogger(__name__)
T = TypeVar("T")

BLOCKING_SECONDS = 0.25
_REPEAT_SECONDS = 60  # A fault tends to strike every pod, and is logged in full only this often.


class AttemptError(Exception):
    """A plugin or extender broke. It costs one pod one attempt."""


@dataclass(slots=True, eq=False)
class Hook:
    plugin: str
    point: str
    """As kube-scheduler spells it, such as PreFilter."""
    method: Callable[..., Any]
    is_async: bool
    columns: bool = False
    timeout: float | None = None
    on_batch: Callable[[float], None] | None = None
    _logged: dict[str, float] = field(default_factory=dict)

    @staticmethod
    def of(
        plugin: str,
        point: str,
        method: Callable[..., Any],
        *,
        columns: bool = False,
        timeout: float | None = None,
    ) -> "Hook":
        title = point.title().replace("_", "")
        return Hook(plugin, title, method, inspect.iscoroutinefunction(method), columns, timeout)

    async def __call__(self, *args: object) -> Any:
        if not self.is_async:
            return self.plain(*args)
        limit, began = None, perf_counter()
        try:
            coroutine = self.method(*args)
            try:
                waits_for = coroutine.send(None)
            except StopIteration as end:  # Most calls never wait, and need no timer.
                return end.value
            finally:
                self.blocked(perf_counter() - began)
            if not self.timeout:
                return await self._watched(coroutine, waits_for)
            async with asyncio.timeout(self.timeout) as limit:
                return await self._watched(coroutine, waits_for)
        except Exception as error:
            if limit and limit.expired():
                raise self.error(
                    f"no answer within its timeout of {format_duration(self.timeout or 0)}"
                ) from None
            raise self.crashed(error) from error
        except asyncio.CancelledError as error:
            task = asyncio.current_task()
            if task and task.cancelling():
                raise
            # The plugin awaited something of its own that was cancelled. Nobody is stopping us.
            raise self.crashed(error) from error

    def plain(self, *args: object) -> Any:
        began = perf_counter()
        try:
            result = self.method(*args)
            return list(result) if isinstance(result, types.GeneratorType) else result
        except Exception as error:
            raise self.crashed(error) from error
        finally:
            if (seconds := perf_counter() - began) > BLOCKING_SECONDS:
                self.blocked(seconds)

    def ran_batch(self, seconds: float) -> None:
        """The plain `method` was called directly, for many nodes in a row."""
        self.blocked(seconds)
        if self.on_batch:
            self.on_batch(seconds)

    def blocked(self, seconds: float) -> None:
        """Watches, bindings and the Lease all stood still for that long."""
        if seconds > BLOCKING_SECONDS and self._is_news("blocked"):
            logger.warning(
                "Plugin %s blocked the event loop for %.2f s in %s. Await I/O, or use asyncio.to_thread.",
                self.plugin, seconds, self.point,
            )  # fmt: skip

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
        if self._is_news("crashed"):
            logger.error("%s of plugin %s raised an exception", self.point, self.plugin, exc_info=error)
        return self.error(f"{type(error).__name__}: {error}")

    def _is_news(self, fault: str) -> bool:
        news = perf_counter() - self._logged.get(fault, -math.inf) > _REPEAT_SECONDS
        if news:
            self._logged[fault] = perf_counter()
        return news

    @types.coroutine
    def _watched(self, coroutine: Coroutine[Any, Any, T], waits_for: object) -> Generator[Any, Any, T]:
        """Await the rest of a coroutine, timing each stretch between two of its own awaits."""
        resume: Callable[[Any], Any]
        while True:
            try:
                resume, value = coroutine.send, (yield waits_for)
            except BaseException as error:
                resume, value = coroutine.throw, error
            began = perf_counter()
            try:
                waits_for = resume(value)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                self.blocked(perf_counter() - began)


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
