"""When a pod that has failed is tried again."""

import math
from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import Any, NamedTuple

from kubesched.config._constants import MAX_UNSCHEDULABLE_SECONDS
from kubesched.state._columns import check
from kubesched.state.queue._heap import KeyedHeap
from kubesched.state.queue._pending import ClusterEvent, PendingPod, Pool, Wake

WOKEN_AT_ONCE = 32
_FAILURES_A_SECOND = 25
_BURST = 50
_BUSY_SECONDS = 1.0
_TICK = 1e-6  # Event loops round their timers. One that fired early would be set again and again.


class _Backoff(NamedTuple):
    until: float
    strict: bool
    """An idle scheduler does not cut it short."""


class RetryLimiter:
    """Keeps retries from crowding out new pods.

    Backoff alone lets ten thousand waiting pods make a thousand attempts a second. So while new pods arrive,
    rate-limited retries may fail only 25 times a second. Those of a higher priority are exempt.
    """

    def __init__(self) -> None:
        self._refilled_at = -math.inf  # When the failures so far will have been made up for.
        self._busy_until = -math.inf
        self._priority = 0

    def new_pod_tried(self, pending: PendingPod, now: float) -> None:
        self._busy_until, self._priority = now + _BUSY_SECONDS, pending.pod.spec.priority

    def retry_failed(self, now: float) -> None:
        if now < self._busy_until:
            self._refilled_at = max(self._refilled_at, now) + 1 / _FAILURES_A_SECOND

    def applies_to(self, pending: PendingPod) -> bool:
        return pending.pod.spec.priority <= self._priority

    def due(self, pending: PendingPod) -> float:
        """From when the pod may be tried."""
        if pending.wake is Wake.RATE_LIMITED and self.applies_to(pending):
            return min(self._busy_until, self._refilled_at - _BURST / _FAILURES_A_SECOND)
        return -math.inf


class RetryPolicy:
    """Holds every pod that waits for time to pass: a backoff, the unschedulable timeout or the rate limit."""

    def __init__(self, clock: Callable[[], float]) -> None:
        self.backoff: tuple[float, float] = (1, 10)
        """The first and the longest, in seconds."""
        self.max_unschedulable = MAX_UNSCHEDULABLE_SECONDS
        """After how many seconds a pod is retried even though no event has helped it."""
        self.times_out: Callable[[Collection[str]], bool] = lambda _: True
        """Whether that applies to a pod that waits for these plugins."""
        self.keeps_order = False
        """Whether rate-limited retries skip their backoff, so that no later pod takes the room meanwhile."""
        self.deferred_wakeups: dict[PendingPod, ClusterEvent] = {}
        """Pods that an event has helped. Waking thousands at once would stall the event loop."""
        self._clock, self._limiter = clock, RetryLimiter()
        self._backoffs: dict[PendingPod, _Backoff] = {}
        self._rate_limited: KeyedHeap[PendingPod] = KeyedHeap()  # In queue order; the others by time.
        self._backing_off: KeyedHeap[PendingPod] = KeyedHeap()
        self._backing_off_strictly: KeyedHeap[PendingPod] = KeyedHeap()
        self._unschedulable: KeyedHeap[PendingPod] = KeyedHeap()

    @property
    def has_work(self) -> bool:
        """Whether an idle scheduler has a pod to retry, at most after a pause for the rate limit."""
        return bool(self._rate_limited or self._backing_off or self.deferred_wakeups)

    def tried(self, pending: PendingPod) -> None:
        pending.attempts += 1
        if pending.first_attempt is None:
            pending.first_attempt = self._clock()
            self._limiter.new_pod_tried(pending, pending.first_attempt)

    def failed(self, pending: PendingPod, min_backoff: float) -> None:
        now = pending.timestamp = self._clock()
        pending.flushed = False
        pending.rejections += bool(pending.rejected_by)
        pending.errors = 0 if pending.rejected_by else pending.errors + 1
        first, longest = self.backoff
        seconds = min(first * (1 << min((pending.errors or pending.rejections) - 1, 32)), longest)
        # Backoff keeps failing pods from crowding out others. After an error it also limits retry load.
        strict = max(min_backoff, seconds if pending.errors else 0)
        self._backoffs[pending] = _Backoff(now + (strict or seconds), strict > 0)
        if pending.wake is Wake.RATE_LIMITED:
            self._limiter.retry_failed(now)

    def forget(self, pending: PendingPod) -> None:
        self._backoffs.pop(pending, None)

    def pool_for(self, pending: PendingPod) -> Pool:
        """Where a pod goes that has been woken."""
        backoff = None if pending.wake is Wake.NOW else self._backoffs.get(pending)
        if backoff and self.keeps_order and pending.wake is Wake.RATE_LIMITED and not backoff.strict:
            return Pool.ACTIVE
        return Pool.BACKOFF if backoff and backoff.until > self._clock() else Pool.ACTIVE

    def add(self, pending: PendingPod, sort_key: Callable[[PendingPod], Any]) -> None:
        if pending.pool is Pool.ACTIVE:
            rank = sort_key(pending)
        elif pending.pool is Pool.BACKOFF:
            rank = self._backoffs[pending].until
        else:
            plugins = (pending.gate.plugin,) if pending.gate else pending.rejected_by
            rank = self._clock() + self.max_unschedulable if self.times_out(plugins) else math.inf
        self._heap_of(pending).push(pending.pod.metadata.uid, rank, pending)

    def discard(self, pending: PendingPod) -> None:
        self._heap_of(pending).discard(pending.pod.metadata.uid)
        self.deferred_wakeups.pop(pending, None)

    def defer(self, pending: PendingPod, event: ClusterEvent) -> bool:
        """Wake the pod later, unless its priority says that it must not wait."""
        if deferred := pending.pool is Pool.UNSCHEDULABLE and self._limiter.applies_to(pending):
            self.deferred_wakeups.setdefault(pending, event)
        return deferred

    def due(self) -> Iterator[tuple[PendingPod, str | ClusterEvent]]:
        """The pods whose time has come, each with the cause. Move each one before taking the next."""
        now = self._clock()
        if self.deferred_wakeups:
            yield from list(islice(self.deferred_wakeups.items(), WOKEN_AT_ONCE))
        for heap in (self._unschedulable, self._backing_off, self._backing_off_strictly):
            while heap and heap.first_rank() <= now:
                heap.first().flushed |= heap.first().pool is Pool.UNSCHEDULABLE
                yield (
                    heap.first(),
                    "UnschedulableTimeout" if heap is self._unschedulable else "BackoffComplete",
                )

    def next_due(self) -> float | None:
        if self.deferred_wakeups:
            return self._clock()
        timed = self._unschedulable, self._backing_off, self._backing_off_strictly
        due = [heap.first_rank() for heap in timed if heap]
        due += [self._limiter.due(heap.first()) for heap in (self._rate_limited, self._backing_off) if heap]
        return min(due) + _TICK if due and min(due) < math.inf else None

    @property
    def allows_rate_limited(self) -> bool:
        return self._may_go(self._rate_limited)

    def next_retry(self, active: KeyedHeap[PendingPod]) -> PendingPod | None:
        """The pod to try now instead of the first `active` one. With none of those, backoff is cut short."""
        limited = self._rate_limited
        if self._may_go(limited) and (not active or limited.first_rank() <= active.first_rank()):
            return limited.first()
        return self._backing_off.first() if not active and self._may_go(self._backing_off) else None

    def validate(self, held: Collection[PendingPod]) -> None:
        for heap in (self._rate_limited, self._backing_off, self._backing_off_strictly, self._unschedulable):
            heap.validate()
            check(set(heap) == {each for each in held if self._heap_of(each) is heap}, "pool members")
        check(self.deferred_wakeups.keys() <= set(self._unschedulable), "deferred wake-ups")

    def _may_go(self, heap: KeyedHeap[PendingPod]) -> bool:
        # A pod whose wake-up is deferred may come earlier in queue order.
        if not heap or (self.deferred_wakeups and self._limiter.applies_to(heap.first())):
            return False
        return self._limiter.due(heap.first()) <= self._clock()

    def _heap_of(self, pending: PendingPod) -> KeyedHeap[PendingPod]:
        if pending.pool is Pool.BACKOFF:
            return self._backing_off_strictly if self._backoffs[pending].strict else self._backing_off
        return self._rate_limited if pending.pool is Pool.ACTIVE else self._unschedulable
