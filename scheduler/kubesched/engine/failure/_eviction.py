"""Carrying out a PostFilter plan, outside the scheduling cycle."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass

from kubesched.cluster.writes._client import Client
from kubesched.decision._decide import Failure
from kubesched.engine._attempt import Attempt
from kubesched.engine._tasks import Tasks
from kubesched.engine._throttle import BindingThrottle
from kubesched.engine.failure._handler import FailureHandler
from kubesched.engine.failure._reporter import Reporter, observed, timestamp
from kubesched.framework._handle import ApiError
from kubesched.framework._plan import Plan
from kubesched.objects import Pod
from kubesched.state.cache._cache import Cache

_IN_MEMORY = " (in kube-scheduler memory)."


@dataclass(frozen=True)
class Evictor:
    _client: Client
    _tasks: Tasks
    _throttle: BindingThrottle
    _failures: FailureHandler
    _reporter: Reporter
    _send_back: Callable[[Pod], bool]
    """Returns a victim that is not bound yet to the queue. False if it cannot."""
    _cache: Cache

    def carry_out(self, attempt: Attempt, failure: Failure, plan: Plan, gang: str) -> None:
        """The preemptor is not retried until all its evictions finish."""
        preemptor = attempt.pending.with_priority(attempt.pending.pod)
        self._failures.report(attempt, failure)
        if plan.victims:
            attempt.record.preempts(plan.victims)
            self._reporter.chose_victims(len(plan.victims))
        if plan.nominated_node:
            self._failures.displace_nominees(preemptor, plan.nominated_node, plan.spared_nominees)
        victims = []
        for victim in plan.victims:
            if victim.node_name and not self._cache.pod(victim.uid):
                continue  # It has gone already.
            if gang and victim.node_name:
                self._cache.awaited[victim.uid] = gang
            if self._send_back(victim):
                remark = _IN_MEMORY if attempt.profile.version >= (1, 36) else ""
                self._reporter.preempted(attempt.profile.name, victim, preemptor, remark)
            elif not victim.terminating and victim.uid not in self._cache.victims:
                self._cache.victims.add(victim.uid)
                victims.append(victim)
        self._tasks.spawn(self._write(attempt, failure, victims, plan), f"preemption for {preemptor.key}")

    async def _write(self, attempt: Attempt, failure: Failure, victims: Sequence[Pod], plan: Plan) -> None:
        with self._throttle.writing():
            steps = [*(self._evict(attempt, victim) for victim in victims), *map(_make, plan.writes)]
            errors = [error for error in await asyncio.gather(*steps, return_exceptions=True) if error]
        if errors:
            self._failures.fail(attempt, Failure(f"making room for the pod: {errors[0]}"))
        else:
            self._failures.requeue(attempt, failure)

    async def _evict(self, attempt: Attempt, victim: Pod) -> None:
        condition = {
            "type": "DisruptionTarget",
            "status": "True",
            "reason": "PreemptionByScheduler",
            "message": f"{attempt.profile.name}: preempting to accommodate a higher priority pod",
            "lastTransitionTime": timestamp(),
            **observed(victim),
        }
        try:
            patch = {"status": {"conditions": [condition]}}
            await self._client.patch(victim, patch, subresource="status", type="strategic-merge")
            await self._client.delete(victim)
        except BaseException as error:
            # If another pod has taken its name, the patch fails on the UID and the deletion with a conflict.
            if isinstance(error, ApiError) and (error.status in (404, 409) or "metadata.uid" in str(error)):
                return
            self._cache.victims.discard(victim.uid)
            self._cache.awaited.pop(victim.uid, None)
            raise
        self._reporter.preempted(attempt.profile.name, victim, attempt.pending.pod)


async def _make(write: Callable[[], Awaitable[object]]) -> None:
    await write()
