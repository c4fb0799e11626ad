"""What the scheduling cycle, binding cycles and evictions of one scheduler share."""

import asyncio
import random
import time
from collections.abc import Coroutine
from dataclasses import dataclass, field
from typing import Any

from kubesched.cluster.writes._client import Client
from kubesched.cluster.writes._recorder import Recorder
from kubesched.decision._decide import Decision, Failure
from kubesched.engine._journal import Journal, Record
from kubesched.engine.binding._permit import Waiting
from kubesched.engine.binding._throttle import BindingThrottle
from kubesched.engine.events._handlers import Intake, Snapshot
from kubesched.engine.failure._reporter import Reporter
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.state.cache._cache import Cache
from kubesched.state.queue._pending import PendingPod
from kubesched.state.queue._queue import SchedulingQueue


@dataclass(slots=True)
class Attempt:
    """One try at one pod, from leaving the queue until it is bound or back."""

    pending: PendingPod
    profile: Profile
    began: float = field(default_factory=time.perf_counter)
    record: Record | None = None

    @property
    def seconds(self) -> float:
        """For metrics alone: uvloop's clock ticks in milliseconds."""
        return time.perf_counter() - self.began


@dataclass(eq=False)
class Context:
    cache: Cache
    snapshot: Snapshot
    client: Client
    recorder: Recorder
    reporter: Reporter
    metrics: Metrics
    random: random.Random
    throttle: BindingThrottle
    journal: Journal = field(default_factory=Journal)
    waiting: dict[str, Waiting] = field(default_factory=dict)
    tasks: set[asyncio.Task[None]] = field(default_factory=set)
    """Binding cycles and evictions."""
    background: set[asyncio.Task[None]] = field(default_factory=set)
    """Tasks that are simply cancelled at the end."""
    shared: dict[object, Any] = field(default_factory=dict)
    start: int = 0
    """Each search goes on where the last one ended, so that all nodes get their turn."""
    # These need the profiles, whose plugins need this.
    queue: SchedulingQueue = field(init=False)
    intake: Intake = field(init=False)
    task_group: asyncio.TaskGroup = field(init=False)

    def advance(self, decision: Decision) -> None:
        self.start = (self.start + decision.examined) % max(len(decision.nodes), 1)

    def spawn(self, work: Coroutine[Any, Any, None], name: str) -> None:
        task = self.task_group.create_task(work, name=name)
        self.tasks.add(task)
        task.add_done_callback(self.tasks.discard)

    def in_background(self, work: Coroutine[Any, Any, None], name: str) -> asyncio.Task[None]:
        task = self.task_group.create_task(work, name=name)
        self.background.add(task)
        task.add_done_callback(self.background.discard)
        return task

    def record_of(self, attempt: Attempt) -> Record:
        if attempt.record is None:  # It ends before any node was looked at.
            pod = attempt.pending.pod
            attempt.record = self.journal.add(Record(pod.key, pod.uid, attempt.profile.name))
        return attempt.record

    def fail(self, attempt: Attempt, failure: Failure) -> None:
        """Report a failed attempt, and put its pod back in the queue."""
        self.report(attempt, failure)
        self.requeue(attempt, failure)

    def requeue(self, attempt: Attempt, failure: Failure) -> None:
        self.queue.retry(
            attempt.pending,
            failure.rejected_by,
            failure.pending_on,
            backoff=failure.backoff,
            woken=failure.retry,
            equivalence_key=failure.equivalence_key,
        )

    def clear_nomination(self, pod: Pod) -> None:
        if pending := self.queue.get(pod.uid):
            self.intake.nominate(pod, "")
            self.reporter.nomination_cleared(pending)

    def report(self, attempt: Attempt, failure: Failure) -> None:
        pending, record = attempt.pending, self.record_of(attempt)
        if self.queue.get(pending.pod.uid) is not pending:
            record.end("abandoned", "it was deleted, or bound by someone else")
            return
        record.failed(failure)
        nominated = failure.nominated_node
        if nominated is None:
            nominee = self.cache.nominee(pending.pod.uid)
            nominated = nominee.node_name if nominee else ""
        else:
            self.snapshot.apply(self.intake.nominate, pending.pod, nominated)
        self.reporter.failed(attempt.profile.name, pending, failure, nominated, attempt.seconds)
