"""From a chosen node to a bound pod, or back to the queue."""

import asyncio
import logging

from kubesched.engine._context import Attempt, Context
from kubesched.engine._decision import Failure
from kubesched.engine._hook import AttemptError, Hook
from kubesched.engine._permit import Waiting
from kubesched.framework._cycle_state import CycleState
from kubesched.framework._handle import ApiError
from kubesched.framework._status import Code, Status
from kubesched.objects import Pod

logger = logging.getLogger(__name__)
_MAX_READ_DELAY = 5.0
_LEFT = Failure("the pod was deleted, or bound by someone else")


class Binding:
    """One pod's reservation on one node.

        scheduling cycle:  reserve() ─> permit()
        its own task:      run():  wait in Permit ─> PreBind ─> Bind ─> PostBind

    A failure anywhere runs Unreserve and frees the room. After a failed Bind the room is freed only once
    the API server has said where the pod is: the binding may have been stored though its reply was lost.
    """

    def __init__(self, context: Context, attempt: Attempt, state: CycleState, node_name: str) -> None:
        self.attempt, self.node_name = attempt, node_name
        self.pod = attempt.pending.pod
        self._context, self._profile, self._state = context, attempt.profile, state
        self._waiting: Waiting | None = None
        self._abandoned = False
        self._scope: asyncio.Timeout | None = None

    async def reserve(self) -> Failure | None:
        self.pod = self._context.cache.assume(self.pod, self.node_name)
        try:
            return await self._run_until_rejected(self._profile.reserve)
        except AttemptError as error:
            return Failure(str(error))

    async def permit(self) -> Failure | None:
        timeouts = {}
        try:
            for hook in self._profile.permit:
                status = hook.status(await self._call(hook), Code.WAIT)
                if status and status.code is not Code.WAIT:
                    return Failure.on_chosen_node(status)
                if status:
                    timeouts[hook.plugin] = status.timeout
        except AttemptError as error:
            return Failure(str(error))
        if timeouts:
            self._waiting = Waiting(self.pod, timeouts, self._context.waiting)
        return None

    async def unreserve(self) -> None:
        if self._waiting:
            self._waiting.close()
        await self._run_all(self._profile.unreserve)

    def abandon(self) -> None:
        """The pod has left the queue. Stop waiting for it; a Bind that has begun runs to its end."""
        self._abandoned = True
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    async def run(self) -> None:
        context, uid = self._context, self.pod.uid
        bound_to = ""
        try:
            failure = await self._prepare()
            if failure is None:
                with context.run_ahead:
                    failure = await self._bind()
                    bound_to = await self._where() if failure else self.node_name
        except asyncio.CancelledError:
            await self.unreserve()
            raise
        if bound_to:
            context.queue.remove(uid)
        if bound_to == self.node_name:
            context.reporter.bound(self._profile.name, self.attempt.pending, bound_to, self.attempt.seconds)
            await self._run_all(self._profile.post_bind)
            return
        await self.unreserve()
        context.snapshot.apply(context.intake.release, uid, bound_to)
        context.fail(self.attempt, failure or _LEFT)

    async def _prepare(self) -> Failure | None:
        if self._abandoned:
            return _LEFT
        try:
            async with asyncio.timeout(None) as self._scope:
                if self._waiting and (rejection := await self._wait(self._waiting)):
                    return Failure.on_chosen_node(rejection)
                return await self._run_until_rejected(self._profile.pre_bind)
        except AttemptError as error:
            return Failure(str(error))
        except TimeoutError:
            return _LEFT
        finally:
            self._scope = None

    async def _wait(self, waiting: Waiting) -> Status | None:
        now = asyncio.get_running_loop().time
        began, rejection = now(), await waiting.outcome
        result = rejection.code if rejection else Code.SUCCESS
        self._context.metrics.permit_wait[result.value,].observe(now() - began)
        return rejection

    async def _bind(self) -> Failure | None:
        try:
            for extender in self._profile.extenders:
                binds = extender.config.bind_verb and extender.concerns(self.pod)
                if binds and await extender.bind(self.pod, self.node_name):
                    return None
            for hook in self._profile.bind:
                status = hook.status(await self._call(hook), Code.SKIP)
                if status is None:
                    return None
                if status.code is not Code.SKIP:
                    raise hook.error(status.message)
        except AttemptError as error:
            return Failure(str(error))
        return Failure("every Bind plugin skipped the pod")

    async def _where(self) -> str:
        """The node that the pod is bound to, if any, from the watch or else from the API server."""
        pod, delay = self.pod, 0.1
        while not self._abandoned:
            try:
                current = await self._context.client.get(Pod, pod.name, pod.namespace)
                return current.node_name if current.uid == pod.uid else ""
            except ApiError as error:
                if error.status in (403, 404):
                    return ""
                logger.debug("Keeping the reservation of %s until it can be read: %s", pod.key, error)
            except ValueError:
                return ""
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_READ_DELAY)
        watched = self._context.cache.pod(pod.uid)
        return watched.node_name if watched else ""

    async def _call(self, hook: Hook) -> object:
        return await hook(self._state, self.pod, self.node_name)

    async def _run_until_rejected(self, hooks: list[Hook]) -> Failure | None:
        for hook in hooks:
            if status := hook.status(await self._call(hook)):
                return Failure.on_chosen_node(status)
        return None

    async def _run_all(self, hooks: list[Hook]) -> None:
        """For points that cannot fail the attempt."""
        for hook in hooks:
            try:
                await self._call(hook)
            except AttemptError as error:
                logger.error("After scheduling %s: %s", self.pod.key, error)
