"""The profiles' say in the one queue that they share."""

from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

from kubesched.engine._hook import Hook
from kubesched.engine._profile import Profile
from kubesched.framework._events import Change, Hint
from kubesched.framework._status import Status
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Node, Object, Pod
from kubesched.state._queue import Event, PendingPod, Pool

_CHANGE_NAMES: Mapping[tuple[type[Object], Change], str] = {
    (Node, Change.LABELS): "UpdateNodeLabel",
    (Node, Change.TAINTS): "UpdateNodeTaint",
    (Node, Change.RESOURCES): "UpdateNodeAllocatable",
}


class QueueRules:
    """Routes pods to profiles, and implements the queue's `Rules` so that no plugin can break the queue."""

    def __init__(self, profiles: Mapping[str, Profile], metrics: Metrics, *, any_name: bool = False) -> None:
        self._metrics, self._any_name = metrics, any_name
        self.replace(profiles)

    def replace(self, profiles: Mapping[str, Profile]) -> None:
        self.profiles = profiles
        self._first = next(iter(profiles.values()))
        self._fallback = self._first if self._any_name else None
        self._hints: dict[tuple[str, str, type[Object], Change], list[Hint]] = {}
        self._key_shape: list[bool] | None = None

    def profile_of(self, pod: Pod) -> Profile | None:
        return self.profiles.get(pod.spec.scheduler_name, self._fallback)

    def sort_key(self, pending: PendingPod) -> Any:
        hook = self._first.queue_sort
        try:
            return 0, self._comparable(hook.method(pending))
        except Exception as error:
            hook.crashed(error)
            return (1,)

    def gate(self, pod: Pod) -> Status | None:
        profile = self.profiles.get(pod.spec.scheduler_name, self._first)
        with profile.timers.point("PreEnqueue") as stopwatch:
            for hook in profile.pre_enqueue:
                try:
                    status = hook.status(hook.method(pod))
                except Exception as error:
                    status = Status.error(str(hook.crashed(error)))._from(hook.plugin)
                if status:
                    stopwatch.code = status.code
                    return status
        return None

    def hints(self, profile: str, plugin: str, event: Event) -> Sequence[Hint]:
        found = self.profiles.get(profile, self._first)
        key = (found.name, plugin, event.kind, event.change)
        if key not in self._hints:
            events = found.wake_on.get(plugin)
            self._hints[key] = [_always] if events is None else [
                _guarded(Hook.of(plugin, "queueing_hint", each.hint)) if each.hint else _always
                for each in events
                if each.kind is event.kind and each.changes & event.change
            ]  # fmt: skip
        return self._hints[key]

    def entered(self, pool: Pool, cause: str | Event) -> None:
        queue = Pool.UNSCHEDULABLE if pool is Pool.GATED else pool
        self._metrics.incoming_pods[cause if isinstance(cause, str) else _label(cause), queue.value].inc()

    def _comparable(self, key: object) -> tuple[object, ...]:
        """Keys that cannot be compared would fail later, inside the heap and far from their cause."""
        parts = key if isinstance(key, tuple) else (key,)
        shape = [isinstance(part, str) for part in parts]
        if all(isinstance(part, int | float | str | Real) for part in parts):
            self._key_shape = self._key_shape or shape
            if shape == self._key_shape:
                return parts
        raise TypeError(f"sort keys must be numbers and strings, in the same places for every pod: {key!r}")


def _always(pod: Pod, old: object, new: object) -> bool:
    return True


def _guarded(hook: Hook) -> Hint:
    def hint(pod: Pod, old: object, new: object) -> bool:
        try:
            return bool(hook.method(pod, old, new))
        except Exception as error:
            hook.crashed(error)
            return True

    return hint


def _label(event: Event) -> str:
    action = "Add" if event.old is None else "Delete" if event.new is None else "Update"
    kind = "AssignedPod" if event.kind is Pod else event.kind.kind
    return kind + _CHANGE_NAMES.get((event.kind, event.change), action)
