"""The scheduling loop: one coroutine, and one pod or gang at a time."""

import asyncio
import dataclasses
import logging
from collections.abc import Awaitable, Callable, Mapping
from itertools import count

from kubesched.decision._decide import Failure, decide
from kubesched.engine._context import Attempt, Context
from kubesched.engine._gang_trial import Member, Roll, Trial, gang_of, waiting_for_victims
from kubesched.engine._journal import Record
from kubesched.engine.binding._cycle import Binding
from kubesched.engine.binding._gang_barrier import MIN_BACKOFF, Quorum
from kubesched.engine.binding._reservation import Reservation
from kubesched.engine.events._queue_rules import QueueRules
from kubesched.engine.failure._eviction import carry_out
from kubesched.framework._plan import Plan
from kubesched.runtime._supervisor import stop
from kubesched.state.queue._pending import ANY_PLUGIN, PendingPod, Pool

logger = logging.getLogger(__name__)
_TIMED_EVERY = 10


class Loop:
    def __init__(self, context: Context, rules: QueueRules) -> None:
        self._context, self._rules = context, rules
        self._bindings: dict[str, Binding] = {}
        self._cycles = count()
        self.busy = False
        """Whether it has taken a pod, and not yet finished that pod's cycle."""

    @property
    def bindings(self) -> int:
        return len(self._bindings)

    @property
    def parked(self) -> int:
        return sum(binding.parked for binding in self._bindings.values())

    async def run(self) -> None:
        context = self._context
        while True:
            await context.throttle.wait()
            pending = await context.queue.pop()
            self.busy = True
            try:
                async with context.snapshot:
                    if context.queue.get(pending.pod.uid) is pending:
                        await self._cycle(pending)
            finally:
                self.busy = False
            if not context.throttle.in_burst():
                await asyncio.sleep(0)  # A cycle need not await anything, and must not starve the rest.

    def abandon(self, uid: str) -> None:
        """The pod has left the queue."""
        if binding := self._bindings.get(uid):
            binding.abandon()

    def release_waiting(self) -> None:
        for waiting in list(self._context.waiting.values()):
            waiting.reject(ANY_PLUGIN, "the scheduler is shutting down")

    async def abort(self, patience: float) -> None:
        """Once `run` has ended: cancel what is in flight, undo it, and put its pods back in the queue.

        A cancelled Bind may have been stored, so catch up with the cluster before running again.
        Unreserve hooks get their timeouts, and those that have none get `patience` seconds.
        """
        context, bindings = self._context, list(self._bindings.values())
        await stop(context.tasks)
        context.journal.interrupt()
        for binding in bindings:
            binding.abandon()
        if unreserving := [binding.unreserving() for binding in bindings if not binding.bound]:
            hooks = {hook for binding in bindings for hook in binding.reservation.profile.unreserve}
            timeouts = sum(hook.timeout or 0 for hook in hooks if hook.is_async)
            await asyncio.wait(unreserving, timeout=timeouts + patience)
            await stop(unreserving)
        self._bindings.clear()
        async with context.snapshot:
            context.cache.victims.clear()
            for pending in list(context.queue):
                pending.reported = None
                if pending.pool is Pool.IN_FLIGHT:
                    context.intake.release(pending.pod.uid)
                    context.queue.retry(pending, ())

    async def _cycle(self, pending: PendingPod) -> None:
        context, pod, profile = self._context, pending.pod, self._rules.profile_of(pending.pod)
        if profile is None:  # A reload took its profile away while it was in flight.
            context.intake.leave_queue(pod)
            return
        attempt = Attempt(pending, profile if next(self._cycles) % _TIMED_EVERY else profile.timed)
        gang = await gang_of(context, profile, pod) if profile.gang else None
        if isinstance(gang, Failure):
            context.fail(attempt, gang)
        elif gang:
            await self._schedule_gang(attempt, gang)
        else:
            await self._schedule_pod(attempt)

    async def _schedule_pod(self, attempt: Attempt) -> None:
        context, pod, profile = self._context, attempt.pending.pod, attempt.profile
        decision = await decide(profile, pod, context.cache, context.random, start=context.start)
        context.advance(decision)
        attempt.record = context.journal.add(Record.of(decision))
        context.metrics.algorithm_duration.observe(attempt.seconds)
        if decision.node or decision.plan:
            context.queue.placed(attempt.pending)
        if decision.failure and decision.failure.rejected_by and profile.post_filter:
            context.metrics.preemption_attempts.inc()
        if decision.failure and decision.plan:
            carry_out(context, attempt, decision.failure, decision.plan)
        elif decision.failure:
            context.fail(
                attempt, dataclasses.replace(decision.failure, equivalence_key=decision.equivalence_key)
            )
        elif decision.node:
            binding = self._hold(
                attempt, Reservation(context.cache, profile, decision.state, pod, decision.node)
            )
            if failure := await binding.reservation.reserve() or await binding.permit():
                await self._drop(binding, failure)
            else:
                self._launch(binding)

    async def _schedule_gang(self, first: Attempt, roll: Roll) -> None:
        context, pod = self._context, first.pending.pod
        members = roll.available(self._rules, pod)
        if obstacle := roll.obstacle(pod, len(members)):
            failure = roll.failure(obstacle)
            context.fail(first, failure)
            for member in members:  # They hold room for a gang that is not coming.
                if failure.nominated_node == "" and context.cache.nominee(member.pod.uid):
                    context.clear_nomination(member.pod)
            return
        attempts = {pod.uid: first} | self._take(members)
        trial = await Trial(roll).run(members)
        if trial.failure is None:
            trial = await Trial(roll, reserve=True, records=trial.records).run(members, trial.placed)
        for uid in filter(trial.records.__contains__, attempts):
            attempts[uid].record = context.journal.add(trial.records[uid])
        context.metrics.algorithm_duration.observe(first.seconds)
        if trial.failure is None and not trial.preempts:
            await self._bind_gang(trial, attempts)
            return
        for uid, attempt in attempts.items():
            plan = trial.plans.get(uid)
            if trial.failure is None and uid in trial.placed:
                # Each member gets its node held, whether or not it has victims of its own.
                failure = waiting_for_victims(trial, attempt.pending.pod)
                carry_out(
                    context,
                    attempt,
                    failure,
                    dataclasses.replace(plan or Plan(), nominated_node=failure.nominated_node),
                )
            elif plan and not plan.nominated_node:
                carry_out(context, attempt, trial.failure or trial.unplaced[uid], plan)
            else:
                context.fail(attempt, trial.failure or trial.unplaced[uid])
        if trial.failure and roll.gang.on_rejected:
            context.spawn(_tell(roll.gang.on_rejected, trial.failure.message), f"status of {roll.gang.name}")

    async def _bind_gang(self, trial: Trial, attempts: Mapping[str, Attempt]) -> None:
        roll, refused = trial.roll, {}
        bindings = [self._hold(attempts[uid], reservation) for uid, reservation in trial.placed.items()]
        for binding in bindings:
            if failure := await binding.permit():
                refused[binding] = failure
        if len(bindings) - len(refused) < roll.needed():
            culprit, cause = next(iter(refused.items()))
            message = f"{roll.gang.name}: its member {culprit.pod.name} dropped out: {cause.message}"
            failure = dataclasses.replace(cause, message=message, backoff=max(roll.gang.backoff, MIN_BACKOFF))
            refused = dict.fromkeys(bindings, failure)
        for binding, failure in reversed(refused.items()):
            await self._drop(binding, failure)
        for uid, failure in trial.unplaced.items():
            self._context.fail(attempts[uid], failure)
        if permitted := [binding for binding in bindings if binding not in refused]:
            quorum = Quorum(roll)
            for binding in permitted:
                binding.join(quorum)
                self._launch(binding)

    def _take(self, members: list[Member]) -> dict[str, Attempt]:
        taken = ((self._context.queue.take(pod.uid), profile) for pod, profile in members)
        return {pending.pod.uid: Attempt(pending, profile) for pending, profile in taken if pending}

    def _hold(self, attempt: Attempt, reservation: Reservation) -> Binding:
        reservation.assume()
        binding = self._bindings[reservation.pod.uid] = Binding(self._context, attempt, reservation)
        return binding

    async def _drop(self, binding: Binding, failure: Failure) -> None:
        """Undo a reservation that nobody has heard of."""
        await binding.unreserve()
        del self._bindings[binding.pod.uid]
        self._context.cache.forget(binding.pod.uid)
        self._context.fail(binding.attempt, failure)

    def _launch(self, binding: Binding) -> None:
        context, pod = self._context, binding.pod
        nominee = context.cache.nominee(pod.uid)
        if nominee and nominee.node_name == pod.node_name:
            context.cache.nominate(pod, "")  # It takes the room that was held for it: none comes free.
        elif nominee:
            context.intake.nominate(pod, "")
        context.intake.assumed(pod)
        context.spawn(self._bind(binding), f"binding {pod.key}")

    async def _bind(self, binding: Binding) -> None:
        await binding.run()
        del self._bindings[binding.pod.uid]


async def _tell(listener: Callable[[str], Awaitable[object]], message: str) -> None:
    try:
        await listener(message)
    except Exception as error:
        logger.warning("Cannot report on a gang: %s", error)
