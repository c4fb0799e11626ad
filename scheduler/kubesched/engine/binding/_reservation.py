"""The plugins' part in giving a pod its node: Reserve, Permit, PreBind, Bind, PostBind and Unreserve."""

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

logger = logging.getLogger(__name__)


class Reservation:
    def __init__(self, profile: Profile, state: CycleState, pod: Pod) -> None:
        """The pod is the assumed one, which names its node."""
        self.profile, self.pod = profile, pod
        self.waits: dict[str, float] = {}
        """The Permit plugins that make the pod wait, with their timeouts."""
        self.expects_work = False
        """Whether a PreBind plugin has said, in its preflight, that it has work."""
        self._state = state
        self._pre_bind = profile.pre_bind
        self._unreserving: asyncio.Task[None] | None = None

    async def reserve(self) -> Failure | None:
        return await self._until_rejected("Reserve", self.profile.reserve)

    async def permit(self) -> Failure | None:
        return await self._until_rejected("Permit", self.profile.permit, Code.WAIT)

    @property
    def runs_pre_bind(self) -> bool:
        return bool(self._pre_bind)

    async def preflight(self) -> Failure | None:
        """Ask the PreBind plugins whether they have work. Those that have none are left out of PreBind."""
        skipped = set()
        try:
            with self.profile.timers.point("PreBindPreFlight") as stopwatch:
                for hook in self.profile.pre_bind_preflight:
                    if status := hook.status(await self._call(hook), Code.SKIP):
                        if status.code is not Code.SKIP:
                            raise hook.error(f"it cannot reject a pod: {status.message}")
                        skipped.add(hook.plugin)
                    else:
                        self.expects_work = True
                self._pre_bind = [hook for hook in self._pre_bind if hook.plugin not in skipped]
                stopwatch.code = Code.SUCCESS if self._pre_bind else Code.SKIP
        except AttemptError as error:
            return Failure(str(error))
        return None

    async def pre_bind(self) -> Failure | None:
        return await self._until_rejected("PreBind", self._pre_bind)

    async def bind(self) -> Failure | None:
        try:
            with self.profile.timers.point("Bind"):
                for extender in self.profile.extenders:
                    binds = extender.config.bind_verb and extender.concerns(self.pod)
                    if binds and await extender.bind(self.pod, self.pod.node_name):
                        return None
                for hook in self.profile.bind:
                    status = hook.status(await self._call(hook), Code.SKIP)
                    if status is None:
                        return None
                    if status.code is not Code.SKIP:
                        raise hook.error(status.message)
                raise AttemptError("every Bind plugin skipped the pod")
        except AttemptError as error:
            return Failure(str(error))

    async def post_bind(self) -> None:
        with self.profile.timers.point("PostBind"):
            for hook in self.profile.post_bind:
                await self._call_logged(hook)

    def unreserve(self) -> asyncio.Task[None]:
        """It runs once, in a task of its own, so that losing the Lease cannot cut it short."""
        if self._unreserving is None:
            self._unreserving = asyncio.create_task(self._unreserve(), name=f"unreserve {self.pod.key}")
        return self._unreserving

    async def _unreserve(self) -> None:
        with self.profile.timers.point("Unreserve"):
            for hook in self.profile.unreserve:
                with suppress(
                    asyncio.CancelledError
                ):  # Only this hook is cancelled. The rest must still run.
                    await self._call_logged(hook)

    async def _until_rejected(self, point: str, hooks: list[Hook], *expected: Code) -> Failure | None:
        with self.profile.timers.point(point) as stopwatch:
            try:
                arguments = self._state, self.pod, self.pod.node_name
                for hook in hooks:
                    result = await hook(*arguments) if hook.is_async else hook.plain(*arguments)
                    if result is not None and (status := hook.status(result, *expected)):
                        stopwatch.code = status.code
                        if status.code is not Code.WAIT:
                            return Failure.on_chosen_node(status)
                        self.waits[hook.plugin] = status.timeout
            except AttemptError as error:
                stopwatch.code = Code.ERROR
                return Failure(str(error))
        return None

    def _call(self, hook: Hook) -> Awaitable[object]:
        return hook(self._state, self.pod, self.pod.node_name)

    async def _call_logged(self, hook: Hook) -> None:
        try:
            await self._call(hook)
        except AttemptError as error:
            logger.error("After scheduling %s: %s", self.pod.key, error)
