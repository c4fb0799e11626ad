"""One pod's binding cycle."""

import asyncio
import dataclasses
import logging

from kubesched.cluster.writes._client import Client
from kubesched.decision._decide import Failure
from kubesched.engine._attempt import Attempt
from kubesched.engine.binding._gang_barrier import GangBarrier, Stage
from kubesched.engine.binding._permit import Waiting
from kubesched.engine.binding._reservation import Reservation
from kubesched.engine.failure._reporter import Reporter
from kubesched.framework._handle import ApiError
from kubesched.objects import Pod
from kubesched.state.cache._cache import Cache
from kubesched.state.queue._pending import ANY_PLUGIN

logger = logging.getLogger(__name__)
_MAX_READ_DELAY = 5.0
_SLOW_PRE_BIND = 0.1
_PREEMPTED = Failure("it was preempted before it was bound", frozenset({ANY_PLUGIN}), retry=True)


class BindingCycle:
    """The state of a pod that has been assumed on a node. `Binder` takes it through its steps."""

    def __init__(self, attempt: Attempt, reservation: Reservation, reporter: Reporter) -> None:
        self.attempt, self.reservation, self.pod = attempt, reservation, reservation.pod
        self.waiting: Waiting | None = None
        self.nominated_to = ""
        """The node that was held for the pod until it was assumed."""
        self.bound = False
        self._reporter = reporter
        self._nomination: asyncio.Future[bytes] | None = None
        self._nominate_later: asyncio.TimerHandle | None = None
        self._bind_has_begun = False
        self._barrier: GangBarrier | None = None
        self._interruption: Failure | None = None
        self._left_queue = False
        self._scope: asyncio.Timeout | None = None

    @property
    def only_waits(self) -> bool:
        """Whether it is waiting in Permit, or for the rest of its gang."""
        in_permit = self.waiting is not None and not self.waiting.outcome.done()
        at_barrier = self._barrier is not None and self._barrier.holds(self.pod.uid)
        return not self._interruption and (in_permit or at_barrier)

    @property
    def _has_failed(self) -> bool:
        return self._interruption is not None or (self.waiting is not None and self.waiting.rejected)

    def join(self, barrier: GangBarrier) -> None:
        self._barrier = barrier
        barrier.join(self.pod.uid, self.interrupt, self._nominate)

    def interrupt(self, failure: Failure) -> None:
        """Stop waiting, in Permit or PreBind. A Bind that has begun runs to its end."""
        self._interruption = self._interruption or failure
        self._leave_barrier(failure)
        if self._scope and not self._scope.expired():
            self._scope.reschedule(0)

    def preempt(self) -> bool:
        """Send the pod back to the queue, if it is not too late. Otherwise it has to be deleted."""
        if self._bind_has_begun:
            return False
        if self.waiting and not self.waiting.outcome.done():
            self.waiting.reject(ANY_PLUGIN, "preempted")
            self._leave_barrier(_PREEMPTED)  # At once, so that the gang cannot count on it any more.
        elif self._barrier or self.reservation.profile.version >= (1, 36):
            self.interrupt(_PREEMPTED)
        else:
            return self._has_failed
        return True

    def abandon(self) -> None:
        self._left_queue = True
        self.interrupt(Failure("it was deleted, or bound by someone else"))

    def unreserve(self) -> asyncio.Task[None]:
        if self.waiting:
            self.waiting.close()
        return self.reservation.unreserve()

    async def prepare(self) -> Failure | None:
        """Wait in Permit, and run PreBind. A gang's members wait for each other after each of the two."""
        failure = self._interruption
        try:
            async with asyncio.timeout(None) as self._scope:
                failure = failure or await self._prepare() or self._interruption
        except TimeoutError:
            failure = self._interruption
        finally:
            self._scope = None
            if self._nominate_later:
                self._nominate_later.cancel()
        self._interruption = failure
        if failure and self._barrier:
            self._leave_barrier(failure)
            return dataclasses.replace(failure, backoff=self._barrier.backoff)
        return failure

    async def bind(self) -> Failure | None:
        self._bind_has_begun = True
        if self._nomination:  # If it is still unsent, it is of no use any more.
            self._nomination.cancel()
        failure = await self.reservation.bind()
        if failure and self._barrier:  # The rest of its gang is bound, so its room stays held for it.
            return dataclasses.replace(failure, nominated_node=self.pod.node_name)
        return failure

    async def locate(self, client: Client, cache: Cache) -> str:
        """The node that the pod is bound to, if any, from the watch or else from the API server."""
        pod, delay = self.pod, 0.1
        while not self._left_queue:
            try:
                current = await client.get(Pod, pod.name, pod.namespace)
                return current.node_name if current.uid == pod.uid else ""
            except ApiError as error:
                if error.status in (403, 404):
                    return ""
                logger.debug("Keeping the reservation of %s until it can be read: %s", pod.key, error)
            except ValueError:
                return ""
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_READ_DELAY)
        watched = cache.pod(pod.uid)
        return watched.node_name if watched else ""

    async def _prepare(self) -> Failure | None:
        if self.reservation.profile.nominates_while_binding:
            if failure := await self.reservation.preflight():
                return failure
            nominate = self._barrier.expect_delay if self._barrier else self._nominate
            if self.waiting or self.reservation.expects_work:
                nominate()
            elif self.reservation.runs_pre_bind:  # A plugin without a preflight is often done at once.
                self._nominate_later = asyncio.get_running_loop().call_later(_SLOW_PRE_BIND, nominate)
        if self.waiting and (rejection := await self.waiting.wait()):
            return Failure.on_chosen_node(rejection)
        if self._barrier:
            await self._barrier.reach(Stage.PERMITTED, self.pod.uid)
        failure = await self.reservation.pre_bind()
        if self._barrier and not failure:
            await self._barrier.reach(Stage.PREPARED, self.pod.uid)
        return failure

    def _nominate(self) -> None:
        """Show the chosen node in the pod's status, so that an autoscaler does not remove it meanwhile."""
        if not (self._bind_has_begun or self._interruption):
            self._nomination = self._reporter.nominated(self.attempt.pending, self.pod.node_name)

    def _leave_barrier(self, failure: Failure) -> None:
        if self._barrier:
            self._barrier.leave(self.pod.uid, dropped_out(self.pod, failure))


def dropped_out(member: Pod, failure: Failure) -> str:
    return f"its member {member.name} dropped out: {failure.message}"
