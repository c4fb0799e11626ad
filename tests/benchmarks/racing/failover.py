"""What a warm standby spends on taking over from a leader that stops."""

import asyncio
import time
from datetime import datetime
from functools import partial
from itertools import count

from tests.benchmarks.cluster import BenchmarkError, paced, resident, worker
from tests.benchmarks.racing.contender import LEASE, compared, conditions, contending
from tests.benchmarks.racing.realistic import pod_status
from tests.benchmarks.racing.track import empty_track, sizes_of
from tests.benchmarks.report import heading, row

_SETTLING_SECONDS = 2


async def failover(options):
    """from a standby's taking the Lease to its first binding, against kube-scheduler"""
    if options.tiny or options.running == 0:
        raise BenchmarkError("a failover needs leader election and a running pod")
    reports = count(1)
    async with empty_track(options) as track:
        for size in sizes_of(options):
            await track.grow(size)
            cells = await compared(partial(_heat, track, reports, options), options)
            traffic = "Nothing changes" if options.quiet else f"Kubelets report {options.rate} times a second"
            caption = f"{conditions(size, options)}\n{traffic}."
            heading(caption, "Nodes", "From the Lease to a binding, s", "The standby's CPU, s")
            row(f"{size.nodes:,}", *cells)


async def _heat(track, reports, options, who):
    async with track.followed(), contending(who, track, options) as leader:
        await track.probe("first", leader.check)
        async with contending(who, track, options, as_standby=True) as standby, asyncio.TaskGroup() as group:
            await standby.ready()
            kubelets = group.create_task(_report(track, () if options.quiet else reports, options.rate))
            await asyncio.sleep(_SETTLING_SECONDS)
            cpu = standby.cpu()
            await leader.terminate()
            await track.probe("next", standby.check)
            cpu = standby.cpu() - cpu
            kubelets.cancel()
            acquired = datetime.fromisoformat((await track.admin.get(LEASE))["spec"]["acquireTime"])
    bound = time.time() - (time.perf_counter() - track.bound_at["next"])
    await track.reset(await track.contents())
    return bound - acquired.timestamp(), cpu


async def _report(track, reports, rate):
    """On a pod and on a node by turns."""
    async for report in paced(reports, rate):
        if report % 2:
            pod = track.sized(resident(report % track.size.running, track.size))
            await track.report(pod, pod_status(pod, ready=True, seconds=report))
        else:
            await track.report(worker(report % track.size.nodes), {"nodeInfo": {"bootID": str(report)}})
