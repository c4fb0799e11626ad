"""Carrying out a PostFilter plan, outside the scheduling cycle."""

import asyncio
from collections.abc import Awaitable, Callable

from kubesched.decision._decide import Failure
from kubesched.engine._context import Attempt, Context
from kubesched.engine.failure._reporter import observed, timestamp
from kubesched.framework._handle import ApiError
from kubesched.framework._plan import Plan
from kubesched.objects import Pod
from kubesched.state.queue._pending import ANY_PLUGIN


def carry_out(context: Context, attempt: Attempt, failure: Failure, plan: Plan) -> None:
    """The pod stays in flight until its plan is done, so the first victim's exit does not wake it early."""
    preemptor = attempt.pending.pod
    context.report(attempt, failure)
    if plan.victims:
        context.record_of(attempt).preempts(plan.victims)
        context.metrics.preemption_victims.observe(len(plan.victims))
    if plan.nominated_node:
        _displace_nominees(context, preemptor, plan.nominated_node)
    victims = []
    for victim in plan.victims:
        if waiting := context.waiting.get(victim.uid):
            waiting.reject(ANY_PLUGIN, "preempted")
            _record(context, attempt, victim)
        elif not victim.terminating and victim.uid not in context.cache.victims:
            context.cache.victims.add(victim.uid)
            victims.append(victim)

    async def write() -> None:
        with context.throttle.writing():
            steps = [*(_evict(context, attempt, victim) for victim in victims), *map(_make, plan.writes)]
            errors = [error for error in await asyncio.gather(*steps, return_exceptions=True) if error]
        if errors:
            context.fail(attempt, Failure(f"making room for the pod: {errors[0]}"))
        else:
            context.requeue(attempt, failure)

    context.spawn(write(), f"preemption for {preemptor.key}")


def _displace_nominees(context: Context, preemptor: Pod, node_name: str) -> None:
    """Pods of lower priority may no longer fit the node that was held for them."""
    for nominee in context.cache.nominees(node_name):
        if nominee.priority < preemptor.priority:
            context.clear_nomination(nominee)
            context.queue.activate(nominee.uid)


async def _evict(context: Context, attempt: Attempt, victim: Pod) -> None:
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
        await context.client.patch(victim, patch, subresource="status", type="strategic-merge")
        await context.client.delete(victim)
    except BaseException as error:
        # Gone, or replaced under its name: a patch calls the other UID invalid, a deletion a conflict.
        if isinstance(error, ApiError) and (error.status in (404, 409) or "metadata.uid" in str(error)):
            return
        context.cache.victims.discard(victim.uid)
        raise
    _record(context, attempt, victim)


async def _make(write: Callable[[], Awaitable[object]]) -> None:
    await write()


def _record(context: Context, attempt: Attempt, victim: Pod) -> None:
    preemptor = attempt.pending.pod
    note = f"Preempted by pod {preemptor.uid} on node {victim.node_name}"
    context.recorder.record(
        attempt.profile.name, victim, "Preempted", note, action="Preempting", related=preemptor, repeats=False
    )
