"""Turning a plugin's WakeOn into a hint for the queue. If the plugin raises, its pods are requeued."""

from collections.abc import Collection, Hashable, Iterable, Set

from kubesched.framework._events import Change, Hint, Topics, WakeOn
from kubesched.framework._plugin import PLUGIN_FAULTS
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook
from kubesched.state.queue._unschedulable import RegisteredHint

_CATCH_ALL = frozenset({object()})  # The topic of the pods whose hint runs on every change.


def on_every_change(plugin: str, hint: Hint | None) -> RegisteredHint:
    return RegisteredHint(plugin, None, Change.ANY, hint or _always, _catch_all, _every_topic)


def register(plugin: str, event: WakeOn) -> RegisteredHint:
    hint = _guarded(Hook.of(plugin, "queueing_hint", event.hint)) if event.hint else _always
    if event.topics is None:
        return RegisteredHint(plugin, event.kind, event.changes, hint, _catch_all, _every_topic)
    topics = _GuardedTopics(plugin, event.topics)
    return RegisteredHint(plugin, event.kind, event.changes, hint, topics.of_pod, topics.touched)


class _GuardedTopics:
    def __init__(self, plugin: str, topics: Topics) -> None:
        self._topics, self._hook = topics, Hook.of(plugin, "queueing_hint", topics.of_pod)

    def of_pod(self, pod: Pod) -> Collection[Hashable]:
        try:
            return dict.fromkeys(self._topics.of_pod(pod))
        except PLUGIN_FAULTS as error:
            self._hook.crashed(error)
            return _CATCH_ALL

    def touched(self, topics: Set[Hashable], old: object, new: object) -> Iterable[Hashable]:
        if not topics.isdisjoint(_CATCH_ALL):
            return topics
        try:
            return dict.fromkeys(self._topics.touched(topics, old, new))
        except PLUGIN_FAULTS as error:
            self._hook.crashed(error)
            return topics


def _guarded(hook: Hook) -> Hint:
    def hint(pod: Pod, old: object, new: object) -> bool:
        try:
            return bool(hook.method(pod, old, new))
        except PLUGIN_FAULTS as error:
            hook.crashed(error)
            return True

    return hint


def _always(pod: Pod, old: object, new: object) -> bool:
    return True


def _catch_all(pod: Pod) -> Collection[Hashable]:
    return _CATCH_ALL


def _every_topic(topics: Set[Hashable], old: object, new: object) -> Iterable[Hashable]:
    return topics
