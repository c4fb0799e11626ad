"""The scheduling queue: which pending pod is tried next."""

import asyncio
import math
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from typing import Any, Protocol

from kubesched.framework._status import Status
from kubesched.objects import Node, Pod
from kubesched.state._columns import check
from kubesched.state.queue._equivalence import EquivalenceClasses
from kubesched.state.queue._heap import KeyedPriorityQueue
from kubesched.state.queue._hint_runner import HintRunner
from kubesched.state.queue._in_flight import InFlight
from kubesched.state.queue._named_queues import NamedQueues, QueueChoice
from kubesched.state.queue._pending import ClusterEvent, PartialKey, PendingPod, Pool, Wake
from kubesched.state.queue._retry_policy import WOKEN_AT_ONCE, RetryPolicy
from kubesched.state.queue._unschedulable import RegisteredHint, UnschedulableIndex


class Rules(Protocol):
    """What the profiles' plugins say about queueing."""

    def sort_key(self, pending: PendingPod) -> Any: ...
    def gate(self, pending: PendingPod) -> Status | None: ...
    def hints(self, profile: str, plugin: str) -> Sequence[RegisteredHint]: ...
    def entered(self, pool: Pool, cause: str | ClusterEvent) -> None: ...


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
        self.policy = RetryPolicy(clock)
        self.observers: list[Callable[[Pod | None, Pod | None], None]] = []
        """Told of each pod that enters, changes or leaves."""
        self._rules, self._clock = rules, clock
        self._named: NamedQueues | None = None
        self._pods: dict[str, PendingPod] = {}
        self._sizes = dict.fromkeys(Pool, 0)
        self._active: KeyedPriorityQueue[PendingPod] = KeyedPriorityQueue()
        self._waiting, self._classes = UnschedulableIndex(rules.hints), EquivalenceClasses()
        self._hints = HintRunner(self._waiting, self.policy.deferred_wakeups, self._helped, hint_seconds)
        self._in_flight = InFlight()
        self._idle: asyncio.Timeout | None = None

    def __iter__(self) -> Iterator[PendingPod]:
        return iter(self._pods.values())

    def get(self, uid: str) -> PendingPod | None:
        return self._pods.get(uid)

    def size(self, pool: Pool) -> int:
        return self._sizes[pool]

    def class_of(self, pending: PendingPod) -> Hashable:
        """The key of its equivalence class, or None."""
        return self._classes.keys.get(pending)

    def queue_of(self, pod: Pod) -> str:
        """The named queue that a plugin puts the pod in, or the empty string."""
        return self._named.choice.queue_of(PendingPod(pod, 0)) if self._named else ""

    def rejections(self) -> dict[tuple[str, str], int]:
        """How many pods wait on each plugin, by profile and plugin."""
        return dict(self._waiting.counts)

    @property
    def has_work(self) -> bool:
        """Whether `pop` may soon return a pod, with no change in the cluster."""
        return bool(self._active.heap or self.policy.has_work or self._hints.backlog)

    def put(self, pod: Pod) -> PendingPod:
        """Add a pod, or take in its new version."""
        pending = self._pods.get(pod.uid)
        for observer in self.observers:
            observer(pending.pod if pending else None, pod)
        if pending is None:
            pending = self._pods[pod.uid] = PendingPod(pod, self._clock())
            self._admit(pending, "UnschedulablePodAdd", Wake.AFTER_BACKOFF)
            return pending
        old, pending.pod = pending.pod, pod
        if not _matters(old, pod):
            return pending
        if pending.pool in (Pool.IN_FLIGHT, Pool.BACKOFF):
            pending.wake = max(pending.wake, Wake.AFTER_BACKOFF)
        else:
            wake = Wake.NOW if pending.pool is Pool.ACTIVE else Wake.AFTER_BACKOFF
            self._wake(pending, "UnschedulablePodUpdate", wake)
        self._leave_class(pending)  # No other pod can stand for it now.
        return pending

    def remove(self, uid: str) -> None:
        if pending := self._pods.pop(uid, None):
            self._leave(pending)
            self.policy.forget(pending)
            self._leave_class(pending, Wake.RATE_LIMITED)
            for observer in self.observers:
                observer(pending.pod, None)

    async def pop(self) -> PendingPod:
        """Wait for the next pod to try. There is one consumer."""
        while (pending := self.pop_nowait()) is None:
            due = self._clock() if self._hints.backlog else self.policy.next_due()
            try:
                async with asyncio.timeout_at(due) as self._idle:
                    pending = await self._active.get()
                if not self._named:
                    return self._take(pending)
                self._activate(pending)  # Others may have come with it, and the plugin chooses.
            except TimeoutError:
                pass
            finally:
                self._idle = None
        return pending

    def pop_nowait(self) -> PendingPod | None:
        self.flush()
        if self._named and (pending := self._next_by_queue(self._named)):
            return self._take(pending)
        if pending := self.policy.next_retry(self._active.heap):
            if pending.pool is Pool.BACKOFF:
                self._rules.entered(Pool.ACTIVE, "PopFromBackoffQ")
            return self._take(pending)
        return self._take(self._active.get_nowait()) if self._active.heap else None

    def take(self, uid: str) -> PendingPod | None:
        """Put a pod in flight out of turn, unless it is gated or in flight already."""
        pending = self._pods.get(uid)
        return self._take(pending) if pending and pending.pool not in (Pool.GATED, Pool.IN_FLIGHT) else None

    def flush(self) -> None:
        """Run the hints that are outstanding, and move on the pods whose time has come."""
        self._hints.resume()
        for pending, cause in self.policy.due():
            if pending.pool is Pool.BACKOFF:
                self._leave(pending)
                self._enter(pending, Pool.ACTIVE, cause)
            else:
                self._wake(pending, cause, Wake.RATE_LIMITED)

    def retry(
        self,
        pending: PendingPod,
        rejected_by: Collection[str],
        pending_on: Collection[str] = (),
        *,
        backoff: float = 0.0,
        woken: bool = False,
        equivalence_key: Hashable = None,
    ) -> None:
        """Take back a pod that was rejected by these plugins or, with none, failed on an error.

        With `backoff` it waits at least that long, even if the scheduler is idle. With `woken` it does not
        wait for a change. Of the pods that fail with one `equivalence_key`, only the first is retried.
        """
        if pending not in self._in_flight.pods:
            return
        pending.rejected_by, pending.pending_on = rejected_by, pending_on
        pending.own_hints = equivalence_key.plugin if isinstance(equivalence_key, PartialKey) else ""
        self.policy.failed(pending, backoff)
        wake = pending.wake
        if wake < Wake.AFTER_BACKOFF:
            wake = Wake.AFTER_BACKOFF if woken or not rejected_by else self._missed(pending)
        self._leave(pending)
        if equivalence_key != self._classes.keys.get(pending):
            self._leave_class(pending)
            if equivalence_key is not None and not wake:
                self._classes.join(pending, equivalence_key)
                if self._named:
                    self._named.join_class(pending, equivalence_key, self._rules.sort_key(pending))
        if wake:
            self._admit(pending, "ScheduleAttemptFailure", wake)
        else:
            self._enter(pending, Pool.UNSCHEDULABLE, "ScheduleAttemptFailure")

    def activate(self, uid: str) -> None:
        pending = self._pods.get(uid)
        if pending and pending.pool is Pool.IN_FLIGHT:
            pending.wake = Wake.NOW
        elif pending and not _is_active(pending):
            self._wake(pending, "ForceActivate", Wake.NOW)
            if pending.pool is Pool.ACTIVE:  # It is tried in full, whatever turned it down last.
                pending.rejected_by = ()

    def ask_gate_again(self, uid: str) -> None:
        pending = self._pods.get(uid)
        if pending and pending.pool is Pool.GATED:
            self._wake(pending, "PreEnqueue", max(pending.wake, Wake.AFTER_BACKOFF))

    def wake_rejected_by(self, plugin: str) -> None:
        for pending in self._waiting.listening_for(plugin):
            if pending in self._waiting and not self._classes.is_represented(pending):
                self._wake(pending, "ForceActivate", Wake.RATE_LIMITED)

    def choose_with(self, choice: QueueChoice | None) -> None:
        """Have a plugin choose among named queues, or none. Follow it with `retry_all`."""
        self._named = choice and NamedQueues(choice)
        self.policy.keeps_order = choice is not None

    def retry_all(self) -> None:
        """The rules have changed: sort and gate every pod anew, and try it again."""
        self._classes.clear()
        queued = [pending for pending in self._pods.values() if pending.pool is not Pool.IN_FLIGHT]
        for pending in queued:  # All leave first, since old and new sort keys may not be comparable.
            self._leave(pending)
        for pending in queued:
            self._admit(pending, "ForceActivate", Wake.NOW)
        for pending in self._in_flight.pods:
            pending.wake = Wake.NOW

    async def sort_again(self) -> None:
        """Ask anew for the sort keys of the pods that are ready to be tried."""
        for number, pending in enumerate(list(self._active.heap), 1):
            uid = pending.pod.uid
            if self._pods.get(uid) is pending and _is_active(pending):
                self._active.heap.push(uid, rank := self._rules.sort_key(pending), pending)
                if self._named:
                    self._named.discard(pending)
                    self._named.add(pending, rank, rate_limited=False)
            if not number % 1000:
                await asyncio.sleep(0)

    def placed(self, pending: PendingPod) -> None:
        """A node has been found for a pod in flight, so there may be one for the pods like it."""
        self._leave_class(pending, Wake.RATE_LIMITED if self._named else Wake.AFTER_BACKOFF)

    def notify(self, event: ClusterEvent) -> None:
        """Wake the pods that the event could help."""
        self._in_flight.record(event)
        if self._waiting.counts:
            self._hints.add(event)
        if self._hints.backlog:
            self._interrupt_pop()

    def validate(self) -> None:
        """Recompute every index from the pods, and raise AssertionError where one differs."""
        pods = self._pods.values()
        check(self._sizes == {pool: sum(each.pool is pool for each in pods) for pool in Pool}, "pool sizes")
        self._in_flight.validate(pods)
        self._active.heap.validate()
        check(set(self._active.heap) == set(filter(_is_active, pods)), "active pods")
        self.policy.validate({*pods} - {*self._in_flight.pods, *self._active.heap})
        if self._named:
            check(
                self._named.all.names.keys() == {each for each in pods if each.pool is Pool.ACTIVE}, "names"
            )
        self._classes.validate(pods)
        waiting = {each for each in pods if each.pool in (Pool.UNSCHEDULABLE, Pool.GATED)}
        self._waiting.validate(waiting, {each for each in waiting if not self._classes.is_represented(each)})

    def _helped(self, event: ClusterEvent, pods: dict[PendingPod, bool]) -> None:
        # Nodes and pods change all the time, and what the change wakes usually fails again.
        common = event.kind in (Node, Pod)
        for pending, urgent in pods.items():
            if urgent or not common:
                self._wake(pending, event, Wake.NOW if urgent else Wake.AFTER_BACKOFF)
            elif len(pods) > WOKEN_AT_ONCE and self.policy.defer(pending, event):
                self._interrupt_pop()
            else:
                self._wake(pending, event, Wake.RATE_LIMITED)

    def _next_by_queue(self, named: NamedQueues) -> PendingPod | None:
        chosen = {self._give_way_in_class(each, named) for each in list(named.newly_active)}
        named.newly_active.clear()
        while head := named.next(rate_limited_too=self.policy.allows_rate_limited):
            first = head if head in chosen else self._give_way_in_class(head, named)
            if first.pool is Pool.ACTIVE:
                return first
        return None

    def _give_way_in_class(self, pending: PendingPod, named: NamedQueues) -> PendingPod:
        """Wake the pod of its class that is first in line now, in its place."""
        key = None if pending.wake is Wake.NOW else self._classes.keys.get(pending)
        if key is None or (first := named.first_of_class(key) or pending) is pending:
            return pending
        self._leave(pending)
        self._classes.promote(first)
        self._enter(pending, Pool.UNSCHEDULABLE, "CohortAdvanced")
        self._wake(first, "CohortAdvanced", Wake.RATE_LIMITED)
        return first

    def _drop_from_class(self, pending: PendingPod) -> PendingPod | None:
        if self._named and pending in self._classes.keys:
            self._named.leave_class(pending, self._classes.keys[pending])
        return self._classes.leave(pending)

    def _take(self, pending: PendingPod) -> PendingPod:
        self._leave(pending)
        pending.pool = Pool.IN_FLIGHT
        self._in_flight.add(pending)
        self._sizes[Pool.IN_FLIGHT] += 1
        if pending.wake is not Wake.RATE_LIMITED:  # That stays, so that a failure counts against the limit.
            pending.wake = Wake.NONE
        self.policy.tried(pending)
        return pending

    def _missed(self, pending: PendingPod) -> Wake:
        """How the events that arrived while the pod was in flight wake it."""
        if (events := self._in_flight.missed_by(pending)) is None:
            return Wake.AFTER_BACKOFF
        for plugin in sorted(pending.rejected_by, key=lambda name: name not in pending.pending_on):
            for hint in self._rules.hints(pending.pod.spec.scheduler_name, plugin):
                if self._hints.any_helps(pending, hint, events):
                    return Wake.NOW if plugin in pending.pending_on else Wake.AFTER_BACKOFF
        return Wake.NONE

    def _wake(self, pending: PendingPod, cause: str | ClusterEvent, wake: Wake) -> None:
        self._leave(pending)
        self._admit(pending, cause, max(wake, Wake.AFTER_BACKOFF) if pending.pool is Pool.GATED else wake)

    def _leave_class(self, pending: PendingPod, wake: Wake = Wake.AFTER_BACKOFF) -> None:
        """A gated pod cannot represent its class, so this goes on until one passes PreEnqueue."""
        while representative := self._drop_from_class(pending):
            self._leave(representative)
            self._pre_enqueue(representative, "CohortAdvanced", wake)
            if representative.pool is not Pool.GATED:
                return
            pending = representative

    def _admit(self, pending: PendingPod, cause: str | ClusterEvent, wake: Wake) -> None:
        self._pre_enqueue(pending, cause, wake)
        if pending.pool is Pool.GATED:
            self._leave_class(pending)

    def _pre_enqueue(self, pending: PendingPod, cause: str | ClusterEvent, wake: Wake) -> None:
        pending.gate = self._rules.gate(pending)
        nominated = pending.pod.status.nominated_node_name  # Room is held for it, so it is not rate-limited.
        pending.wake = max(wake, Wake.AFTER_BACKOFF) if nominated else wake
        self._enter(pending, Pool.GATED if pending.gate else self.policy.pool_for(pending), cause)

    def _enter(self, pending: PendingPod, pool: Pool, cause: str | ClusterEvent) -> None:
        pending.pool = pool
        self._sizes[pool] += 1
        self._rules.entered(pool, cause)
        if self._named and pool is Pool.ACTIVE:
            self._named.add(pending, self._rules.sort_key(pending), rate_limited=not _is_active(pending))
        if _is_active(pending):
            self._activate(pending)
            return
        self.policy.add(pending, self._rules.sort_key)
        if pool in (Pool.UNSCHEDULABLE, Pool.GATED):
            self._waiting.add(pending, listening=not self._classes.is_represented(pending))
        self._interrupt_pop()

    def _activate(self, pending: PendingPod) -> None:
        self._active.put_nowait((pending.pod.metadata.uid, self._rules.sort_key(pending), pending))

    def _leave(self, pending: PendingPod) -> None:
        self._sizes[pending.pool] -= 1
        if self._named:
            self._named.discard(pending)
        if _is_active(pending):
            self._active.heap.discard(pending.pod.metadata.uid)
        elif pending.pool is Pool.IN_FLIGHT:
            self._in_flight.remove(pending)
        else:
            self.policy.discard(pending)
            if pending in self._waiting:
                self._waiting.remove(pending)
            if self._classes.is_represented(pending):
                self._drop_from_class(pending)

    def _interrupt_pop(self) -> None:
        """What `pop` waits for has changed."""
        if self._idle and not self._idle.expired():
            self._idle.reschedule(self._clock())


def _is_active(pending: PendingPod) -> bool:
    """Whether it is in the priority queue. The retry policy holds the active pods that are rate-limited."""
    return pending.pool is Pool.ACTIVE and pending.wake is not Wake.RATE_LIMITED


def _matters(old: Pod, new: Pod) -> bool:
    """Whether a pending pod changed in more than the status that a scheduler writes."""
    return (
        old.spec != new.spec
        or old.metadata.generation != new.metadata.generation
        or old.labels != new.labels
        or old.annotations != new.annotations
        or old.status.resource_claim_statuses != new.status.resource_claim_statuses
    )
