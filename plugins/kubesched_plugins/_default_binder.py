"""DefaultBinder: binds a pod through the API server."""

import asyncio

from kubesched import ApiError, CycleState, Plugin, Pod

_RETRY_DELAYS, _RETRY_DELAYS_SINCE_1_37 = (0.1, 0.5), (0.01, 0.05, 0.25)


class DefaultBinder(Plugin):
    timeout = None  # The rate limiter may delay a binding. Each request has its own timeout.

    async def bind(self, state: CycleState, pod: Pod, node_name: str) -> None:
        # A request that got no reply may still have been stored. Retrying is safe: it names the same
        # node, and after a conflict the scheduler reads the pod to see where it is bound.
        # Each request needs the Lease anew, so none is sent after another replica has taken over.
        newer = self.handle.kubernetes_version >= (1, 37)
        for delay in _RETRY_DELAYS_SINCE_1_37 if newer else _RETRY_DELAYS:
            try:
                return await self.handle.api.bind(pod, node_name)
            except ApiError as error:
                if 0 < error.status < 500:
                    raise
            await asyncio.sleep(delay)
        return await self.handle.api.bind(pod, node_name)
