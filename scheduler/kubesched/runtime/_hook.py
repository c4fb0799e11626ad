"""Calling one method of one plugin, so that every error names the plugin."""

import asyncio
import inspect
import logging
import math
import types
from collections.abc import Callable, Coroutine, Generator
from contextlib import suppress
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, TypeVar

from kubesched.config._formats import format_duration
from kubesched.framework._advice import advise
from kubesched.framework._handle import ApiError
from kubesched.framework._plugin import PLUGIN_FAULTS
from kubesched.framework._status import Code, Status
from kubesched.runtime._supervisor import ABANDONED, Supervisor
from kubesched.runtime._supervisor import AttemptError as AttemptError

logger = logging.getLogger(__name__)
T = TypeVar("T")

BLOCKING_SECONDS = 0.25
_REPEAT_SECONDS = 60  # A fault usually recurs for every pod, so it is logged only this often.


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

    def __call__(self, *args: object) -> Coroutine[Any, Any, Any]:
        if self.is_async and self.timeout is not None:
            return self._supervised(*args)
        return self.under(None, *args)  # A task of its own would cost more than most such calls do.

    async def _supervised(self, *args: object) -> Any:
        supervisor = Supervisor()
        return await supervisor.run(self.under(supervisor, *args), f"{self.point} of {self.plugin}")

    async def under(self, supervisor: Supervisor | None, *args: object) -> Any:
        """Call it in the current task, whose supervisor is told if it times out."""
        if not self.is_async:
            return self.plain(*args)
        timer, began = None, perf_counter()
        try:
            coroutine = self.method(*args)
            try:
                waits_for = coroutine.send(None)
            except StopIteration as end:  # Most calls never wait, and need no timer.
                return end.value
            finally:
                if (seconds := perf_counter() - began) > BLOCKING_SECONDS:
                    self.blocked(seconds)
            if supervisor and self.timeout:
                timer = asyncio.get_running_loop().call_later(self.timeout, self._time_out, supervisor)
            result = await self._resume(coroutine, waits_for)
        except PLUGIN_FAULTS as error:
            if supervisor.gave_up if supervisor else _cancels_the_caller(error):
                raise
            raise self.crashed(error) from error
        finally:
            if timer:
                timer.cancel()
        if supervisor and supervisor.gave_up:  # The plugin swallowed the cancellation.
            raise asyncio.CancelledError
        return result

    def plain(self, *args: object) -> Any:
        began = perf_counter()
        try:
            result = self.method(*args)
            return list(result) if isinstance(result, types.GeneratorType) else result
        except PLUGIN_FAULTS as error:
            raise self.crashed(error) from error
        finally:
            if (seconds := perf_counter() - began) > BLOCKING_SECONDS:
                self.blocked(seconds)

    def ran_batch(self, seconds: float) -> None:
        """Account for the time of calling `method` directly, for many nodes in a row."""
        self.blocked(seconds)
        if self.on_batch:
            self.on_batch(seconds)

    def blocked(self, seconds: float) -> None:
        """Warn if the plugin blocked the event loop, and so watches, bindings and the Lease, too long."""
        if seconds > BLOCKING_SECONDS and self._should_log("blocked"):
            logger.warning(
                "Plugin %s blocked the event loop for %.2f s in %s. Await I/O, or use asyncio.to_thread.",
                self.plugin, seconds, self.point,
            )  # fmt: skip

    def status(self, result: object, *expected: Code) -> Status | None:
        """None for success. A rejection or an `expected` code gets the plugin's name. Others raise."""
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
        advise(error)
        if self._should_log("crashed"):
            logger.error("%s of plugin %s raised an exception", self.point, self.plugin, exc_info=error)
        return self.error(f"{type(error).__name__}: {error}")

    def _should_log(self, fault: str) -> bool:
        due = perf_counter() - self._logged.get(fault, -math.inf) > _REPEAT_SECONDS
        if due:
            self._logged[fault] = perf_counter()
        return due

    def _time_out(self, supervisor: Supervisor) -> None:
        supervisor.fail(self.error(f"no answer within its timeout of {format_duration(self.timeout or 0)}"))

    @types.coroutine
    def _resume(self, coroutine: Coroutine[Any, Any, T], waits_for: object) -> Generator[Any, Any, T]:
        """Await the rest of a coroutine. Plain `await` could neither time each step nor abandon it."""
        resume: Callable[[Any], Any]
        while True:
            try:
                resume, value = coroutine.send, (yield waits_for)
            except BaseException as error:
                if error.args == (ABANDONED,):
                    self._abandon(coroutine)
                    raise
                resume, value = coroutine.throw, error
            began = perf_counter()
            try:
                waits_for = resume(value)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                self.blocked(perf_counter() - began)

    def _abandon(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        if self._should_log("abandoned"):
            logger.error(
                "Abandoning a call to %s of plugin %s, which ignores its cancellation. "
                "It must let asyncio.CancelledError pass.",
                self.point, self.plugin,
            )  # fmt: skip
        with suppress(*PLUGIN_FAULTS):
            coroutine.close()


def _cancels_the_caller(error: BaseException) -> bool:
    """Whether the calling task is being cancelled, rather than something that the plugin awaited."""
    task = asyncio.current_task()
    return isinstance(error, asyncio.CancelledError) and task is not None and task.cancelling() > 0
