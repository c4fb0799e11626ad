"""How long the event loop keeps a ready task waiting."""

import asyncio
from itertools import islice

from kubesched import Pod
from kubesched.cluster.memory._cluster import merge
from tests.benchmarks.cost import stage_for
from tests.benchmarks.report import heading, ms, percentiles, row
from tests.benchmarks.workloads import WORKLOADS

_CHANGED_MEANWHILE = 0.1


async def turns(clock, work):
    """The length of each turn of the loop while the work is done."""
    task, lengths, began = asyncio.ensure_future(work), [], clock()
    while not task.done():
        await asyncio.sleep(0)
        lengths.append((now := clock()) - began)
        began = now
    await task
    return lengths


async def lag(options):
    """event-loop lag while scheduling, and through a relist"""
    async with stage_for(options) as stage:
        caption = f"Event-loop lag with {options.nodes:,} nodes and {options.running:,} running pods:"
        heading(caption, "Workload", "While", "p50", "p99", "Longest", "Out of")
        for name in options.workloads:
            for doing, work in (("scheduling", stage.drain), ("relisting too", _relist(stage))):
                async with stage.prepared(WORKLOADS[name], options.pods) as pods:
                    lengths = await turns(stage.clock, work(pods))
                # Weighted, since a long turn is in the way of more arrivals than a short one.
                row(name, doing, *map(ms, (*percentiles(lengths, lengths), max(lengths), sum(lengths))))


def _relist(stage):
    async def work(pods):
        """The watches of pods and nodes expire, and the pending pods come with the new list."""
        cluster, lists = stage.cluster, stage.cluster.lists
        cluster.expire_watches()
        for kind in (kind for kind in stage.engine.reflectors if kind.kind in ("Pod", "Node")):
            count = stage.size.running if kind is Pod else stage.size.nodes
            stamp = {"metadata": {"annotations": {"seen": str(cluster.version)}}}
            with stage.clock.stopped():
                changed = islice(cluster.all(kind), 1 + int(count * _CHANGED_MEANWHILE))
                cluster.add(merge(each, stamp) for each in changed)
        await stage.drain(pods)
        assert cluster.lists >= lists + 2, "nothing was listed again"

    return work
