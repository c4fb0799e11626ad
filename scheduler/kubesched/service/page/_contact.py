"""Whether the cache still follows the API server."""

import asyncio

from kubesched.cluster._seam import Cluster, Request
from kubesched.engine._engine import Engine
from kubesched.framework._handle import ApiError
from kubesched.objects import Manifest, Pod
from kubesched.service.page._messages import clipped
from kubesched.service.page._shared import SharedAnswers

PATIENCE_SECONDS = 3.0
_KEPT_SECONDS = 4.0
# Any answer of the API server's own will do. It is a list, because not every role may get a pod.
_PROBE = Request("list", Pod, "default", query={"fieldSelector": "metadata.name=kubesched-page-probe"})


class Contact:
    """A watch takes a minute to notice a server that has gone silent. So, for a reader, it is also asked."""

    def __init__(self, engine: Engine, cluster: Cluster) -> None:
        self._engine, self._cluster = engine, cluster
        self._probes = SharedAnswers[str](_KEPT_SECONDS)
        self._silent_since: float | None = None

    async def outage(self) -> Manifest | None:
        """What is wrong, and for at least how many `seconds` it has been."""
        now = asyncio.get_running_loop().time
        failing = [
            (each.problem_since, f"cannot watch {kind.plural}: {each.problem}")
            for kind, each in self._engine.reflectors.items()
            if each.problem and not (each.optional and each.problem.status == 403)
        ]
        if not failing:
            why, _ = await self._probes.get(None, self._probe)
            failing = [(self._silent_since or now(), why)] if why else []
        if not failing:
            return None
        since, why = min(failing)
        return {"seconds": now() - since, "message": clipped(why)}

    async def _probe(self) -> str:
        began, why = asyncio.get_running_loop().time(), ""
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                await self._cluster.send(_PROBE)
        except TimeoutError:
            why = f"no answer within {PATIENCE_SECONDS:.0f} s"
        except ApiError as error:
            why = "" if error.status in (403, 404, 429) else str(error)
        self._silent_since = (self._silent_since or began) if why else None
        return why
