"""A pod's hold on a node: in the cache, and with the Reserve plugins."""

import asyncio
import logging
from collections.abc import Awaitable
from contextlib import suppress

from kubesched.decision._decide import Failure
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._status import Code
from kubesched.objects import Pod
from kubesched.runtime._hook import AttemptError, Hook
from kubesched.runtime._profile import Profile
from kubesched.state.cache._cache import Cache

logger = logging.getLogger(__name__)


class Reservation:
    def __init__(self, cache: Cache, profile: Profile, state: CycleState, pod: Pod, node_name: str) -> None:
        self.profile, self.pod, self.node_name = profile, pod, node_name
        self._cache, self._state = cache, state
        self._unreserving: asyncio.Task[None] | None = None

    def assume(self) -> None:
        self.pod = self._cache.assume(self.pod, self.node_name)

    async def reserve(self) -> Failure | None:
        return await self.run_until_rejected("Reserve", self.profile.reserve)

    def unreserving(self) -> asyncio.Task[None]:
        """Unreserve runs once, in a task of its own, so that losing the Lease cannot cut it short."""
        if self._unreserving is None:
            self._unreserving = asyncio.create_task(self.run_unreserve(), name=f"unreserve {self.pod.key}")
        return self._unreserving

    async def run_unreserve(self) -> None:
        with self.profile.timers.point("Unreserve"):
            for hook in self.profile.unreserve:
                with suppress(asyncio.CancelledError):  # That hook has had its time. The rest must still run.
                    await self._run_logged(hook)

    def call(self, hook: Hook) -> Awaitable[object]:
        return hook(self._state, self.pod, self.node_name)

    async def run_until_rejected(self, point: str, hooks: list[Hook]) -> Failure | None:
        with self.profile.timers.point(point) as stopwatch:
            try:
                for hook in hooks:
                    if status := hook.status(await self.call(hook)):
                        stopwatch.code = status.code
                        return Failure.on_chosen_node(status)
            except AttemptError as error:
                stopwatch.code = Code.ERROR
                return Failure(str(error))
        return None

    async def post_bind(self) -> None:
        with self.profile.timers.point("PostBind"):
            for hook in self.profile.post_bind:
                await self._run_logged(hook)

    async def _run_logged(self, hook: Hook) -> None:
        try:
            await self.call(hook)
        except AttemptError as error:
            logger.error("After scheduling %s: %s", self.pod.key, error)
