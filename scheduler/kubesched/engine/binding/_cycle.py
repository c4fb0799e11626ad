"""From a reservation to a bound pod, or back to the queue."""

import asyncio
import dataclasses
import logging

from kubesched.decision._decide import Failure
from kubesched.engine._context import Attempt, Context
from kubesched.engine.binding._gang_barrier import Quorum, Stage
from kubesched.engine.binding._permit import Waiting
from kubesched.engine.binding._reservation import Reservation
from kubesched.framework._handle import ApiError
from kubesched.framework._status import Code, Status
from kubesched.objects import Pod
from kubesched.runtime._hook import AttemptError

logger = logging.getLogger(__name__)
_MAX_READ_DELAY = 5.0


class Binding:
    """One pod's way from Permit to PostBind.

        scheduling cycle:  permit()
        its own task:      run():  wait in Permit ─> PreBind ─> Bind ─> PostBind

    A failure anywhere runs Unreserve and frees the room. After a failed Bind the room is freed only once
    the API server has said where the pod is: the binding may have been stored though its reply was lost.
    """

    def __init__(self, context: Context, attempt: Attempt, reservation: Reservation) -> None:
        self.attempt, self.reservation = attempt, reservation
        self.pod, self.node_name = reservation.pod, reservation.node_name
        self._context, self._profile = context, reservation.profile
        self._waiting: Waiting | None = None
        self._quorum: Quorum | None = None
        self._interruption: Failure | None = None
        self._left_queue = self.bound = False
        self._scope: asyncio.Timeout | None = None

    async def permit(self) -> Failure | None:
        timeouts = {}
        with self._profile.timers.point("Permit") as stopwatch:
            try:
                for hook in self._profile.permit:
                    if status := hook.status(await self.reservation.call(hook), Code.WAIT):
                        stopwatch.code = status.code
                        if status.code is not Code.WAIT:
                            return Failure.on_chosen_node(status)
                        timeouts[hook.plugin] = status.timeout
            except AttemptError as error:
                stopwatch.code = Code.ERROR
                return Failure(str(error))
        if timeouts:
            self._waiting = Waiting(self.pod, timeouts, self._context.waiting)
        return None

    @property
    def parked(self) -> bool:
        """Whether it only waits for others: in Permit, or for its gang."""
        permit = self._waiting is not None and not self._waiting.outcome.done()
        return not self._interruption and (
            permit or (self._quorum is not None and self._quorum.holds(self.pod.uid))
        )

    def join(self, quorum: Quorum) -> None:
        self._quorum = quorum
        quorum.join(self.pod.uid, self.interrupt)

    def interrupt(self, failure: Failure) -> None:
        """Stop waiting, in Permit or PreBind. A Bind that has begun runs to its end."""
        self._interruption = self._interruption or failure
        self._leave_quorum(failure)
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    def abandon(self) -> None:
        self._left_queue = True
        self.interrupt(Failure("it was deleted, or bound by someone else"))

    def unreserving(self) -> asyncio.Task[None]:
        if self._waiting:
            self._waiting.close()
        return self.reservation.unreserving()

    async def unreserve(self) -> None:
        await asyncio.wait([self.unreserving()])

    async def run(self) -> None:
        context, uid = self._context, self.pod.uid
        bound_to = ""
        if failure := await self._prepare():
            self._leave_quorum(failure)
            if self._quorum:
                failure = dataclasses.replace(failure, backoff=self._quorum.backoff)
        else:
            with context.throttle.writing():
                failure = await self._bind()
                bound_to = await self._where() if failure else self.node_name
            if failure and self._quorum:  # The rest of its gang is bound, so its room stays held for it.
                failure = dataclasses.replace(failure, nominated_node=self.node_name)
        if bound_to:
            context.queue.remove(uid)
        if failure is None or bound_to == self.node_name:
            self.bound = True
            context.record_of(self.attempt).result = "bound"
            context.reporter.bound(self._profile.name, self.attempt.pending, bound_to, self.attempt.seconds)
            await self.reservation.post_bind()
            return
        await self.unreserve()
        context.snapshot.apply(context.intake.release, uid, bound_to)
        context.fail(self.attempt, failure)

    async def _prepare(self) -> Failure | None:
        if self._interruption:
            return self._interruption
        try:
            async with asyncio.timeout(None) as self._scope:
                if self._waiting and (rejection := await self._wait(self._waiting)):
                    return Failure.on_chosen_node(rejection)
                if self._quorum:
                    await self._quorum.reach(Stage.PERMITTED, self.pod.uid)
                failure = await self.reservation.run_until_rejected("PreBind", self._profile.pre_bind)
                if self._quorum and not failure:
                    await self._quorum.reach(Stage.PREPARED, self.pod.uid)
                return failure or self._interruption
        except TimeoutError:
            return self._interruption
        finally:
            self._scope = None

    async def _wait(self, waiting: Waiting) -> Status | None:
        now = asyncio.get_running_loop().time
        began, rejection = now(), await waiting.outcome
        result = rejection.code if rejection else Code.SUCCESS
        self._context.metrics.permit_wait.observe(now() - began, result.value)
        return rejection

    async def _bind(self) -> Failure | None:
        try:
            with self._profile.timers.point("Bind"):
                for extender in self._profile.extenders:
                    binds = extender.config.bind_verb and extender.concerns(self.pod)
                    if binds and await extender.bind(self.pod, self.node_name):
                        return None
                for hook in self._profile.bind:
                    status = hook.status(await self.reservation.call(hook), Code.SKIP)
                    if status is None:
                        return None
                    if status.code is not Code.SKIP:
                        raise hook.error(status.message)
                raise AttemptError("every Bind plugin skipped the pod")
        except AttemptError as error:
            return Failure(str(error))

    async def _where(self) -> str:
        """The node that the pod is bound to, if any, from the watch or else from the API server."""
        pod, delay = self.pod, 0.1
        while not self._left_queue:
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

    def _leave_quorum(self, failure: Failure) -> None:
        if self._quorum:
            self._quorum.leave(self.pod.uid, f"its member {self.pod.name} dropped out: {failure.message}")
