"""The pods that wait for a change, indexed so that hints are asked about few of them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

from kubesched.framework._events import Change, Hint
from kubesched.objects import Object, Pod
from kubesched.state._columns import check
from kubesched.state.queue._pending import ClusterEvent, PendingPod, Pool


@dataclass(frozen=True, slots=True, eq=False)
class RegisteredHint:
    """One WakeOn of one profile's plugin, with functions that never raise."""

    plugin: str
    kind: type[Object] | None
    """None for every kind."""
    changes: Change
    ask: Hint
    topics: Callable[[Pod], Collection[Hashable]]
    touches: Callable[[Set[Hashable], Any, Any], Iterable[Hashable]]

    def matches(self, event: ClusterEvent) -> bool:
        return self.kind in (event.kind, None) and bool(self.changes._value_ & event.change._value_)

    def helps(self, pod: Pod, event: ClusterEvent) -> bool:
        # The release of a pod's own reservation must not wake it, or it would fail in a loop.
        own = (event.new or event.old).metadata.uid == pod.metadata.uid
        return not own and self.ask(pod, event.old, event.new)


HintsOf: TypeAlias = Callable[[str, str], Sequence[RegisteredHint]]
"""By profile and plugin."""


class UnschedulableIndex:
    """Unschedulable and gated pods, by hint and topic."""

    def __init__(self, hints: HintsOf) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        """By profile and plugin."""
        self._hints = hints
        self._by_hint: dict[RegisteredHint, dict[Hashable, dict[PendingPod, None]]] = {}
        self._topics: dict[PendingPod, list[tuple[RegisteredHint, Collection[Hashable]]]] = {}
        self._listeners: dict[tuple[type[Object], int], list[RegisteredHint]] = {}

    def add(self, pending: PendingPod, *, listening: bool) -> None:
        waits_on = _waits_on(pending)
        self.counts.update(waits_on)
        hints = self._hints_for(pending, listening) if listening or pending.own_hints else []
        places = self._topics[pending] = [(hint, hint.topics(pending.pod)) for hint in hints]
        for hint, topics in places:
            for topic in topics:
                if hint not in self._by_hint:
                    self._by_hint[hint] = {}
                    self._listeners.clear()
                self._by_hint[hint].setdefault(topic, {})[pending] = None

    def remove(self, pending: PendingPod) -> None:
        for key in _waits_on(pending):
            self.counts[key] -= 1
            if not self.counts[key]:
                del self.counts[key]
        for hint, topics in self._topics.pop(pending):
            for topic in topics:
                by_topic = self._by_hint[hint]
                del by_topic[topic][pending]
                if not by_topic[topic]:
                    del by_topic[topic]
                if not by_topic:
                    del self._by_hint[hint]
                    self._listeners.clear()

    def __contains__(self, pending: PendingPod) -> bool:
        return pending in self._topics

    def listening(self) -> list[PendingPod]:
        return [pending for pending, places in self._topics.items() if places]

    def listening_for(self, plugin: str) -> list[PendingPod]:
        """The pods that are filed under one of the plugin's hints. If it has none, all that wait for it."""
        filed = [by_topic for hint, by_topic in self._by_hint.items() if hint.plugin == plugin]
        if keys := {key for key in self.counts if key[1] == plugin and not self._hints(*key)}:
            return [each for each in self._topics if not keys.isdisjoint(_waits_on(each))]
        return list({pod: None for by_topic in filed for pods in by_topic.values() for pod in pods})

    def listeners(self, event: ClusterEvent) -> Iterator[tuple[PendingPod, RegisteredHint]]:
        """The pods whose topics the event touches. Pods may come and go between two steps."""
        key = event.kind, event.change._value_
        if key not in self._listeners:
            self._listeners[key] = [hint for hint in self._by_hint if hint.matches(event)]
        for hint in self._listeners[key]:
            by_topic = self._by_hint.get(hint, {})
            for topic in list(hint.touches(by_topic.keys(), event.old, event.new)):
                for pending in list(by_topic.get(topic, ())):
                    if pending in self._topics:
                        yield pending, hint

    def validate(self, waiting: Collection[PendingPod], listening: Collection[PendingPod]) -> None:
        check(self._topics.keys() == set(waiting), "waiting pods")
        check(self.counts == Counter(key for each in waiting for key in _waits_on(each)), "rejections")
        for each, places in self._topics.items():
            check([hint for hint, _ in places] == self._hints_for(each, each in listening), "hints")
        wanted = {
            (hint, topic, each)
            for each, places in self._topics.items()
            for hint, topics in places
            for topic in topics
        }
        groups = [(hint, *group) for hint, by_topic in self._by_hint.items() for group in by_topic.items()]
        check(wanted == {(hint, topic, each) for hint, topic, pods in groups for each in pods}, "topics")
        check(all(self._by_hint.values()) and all(pods for _, _, pods in groups), "empty topics")

    def _hints_for(self, pending: PendingPod, listening: bool) -> list[RegisteredHint]:
        keys = (key for key in _waits_on(pending) if listening or key[1] == pending.own_hints)
        return [hint for key in keys for hint in self._hints(*key)]


def _waits_on(pending: PendingPod) -> list[tuple[str, str]]:
    gate = pending.gate if pending.pool is Pool.GATED else None
    plugins = (gate.plugin,) if gate else pending.rejected_by
    return [(pending.pod.spec.scheduler_name, plugin) for plugin in plugins]
