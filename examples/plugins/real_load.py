"""Prefer the nodes that Prometheus says are idle, whatever their pods have requested.

It needs the `url` argument: see config.yaml. Measurements lag, so keep NodeResourcesFit's score on
beside it, or a burst of pods all goes to the node that was idle a minute ago.
"""

import asyncio
import logging
import math

import aiohttp
from pydantic import Field

from kubesched import MAX_SCORE, CycleState, Duration, NodeInfo, Plugin, Pod, Settings

logger = logging.getLogger(__name__)


class RealLoad(Plugin):
    class Args(Settings):
        url: str
        query: str = '1 - avg by (node) (rate(node_cpu_seconds_total{mode="idle"}[2m]))'
        """It gives each node's load, from 0 to 1."""
        node_label: str = "node"
        interval: Duration = Field(30, gt=0)

    args: Args

    async def start(self) -> None:
        self.load = await self._measure()
        self._task = asyncio.create_task(self._follow())

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    def score(self, state: CycleState, pod: Pod, node: NodeInfo) -> int:
        return round(MAX_SCORE * (1 - self.load.get(node.name, 0.5)))

    async def _follow(self) -> None:
        while True:
            await asyncio.sleep(self.args.interval)
            self.load = await self._measure()

    async def _measure(self) -> dict[str, float]:
        """Without an answer all nodes score alike: an outage of Prometheus must not stop scheduling."""
        args, limit = self.args, aiohttp.ClientTimeout(total=5)
        url = f"{args.url.rstrip('/')}/api/v1/query"
        try:
            async with aiohttp.request("GET", url, params={"query": args.query}, timeout=limit) as reply:
                reply.raise_for_status()
                series = (await reply.json())["data"]["result"]
            load = {each["metric"][args.node_label]: float(each["value"][1]) for each in series}
        except (aiohttp.ClientError, TimeoutError, LookupError, TypeError, ValueError) as error:
            logger.warning("No load figures from Prometheus: %s: %s", type(error).__name__, error)
            return {}
        return {name: min(max(value, 0), 1) for name, value in load.items() if not math.isnan(value)}
