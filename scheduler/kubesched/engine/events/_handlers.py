"""Applying changes to the cache and the queue, never in the middle of a scheduling cycle."""

import asyncio
from collections import deque
from collections.abc import Callable
from typing import Any, TypeVarTuple

from kubesched.framework._events import Change
from kubesched.objects import Node, Object, Pod
from kubesched.state.cache._cache import Cache
from kubesched.state.queue._pending import Event, PendingPod, Pool
from kubesched.state.queue._queue import SchedulingQueue

Arguments = TypeVarTuple("Arguments")
_APPLIED_AT_ONCE = 1000


class Snapshot:
    """Inside `async with`, the cache stands still: changes that go through `apply` wait for the end."""

    def __init__(self, cache: Cache) -> None:
        self.holder: asyncio.Task[Any] | None = None
        self._cache = cache
        self._lock = asyncio.Lock()
        self._held: deque[tuple[Callable[..., object], tuple[Any, ...]]] | None = None

    def apply(self, change: Callable[[*Arguments], object], *arguments: *Arguments) -> None:
        if self._held is None:
            change(*arguments)
        else:
            self._held.append((change, arguments))

    async def __aenter__(self) -> None:
        await self._lock.acquire()
        self._held, self.holder = deque(), asyncio.current_task()
        self._cache.node_table.trim()

    async def __aexit__(self, *_: object) -> None:
        try:
            while self._held and len(self._held) > _APPLIED_AT_ONCE:  # After a long cycle.
                self._apply_held(_APPLIED_AT_ONCE)
                await asyncio.sleep(0)
        finally:
            self._release()

    def _apply_held(self, count: int) -> None:
        assert self._held is not None
        for _ in range(count):
            change, arguments = self._held.popleft()
            change(*arguments)

    def _release(self) -> None:
        try:
            while self._held:
                self._apply_held(len(self._held))
        finally:
            self._held = self.holder = None
            self._lock.release()


class Intake:
    """Keeps the cache and the queue in agreement: whatever changes the one, the other hears of."""

    def __init__(
        self,
        cache: Cache,
        queue: SchedulingQueue,
        is_ours: Callable[[Pod], object],
        on_left: Callable[[str], None],
    ) -> None:
        """`on_left` hears the UID of each pod that was bound or deleted while it was in the queue."""
        self._cache, self._queue, self._is_ours, self._on_left = cache, queue, is_ours, on_left

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._cache.put_node(new)
        elif old:
            self._cache.remove_node(old.name)
        self._notify(Node, old, new, _node_change(old, new) if old and new else None)

    def object_changed(self, kind: type[Object], old: Object | None, new: Object | None) -> None:
        self._notify(kind, old, new)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node_name and not new.finished:
            self.leave_queue(new)
            before = self._cache.pod(new.uid)
            self._cache.put_pod(new)
            self._moved(before, new)
        elif (
            new and not new.finished and not new.terminating and (self._is_ours(new) or self._in_flight(new))
        ):
            self._pending(old, new)
        elif gone := new or old:
            self.leave_queue(gone)
            self._moved(self._cache.remove_pod(gone.uid), None)

    def assumed(self, pod: Pod) -> None:
        """Tell the queue of a reservation, once it is going to last."""
        self._moved(None, pod)

    def release(self, uid: str, bound_to: str = "") -> None:
        """Drop a reservation, or move it to where the pod turned out to be bound."""
        if forgotten := self._cache.forget(uid):
            self._moved(forgotten, self._cache.assume(forgotten, bound_to) if bound_to else None)

    def nominate(self, pod: Pod, node_name: str) -> None:
        before = self._cache.nominee(pod.uid)
        self._cache.nominate(pod, node_name if self._queue.get(pod.uid) else "")
        if before:
            self._moved(before, self._cache.nominee(pod.uid))

    def _in_flight(self, pod: Pod) -> bool:
        """Such a pod finishes its attempt, even if a reload has taken its profile away."""
        pending = self._queue.get(pod.uid)
        return pod.uid in self._cache.assumed or (pending is not None and pending.pool is Pool.IN_FLIGHT)

    def _pending(self, old: Pod | None, new: Pod) -> None:
        if new.uid in self._cache.assumed:
            before = self._cache.pod(new.uid)
            assert before
            self._moved(before, self._cache.assume(new, before.node_name))
            if self._queue.get(new.uid):  # Otherwise it is bound, and the watch is behind.
                self._queue.put(new)
            return
        self.nominate(new, self._nomination(self._queue.put(new), old, new))

    def _nomination(self, pending: PendingPod, old: Pod | None, new: Pod) -> str:
        """Follow the pod's status, unless that only echoes our own writes, which may be out of date."""
        written = new.status.nominated_node_name
        if written != (old.status.nominated_node_name if old else ""):
            if written not in pending.unconfirmed_nominations:
                pending.reported = None
                return written
            del pending.unconfirmed_nominations[: pending.unconfirmed_nominations.index(written) + 1]
        nominee = self._cache.nominee(new.uid)
        return nominee.node_name if nominee else ""

    def leave_queue(self, pod: Pod) -> None:
        if self._queue.get(pod.uid):
            self._queue.remove(pod.uid)
            self.nominate(pod, "")
            self._on_left(pod.uid)

    def _moved(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and old.node_name != new.node_name:
            self._notify(Pod, old, None)
            self._notify(Pod, None, new)
        elif old or new:
            self._notify(Pod, old, new, _pod_change(old, new) if old and new else None)

    def _notify(
        self, kind: type[Object], old: Object | None, new: Object | None, update: Change | None = None
    ) -> None:
        change = Change.ADD if old is None else Change.DELETE if new is None else update
        if change is None or change:
            self._queue.notify(Event(kind, change or Change.OTHER, old, new))


def _node_change(old: Node, new: Node) -> Change:
    """Empty for a heartbeat."""
    change = Change(0)
    if old.labels != new.labels:
        change |= Change.LABELS
    if old.spec != new.spec:
        change |= Change.TAINTS
    if old.status.allocatable != new.status.allocatable:
        change |= Change.RESOURCES
    if old.annotations != new.annotations or old.status.conditions != new.status.conditions:
        change |= Change.OTHER
    return change


def _pod_change(old: Pod, new: Pod) -> Change:
    change = Change.OTHER
    if old.labels != new.labels:
        change |= Change.LABELS
    if old.requests != new.requests:
        change |= Change.RESOURCES
    if old.terminating != new.terminating:
        change |= Change.TERMINATING
    return change
