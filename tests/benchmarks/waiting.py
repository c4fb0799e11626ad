"""What pods that fit nowhere cost the others, while nodes and pods come and go."""

import asyncio
import itertools
import random
import time
from contextlib import asynccontextmanager
from typing import NamedTuple

from kubesched import Node
from kubesched.cluster.memory._cluster import merge
from kubesched.state.queue._pending import Pool
from tests.benchmarks import devices, workloads
from tests.benchmarks.cluster import BenchmarkError, node_name, paced, replica, worker
from tests.benchmarks.cost import stage_for
from tests.benchmarks.report import heading, ms, percentiles, ratio, row
from tests.support import devices as dra
from tests.support import storage
from tests.support.builders import REQUIRED, ZONE, node, term

_APPS = 1000
_TICKS_A_SECOND = 50


class _Figures(NamedTuple):
    p50: float
    p99: float
    cpu: float
    """For each pod that arrives at the steady rate."""
    backlog: float
    """CPU for each pod of a backlog, which keeps the scheduler busy."""
    retries: int


def _stuck(number):
    """One of a thousand applications' pods, with the claim that it needs. Nothing in the churn helps it."""
    name, index = f"waiting-{number}", number % _APPS
    app, rng, claims = f"stuck-{index}", random.Random(index), []
    cpu, memory, spec = f"{rng.randrange(10, 300)}m", f"{rng.randrange(64, 900)}Mi", {}
    match index % 10:
        case 0:  # Only an empty node would do.
            cpu = f"{rng.randrange(3990, 4001)}m"
        case 1:
            memory = f"{rng.randrange(33, 200)}Gi"
        case 2:
            spec = {"nodeSelector": {"pool": f"retired-{index}"}}
        case 3:
            spec = {"nodeSelector": {"dedicated": "true"}}
        case 4:
            spec = workloads.near(f"absent-{index}")
        case 5:
            spec = {"affinity": {"podAntiAffinity": {REQUIRED: [term(ZONE, role="running")]}}}
        case 6:
            spec = workloads.spread(app, topologyKey="example.com/rack")
        case 7:
            spec = workloads.spread(app, **term(ZONE, role="running"), maxSkew=1, minDomains=4)
        case 8:
            claims = [storage.claim(name, f"{index}Gi", of="exhausted")]
            spec = {"volumes": storage.user(name, name)["spec"]["volumes"]}
        case 9:
            claims = [dra.claim(name, dra.request("gpus", devices.selector("h100"), of="accelerator"))]
            spec = {"resourceClaims": [{"name": "gpus", "resourceClaimName": name}]}
    return [*claims, replica(name, app, cpu, memory, role="waiting", **spec)]


def _obstacles():
    taint = {"key": "dedicated", "effect": "NoSchedule"}
    yield node("dedicated", zone="zone-0", labels={"dedicated": "true"}, taints=[taint])
    yield storage.local_class("exhausted")
    yield dra.device_class("accelerator")


class _Churn:
    """Each second 50 pods and a node come, as many go, 50 nodes report, and one of those is relabelled."""

    def __init__(self, stage):
        self._stage, self._nodes, self._ticks = stage, stage.size.nodes, itertools.count()
        self._spare = [worker(self._nodes + number) for number in range(2)]
        for name in map(node_name, (self._nodes, self._nodes + 1)):  # So that no node is ever empty.
            stage.cluster.add([replica(f"daemon-{name}", "daemon", role="daemon", on=name)])

    @asynccontextmanager
    async def going(self):
        async with asyncio.TaskGroup() as group:
            task = group.create_task(self._run())
            yield
            task.cancel()
        self._stage.cluster.add(self._spare)  # The audit must find the nodes of the pods that went there.

    async def _run(self):
        async for _ in paced(itertools.count(), _TICKS_A_SECOND):
            with self._stage.clock.stopped():
                self._change(next(self._ticks))

    def _change(self, tick):
        cluster, (second, moment) = self._stage.cluster, divmod(tick, _TICKS_A_SECOND)
        cluster.put(self._passing(tick))
        if second:
            cluster.remove(self._passing(tick - _TICKS_A_SECOND))
        reporting = cluster.get(Node, node_name(self._somewhere(tick + 1)))
        report = {"status": {"conditions": [{"type": "Ready", "status": "True", "message": str(tick)}]}}
        relabelled = {"metadata": {"labels": {"image": str(second)}}} if moment == 1 else {}
        cluster.put(merge(reporting, report | relabelled))
        if moment == 0:
            cluster.put(self._spare[second % 2])
            if second:
                cluster.remove(self._spare[1 - second % 2])

    def _passing(self, tick):
        on = node_name(self._somewhere(tick))
        return replica(f"passing-{tick}", f"job-{tick // 10}", "10m", role="passing", on=on)

    def _somewhere(self, tick):
        return tick * 7919 % self._nodes


async def _measure(options, name, count):
    async with stage_for(options, running=max(options.running, options.nodes)) as stage:
        cluster, clock, queue = stage.cluster, stage.clock, stage.engine.queue
        churn = _Churn(stage)
        # Built first, and so frozen: the scheduler is not to pay for the collector's walks over them.
        claims, stuck = workloads.Workload(_stuck).units(range(count))
        async with stage.prepared(workloads.WORKLOADS[name], options.arrivals + options.pods) as pods:
            steady, backlog = pods[: options.arrivals], pods[options.arrivals :]
            for manifests in ([*_obstacles(), *claims], stuck):
                cluster.add(manifests)
                await stage.settled()
            if queue.size(Pool.UNSCHEDULABLE) != count:
                raise BenchmarkError(f"{queue.size(Pool.UNSCHEDULABLE)} pods wait, and not {count}")
            tried, created = sum(pending.attempts for pending in queue), {}
            async with churn.going():
                began = clock()
                async for each in paced(steady, options.rate):
                    created[each["metadata"]["name"]] = time.perf_counter()
                    cluster.add([each])
                await stage.bound(steady)
                cpu, began = (clock() - began) / len(steady), clock()
                cluster.add(backlog)
                await stage.bound(backlog)
                busy = (clock() - began) / len(backlog)
            retries = sum(pending.attempts for pending in queue) - tried
            latencies = [cluster.bound_at[each] - since for each, since in created.items()]
    return _Figures(*percentiles(latencies), cpu, busy, retries)


async def waiting(options):
    """schedulable pods under churn, with and without pods that fit nowhere"""
    columns = "Waiting", "Latency p50", "p99", f"CPU a pod at {options.rate}/s", "In a backlog", "Retries"
    heading(f"Pods that fit, on {options.nodes:,} nodes under churn:", "Workload", *columns)
    for name in options.workloads:
        alone, among = [await _measure(options, name, count) for count in (0, options.waiting)]
        row(name, 0, *map(ms, alone[:-1]), alone.retries)
        row(name, f"{options.waiting:,}", *map(ms, among[:-1]), f"{among.retries:,}")
        row(name, "ratio", *map(ratio, among[:-1], alone[:-1]), "")
