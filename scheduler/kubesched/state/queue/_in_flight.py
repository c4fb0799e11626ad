"""The pods that are being tried, and the events that they miss meanwhile."""

from collections import deque
from collections.abc import Iterable
from itertools import islice

from kubesched.state._columns import check
from kubesched.state.queue._pending import ClusterEvent, PendingPod, Pool

_EVENT_LOG = 4096


class InFlight:
    def __init__(self) -> None:
        self.pods: dict[PendingPod, int] = {}
        """With the count of events when each was taken."""
        self._events: deque[ClusterEvent] = deque(maxlen=_EVENT_LOG)  # Kept only while there are pods.
        self._count = 0

    def add(self, pending: PendingPod) -> None:
        self.pods[pending] = self._count

    def remove(self, pending: PendingPod) -> None:
        del self.pods[pending]
        if not self.pods:
            self._events.clear()

    def record(self, event: ClusterEvent) -> None:
        if self.pods:
            self._events.append(event)
            self._count += 1

    def missed_by(self, pending: PendingPod) -> list[ClusterEvent] | None:
        """The latest first. None if there were more than are kept."""
        missed = self._count - self.pods[pending]
        return None if missed > len(self._events) else list(islice(reversed(self._events), missed))

    def validate(self, pods: Iterable[PendingPod]) -> None:
        check(self.pods.keys() == {each for each in pods if each.pool is Pool.IN_FLIGHT}, "in flight")
        check(self.pods or not self._events, "event log")
