"""Where a pending pod stands, in words."""

from kubesched.engine._context import Context
from kubesched.framework._status import Status
from kubesched.objects import Pod
from kubesched.state.queue._pending import PendingPod


def standing(context: Context, pending: PendingPod, *, if_reserved: str) -> str:
    """Empty if nobody has tried it yet."""
    pod = pending.pod
    if waiting := context.waiting.get(pod.uid):
        return f"waiting in Permit for {', '.join(waiting.pending_plugins)}"
    if pending.gate:
        return held_back(pending.gate)
    if pod.uid in context.cache.assumed:
        return if_reserved
    if pending.reported:
        return pending.reported[1]
    condition = pod.condition("PodScheduled")  # The leader's, or another scheduler's.
    return condition.message if condition else ""


def held_back(gate: Status) -> str:
    return gate.message or f"held back by {gate.plugin}"


def no_profile(pod: Pod) -> str:
    return f"no profile has the schedulerName {pod.spec.scheduler_name!r}"
