"""Why a pod is still pending, in words."""

from collections.abc import Container, Mapping

from kubesched.framework._handle import WaitingPod
from kubesched.runtime._profile import held_back
from kubesched.state.queue._pending import PendingPod


def pending_reason(
    pending: PendingPod, waiting: Mapping[str, WaitingPod], assumed: Container[str], if_reserved: str
) -> str:
    """Empty if no scheduler has tried it yet."""
    pod = pending.pod
    if in_permit := waiting.get(pod.uid):
        return f"waiting in Permit for {', '.join(in_permit.pending_plugins)}"
    if pending.gate:
        return held_back(pending.gate)
    if pod.uid in assumed:
        return if_reserved
    if pending.reported:
        return pending.reported[1]
    condition = pod.condition("PodScheduled")  # The leader's, or another scheduler's.
    return condition.message if condition else ""
