"""Running the profiles' PreEnqueue, QueueSort and queueing hints for the queue that they share."""

import asyncio
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from numbers import Real
from typing import Any

from kubesched.engine._tasks import Tasks
from kubesched.engine.events._hints import on_every_change, register
from kubesched.framework._events import Change
from kubesched.framework._status import Status
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Node, Object, Pod
from kubesched.runtime._hook import AttemptError, Hook
from kubesched.runtime._router import Router
from kubesched.state.queue._named_queues import QueueChoice
from kubesched.state.queue._pending import ClusterEvent, PendingPod, Pool
from kubesched.state.queue._unschedulable import RegisteredHint

_CHANGE_NAMES: Mapping[tuple[type[Object], Change], str] = {
    (Node, Change.LABELS): "UpdateNodeLabel",
    (Node, Change.TAINTS): "UpdateNodeTaint",
    (Node, Change.RESOURCES): "UpdateNodeAllocatable",
}
_LAST = (1,)  # The sort key of a pod that the plugin failed on.
_ASKING = Status.pending("its PreEnqueue and QueueSort plugins are being asked")._from("PreEnqueue")
_ASKED_AT_ONCE = 16


class QueueRules:
    """Implements the queue's `Rules`, in such a way that no plugin can break the queue.

    The queue cannot await. Where PreEnqueue or QueueSort is async, a pod is gated while a task asks them.
    """

    def __init__(
        self, router: Router, tasks: Tasks, metrics: Metrics, on_answer: Callable[[str], None]
    ) -> None:
        """`on_answer` is told the UID of a pod for which such a task has finished."""
        self._router, self._tasks, self._metrics, self._on_answer = router, tasks, metrics, on_answer
        self.asking: dict[str, asyncio.Task[None]] = {}
        self._answers: dict[str, Status | None] = {}
        self._outdated: set[str] = set()  # The cluster changed while these pods were being asked about.
        self._turns = asyncio.Semaphore(_ASKED_AT_ONCE)
        self.profiles_changed()

    def profiles_changed(self) -> None:
        self._hints: dict[tuple[str, str], list[RegisteredHint]] = {}
        self._key_shape: list[bool] | None = None
        self._awaited = {
            name
            for name, each in self._router.profiles.items()
            if any(h.is_async for h in (*each.pre_enqueue, each.queue_sort))
        }

    def sort_key(self, pending: PendingPod) -> Any:
        hook = self._router.first.queue_sort
        if hook.is_async:
            return pending.awaited_key
        try:
            return self._comparable(hook, hook.plain(pending))
        except AttemptError:
            return _LAST

    def queue_choice(self) -> QueueChoice | None:
        """From the first plugin that has `next_queue`. The profiles that lack it share the queue ""."""
        profiles = self._router.profiles
        choose = next((hook for each in profiles.values() for hook in each.next_queue), None)
        if choose is None:
            return None
        naming = {
            name: each.hook(choose.plugin, "queue_of")
            for name, each in profiles.items()
            if choose.plugin in each.plugins
        }

        def queue_of(pending: PendingPod) -> str:
            with suppress(AttemptError):
                if hook := naming.get(self._router.named_or_first(pending.pod.spec.scheduler_name).name):
                    return str(hook.plain(pending.pod))
            return ""

        def next_queue(heads: Mapping[str, PendingPod]) -> Collection[str]:
            with suppress(AttemptError):
                answer = choose.plain(heads)
                names = answer if isinstance(answer, list) else [answer]
                if names and set(map(str, names)).issubset(heads):
                    return list(map(str, names))
                raise choose.crashed(ValueError(f"{answer!r} is not among the queues that it was given"))
            return heads

        return QueueChoice(queue_of, next_queue)

    def gate(self, pending: PendingPod) -> Status | None:
        pod = pending.pod
        profile = self._router.named_or_first(pod.spec.scheduler_name)
        if pod.uid in self._answers:
            return self._answers.pop(pod.uid)
        if earlier := self.asking.pop(pod.uid, None):
            earlier.cancel()
        if profile.name in self._awaited:
            self.asking[pod.uid] = self._tasks.in_background(self._ask(pending), f"enqueue {pod.key}")
            return _ASKING
        with profile.timers.point("PreEnqueue") as stopwatch:
            for hook in profile.pre_enqueue:
                try:
                    status = hook.status(hook.plain(pod))
                except AttemptError as error:
                    status = Status.error(str(error))._from(hook.plugin)
                if status:
                    stopwatch.code = status.code
                    return status
        return None

    def hints(self, profile: str, plugin: str) -> Sequence[RegisteredHint]:
        found = self._router.named_or_first(profile)
        key = found.name, plugin
        if key not in self._hints:
            events = found.wake_on.get(plugin)
            if events is None:
                hint = self._note_change if plugin == _ASKING.plugin else None
                self._hints[key] = [on_every_change(plugin, hint)]
            else:
                self._hints[key] = [register(plugin, each) for each in events]
        return self._hints[key]

    def entered(self, pool: Pool, cause: str | ClusterEvent) -> None:
        queue = Pool.UNSCHEDULABLE if pool is Pool.GATED else pool
        self._metrics.incoming_pods.inc(cause if isinstance(cause, str) else _label(cause), queue._value_)

    async def _ask(self, pending: PendingPod) -> None:
        uid, sort = pending.pod.uid, self._router.first.queue_sort
        while True:
            async with self._turns:
                self._outdated.discard(uid)
                status = await self._router.named_or_first(pending.pod.spec.scheduler_name).gate(pending.pod)
                try:
                    pending.awaited_key = self._comparable(sort, await sort(pending))
                except AttemptError:
                    pending.awaited_key = _LAST
            if status is None or uid not in self._outdated:
                break
            await asyncio.sleep(1)
        self._outdated.discard(uid)
        del self.asking[uid]
        self._answers[uid] = status
        self._on_answer(uid)
        self._answers.pop(uid, None)  # If the pod has gone.

    def _note_change(self, pod: Pod, old: object, new: object) -> bool:
        self._outdated.add(pod.uid)
        return False

    def _comparable(self, hook: Hook, key: object) -> tuple[object, ...]:
        """Keys that cannot be compared would fail later, inside the heap and far from their cause."""
        parts = key if isinstance(key, tuple) else (key,)
        shape = [isinstance(part, str) for part in parts]
        if all(isinstance(part, int | float | str | Real) for part in parts):
            self._key_shape = self._key_shape or shape
            if shape == self._key_shape:
                return 0, parts
        problem = f"sort keys must be numbers and strings, in the same places for every pod: {key!r}"
        raise hook.crashed(TypeError(problem))


def _label(event: ClusterEvent) -> str:
    action = "Add" if event.old is None else "Delete" if event.new is None else "Update"
    kind = "AssignedPod" if event.kind is Pod else event.kind.kind
    return kind + _CHANGE_NAMES.get((event.kind, event.change), action)
