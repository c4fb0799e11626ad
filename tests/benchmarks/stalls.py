"""How long the HTTP endpoints hold up the event loop."""

import gc

import aiohttp

from tests.benchmarks.cluster import replica
from tests.benchmarks.cost import stage_for
from tests.benchmarks.lag import turns
from tests.benchmarks.report import heading, ms, row
from tests.support.endpoints import served

_PATHS = (
    "/metrics", "/metrics/resources", "/debug/queue", "/debug/cache", "/debug/tasks",
    "/debug/pprof/profile?seconds=1", "/debug/pprof/heap?seconds=1",
)  # fmt: skip


async def endpoints(options):
    """the longest turn of the event loop under each HTTP endpoint"""

    async def fetch(path):
        async with session.get(server.url + path, raise_for_status=True) as reply:
            async for _ in reply.content.iter_any():
                pass

    gated = {"role": "waiting", "schedulingGates": [{"name": "example.com/hold"}]}
    async with (
        stage_for(options) as stage,
        served(stage.engine, stage.cluster) as server,
        aiohttp.ClientSession(auto_decompress=False) as session,
    ):
        stage.cluster.add(replica(f"waiting-{number}", "web", **gated) for number in range(options.pods))
        await stage.settled()
        gc.freeze()
        caption = (
            f"With {options.nodes:,} nodes, {options.running:,} running and {options.pods:,} pending pods:"
        )
        heading(caption, "Endpoint", "Longest turn")
        for path in _PATHS:
            row(f"`{path}`", ms(max(await turns(stage.clock, fetch(path)))))
