"""Asking the plugins for their queues."""

from collections.abc import Iterable

from kubesched.decision._decider import Decider
from kubesched.framework._queue_info import QueueInfo


async def describe_queues(decider: Decider) -> list[QueueInfo] | None:
    """None if no plugin keeps queues. Raises AttemptError if one breaks."""
    hooks = (hook for profile in decider.router.profiles.values() for hook in profile.describe_queues)
    if (hook := next(hooks, None)) is None:
        return None
    async with decider.lock:
        result = await hook()
        try:
            queues = list(result) if isinstance(result, Iterable) else [result]
        except Exception as error:
            raise hook.crashed(error) from error
    if not all(isinstance(each, QueueInfo) for each in queues):
        raise hook.error("it must give QueueInfo objects")
    return queues
