"""The scheduling queue: which pending pod is tried next, and when a failed one is tried again."""

import asyncio
import math
from collections import deque
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from itertools import islice
from typing import Any, Protocol

from kubesched.framework._status import Status
from kubesched.objects import Node, Pod
from kubesched.state._columns import check
from kubesched.state.queue._equivalence import Cohorts
from kubesched.state.queue._heap import KeyedHeap, KeyedPriorityQueue
from kubesched.state.queue._hint_runner import HintRunner
from kubesched.state.queue._pending import Event, PendingPod, Pool
from kubesched.state.queue._retry_limiter import LongShots
from kubesched.state.queue._unschedulable import Alarm, Sleepers

MAX_UNSCHEDULABLE_SECONDS = 300.0
_EVENT_LOG = 4096
_WOKEN_AT_ONCE = 32
_TICK = 1e-6  # Event loops round their timers. One that fired early would be set again and again.


class Rules(Protocol):
    """What the profiles' plugins say about queueing."""

    def sort_key(self, pending: PendingPod) -> Any: ...
    def gate(self, pending: PendingPod) -> Status | None: ...
    def alarms(self, profile: str, plugin: str) -> Sequence[Alarm]: ...
    def entered(self, pool: Pool, cause: str | Event) -> None: ...


class SchedulingQueue:
    """Every pending pod is in exactly one pool.

        put ──> GATED <──> ACTIVE ── pop ──> IN_FLIGHT ── remove ──> gone
                  ^          ^                   │ retry
                  │       BACKOFF <──────────────┤ on an error, or a helpful event while in flight
                  └──────────┴── UNSCHEDULABLE <─┘ until a helpful event, or five minutes

    PreEnqueue is asked on every way into ACTIVE or BACKOFF from outside the two.
    """

    def __init__(self, rules: Rules, clock: Callable[[], float], hint_seconds: float = math.inf) -> None:
        """`hint_seconds` is how long hints may run between two attempts."""
        self._rules, self._clock = rules, clock
        self.backoff: tuple[float, float] = (1, 10)
        """The first and the longest, in seconds."""
        self.max_unschedulable = MAX_UNSCHEDULABLE_SECONDS
        """After how many seconds a pod is retried even though no event has helped it."""
        self._pods: dict[str, PendingPod] = {}
        self._sizes = dict.fromkeys(Pool, 0)
        self._active: KeyedPriorityQueue[PendingPod] = KeyedPriorityQueue()
        self._retries: KeyedHeap[PendingPod] = KeyedHeap()  # Active too, but long shots.
        # The next three are ranked by when their pods are due.
        self._backoff: KeyedHeap[PendingPod] = KeyedHeap()
        self._strict_backoff: KeyedHeap[PendingPod] = KeyedHeap()  # Never cut short.
        self._parked: KeyedHeap[PendingPod] = KeyedHeap()
        self._sleepers, self._cohorts, self._long_shots = Sleepers(rules.alarms), Cohorts(), LongShots()
        self._stirred: dict[
            PendingPod, Event
        ] = {}  # Still parked: waking thousands at once would stall the loop.
        self._hints = HintRunner(self._sleepers, self._stirred, self._helped, hint_seconds)
        self._events: deque[Event] = deque(maxlen=_EVENT_LOG)  # Kept only while pods are in flight.
        self._event_count = 0
        self._idle: asyncio.Timeout | None = None

    def __iter__(self) -> Iterator[PendingPod]:
        return iter(self._pods.values())

    def get(self, uid: str) -> PendingPod | None:
        return self._pods.get(uid)

    def size(self, pool: Pool) -> int:
        return self._sizes[pool]

    def rejections(self) -> dict[tuple[str, str], int]:
        """How many pods wait on each plugin, by profile and plugin."""
        return dict(self._sleepers.counts)

    @property
    def has_work(self) -> bool:
        """Whether `pop` has a pod to return, now or after a pause between long shots."""
        return bool(
            self._active.heap or self._retries or self._backoff or self._stirred or self._hints.backlog
        )

    def put(self, pod: Pod) -> PendingPod:
        """Add a pod, or take in its new version."""
        pending = self._pods.get(pod.uid)
        if pending is None:
            pending = self._pods[pod.uid] = PendingPod(pod, self._clock())
            self._admit(pending, "UnschedulablePodAdd")
            return pending
        old, pending.pod = pending.pod, pod
        if not _matters(old, pod):
            return pending
        if pending.pool is Pool.IN_FLIGHT:
            pending._woken = pending._woken or Pool.BACKOFF
        elif pending.pool is Pool.BACKOFF:
            pending._long_shot = False
        else:
            self._wake(pending, "UnschedulablePodUpdate", skip_backoff=pending.pool is Pool.ACTIVE)
        return pending

    def remove(self, uid: str) -> None:
        if pending := self._pods.pop(uid, None):
            self._leave(pending)
            self._hand_over(pending, long_shot=True)

    async def pop(self) -> PendingPod:
        """Wait for the next pod to try. There is one consumer."""
        while (pending := self.pop_nowait()) is None:
            due = [heap.first_rank() for heap in (self._backoff, self._strict_backoff, self._parked) if heap]
            due += [self._long_shots.due(heap.first()) for heap in (self._retries, self._backoff) if heap]
            due = [each + _TICK for each in due]
            due = [self._clock()] if self._stirred or self._hints.backlog else due
            try:
                async with asyncio.timeout_at(min(due, default=None)) as self._idle:
                    return self._launch(await self._active.get())
            except TimeoutError:
                pass
            finally:
                self._idle = None
        return pending

    def pop_nowait(self) -> PendingPod | None:
        self.flush()
        active, retries = self._active.heap, self._retries
        if self._is_due(retries) and (not active or retries.first_rank() <= active.first_rank()):
            return self._launch(retries.pop())
        if active:
            return self._launch(self._active.get_nowait())
        # Backoff keeps failing pods from crowding out others, so an idle scheduler has no use for it.
        # After an error it also spares whatever broke.
        if not self._is_due(self._backoff):
            return None
        self._rules.entered(Pool.ACTIVE, "PopFromBackoffQ")
        return self._launch(self._backoff.pop())

    def take(self, uid: str) -> PendingPod | None:
        """Put a pod in flight out of turn, unless it is gated or in flight already."""
        pending = self._pods.get(uid)
        return self._launch(pending) if pending and pending.pool not in (Pool.GATED, Pool.IN_FLIGHT) else None

    def flush(self) -> None:
        """Move on the pods whose time has come."""
        self._hints.resume()
        now = self._clock()
        if self._stirred:
            for pending, event in list(islice(self._stirred.items(), _WOKEN_AT_ONCE)):
                self._wake(pending, event, long_shot=True)
        while self._parked and self._parked.first_rank() <= now:
            self._wake(self._parked.pop(), "UnschedulableTimeout", long_shot=True)
        for heap in (self._backoff, self._strict_backoff):
            while heap and heap.first_rank() <= now:
                pending = heap.pop()
                self._leave(pending)
                self._enter(pending, Pool.ACTIVE, "BackoffComplete")

    def retry(
        self,
        pending: PendingPod,
        rejected_by: Collection[str],
        pending_on: Collection[str] = (),
        *,
        backoff: float = 0.0,
        woken: bool = False,
        likeness: Hashable = None,
    ) -> None:
        """Take back a pod that was rejected by these plugins or, with none, failed on an error.

        With `backoff` it rests at least that long, even if the scheduler is idle. With `woken` it does not
        wait for a change. Pods that fail with equal `likeness` wait as a cohort.
        """
        if self._pods.get(pending.pod.uid) is not pending or pending.pool is not Pool.IN_FLIGHT:
            return
        pending.timestamp, pending._hold = self._clock(), backoff
        pending.rejected_by, pending.pending_on = rejected_by, pending_on
        pending.rejections += bool(rejected_by)
        pending.errors = 0 if rejected_by else pending.errors + 1
        bound_for = pending._woken or (Pool.BACKOFF if woken or not rejected_by else self._missed(pending))
        self._leave(pending)
        if pending._long_shot:
            self._long_shots.missed(pending.timestamp)
        if likeness != pending._likeness:
            self._hand_over(pending)
            if likeness is not None and not bound_for:
                self._cohorts.join(pending, likeness)
        if bound_for:
            self._admit(pending, "ScheduleAttemptFailure", skip_backoff=bound_for is Pool.ACTIVE)
        else:
            self._enter(pending, Pool.UNSCHEDULABLE, "ScheduleAttemptFailure")

    def activate(self, uid: str) -> None:
        pending = self._pods.get(uid)
        if pending and pending.pool is Pool.IN_FLIGHT:
            pending._woken = Pool.ACTIVE
        elif pending and (pending.pool is not Pool.ACTIVE or pending._long_shot):
            self._wake(pending, "ForceActivate", skip_backoff=True)

    def ask_gate_again(self, uid: str) -> None:
        pending = self._pods.get(uid)
        if pending and pending.pool is Pool.GATED:
            self._wake(pending, "PreEnqueue", skip_backoff=pending._urgent)

    def retry_all(self) -> None:
        """The rules have changed: sort and gate every pod anew, and try it again."""
        self._cohorts.disband()
        resting = [pending for pending in self._pods.values() if pending.pool is not Pool.IN_FLIGHT]
        for pending in resting:
            self._leave(pending)
        for pending in self._pods.values():
            if pending.pool is Pool.IN_FLIGHT:
                pending._woken = Pool.ACTIVE
            else:
                self._admit(pending, "ForceActivate", skip_backoff=True)

    def placed(self, pending: PendingPod) -> None:
        """A node has been found for a pod in flight, so there may be one for the pods like it."""
        self._hand_over(pending)

    def notify(self, event: Event) -> None:
        """Wake the pods that the event could help."""
        if self._sizes[Pool.IN_FLIGHT]:
            self._events.append(event)
            self._event_count += 1
        if self._parked:
            self._hints.add(event)
        if self._hints.backlog:
            self._rouse_consumer()

    def _helped(self, event: Event, woken: dict[PendingPod, bool]) -> None:
        long_shot = event.kind in (Node, Pod)
        crowd = long_shot and len(woken) > _WOKEN_AT_ONCE
        for pending, urgent in woken.items():
            if (
                crowd
                and not urgent
                and pending.pool is Pool.UNSCHEDULABLE
                and self._long_shots.yields(pending)
            ):
                self._stirred.setdefault(pending, event)
            else:
                self._wake(pending, event, skip_backoff=urgent, long_shot=long_shot)
        if crowd:
            self._rouse_consumer()

    def validate(self) -> None:
        """Recompute every index from the pods, and raise AssertionError where one differs."""
        pods = self._pods.values()
        check(self._sizes == {pool: sum(each.pool is pool for each in pods) for pool in Pool}, "pool sizes")
        for heap in (self._active.heap, self._retries, self._backoff, self._strict_backoff, self._parked):
            heap.validate()
            check(set(heap) == {each for each in pods if self._heap_of(each) is heap}, "pool members")
        self._cohorts.validate(pods)
        sleeping = set(self._parked)
        check(self._stirred.keys() <= sleeping, "stirred pods")
        self._sleepers.validate(sleeping, {each for each in sleeping if not self._cohorts.follows(each)})
        check(self._sizes[Pool.IN_FLIGHT] or not self._events, "event log")

    def _is_due(self, heap: KeyedHeap[PendingPod]) -> bool:
        if not heap or (self._stirred and self._long_shots.yields(heap.first())):  # One of them may go first.
            return False
        return self._long_shots.due(heap.first()) <= self._clock()

    def _launch(self, pending: PendingPod) -> PendingPod:
        self._leave(pending)
        pending.pool, pending._woken, pending._events_seen = Pool.IN_FLIGHT, None, self._event_count
        self._sizes[Pool.IN_FLIGHT] += 1
        pending.attempts += 1
        now = self._clock()
        if pending.first_attempt is None:
            pending.first_attempt = now
            self._long_shots.other_launched(pending, now)
        return pending

    def _missed(self, pending: PendingPod) -> Pool | None:
        """Where the events that arrived during the pod's flight send it, if anywhere."""
        missed = self._event_count - pending._events_seen
        if missed > len(self._events):
            return Pool.BACKOFF
        pod, events = pending.pod, list(islice(reversed(self._events), missed))
        for plugin in sorted(pending.rejected_by, key=lambda name: name not in pending.pending_on):
            for alarm in self._rules.alarms(pod.spec.scheduler_name, plugin):
                if self._hints.any_helps(pending, alarm, events):
                    return Pool.ACTIVE if plugin in pending.pending_on else Pool.BACKOFF
        return None

    def _wake(
        self, pending: PendingPod, cause: str | Event, *, skip_backoff: bool = False, long_shot: bool = False
    ) -> None:
        long_shot = long_shot and not skip_backoff and pending.pool is Pool.UNSCHEDULABLE
        self._leave(pending)
        self._admit(pending, cause, skip_backoff=skip_backoff, long_shot=long_shot)

    def _hand_over(self, pending: PendingPod, *, long_shot: bool = False) -> None:
        """A gated pod cannot scout, and a whole cohort may be gated: hence a loop, and no recursion."""
        while scout := self._cohorts.leave(pending):
            self._leave(scout)
            self._pass_gate(scout, "CohortAdvanced", skip_backoff=False, long_shot=long_shot)
            if scout.pool is not Pool.GATED:
                return
            pending = scout

    def _admit(
        self, pending: PendingPod, cause: str | Event, *, skip_backoff: bool = False, long_shot: bool = False
    ) -> None:
        self._pass_gate(pending, cause, skip_backoff=skip_backoff, long_shot=long_shot)
        if pending.pool is Pool.GATED:
            self._hand_over(pending)

    def _pass_gate(
        self, pending: PendingPod, cause: str | Event, *, skip_backoff: bool, long_shot: bool
    ) -> None:
        pending.gate = self._rules.gate(pending)
        pending._long_shot = long_shot and not pending.pod.status.nominated_node_name
        if pending.gate:
            pending._urgent = skip_backoff
            self._enter(pending, Pool.GATED, cause)
        elif skip_backoff or self._backoff_ends(pending) <= self._clock():
            self._enter(pending, Pool.ACTIVE, cause)
        else:
            self._enter(pending, Pool.BACKOFF, cause)

    def _enter(self, pending: PendingPod, pool: Pool, cause: str | Event) -> None:
        uid, pending.pool = pending.pod.metadata.uid, pool
        self._sizes[pool] += 1
        self._rules.entered(pool, cause)
        if pool is Pool.ACTIVE and not pending._long_shot:
            self._active.put_nowait((uid, self._rules.sort_key(pending), pending))
            return
        if pool is Pool.ACTIVE:
            self._retries.push(uid, self._rules.sort_key(pending), pending)
        elif pool is Pool.BACKOFF:
            self._backoff_heap(pending).push(uid, self._backoff_ends(pending), pending)
        else:
            self._parked.push(uid, self._clock() + self.max_unschedulable, pending)
            self._sleepers.add(pending, listening=not self._cohorts.follows(pending))
        self._rouse_consumer()

    def _rouse_consumer(self) -> None:
        """What `pop` waits for has changed."""
        if self._idle and not self._idle.expired():
            self._idle.reschedule(self._clock())

    def _leave(self, pending: PendingPod) -> None:
        self._sizes[pending.pool] -= 1
        if (heap := self._heap_of(pending)) is not None:
            heap.discard(pending.pod.metadata.uid)
        elif not self._sizes[Pool.IN_FLIGHT]:
            self._events.clear()
        if heap is self._parked:
            self._sleepers.remove(pending)
            self._stirred.pop(pending, None)
            if self._cohorts.follows(pending):
                self._cohorts.leave(pending)

    def _heap_of(self, pending: PendingPod) -> KeyedHeap[PendingPod] | None:
        if pending.pool is Pool.ACTIVE:
            return self._retries if pending._long_shot else self._active.heap
        if pending.pool is Pool.BACKOFF:
            return self._backoff_heap(pending)
        return None if pending.pool is Pool.IN_FLIGHT else self._parked

    def _backoff_heap(self, pending: PendingPod) -> KeyedHeap[PendingPod]:
        return self._strict_backoff if pending.errors or pending._hold else self._backoff

    def _backoff_ends(self, pending: PendingPod) -> float:
        failures = pending.errors or pending.rejections
        if not failures:
            return pending.timestamp
        first, longest = self.backoff
        return pending.timestamp + max(min(first * (1 << min(failures - 1, 32)), longest), pending._hold)


def _matters(old: Pod, new: Pod) -> bool:
    """Whether a pending pod changed in more than the status that a scheduler writes."""
    return (
        old.spec != new.spec
        or old.metadata.generation != new.metadata.generation
        or old.labels != new.labels
        or old.annotations != new.annotations
        or old.status.resource_claim_statuses != new.status.resource_claim_statuses
    )
