"""kubesched and kube-scheduler, one after the other on one real API server."""

import asyncio
import sys
import time
from typing import NamedTuple

from tests.benchmarks.audit import audit
from tests.benchmarks.cluster import BenchmarkError, Size, paced, until_bound
from tests.benchmarks.contender import ORIGINAL, OURS, Contender
from tests.benchmarks.report import figure, heading, percentiles, ratio, row
from tests.benchmarks.track import Track
from tests.benchmarks.workloads import WORKLOADS, gates_of
from tests.support.admin import Admin
from tests.support.binaries import VERSION
from tests.support.controlplane import ControlPlane
from tests.support.devices import gate_flag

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


async def race(options):
    """against kube-scheduler on a real API server (the default)"""
    size = Size(options.nodes, options.running, options.pods + options.arrivals)
    fixtures = {name: [*WORKLOADS[name].fixtures(size)] for name in options.workloads}  # Refuse early.
    print(f"Starting an API server with {size.nodes:,} nodes...", file=sys.stderr)
    gates = gates_of(options.workloads)
    with ControlPlane(flags=[gate_flag(gates)] if gates else ()) as plane:
        async with Admin(plane) as admin:
            track = Track(admin, size)
            await track.lay()
            heading(_caption(options), "Workload", *_COLUMNS)
            for name, needed in fixtures.items():
                await track.create(needed)
                theirs = None if options.alone else await _heat(track, ORIGINAL, WORKLOADS[name], options)
                ours = await _heat(track, OURS, WORKLOADS[name], options)
                row(name, *(map(_cell, ours, theirs) if theirs else map(figure, ours)))
                await track.delete(needed)


def _caption(options):
    who = OURS if options.alone else f"{OURS} / {ORIGINAL} {VERSION}"
    return (
        f"{who}, with {options.nodes:,} nodes,"
        f" {options.running:,} running pods and a backlog of {options.pods:,}.\n"
        f"Latency is for {options.arrivals:,} more pods, at {options.rate} a second."
    )


def _cell(ours, theirs):
    return f"{figure(ours)} / {figure(theirs)} = **{ratio(ours, theirs)}**"


async def _heat(track, who, workload, options):
    claims, pods = workload.units(range(track.size.pods))
    backlog, arrivals = pods[: options.pods], pods[options.pods :]
    await track.create([*claims, *backlog])
    events = await track.events()
    gates = dict.fromkeys(workload.gates, True) | (options.feature_gates if who == OURS else {})
    async with track.followed() as decided:
        started = time.perf_counter()
        with Contender(who, track.admin.plane, options.percentage, gates) as contender:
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
            if (counted := await contender.scheduled()) != len(pods):
                raise BenchmarkError(f"its metrics count {counted:.0f} of its {len(pods)} pods")
    contents = await track.contents()
    try:
        audit(contents)
    except BenchmarkError as error:
        raise BenchmarkError(f"{who} made {error}") from None
    await track.reset(contents)
    count, latencies = len(backlog), (1000 * each for each in percentiles(latencies))
    return Figures(count / seconds, 1000 * cpu / count, memory, first - started, events / count, *latencies)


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
            group.create_task(track.admin.create(pod))
    await until_bound(pods, track.bound_at, contender.check)
    return [track.bound_at[name] - since for name, since in created.items()]
