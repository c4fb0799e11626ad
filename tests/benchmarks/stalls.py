"""How long the HTTP endpoints, and single large objects, hold up the event loop."""

import gc

import aiohttp
import msgspec

from kubesched import Pod
from kubesched.explanation._explanation import explain
from tests.benchmarks.cluster import replica
from tests.benchmarks.cost import stage_for
from tests.benchmarks.lag import turns
from tests.benchmarks.large_objects import CASES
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


async def objects(options):
    """the longest turn of the event loop with one very large object, and what other pods cost then"""
    async with stage_for(options) as stage:
        caption = f"One large object, with {options.nodes:,} nodes and {options.running:,} running pods:"
        columns = "JSON", "Longest turn", "CPU", "A plain pod then", "Longest turn of `explain`"
        heading(caption, "Object", *columns)
        await _plain_pods(stage)  # Warms the caches.
        row("none", "", "", "", ms(await _plain_pods(stage)), "")
        for name, make in CASES.items():
            if options.only in name:
                row(name, *await _measure(stage, make(options.entries)))


async def _measure(stage, manifests):
    async def arrive():
        for each in manifests:
            stage.cluster.add([each])
            await stage.settled()

    async def leave():
        with stage.clock.stopped():
            stage.cluster.discard(filter(stored, manifests))
            stage.cluster.add(stage.size.missing(stage.cluster.all(Pod)) if victims else ())
        await stage.settled()

    def stored(manifest):
        return manifest["kind"] != "Pod" or stage.cluster.get(Pod, manifest["metadata"]["name"], "default")

    size = max(len(msgspec.json.encode(each)) for each in manifests)
    victims = any(each.get("spec", {}).get("priority") for each in manifests)
    gc.collect()
    gc.freeze()  # The manifests and the in-memory cluster are not the scheduler's to collect.
    lengths = await turns(stage.clock, arrive())
    plain = await _plain_pods(stage, lengths)
    explained = []
    if last := manifests[-1]["kind"] == "Pod" and stored(manifests[-1]):
        explained = await turns(stage.clock, explain(stage.engine.decider, Pod.from_manifest(last)))
    lengths += await turns(stage.clock, leave())
    return (
        f"{size / 1e6:.1f} MB",
        ms(max(lengths)),
        ms(sum(lengths)),
        ms(plain),
        ms(max(explained, default=0)),
    )


async def _plain_pods(stage, lengths=None):
    """The CPU for a plain pod to come and go. The first, which may build an index, counts as turns."""

    async def come_and_go(count):
        pods = [replica(f"plain-{number}", "web") for number in range(count)]
        await stage.drain(pods)
        stage.cluster.discard(pods)
        stage.cluster.bound_at.clear()
        await stage.settled()

    first = await turns(stage.clock, come_and_go(1))
    if lengths is not None:
        lengths += first
    began = stage.clock()
    await come_and_go(stage.size.pods)
    return (stage.clock() - began) / stage.size.pods
