"""The scheduling loop: one coroutine, and one pod or gang at a time."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import count

from kubesched.decision._decide import Decision, Failure
from kubesched.decision._decide_unit import decide_unit
from kubesched.decision._decider import Decider
from kubesched.decision._journal import AttemptRecord, Journal
from kubesched.decision.gangs._group import PodGroupState
from kubesched.decision.gangs._markings import unread_markings
from kubesched.decision.gangs._retries import backoff_after, equivalence_key, still_ruled_out
from kubesched.decision.gangs._unit import SchedulingUnit, partly_bound, unit_of
from kubesched.engine._attempt import Attempt
from kubesched.engine._tasks import Tasks
from kubesched.engine._throttle import BindingThrottle
from kubesched.engine.binding._binder import Binder
from kubesched.engine.events._handlers import EventHandlers
from kubesched.engine.failure._eviction import Evictor
from kubesched.engine.failure._handler import FailureHandler
from kubesched.engine.failure._reporter import Reporter
from kubesched.metrics._instruments import Metrics
from kubesched.runtime._supervisor import stop
from kubesched.state.queue._pending import PendingPod, Pool

logger = logging.getLogger(__name__)
_TIMED_EVERY = 10


@dataclass(eq=False)
class Loop:
    _decider: Decider
    _binder: Binder
    _evictor: Evictor
    _failures: FailureHandler
    _handlers: EventHandlers
    _throttle: BindingThrottle
    _tasks: Tasks
    _journal: Journal
    _metrics: Metrics
    _reporter: Reporter
    busy: bool = False
    """Whether it has taken a pod, and not yet finished that pod's cycle."""
    trusts_bounds: bool = False
    """Whether no gang is tried again while the bounds rule it out. Its pods' reasons then grow old."""
    _cycles: "count[int]" = field(default_factory=count)

    async def run(self) -> None:
        await self._finish_partly_bound_gangs()
        while True:
            await self._throttle.wait()
            await self._cycle(await self._decider.queue.pop())
            if not self._throttle.in_burst():
                await asyncio.sleep(0)  # A cycle need not await anything, and must not starve the rest.

    async def _finish_partly_bound_gangs(self) -> None:
        """An earlier leader may have stopped in the middle of a gang. Its room must go to nobody else."""
        async with self._decider.lock:
            members = await partly_bound(self._decider)
        for pod in members:
            if (pending := self._decider.queue.take(pod.uid)) and (failure := await self._cycle(pending)):
                self._reporter.left_partly_bound(pod, failure)

    async def _cycle(self, first: PendingPod) -> Failure | None:
        self.busy = True
        try:
            async with self._decider.lock:
                # The pod may have gone while we waited for the lock.
                return (
                    await self._schedule(first) if self._decider.queue.get(first.pod.uid) is first else None
                )
        finally:
            self.busy = False

    async def _schedule(self, first: PendingPod) -> Failure | None:
        """One scheduling cycle. For a gang that does not fit, it returns why."""
        decider, began = self._decider, time.perf_counter()

        # 1. Find the pod's profile. A reload may have removed it.
        if (profile := decider.router.profile_of(first.pod)) is None:
            self._handlers.leave_queue(first.pod)
            return None
        if not (next(self._cycles) % _TIMED_EVERY or self._metrics.plugin_duration.muted):
            profile = profile.timed

        # 2. Take the pods that are decided together with it: none, or the rest of its gang.
        unit = await unit_of(decider, profile, first.pod)
        if unit.obstacle:
            record = self._journal.add(AttemptRecord(first.pod.key, first.pod.uid, profile.name))
            self._fail_undecided(Attempt(first, profile, record, began), unit, unit.obstacle)
            return unit.obstacle
        if not unit.group and first.attempts == 1:
            for marking in unread_markings(profile, first.pod):
                self._reporter.unread_marking(profile.name, first.pod, marking)
        if unit.together and self._requeue_if_ruled_out(first, unit, unit.together):
            return None
        taken = [first, *filter(None, (decider.queue.take(pod.uid) for pod, _ in unit.members))]

        # 3. Decide. That changes nothing.
        result = await decide_unit(decider, unit)
        self._metrics.algorithm_duration.observe(time.perf_counter() - began)

        # 4. For each pod that has no node: report why, and start its evictions if it has a plan.
        pending, chosen = {each.pod.uid: each for each in taken}, dict[Attempt, Decision]()
        as_tried = {each.pod.uid: each for each in result.tried.placements}  # Even if their gang then failed.
        gang = unit.group.gang.name if unit.group else ""
        for uid, decision in result.decisions.items():
            record = self._journal.add(AttemptRecord.of(as_tried.get(uid, decision), gang))
            attempt = Attempt(pending[uid], decision.profile, record, began)
            attempt.pending.priority = decision.pod.priority
            if decision.node or decision.plan:
                decider.queue.placed(attempt.pending)
            if decision.failure is None:
                chosen[attempt] = decision
                continue
            if decision.failure.rejected_by and profile.post_filter and not unit.together:
                self._metrics.preemption_attempts.inc()
            if decision.plan:
                self._evictor.carry_out(attempt, decision.failure, decision.plan, gang)
            else:
                self._failures.fail(
                    attempt, replace(decision.failure, equivalence_key=decision.equivalence_key)
                )
        if unit.together:
            self._reporter.gang_attempted(
                profile.name, result.failure, bool(chosen), time.perf_counter() - began
            )
            reasons = (each.failure for each in result.decisions.values() if not chosen)
            self._tell_gang(unit.together, result.failure or next(reasons, None))

        # 5. Assume the others on their nodes, run Reserve and Permit, and start their binding cycles.
        if chosen:
            await self._binder.start(chosen, unit)
        return result.failure

    def _fail_undecided(self, attempt: Attempt, unit: SchedulingUnit, obstacle: Failure) -> None:
        self._failures.fail(attempt, obstacle)
        if unit.group and obstacle.nominated_node == "":  # No room is held for a gang that is not complete.
            for member in unit.group.nominees():
                self._failures.clear_nomination(member)

    def _requeue_if_ruled_out(self, first: PendingPod, unit: SchedulingUnit, group: PodGroupState) -> bool:
        """If so, the members that were woken go back to waiting, and keep the reasons that they have."""
        queue = self._decider.queue
        queued = {
            each.pod.uid: each for each in (first, *group.queued(first.pod)) if each.pool is not Pool.GATED
        }
        age = math.inf if self.trusts_bounds else queue.policy.max_unschedulable
        tried_since = asyncio.get_running_loop().time() - age
        if not still_ruled_out(unit, [*queued.values()], tried_since, any_size=self.trusts_bounds):
            return False
        for member in unit.members:
            pending = queued[member.pod.uid]
            if pending is first or (pending.pool is not Pool.UNSCHEDULABLE and queue.take(member.pod.uid)):
                # What rules it out now may not be what turned it down before.
                rejected_by = {*pending.rejected_by, *unit.shapes[member.pod.uid].plugins}
                key = queue.class_of(pending) or equivalence_key(group, member, pending.rejected_by)
                queue.retry(pending, rejected_by, backoff=backoff_after(group, 0), equivalence_key=key)
        return True

    def _tell_gang(self, group: PodGroupState, failure: Failure | None) -> None:
        if failure and (listener := group.gang.on_rejected):
            self._tasks.spawn(_tell(listener, failure.message), f"status of {group.gang.name}")

    async def abort(self, grace: float) -> None:
        """Once `run` has ended: cancel what is in flight, undo it, and put its pods back in the queue.

        A cancelled Bind may have been stored, so catch up with the cluster before running again.
        """
        decider = self._decider
        await stop(self._tasks.in_flight)
        self._journal.interrupt()
        await self._binder.unreserve_all(grace)
        async with decider.lock:
            decider.cache.victims.clear()
            decider.cache.awaited.clear()
            for pending in list(decider.queue):
                pending.reported = None
                if pending.pool is Pool.IN_FLIGHT:
                    self._handlers.release(pending.pod.uid)
                    decider.queue.retry(pending, ())


async def _tell(listener: Callable[[str], Awaitable[object]], message: str) -> None:
    try:
        await listener(message)
    except Exception as error:
        logger.warning("Cannot report on a gang: %s", error)
