"""Reporting a failed attempt, and putting its pod back in the queue."""

from collections.abc import Set
from dataclasses import dataclass

from kubesched.decision._decide import Failure
from kubesched.engine._attempt import Attempt
from kubesched.engine.events._handlers import EventHandlers
from kubesched.engine.failure._reporter import Reporter
from kubesched.objects import Pod
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._lock import CycleLock
from kubesched.state.queue._queue import SchedulingQueue


@dataclass(frozen=True)
class FailureHandler:
    _cache: Cache
    _queue: SchedulingQueue
    _lock: CycleLock
    _handlers: EventHandlers
    _reporter: Reporter

    def fail(self, attempt: Attempt, failure: Failure) -> None:
        self.report(attempt, failure)
        self.requeue(attempt, failure)

    def report(self, attempt: Attempt, failure: Failure) -> None:
        pending = attempt.pending
        if self._queue.get(pending.pod.uid) is not pending:
            attempt.record.end("abandoned", "it was deleted, or bound by someone else")
            return
        attempt.record.failed(failure)
        nominated = failure.nominated_node
        if nominated is None:
            nominee = self._cache.nominee(pending.pod.uid)
            nominated = nominee.node_name if nominee else ""
        else:
            self._lock.apply(self._handlers.nominate, pending.pod, nominated)
        self._reporter.failed(attempt.profile.name, pending, failure, nominated, attempt.seconds)

    def requeue(self, attempt: Attempt, failure: Failure) -> None:
        def retry() -> None:
            self._queue.retry(
                attempt.pending,
                failure.rejected_by,
                failure.pending_on,
                backoff=failure.backoff,
                woken=failure.retry,
                equivalence_key=failure.equivalence_key,
            )

        self._lock.apply(retry)  # It asks hints, which must not see a transaction's changes.

    def clear_nomination(self, pod: Pod) -> None:
        if (pending := self._queue.get(pod.uid)) and self._cache.nominee(pod.uid):
            self._handlers.nominate(pod, "")
            self._reporter.nomination_cleared(pending)

    def displace_nominees(self, preemptor: Pod, node_name: str, spared: Set[str]) -> None:
        """Pods of lower priority may no longer fit the node that was held for them."""
        for nominee in self._cache.nominees(node_name):
            if nominee.priority < preemptor.priority and nominee.uid not in spared:
                self.clear_nomination(nominee)
                self._queue.activate(nominee.uid)
