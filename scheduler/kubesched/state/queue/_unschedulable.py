"""The pods that wait for a change, filed so that a change is put to few of them."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence, Set
from dataclasses import dataclass
from typing import Any, TypeAlias

from kubesched.framework._events import Change, Hint
from kubesched.objects import Object, Pod
from kubesched.state._columns import check
from kubesched.state.queue._pending import Event, PendingPod, Pool


@dataclass(frozen=True, slots=True, eq=False)
class Alarm:
    """One WakeOn of one profile's plugin, with functions that never raise."""

    plugin: str
    kind: type[Object] | None
    """None for every kind."""
    changes: Change
    hint: Hint
    topics: Callable[[Pod], Collection[Hashable]]
    touches: Callable[[Set[Hashable], Any, Any], Iterable[Hashable]]

    def hears(self, event: Event) -> bool:
        return self.kind in (event.kind, None) and bool(self.changes._value_ & event.change._value_)

    def helps(self, pod: Pod, event: Event) -> bool:
        # A pod's own released reservation is no news to it, and would wake it in a loop.
        own = (event.new or event.old).metadata.uid == pod.metadata.uid
        return not own and self.hint(pod, event.old, event.new)


Alarms: TypeAlias = Callable[[str, str], Sequence[Alarm]]
"""By profile and plugin."""


class Sleepers:
    """Unschedulable and gated pods, by alarm and topic."""

    def __init__(self, alarms: Alarms) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()
        """By profile and plugin."""
        self._alarms = alarms
        self._filed: dict[Alarm, dict[Hashable, dict[PendingPod, None]]] = {}
        self._places: dict[PendingPod, list[tuple[Alarm, Collection[Hashable]]]] = {}
        self._listeners: dict[tuple[type[Object], int], list[Alarm]] = {}

    def add(self, pending: PendingPod, *, listening: bool) -> None:
        waits_on = _waits_on(pending)
        self.counts.update(waits_on)
        alarms = [alarm for key in waits_on for alarm in self._alarms(*key)] if listening else []
        places = self._places[pending] = [(alarm, alarm.topics(pending.pod)) for alarm in alarms]
        for alarm, topics in places:
            for topic in topics:
                if alarm not in self._filed:
                    self._filed[alarm] = {}
                    self._listeners.clear()
                self._filed[alarm].setdefault(topic, {})[pending] = None

    def remove(self, pending: PendingPod) -> None:
        for key in _waits_on(pending):
            self.counts[key] -= 1
            if not self.counts[key]:
                del self.counts[key]
        for alarm, topics in self._places.pop(pending):
            for topic in topics:
                by_topic = self._filed[alarm]
                del by_topic[topic][pending]
                if not by_topic[topic]:
                    del by_topic[topic]
                if not by_topic:
                    del self._filed[alarm]
                    self._listeners.clear()

    def __contains__(self, pending: PendingPod) -> bool:
        return pending in self._places

    def listening(self) -> list[PendingPod]:
        return [pending for pending, places in self._places.items() if places]

    def listeners(self, event: Event) -> Iterator[tuple[PendingPod, Alarm]]:
        """The pods whose topics the event touches. Pods may come and go between two steps."""
        key = event.kind, event.change._value_
        if key not in self._listeners:
            self._listeners[key] = [alarm for alarm in self._filed if alarm.hears(event)]
        for alarm in self._listeners[key]:
            by_topic = self._filed.get(alarm, {})
            for topic in list(alarm.touches(by_topic.keys(), event.old, event.new)):
                for pending in list(by_topic.get(topic, ())):
                    if pending in self._places:
                        yield pending, alarm

    def validate(self, sleeping: Collection[PendingPod], listening: Collection[PendingPod]) -> None:
        check(self._places.keys() == set(sleeping), "sleeping pods")
        check(self.counts == Counter(key for each in sleeping for key in _waits_on(each)), "rejections")
        for each, places in self._places.items():
            alarms = [alarm for key in _waits_on(each) for alarm in self._alarms(*key)]
            check([alarm for alarm, _ in places] == (alarms if each in listening else []), "alarms")
        wanted = {
            (alarm, topic, each)
            for each, places in self._places.items()
            for alarm, topics in places
            for topic in topics
        }
        groups = [(alarm, *group) for alarm, by_topic in self._filed.items() for group in by_topic.items()]
        check(wanted == {(alarm, topic, each) for alarm, topic, pods in groups for each in pods}, "topics")
        check(all(self._filed.values()) and all(pods for _, _, pods in groups), "empty topics")


def _waits_on(pending: PendingPod) -> list[tuple[str, str]]:
    gate = pending.gate if pending.pool is Pool.GATED else None
    plugins = (gate.plugin,) if gate else pending.rejected_by
    return [(pending.pod.spec.scheduler_name, plugin) for plugin in plugins]
