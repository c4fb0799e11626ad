"""kubesched and kube-scheduler, one after the other on one real API server."""

import asyncio
import time
from functools import partial
from typing import NamedTuple

from tests.benchmarks.audit import audit
from tests.benchmarks.cluster import BenchmarkError, paced, until_bound
from tests.benchmarks.racing.contender import compared, conditions, contending
from tests.benchmarks.racing.track import empty_track, sizes_of
from tests.benchmarks.report import heading, percentiles, row
from tests.benchmarks.workloads import WORKLOADS, Workload, gates_of

BACKLOG = 1000
_QUIET_SECONDS = 0.5
_COLUMNS = (
    "Pods a second", "CPU a pod, ms", "Peak memory, MiB", "First decision, s", "Events a pod",
    "Latency p50, ms", "Latency p99, ms",
)  # fmt: skip


class Figures(NamedTuple):
    """In the order and the units of the columns."""

    rate: float
    cpu: float
    memory: float
    first_decision: float
    events: float
    p50: float
    p99: float


class Course(NamedTuple):
    """One workload at one size."""

    workload: Workload
    backlog: int
    arrivals: int
    fixtures: list


async def race(options):
    """against kube-scheduler on a real API server (the default)"""
    sizes = [*sizes_of(options)]
    for size in sizes:  # Refuse early.
        for name in options.workloads:
            _course(WORKLOADS[name], size, options)
    async with empty_track(options, gates_of(options.workloads)) as track:
        for size in sizes:
            await track.grow(size)
            caption = (
                f"{conditions(size, options)}\nAfter the backlog, pods arrive at {options.rate} a second."
            )
            heading(caption, "Workload", "Backlog + arrivals", *_COLUMNS)
            for name in options.workloads:
                course = _course(WORKLOADS[name], size, options)
                await track.create(course.fixtures)
                cells = await compared(partial(_heat, track, course, options), options)
                row(name, f"{course.backlog:,} + {course.arrivals:,}", *cells)
                await track.delete(course.fixtures)


def _course(workload, size, options):
    """Unless a backlog was asked for, the pods are halved until the cluster has room for them."""
    backlog, arrivals = options.pods or BACKLOG, options.arrivals
    while True:
        try:
            fixtures = [*workload.fixtures(size._replace(pods=backlog + arrivals))]
        except BenchmarkError:
            if options.pods or backlog == 1:
                raise
            backlog, arrivals = backlog // 2, max(1, arrivals // 2)
        else:
            return Course(workload, backlog, arrivals, fixtures)


async def _heat(track, course, options, who):
    claims, pods = course.workload.units(range(course.backlog + course.arrivals))
    backlog, arrivals = pods[: course.backlog], pods[course.backlog :]
    await track.create([*claims, *backlog])
    events = await track.events()
    async with (
        track.followed() as decided,
        contending(who, track, options, course.workload.gates) as contender,
    ):
        while not decided.done():
            contender.check()
            await asyncio.wait([decided], timeout=1)
        first, cpu = time.perf_counter(), contender.cpu()
        await until_bound(backlog, track.bound_at, contender.check)
        seconds = max(track.bound_at.values()) - first
        events = await _all_events(track) - events
        cpu = contender.cpu() - cpu
        latencies = await _latencies(track, arrivals, options.rate, contender)
        memory = contender.peak_memory()
        await _all_events(track)
        await _check_metrics(contender, course)
    contents = await track.contents()
    try:
        audit(contents, len(pods))
    except BenchmarkError as error:
        raise BenchmarkError(f"{who} made {error}") from None
    await track.reset(contents)
    count, latencies = len(backlog), (1000 * each for each in percentiles(latencies))
    start = first - contender.started
    return Figures(count / seconds, 1000 * cpu / count, memory, start, events / count, *latencies)


async def _check_metrics(contender, course):
    bound = await contender.metric("scheduler_schedule_attempts_total", result="scheduled")
    if bound != (expected := course.backlog + course.arrivals):
        raise BenchmarkError(f"its metrics count {bound:.0f} of its {expected} pods")
    gated = await contender.metric("scheduler_pending_pods", queue="gated")
    if gated != (expected := sum("schedulingGates" in each.get("spec", ()) for each in course.fixtures)):
        raise BenchmarkError(f"its metrics count {gated:.0f} of the {expected} gated pods")


async def _all_events(track):
    """Their number, once it has stopped growing."""
    before, now = None, await track.events()
    while now != before:
        await asyncio.sleep(_QUIET_SECONDS)
        before, now = now, await track.events()
    return now


async def _latencies(track, pods, rate, contender):
    """No creation waits for the one before, so a slow answer does not thin the arrivals out."""
    created = {}
    async with asyncio.TaskGroup() as group:
        async for pod in paced(pods, rate):
            created[pod["metadata"]["name"]] = time.perf_counter()
            group.create_task(track.create_one(pod))
    await until_bound(pods, track.bound_at, contender.check)
    return [track.bound_at[name] - since for name, since in created.items()]
