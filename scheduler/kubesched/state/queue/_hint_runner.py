"""Running queueing hints on events, within a time budget."""

from collections import deque
from collections.abc import Callable, Container, Iterator
from time import perf_counter
from typing import NamedTuple

from kubesched.state.queue._pending import ClusterEvent, PendingPod
from kubesched.state.queue._unschedulable import RegisteredHint, UnschedulableIndex

_MAX_BACKLOG = 4096


class _HintJob(NamedTuple):
    event: ClusterEvent
    listeners: Iterator[tuple[PendingPod, RegisteredHint]]
    helped: dict[PendingPod, bool]


class HintRunner:
    """Hints run as an event arrives, for `seconds` in all. Then events wait for the next call of `resume`.

    Otherwise 300 new nodes and 5,000 waiting pods would mean 1.5 million hints in one turn of the loop.
    """

    def __init__(
        self,
        waiting: UnschedulableIndex,
        already_woken: Container[PendingPod],
        wake: Callable[[ClusterEvent, dict[PendingPod, bool]], None],
        seconds: float,
    ) -> None:
        """`wake` gets the pods that an event helps, and for each whether that ends a Pending status."""
        self.backlog: deque[_HintJob] = deque()
        self._waiting, self._already_woken, self._wake = waiting, already_woken, wake
        self._seconds = self._left = seconds

    def add(self, event: ClusterEvent) -> None:
        if len(self.backlog) == _MAX_BACKLOG:  # Retrying every pod is now cheaper than asking.
            self.backlog.clear()
            self._wake(event, dict.fromkeys(self._waiting.listening(), False))
        else:
            self.backlog.append(_HintJob(event, self._waiting.listeners(event), {}))
            self._run()

    def resume(self) -> None:
        self._left = self._seconds
        if self.backlog:
            self._run()

    def any_helps(self, pending: PendingPod, hint: RegisteredHint, events: list[ClusterEvent]) -> bool:
        """For events that a pod missed. If asking takes too long, the answer is yes."""
        deadline = perf_counter() + 10 * self._seconds
        matching = filter(hint.matches, events)
        return any(hint.helps(pending.pod, event) or perf_counter() > deadline for event in matching)

    def _run(self) -> None:
        deadline = perf_counter() + self._left
        while self.backlog and self._left > 0:
            event, listeners, helped = self.backlog[0]
            for pending, hint in listeners:
                urgent = hint.plugin in pending.pending_on
                known = pending in helped or pending in self._already_woken
                if (urgent or not known) and hint.helps(pending.pod, event):
                    helped[pending] = urgent
                if perf_counter() > deadline:
                    self._left = 0
                    return
            self.backlog.popleft()
            if helped:
                self._wake(event, {each: urgent for each, urgent in helped.items() if each in self._waiting})
            self._left = deadline - perf_counter()
