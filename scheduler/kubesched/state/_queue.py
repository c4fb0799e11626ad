"""The scheduling queue: which pending pod is tried next, and when a failed one is tried again."""

import asyncio
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum
from itertools import islice
from typing import Any, NamedTuple, Protocol

from kubesched.framework._events import Change, Hint
from kubesched.framework._status import Status
from kubesched.objects import Object, Pod
from kubesched.state._columns import check
from kubesched.state._heap import KeyedHeap, KeyedPriorityQueue

MAX_UNSCHEDULABLE_SECONDS = 300.0
_EVENT_LOG = 4096
ANY_PLUGIN = "*"
"""Stands for the rejecting plugin when there is none, as in a cluster without nodes."""


class Pool(Enum):
    ACTIVE = "active"
    BACKOFF = "backoff"
    UNSCHEDULABLE = "unschedulable"
    GATED = "gated"
    IN_FLIGHT = "in flight"


class Event(NamedTuple):
    kind: type[Object]
    change: Change
    old: Any
    new: Any


@dataclass(slots=True, eq=False)
class PendingPod:
    pod: Pod
    timestamp: float
    pool: Pool = Pool.GATED
    attempts: int = 0
    first_attempt: float | None = None
    rejections: int = 0
    errors: int = 0
    """In a row. Errors back off on their own count."""
    rejected_by: Collection[str] = ()
    pending_on: Collection[str] = ()
    gate: Status | None = None
    awaited_key: Any = None
    """What an async QueueSort plugin last answered."""
    reported: tuple[str, str, str] | None = None
    """The reason, message and nominated node last written to the pod's status."""
    reported_generation: int = 0
    echoes: list[str] = field(default_factory=list)
    """Nominations that we wrote and the watch has yet to show."""
    _events_seen: int = 0
    _hold: float = 0.0
    _urgent: bool = False
    _woken: Pool | None = None


class Rules(Protocol):
    """What the profiles' plugins say about queueing."""

    def sort_key(self, pending: PendingPod) -> Any: ...
    def gate(self, pending: PendingPod) -> Status | None: ...
    def hints(self, profile: str, plugin: str, event: Event) -> Sequence[Hint]: ...
    def entered(self, pool: Pool, cause: str | Event) -> None: ...


class SchedulingQueue:
    """Every pending pod is in exactly one pool.

        put ──> GATED <──> ACTIVE ── pop ──> IN_FLIGHT ── remove ──> gone
                  ^          ^                   │ retry
                  │       BACKOFF <──────────────┤ on an error, or a helpful event while in flight
                  └──────────┴── UNSCHEDULABLE <─┘ until a helpful event, or five minutes

    PreEnqueue is asked on every way into ACTIVE or BACKOFF from outside the two.
    """

    def __init__(self, rules: Rules, clock: Callable[[], float]) -> None:
        self._rules, self._clock = rules, clock
        self.backoff: tuple[float, float] = (1, 10)
        """The first and the longest, in seconds."""
        self._pods: dict[str, PendingPod] = {}
        self._sizes = dict.fromkeys(Pool, 0)
        self._active: KeyedPriorityQueue[PendingPod] = KeyedPriorityQueue()
        # The next three are ranked by when their pods are due.
        self._backoff: KeyedHeap[PendingPod] = KeyedHeap()
        self._strict_backoff: KeyedHeap[PendingPod] = KeyedHeap()  # Never cut short.
        self._parked: KeyedHeap[PendingPod] = KeyedHeap()
        self._waiting_on: dict[tuple[str, str], dict[str, PendingPod]] = {}  # By profile and plugin.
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
        return {key: len(waiting) for key, waiting in self._waiting_on.items()}

    @property
    def has_work(self) -> bool:
        """Whether `pop` would return a pod at once."""
        return bool(self._active.heap or self._backoff)

    def put(self, pod: Pod) -> PendingPod:
        """Add a pod, or take in its new version."""
        pending = self._pods.get(pod.uid)
        if pending is None:
            pending = self._pods[pod.uid] = PendingPod(pod, self._clock())
            self._admit(pending, "UnschedulablePodAdd")
            return pending
        old, pending.pod = pending.pod, pod
        if not _matters(old, pod) or pending.pool is Pool.BACKOFF:
            return pending
        if pending.pool is Pool.IN_FLIGHT:
            pending._woken = pending._woken or Pool.BACKOFF
        else:
            self._leave(pending)
            self._admit(pending, "UnschedulablePodUpdate", skip_backoff=pending.pool is Pool.ACTIVE)
        return pending

    def remove(self, uid: str) -> None:
        if pending := self._pods.pop(uid, None):
            self._leave(pending)

    async def pop(self) -> PendingPod:
        """Wait for the next pod to try. There is one consumer."""
        while (pending := self.pop_nowait()) is None:
            due = [heap.first_rank() for heap in (self._strict_backoff, self._parked) if heap]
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
        if self._active.heap:
            return self._launch(self._active.get_nowait())
        # Backoff keeps failing pods from crowding out others, so an idle scheduler has no use for it.
        # After an error it also spares whatever broke.
        if not self._backoff:
            return None
        self._rules.entered(Pool.ACTIVE, "PopFromBackoffQ")
        return self._launch(self._backoff.pop())

    def take(self, uid: str) -> PendingPod | None:
        """Put a pod in flight out of turn, unless it is gated or in flight already."""
        pending = self._pods.get(uid)
        return self._launch(pending) if pending and pending.pool not in (Pool.GATED, Pool.IN_FLIGHT) else None

    def flush(self) -> None:
        """Move on the pods whose time has come."""
        now = self._clock()
        while self._parked and self._parked.first_rank() <= now:
            pending = self._parked.pop()
            self._leave(pending)
            self._admit(pending, "UnschedulableTimeout")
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
    ) -> None:
        """Take back a pod that was rejected by these plugins or, with none, failed on an error.

        With `backoff` it rests at least that long, even if the scheduler is idle. With `woken` it does not
        wait for a change.
        """
        if self._pods.get(pending.pod.uid) is not pending or pending.pool is not Pool.IN_FLIGHT:
            return
        pending.timestamp, pending._hold = self._clock(), backoff
        pending.rejected_by, pending.pending_on = rejected_by, pending_on
        pending.rejections += bool(rejected_by)
        pending.errors = 0 if rejected_by else pending.errors + 1
        bound_for = pending._woken or (Pool.BACKOFF if woken or not rejected_by else self._missed(pending))
        self._leave(pending)
        if bound_for:
            self._admit(pending, "ScheduleAttemptFailure", skip_backoff=bound_for is Pool.ACTIVE)
        else:
            self._enter(pending, Pool.UNSCHEDULABLE, "ScheduleAttemptFailure")

    def activate(self, uid: str) -> None:
        pending = self._pods.get(uid)
        if pending and pending.pool is Pool.IN_FLIGHT:
            pending._woken = Pool.ACTIVE
        elif pending and pending.pool is not Pool.ACTIVE:
            self._leave(pending)
            self._admit(pending, "ForceActivate", skip_backoff=True)

    def ask_gate_again(self, uid: str) -> None:
        pending = self._pods.get(uid)
        if pending and pending.pool is Pool.GATED:
            self._leave(pending)
            self._admit(pending, "PreEnqueue", skip_backoff=pending._urgent)

    def retry_all(self) -> None:
        """The rules have changed: sort and gate every pod anew, and try it again."""
        resting = [pending for pending in self._pods.values() if pending.pool is not Pool.IN_FLIGHT]
        for pending in resting:
            self._leave(pending)
        for pending in self._pods.values():
            if pending.pool is Pool.IN_FLIGHT:
                pending._woken = Pool.ACTIVE
            else:
                self._admit(pending, "ForceActivate", skip_backoff=True)

    def notify(self, event: Event) -> None:
        """Wake the pods that the event could help."""
        if self._sizes[Pool.IN_FLIGHT]:
            self._events.append(event)
            self._event_count += 1
        woken: dict[PendingPod, bool] = {}
        for (profile, plugin), waiting in self._waiting_on.items():
            for hint in self._rules.hints(profile, plugin, event):
                for pending in waiting.values():
                    if not woken.get(pending) and _helps(hint, pending.pod, event):
                        woken[pending] = plugin in pending.pending_on
        for pending, urgent in woken.items():
            self._leave(pending)
            self._admit(pending, event, skip_backoff=urgent)

    def validate(self) -> None:
        """Recompute every index from the pods, and raise AssertionError where one differs."""
        pods = self._pods.values()
        check(self._sizes == {pool: sum(each.pool is pool for each in pods) for pool in Pool}, "pool sizes")
        for heap in (self._active.heap, self._backoff, self._strict_backoff, self._parked):
            heap.validate()
            check(set(heap) == {each for each in pods if self._heap_of(each) is heap}, "pool members")
        indexed = {(key, each) for key, waiting in self._waiting_on.items() for each in waiting.values()}
        check(
            indexed == {(key, each) for each in pods for key in _waits_on(each)}, "index of rejecting plugins"
        )
        check(all(self._waiting_on.values()), "empty index entries")
        check(self._sizes[Pool.IN_FLIGHT] or not self._events, "event log")

    def _launch(self, pending: PendingPod) -> PendingPod:
        self._leave(pending)
        pending.pool, pending._woken, pending._events_seen = Pool.IN_FLIGHT, None, self._event_count
        self._sizes[Pool.IN_FLIGHT] += 1
        pending.attempts += 1
        if pending.first_attempt is None:
            pending.first_attempt = self._clock()
        return pending

    def _missed(self, pending: PendingPod) -> Pool | None:
        """Where the events that arrived during the pod's flight send it, if anywhere."""
        missed = self._event_count - pending._events_seen
        if missed > len(self._events):
            return Pool.BACKOFF
        pod = pending.pod
        for plugin in sorted(pending.rejected_by, key=lambda name: name not in pending.pending_on):
            for event in islice(reversed(self._events), missed):
                if any(
                    _helps(hint, pod, event)
                    for hint in self._rules.hints(pod.spec.scheduler_name, plugin, event)
                ):
                    return Pool.ACTIVE if plugin in pending.pending_on else Pool.BACKOFF
        return None

    def _admit(self, pending: PendingPod, cause: str | Event, *, skip_backoff: bool = False) -> None:
        pending.gate = self._rules.gate(pending)
        if pending.gate:
            pending._urgent = skip_backoff
            self._enter(pending, Pool.GATED, cause)
        elif skip_backoff or self._backoff_ends(pending) <= self._clock():
            self._enter(pending, Pool.ACTIVE, cause)
        else:
            self._enter(pending, Pool.BACKOFF, cause)

    def _enter(self, pending: PendingPod, pool: Pool, cause: str | Event) -> None:
        uid, pending.pool = pending.pod.uid, pool
        self._sizes[pool] += 1
        self._rules.entered(pool, cause)
        if pool is Pool.ACTIVE:
            self._active.put_nowait((uid, self._rules.sort_key(pending), pending))
            return
        if pool is Pool.BACKOFF:
            self._backoff_heap(pending).push(uid, self._backoff_ends(pending), pending)
        else:
            self._parked.push(uid, self._clock() + MAX_UNSCHEDULABLE_SECONDS, pending)
        for key in _waits_on(pending):
            self._waiting_on.setdefault(key, {})[uid] = pending
        if self._idle and not self._idle.expired():
            self._idle.reschedule(self._clock())  # What `pop` waits for has changed.

    def _leave(self, pending: PendingPod) -> None:
        uid = pending.pod.uid
        self._sizes[pending.pool] -= 1
        if (heap := self._heap_of(pending)) is not None:
            heap.discard(uid)
        elif not self._sizes[Pool.IN_FLIGHT]:
            self._events.clear()
        for key in _waits_on(pending):
            del self._waiting_on[key][uid]
            if not self._waiting_on[key]:
                del self._waiting_on[key]

    def _heap_of(self, pending: PendingPod) -> KeyedHeap[PendingPod] | None:
        if pending.pool is Pool.ACTIVE:
            return self._active.heap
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


def _waits_on(pending: PendingPod) -> list[tuple[str, str]]:
    if pending.pool is Pool.UNSCHEDULABLE:
        return [(pending.pod.spec.scheduler_name, plugin) for plugin in pending.rejected_by]
    if pending.pool is Pool.GATED and pending.gate:
        return [(pending.pod.spec.scheduler_name, pending.gate.plugin)]
    return []


def _helps(hint: Hint, pod: Pod, event: Event) -> bool:
    # A pod's own released reservation is no news to it, and would wake it in a loop.
    return (event.new or event.old).metadata.uid != pod.metadata.uid and hint(pod, event.old, event.new)


def _matters(old: Pod, new: Pod) -> bool:
    """Whether a pending pod changed in more than the status that a scheduler writes."""
    return (
        old.spec != new.spec
        or old.metadata.generation != new.metadata.generation
        or old.labels != new.labels
        or old.annotations != new.annotations
        or old.status.resource_claim_statuses != new.status.resource_claim_statuses
    )
