"""DefaultBinder: binds a pod through the API server."""

import asyncio

from kubesched import ApiError, CycleState, Plugin, Pod

_RETRY_DELAYS = (0.1, 0.5)


class DefaultBinder(Plugin):
    timeout = None  # A binding may wait its turn under the rate limit. Each request has a limit.

    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        # A binding that went unanswered may yet be stored. Sending it again settles that: the same node
        # gets the pod either way, and the scheduler reads the pod after the conflict.
        for delay in _RETRY_DELAYS:
            try:
                return await self.handle.api.bind(pod, node_name)
            except ApiError as error:
                if 0 < error.status < 500:
                    raise
            await asyncio.sleep(delay)
        return await self.handle.api.bind(pod, node_name)
