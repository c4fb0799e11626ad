"""Applying changes to the cache and the queue."""

import asyncio
from collections.abc import Callable
from typing import Any

from kubesched.config._gates import Gates, Version, default_gates
from kubesched.framework._events import Change
from kubesched.objects import Node, Object, Pod
from kubesched.objects._requests import ResizeRules
from kubesched.runtime._router import Router
from kubesched.state.cache._cache import Cache
from kubesched.state.queue._pending import ClusterEvent, PendingPod, Pool
from kubesched.state.queue._queue import SchedulingQueue


def resize_rules(version: Version, given: Gates) -> ResizeRules:
    pod_level = {**default_gates(version), **given}["InPlacePodLevelResourcesVerticalScaling"]
    return ResizeRules(pod_level, by_totals=version >= (1, 37))


class EventHandlers:
    """Keeps the cache and the queue in agreement. Call it between cycles, or from within one."""

    def __init__(self, cache: Cache, queue: SchedulingQueue, router: Router, resizes: ResizeRules) -> None:
        self.on_left: list[Callable[[str], None]] = []
        """Told the UID of each pod that is bound or deleted while it is in the queue."""
        self._cache, self._queue, self._is_ours = cache, queue, router.profile_of
        self._resizes = resizes

    def changed(self, kind: type[Object], old: Any, new: Any) -> None:
        """A watch has seen an object added (`old` is None), changed or deleted (`new` is None)."""
        if (store := self._cache.stores.get(kind)) is not None:
            store.put(new) if new else store.remove(old)
        if kind is Pod:
            self.pod_changed(old, new)
        elif kind is Node:
            self.node_changed(old, new)
        else:
            self._notify(kind, old, new)

    def restored(self, kind: type[Object], assumed: Object, watched: Object) -> None:
        """A plugin has dropped an assumption, which may free a volume or a device."""
        self._notify(kind, assumed, watched)

    def retry_all(self) -> None:
        self._queue.retry_all()

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new:
            self._cache.put_node(new)
        elif old:
            self._cache.remove_node(old.name)
        self._notify(Node, old, new, _node_change(old, new) if old and new else None)

    def pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new and new.node_name and not new.finished:
            self.leave_queue(new)
            before = self._cache.pod(new.uid)
            self._cache.put_pod(new := new._counted_by(self._resizes))
            self._moved(before, new)
        elif (
            new and not new.finished and not new.terminating and (self._is_ours(new) or self._in_flight(new))
        ):
            self._pending(old, new)
        elif gone := new or old:
            self.leave_queue(gone)
            self._moved(self._cache.remove_pod(gone.uid), None)

    async def recount(self, resizes: ResizeRules) -> None:
        """Count bound pods by another version's rules. Hold the cycle lock."""
        if resizes == self._resizes:
            return
        self._resizes = resizes
        for number, pod in enumerate(list(self._cache.pods()), 1):
            if pod.uid not in self._cache.assumed:
                self._cache.put_pod(pod._counted_by(resizes))
            if not number % 1000:
                await asyncio.sleep(0)
        self.retry_all()

    def assumed(self, pod: Pod, nominated_to: str) -> None:
        """Tell the queue of a reservation, once it has passed Permit."""
        if nominated_to not in ("", pod.node_name):
            self._moved(pod.with_spec(node_name=nominated_to), None)
        self._moved(None, pod)

    def release(self, uid: str, bound_to: str = "") -> None:
        """Drop a reservation, or move it to where the pod turned out to be bound."""
        if forgotten := self._cache.forget(uid):
            self._moved(forgotten, self._cache.assume(forgotten, bound_to) if bound_to else None)

    def nominate(self, pod: Pod, node_name: str) -> None:
        before, pending = self._cache.nominee(pod.uid), self._queue.get(pod.uid)
        self._cache.nominate(pending.with_priority(pod) if pending else pod, node_name if pending else "")
        after = self._cache.nominee(pod.uid)
        # Renewing a nomination is no event. A gang's members would wake each other in a loop.
        if before and not (after and (before.spec, before.labels) == (after.spec, after.labels)):
            self._moved(before, after)

    def _in_flight(self, pod: Pod) -> bool:
        """A pod in flight finishes its attempt, even if a reload has taken its profile away."""
        pending = self._queue.get(pod.uid)
        return pod.uid in self._cache.assumed or (pending is not None and pending.pool is Pool.IN_FLIGHT)

    def _pending(self, old: Pod | None, new: Pod) -> None:
        if new.uid in self._cache.assumed:
            before = self._cache.pod(new.uid)
            assert before
            self._moved(before, self._cache.assume(new, before.node_name))
            if self._queue.get(new.uid):  # Otherwise it is bound, and the watch is behind.
                self._nomination(self._queue.put(new), old, new)  # Only to tick off our own writes.
            return
        self.nominate(new, self._nomination(self._queue.put(new), old, new))

    def _nomination(self, pending: PendingPod, old: Pod | None, new: Pod) -> str:
        """Follow the pod's status, unless the change is one of our own writes, which may be out of date."""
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
            for listener in self.on_left:
                listener(pod.uid)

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
            self._queue.notify(ClusterEvent(kind, change or Change.OTHER, old, new))


def _node_change(old: Node, new: Node) -> Change:
    """Empty for a heartbeat."""
    change = Change(0)
    if old.labels != new.labels:
        change |= Change.LABELS
    if old.spec != new.spec:
        change |= Change.TAINTS
    if old.status.allocatable != new.status.allocatable:
        change |= Change.RESOURCES
    if (
        old.annotations != new.annotations
        or old.status.conditions != new.status.conditions
        or old.status.declared_features != new.status.declared_features
    ):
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
