"""From a chosen node to a bound pod, or back to the queue."""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from kubesched.cluster.writes._client import Client
from kubesched.decision._decide import Decision, Failure
from kubesched.decision._decide_unit import still_holds
from kubesched.decision._decider import Decider
from kubesched.decision.gangs._unit import SchedulingUnit
from kubesched.engine._attempt import Attempt
from kubesched.engine._tasks import Tasks
from kubesched.engine._throttle import BindingThrottle
from kubesched.engine.binding._cycle import BindingCycle, dropped_out
from kubesched.engine.binding._gang_barrier import GangBarrier, backoff_of
from kubesched.engine.binding._permit import Waiting
from kubesched.engine.binding._reservation import Reservation
from kubesched.engine.events._handlers import EventHandlers
from kubesched.engine.failure._handler import FailureHandler
from kubesched.engine.failure._reporter import Reporter
from kubesched.objects import Pod
from kubesched.runtime._supervisor import stop
from kubesched.state.queue._pending import ANY_PLUGIN


@dataclass(frozen=True)
class Binder:
    """A failure at any step runs Unreserve and frees the room.

    In the scheduling cycle, `start`:  assume ─> Reserve ─> Permit
    In a task for each pod, `_bind`:   PreBindPreFlight ─> wait in Permit ─> PreBind ─> Bind ─> PostBind
    """

    _decider: Decider
    _client: Client
    _tasks: Tasks
    _throttle: BindingThrottle
    _handlers: EventHandlers
    _failures: FailureHandler
    _reporter: Reporter
    waiting: dict[str, Waiting] = field(default_factory=dict)
    """The pods that wait in Permit, by UID."""
    cycles: dict[str, BindingCycle] = field(default_factory=dict)

    async def start(self, chosen: Mapping[Attempt, Decision], unit: SchedulingUnit) -> None:
        """Start binding these pods. No member of a gang goes on unless enough pass Reserve and Permit."""
        group, refused = unit.together, dict[Attempt, Failure]()

        def too_few() -> bool:
            return (
                bool(refused)
                and unit.quorum.missing(it.pod for each, it in chosen.items() if each not in refused) > 0
            )

        cycles = await self._reserve(chosen, refused, too_few)
        for cycle in cycles:
            if not too_few() and (failure := await self._permit(cycle)):
                refused[cycle.attempt] = failure
        if group and too_few():
            culprit, cause = next(iter(refused.items()))
            message = f"{group.gang.name}: {dropped_out(culprit.pending.pod, cause)}"
            refused = dict.fromkeys(
                chosen, dataclasses.replace(cause, message=message, backoff=backoff_of(group))
            )
        for cycle in reversed(cycles) if refused else ():
            if cycle.attempt in refused:
                await self._undo(cycle)
        for attempt, failure in refused.items():
            self._failures.fail(attempt, failure)
        barrier = GangBarrier(group) if group and not too_few() else None
        for cycle in cycles:
            if cycle.attempt not in refused:
                self._launch(cycle, barrier)

    def abandon(self, uid: str) -> None:
        """Stop the binding cycle of a pod that has left the queue."""
        if cycle := self.cycles.get(uid):
            cycle.abandon()

    def send_back(self, victim: Pod) -> bool:
        """Return a victim of preemption to the queue. False if it is too far along, and must be deleted."""
        cycle = self.cycles.get(victim.uid)
        return cycle is not None and victim.uid in self._decider.cache.assumed and cycle.preempt()

    def release_waiting(self) -> None:
        for waiting in list(self.waiting.values()):
            waiting.reject(ANY_PLUGIN, "the scheduler is shutting down")

    async def unreserve_all(self, grace: float) -> None:
        """Call it once the binding tasks have ended. It waits for the hooks' timeouts plus `grace`."""
        cycles = [cycle for cycle in self.cycles.values() if not cycle.bound]
        for cycle in cycles:
            cycle.abandon()
        if unreserving := [cycle.unreserve() for cycle in cycles]:
            hooks = {hook for cycle in cycles for hook in cycle.reservation.profile.unreserve}
            timeouts = sum(hook.timeout or 0 for hook in hooks if hook.is_async)
            await asyncio.wait(unreserving, timeout=timeouts + grace)
            await stop(unreserving)
        self.cycles.clear()

    async def _reserve(
        self, chosen: Mapping[Attempt, Decision], refused: dict[Attempt, Failure], too_few: Callable[[], bool]
    ) -> list[BindingCycle]:
        """The members that have passed Reserve. The others are added to `refused`."""
        cycles: list[BindingCycle] = []
        as_planned = True  # Each member's decision counts on the members before it.
        for attempt, planned in chosen.items():
            if too_few():
                break
            decision = planned
            if not as_planned or (cycles and not await still_holds(self._decider, planned)):
                decision = await self._decider.decide(
                    planned.profile,
                    planned.pod,
                    first_choice=planned.node,
                    within=planned.within,
                    post_filter=(),
                )
                attempt.record.node = decision.node
            if (failure := decision.failure) is None:
                cycle = self._assume(attempt, decision)
                if failure := await cycle.reservation.reserve():
                    await self._undo(cycle)
                else:
                    cycles.append(cycle)
            if failure:
                refused[attempt] = failure
            as_planned &= not failure and decision.node == planned.node
        return cycles

    def _assume(self, attempt: Attempt, decision: Decision) -> BindingCycle:
        assert decision.node
        cache = self._decider.cache
        pod = cache.assume(decision.pod, decision.node)
        cycle = self.cycles[pod.uid] = BindingCycle(
            attempt, Reservation(decision.profile, decision.state, pod), self._reporter
        )
        if nominee := cache.nominee(pod.uid):  # It must not count twice for the members after it.
            cache.nominate(pod, "")
            cycle.nominated_to = nominee.node_name
        return cycle

    async def _permit(self, cycle: BindingCycle) -> Failure | None:
        failure = await cycle.reservation.permit()
        if not failure and (waits := cycle.reservation.waits):
            cycle.waiting = Waiting(cycle.pod, waits, self.waiting, self._reporter.waited_in_permit)
        return failure

    async def _undo(self, cycle: BindingCycle) -> None:
        """Unreserve without emitting a queue event: the queue has not been told of the reservation."""
        await asyncio.wait([cycle.unreserve()])
        del self.cycles[cycle.pod.uid]
        self._decider.cache.forget(cycle.pod.uid)
        self._decider.cache.nominate(cycle.pod, cycle.nominated_to)

    def _launch(self, cycle: BindingCycle, barrier: GangBarrier | None) -> None:
        if barrier:
            cycle.join(barrier)
        self._handlers.assumed(cycle.pod, cycle.nominated_to)
        self._tasks.spawn(self._bind(cycle), f"binding {cycle.pod.key}")

    async def _bind(self, cycle: BindingCycle) -> None:
        attempt, pod, bound_to = cycle.attempt, cycle.pod, ""
        if (failure := await cycle.prepare()) is None:
            with self._throttle.writing():
                failure = await cycle.bind()
                # A binding may have been stored though its reply was lost, so the room is not freed yet.
                bound_to = await cycle.locate(self._client, self._decider.cache) if failure else pod.node_name
        if bound_to:
            self._decider.queue.remove(pod.uid)
        if failure is None or bound_to == pod.node_name:
            cycle.bound, attempt.record.result = True, "bound"
            self._reporter.bound(attempt.profile.name, attempt.pending, bound_to, attempt.seconds)
            await cycle.reservation.post_bind()
        else:
            await asyncio.wait([cycle.unreserve()])
            self._decider.lock.apply(self._handlers.release, pod.uid, bound_to)
            self._failures.fail(attempt, failure)
        del self.cycles[pod.uid]
