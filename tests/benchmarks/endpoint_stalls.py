"""The longest turn of the event loop under each endpoint: `python -m tests.benchmarks.endpoint_stalls`."""

import asyncio
import gc
import time

import aiohttp
import uvloop

from kubesched.cluster._memory import MemoryCluster
from kubesched.config._v1 import Configuration
from kubesched.engine._engine import Engine
from tests.support.builders import node, pod
from tests.support.endpoints import served

NODES, PODS = 5000, 150_000
PATHS = (
    "/metrics", "/metrics/resources", "/debug/queue", "/debug/cache", "/debug/tasks",
    "/debug/pprof/profile?seconds=1", "/debug/pprof/heap?seconds=1",
)  # fmt: skip


async def longest_turn(call):
    longest = 0.0
    while not call.done():
        began = time.thread_time()
        await asyncio.sleep(0)
        longest = max(longest, time.thread_time() - began)
    await call
    return longest


async def main():
    async def fetch(url):
        async with session.get(url, raise_for_status=True) as reply:
            async for _ in reply.content.iter_any():
                pass

    cluster = MemoryCluster(history=10)
    for index in range(NODES):
        cluster.put(node(f"node-{index}"))
    for index in range(PODS):  # One in ten is pending.
        cluster.put(pod(f"pod-{index}", "10m", on=f"node-{index % NODES}" if index % 10 else None))
    engine = Engine(Configuration(), cluster)
    async with (
        engine.watching(),
        served(engine, cluster) as endpoints,
        aiohttp.ClientSession(auto_decompress=False) as session,
    ):
        await engine.synced()
        gc.freeze()  # As `kubesched run` does.
        for path in PATHS:
            seconds = await longest_turn(asyncio.create_task(fetch(endpoints.url + path)))
            print(f"{path:32} {seconds * 1000:5.1f} ms of CPU")


if __name__ == "__main__":
    uvloop.run(main())
