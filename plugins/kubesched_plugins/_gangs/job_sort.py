"""JobSort: an order of jobs that follows from the objects alone."""

from typing import Any, NamedTuple

from kubesched import Handle, Plugin, Pod, QueuedPod
from kubesched.objects import Object
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL
from kubesched_plugins._gangs.reader import Reader


class JobKey(NamedTuple):
    """The lower goes first. The pods of one job have equal keys, unless their own priorities differ."""

    negated_priority: int
    created: str
    """In RFC 3339 and UTC, so that it sorts as text."""
    name: str
    """`namespace/name` of the group or the lone pod."""
    marking: str
    """How the pod names its group. Empty for a lone pod."""


class JobOrder:
    """For `handle.shared(JobOrder).key(pod)`. A job is a group that some profile reads, or a lone pod."""

    def __init__(self, handle: Handle) -> None:
        # A reader that a reload has dropped finds no group, since its kind is no longer watched.
        self._readers: dict[str, Reader[Any]] = {}

    def add(self, reader: Reader[Any]) -> None:
        self._readers[reader.marking] = reader

    def is_member(self, pod: Pod) -> bool:
        """Whether it names a group, which need not exist."""
        return any(reader.key_of(pod) for reader in self._readers.values())

    def group(self, pod: Pod) -> Object | None:
        named = ((reader, reader.key_of(pod)) for reader in self._readers.values())
        return next(filter(None, (reader.group(key) for reader, key in named if key)), None)

    def key(self, pod: Pod) -> JobKey:
        for marking, reader in self._readers.items():
            if (key := reader.key_of(pod)) and not reader.exempt(pod) and (group := reader.group(key)):
                priority = reader.priority(group)
                if priority is None or pod.priority >= SYSTEM_CRITICAL:
                    priority = pod.priority
                return JobKey(-priority, group.metadata.creation_timestamp or "", "/".join(key), marking)
        return JobKey(-pod.priority, pod.metadata.creation_timestamp or "", pod.key, "")


class JobSort(Plugin):
    def setup(self) -> None:
        self._order = self.handle.shared(JobOrder)

    def queue_sort(self, queued: QueuedPod) -> JobKey:
        return self._order.key(queued.pod)
