"""Pods that wait in Permit."""

import asyncio
from collections.abc import Callable, Collection, Mapping

from kubesched.config._formats import format_duration
from kubesched.framework._status import Code, Status
from kubesched.objects import Pod

_MAX_WAIT = 15 * 60.0


class Waiting:
    """Implements `WaitingPod`. The outcome is None once all have allowed, or else the first rejection."""

    def __init__(
        self,
        pod: Pod,
        timeouts: Mapping[str, float],
        registry: dict[str, "Waiting"],
        on_waited: Callable[[float, Code], None],
    ) -> None:
        loop = asyncio.get_running_loop()
        self.pod = pod
        self.outcome: asyncio.Future[Status | None] = loop.create_future()
        self._registry, self._on_waited = registry, on_waited
        self._timers = {}
        for plugin, timeout in timeouts.items():
            seconds = min(timeout, _MAX_WAIT)
            message = f"rejected due to timeout after waiting {format_duration(seconds)} at plugin {plugin}"
            self._timers[plugin] = loop.call_later(seconds, self.reject, plugin, message)
        registry[pod.uid] = self

    @property
    def pending_plugins(self) -> Collection[str]:
        return tuple(self._timers)

    @property
    def rejected(self) -> bool:
        return self.outcome.done() and not self.outcome.cancelled() and self.outcome.result() is not None

    async def wait(self) -> Status | None:
        now = asyncio.get_running_loop().time
        began, rejection = now(), await self.outcome
        self._on_waited(now() - began, rejection.code if rejection else Code.SUCCESS)
        return rejection

    def allow(self, plugin: str) -> None:
        if timer := self._timers.pop(plugin, None):
            timer.cancel()
        if not self._timers:
            self._finish(None)

    def reject(self, plugin: str, message: str) -> None:
        self._finish(Status.unschedulable(message)._from(plugin))

    def close(self) -> None:
        while self._timers:
            self._timers.popitem()[1].cancel()
        if self._registry.get(self.pod.uid) is self:
            del self._registry[self.pod.uid]

    def _finish(self, outcome: Status | None) -> None:
        self.close()
        if not self.outcome.done():
            self.outcome.set_result(outcome)
