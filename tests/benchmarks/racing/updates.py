"""What a scheduler spends on changes that do not concern it, which are most of a real cluster's."""

import asyncio
from functools import partial
from itertools import count

from tests.benchmarks.cluster import BenchmarkError, paced, resident
from tests.benchmarks.racing.contender import compared, conditions, contending
from tests.benchmarks.racing.realistic import pod_status
from tests.benchmarks.racing.track import empty_track, sizes_of
from tests.benchmarks.report import heading, row

_SETTLING_SECONDS = 1


async def updates(options):
    """CPU for a running pod's status update, against kube-scheduler"""
    if options.running == 0:
        raise BenchmarkError("updates need a running pod")
    reports = count(1)  # No two are alike, so each changes its pod.
    async with empty_track(options) as track:
        for size in sizes_of(options):
            await track.grow(size)
            cells = await compared(partial(_heat, track, reports, options), options)
            caption = f"{conditions(size, options)}\nKubelets report {options.rate} times a second."
            heading(caption, "Updates", "CPU an update, ms", "Peak memory, MiB")
            row(f"{options.updates:,}", *cells)


async def _heat(track, reports, options, who):
    async def update(report):
        lap, number = divmod(report, track.size.running)
        pod = track.sized(resident(number, track.size))
        written = await track.report(pod, pod_status(pod, ready=lap % 2 == 1, seconds=report))
        versions.add(int(written["metadata"]["resourceVersion"]))

    async def caught_up(name):
        """One watch brings all pods in order, so whoever binds this one has seen every change before it."""
        probe = await track.probe(name, contender.check)
        return int((await track.admin.get(probe))["metadata"]["resourceVersion"])

    versions = set()
    async with track.followed(), contending(who, track, options) as contender:
        began = await caught_up("first")
        await asyncio.sleep(_SETTLING_SECONDS)
        cpu = contender.cpu()
        async with asyncio.TaskGroup() as group:
            async for _ in paced(range(options.updates), options.rate):
                group.create_task(update(next(reports)))
        await caught_up("last")
        cpu, memory = contender.cpu() - cpu, contender.peak_memory()
    if (changes := sum(each > began for each in versions)) != options.updates:
        raise BenchmarkError(f"only {changes} of {options.updates} updates changed their pod")
    await track.reset(await track.contents())
    return 1000 * cpu / options.updates, memory
