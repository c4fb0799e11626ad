"""The scheduling loop: one coroutine, and one pod or gang at a time."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from itertools import count

from kubesched.decision._decide import Decision, Failure
from kubesched.decision._decider import Decider
from kubesched.decision._journal import AttemptRecord, Journal
from kubesched.decision._unit import Unit, decide_unit, unit_of
from kubesched.engine._attempt import Attempt
from kubesched.engine._tasks import Tasks
from kubesched.engine._throttle import BindingThrottle
from kubesched.engine.binding._binder import Binder
from kubesched.engine.events._handlers import EventHandlers
from kubesched.engine.failure._eviction import Evictor
from kubesched.engine.failure._handler import FailureHandler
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
    busy: bool = False
    """Whether it has taken a pod, and not yet finished that pod's cycle."""
    _cycles: "count[int]" = field(default_factory=count)

    async def run(self) -> None:
        queue = self._decider.queue
        while True:
            await self._throttle.wait()
            pending = await queue.pop()
            self.busy = True
            try:
                async with self._decider.lock:
                    if queue.get(pending.pod.uid) is pending:  # It may have gone while we waited.
                        await self._schedule(pending)
            finally:
                self.busy = False
            if not self._throttle.in_burst():
                await asyncio.sleep(0)  # A cycle need not await anything, and must not starve the rest.

    async def _schedule(self, first: PendingPod) -> None:
        """One scheduling cycle."""
        decider, began = self._decider, time.perf_counter()

        # 1. Find the pod's profile. A reload may have removed it.
        if (profile := decider.router.profile_of(first.pod)) is None:
            self._handlers.leave_queue(first.pod)
            return
        if not next(self._cycles) % _TIMED_EVERY:
            profile = profile.timed

        # 2. Take the pods that are decided together with it: none, or the rest of its gang.
        unit = await unit_of(decider, profile, first.pod)
        if unit.obstacle:
            record = self._journal.add(AttemptRecord(first.pod.key, first.pod.uid, profile.name))
            self._fail_undecided(Attempt(first, profile, record, began), unit, unit.obstacle)
            return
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
            if decision.node or decision.plan:
                decider.queue.placed(attempt.pending)
            if decision.failure is None:
                chosen[attempt] = decision
                continue
            if decision.failure.rejected_by and profile.post_filter and not unit.group:
                self._metrics.preemption_attempts.inc()
            if decision.plan:
                self._evictor.carry_out(attempt, decision.failure, decision.plan)
            else:
                self._failures.fail(
                    attempt, replace(decision.failure, equivalence_key=decision.equivalence_key)
                )
        if result.failure and unit.group and (listener := unit.group.gang.on_rejected):
            self._tasks.spawn(_tell(listener, result.failure.message), f"status of {gang}")

        # 5. Assume the others on their nodes, run Reserve and Permit, and start their binding cycles.
        if chosen:
            await self._binder.start(chosen, unit.group)

    def _fail_undecided(self, attempt: Attempt, unit: Unit, obstacle: Failure) -> None:
        self._failures.fail(attempt, obstacle)
        if unit.group and obstacle.nominated_node == "":  # No room is held for a gang that is not complete.
            for member in unit.members:
                self._failures.clear_nomination(member.pod)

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
