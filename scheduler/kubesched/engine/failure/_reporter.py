"""Telling the cluster, the log and the metrics how an attempt ended."""

import asyncio
import logging
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from kubesched.cluster._permissions import is_denial
from kubesched.cluster.writes._client import Client
from kubesched.cluster.writes._recorder import Recorder
from kubesched.decision._decide import Failure
from kubesched.decision.gangs._markings import Marking, MarkingLog
from kubesched.engine.failure._outcome import Outcome
from kubesched.framework._handle import ApiError
from kubesched.framework._status import Code
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Manifest, Pod
from kubesched.state.queue._pending import PendingPod

logger = logging.getLogger(__name__)
_MAX_MESSAGE = 32 * 1024


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def observed(pod: Pod) -> Manifest:
    """The `observedGeneration` field of a pod's condition."""
    return {"observedGeneration": pod.metadata.generation} if pod.metadata.generation else {}


class Reporter:
    def __init__(self, client: Client, recorder: Recorder, metrics: Metrics) -> None:
        self._client, self._recorder, self._metrics = client, recorder, metrics
        self.listeners: list[Callable[[Outcome], None]] = []
        self.writes_reasons = True
        """If not, a waiting pod's status is written only when its nomination changes."""
        self._now = asyncio.get_running_loop().time
        self._markings = MarkingLog()

    def bound(self, profile: str, pending: PendingPod, node_name: str, seconds: float) -> None:
        pod, metrics = pending.pod, self._metrics
        logger.debug("Bound %s to %s", pod.key, node_name)
        note = f"Successfully assigned {pod.key} to {node_name}"
        self._recorder.record(profile, pod, "Scheduled", note, action="Binding", repeats=False)
        for listener in self.listeners:
            listener(Outcome(pod, profile, node_name))
        metrics.attempted(profile, "scheduled", seconds)
        metrics.pod_attempts.observe(pending.attempts)
        if pending.flushed:
            metrics.scheduled_after_flush.inc()
        attempts = str(pending.attempts) if pending.attempts < 15 else "15+"
        metrics.pod_duration.observe(self._now() - (pending.first_attempt or 0), attempts)

    def failed(
        self, profile: str, pending: PendingPod, failure: Failure, nominated: str, seconds: float
    ) -> None:
        pod, rejected = pending.pod, bool(failure.rejected_by)
        logger.log(
            logging.DEBUG if rejected else logging.ERROR, "Cannot schedule %s: %s", pod.key, failure.message
        )
        self._metrics.attempted(profile, "unschedulable" if rejected else "error", seconds)
        self._recorder.record(
            profile, pod, "FailedScheduling", failure.message, action="Scheduling", warning=True
        )
        for listener in self.listeners:
            listener(Outcome(pod, profile, None, failure.message, nominated or None, error=not rejected))
        reason = failure.reason if rejected else "SchedulerError"
        self._write(pending, (reason, failure.message[:_MAX_MESSAGE], nominated))

    def gang_attempted(self, profile: str, failure: Failure | None, placed: bool, seconds: float) -> None:
        unplaced = (
            "waiting_on_preemption"
            if failure is None
            else "unschedulable"
            if failure.rejected_by
            else "error"
        )
        self._metrics.gang_attempted(profile, "scheduled" if placed else unplaced, seconds)

    def left_partly_bound(self, member: Pod, failure: Failure) -> None:
        note = f"The group's bound pods stay, but the rest cannot follow yet. {failure.message}"
        logger.warning("%s", note)
        self._recorder.record(
            member.spec.scheduler_name, member, "GroupPartlyBound", note, action="Scheduling", warning=True
        )

    def unread_marking(self, profile: str, pod: Pod, marking: Marking) -> None:
        note = marking.warning(pod)
        self._recorder.record(
            profile, pod, "GangMarkingIgnored", note, action="Scheduling", warning=True, repeats=False
        )
        self._markings.warn(marking, pod, self._now())

    def chose_victims(self, count: int) -> None:
        self._metrics.preemption_victims.observe(count)

    def preempted(self, profile: str, victim: Pod, preemptor: Pod, remark: str = "") -> None:
        note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}{remark}"
        self._recorder.record(
            profile, victim, "Preempted", note, action="Preempting", related=preemptor, repeats=False
        )

    def waited_in_permit(self, seconds: float, result: Code) -> None:
        self._metrics.permit_wait.observe(seconds, result.value)

    def nominated(self, pending: PendingPod, node_name: str) -> asyncio.Future[bytes] | None:
        """Write the node that a pod waits to be bound to. Cancel the result to withdraw an unsent write."""
        reason, message, before = pending.reported or _shown(pending.pod)
        if node_name == before:
            return None
        pending.reported = reason, message, node_name
        _expect_nomination(pending, node_name)
        return self._patch(pending, {"nominatedNodeName": node_name})

    def nomination_cleared(self, pending: PendingPod) -> None:
        reason, message, _ = pending.reported or _shown(pending.pod)
        self._write(pending, (reason, message, ""))

    def _write(self, pending: PendingPod, report: tuple[str, str, str]) -> None:
        """Each patch is complete, so that it can take the place of an earlier one that is still unsent."""
        pod, (reason, message, nominated) = pending.pod, report
        before = pending.reported or _shown(pod)
        if report == before and pending.reported_generation in (0, pod.metadata.generation):
            return
        pending.reported, pending.reported_generation = report, pod.metadata.generation
        if nominated != before[2]:
            _expect_nomination(pending, nominated)
        elif not self.writes_reasons:
            return
        status: Manifest = {"nominatedNodeName": nominated or None}
        if reason:
            old = pod.condition("PodScheduled")
            since = old.last_transition_time if old and old.status == "False" else None
            condition = {"reason": reason, "message": message, "lastTransitionTime": since or timestamp()}
            status["conditions"] = [{"type": "PodScheduled", "status": "False", **condition, **observed(pod)}]
        self._patch(pending, status)

    def _patch(self, pending: PendingPod, status: Manifest) -> asyncio.Future[bytes]:
        reply = self._client.report_status(pending.pod, status)
        reply.add_done_callback(partial(self._written, pending))
        return reply

    def _written(self, pending: PendingPod, reply: asyncio.Future[bytes]) -> None:
        error = None if reply.cancelled() else reply.exception()
        if error is None:
            return
        pending.reported = None  # The next attempt writes again.
        # A pod that is gone needs no status. A lost Lease or a missing permission is reported elsewhere.
        if not (isinstance(error, ApiError) and (error.status in (404, 409, 412, 422) or is_denial(error))):
            logger.warning("Cannot update the status of %s: %s", pending.pod.key, error)


def _expect_nomination(pending: PendingPod, node_name: str) -> None:
    pending.unconfirmed_nominations = [*pending.unconfirmed_nominations[-15:], node_name]


def _shown(pod: Pod) -> tuple[str, str, str]:
    condition = pod.condition("PodScheduled")
    reason, message = (condition.reason, condition.message) if condition else ("", "")
    return reason, message, pod.status.nominated_node_name
