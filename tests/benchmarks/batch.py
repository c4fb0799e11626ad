"""What gangs, holds and queues cost under the batch preset."""

import asyncio
import gc
import itertools
import random
from collections import Counter
from contextlib import asynccontextmanager
from unittest.mock import patch

from kubesched import Pod
from kubesched.config._presets import preset_profile
from kubesched.engine import _loop
from tests.benchmarks.cluster import BenchmarkError, Size, node_name
from tests.benchmarks.report import figure, heading, ms, ratio, row
from tests.benchmarks.stage import staged
from tests.support.batch import QUEUE_NAME, job, queue
from tests.support.gangs import GPU, RACK, gpu_node, gpu_pod
from tests.support.groups import REQUIRED_TOPOLOGY, annotated

_GPUS, _RACKS = 16, 50
_LONG_AGO = "2020-01-01T00:00:00Z"  # So that a lone pod may hold nodes.


@asynccontextmanager
async def _gpu_cluster(options):
    racks = max(min(_RACKS, options.nodes // 10), 1)
    nodes = (gpu_node(node_name(at), _GPUS, f"rack-{at % racks}", "128") for at in range(options.nodes))
    size, profile = (
        Size(options.nodes, options.running, options.pods),
        preset_profile("batch", "default-scheduler"),
    )
    async with staged(size, gates=options.feature_gates, nodes=nodes, profile=profile) as stage:
        yield stage
        used = Counter()
        for pod in stage.engine.cache.pods():
            used[pod.node_name] += pod.requests[GPU]
        if max(used.values(), default=0) > _GPUS:
            raise BenchmarkError("a node has too few GPUs for its pods")


async def _add(stage, manifests):
    """The scheduler is not to pay for the collector's walks over the manifests."""
    stage.cluster.add(manifests)
    gc.freeze()
    await stage.settled()


async def _place_gang(stage, manifests):
    """The CPU seconds of its decision, and of all from its pods' arrival to their Events."""
    decide, seconds = _loop.decide_unit, []

    async def timed(*arguments):
        began = stage.clock()
        result = await decide(*arguments)
        seconds.append(stage.clock() - began)
        return result

    group, *pods = manifests
    await _add(stage, [group])
    with patch.object(_loop, "decide_unit", timed):
        whole = await stage.drain(pods) * len(pods)
    stage.cluster.discard(manifests)
    await stage.settled()
    return sum(seconds), whole


async def _passing_pods(stage, count, label):
    """CPU for a pod without GPUs that comes, is placed, and goes before the next."""
    began = stage.clock()
    for number in range(count):
        stage.cluster.add([passing := gpu_pod(f"{label}-{number}", 0)])
        await _until(lambda: f"{label}-{number}" in stage.cluster.bound_at)  # noqa: B023
        stage.cluster.discard([passing])
    await stage.settled()
    return (stage.clock() - began) / count


async def _until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.002)


async def gangs(options):
    """a large gang's decision, and what it costs other pods while it waits"""
    async with _gpu_cluster(options) as stage:
        heading(
            f"A gang of {options.pods:,} on {options.nodes:,} nodes:", "Gang", "Decision", "Arrival to Events"
        )
        for name, topology in ("anywhere", {}), ("in one rack", {REQUIRED_TOPOLOGY: RACK}):
            group, *pods = job(name.replace(" ", ""), options.pods, 1)
            seconds = await _place_gang(stage, [group, *(annotated(each, topology) for each in pods)])
            row(name, *(f"{figure(each)} s" for each in seconds))

        # Every node but a few has a pod on it, and the gang needs whole nodes.
        size = min(options.pods, options.nodes)
        await _add(
            stage, (gpu_pod(f"small-{at}", 1, on=node_name(at)) for at in range(size // 2, options.nodes))
        )
        alone = await _passing_pods(stage, options.arrivals, "before")
        await _add(stage, job("waiting", size, _GPUS))
        await asyncio.sleep(1)  # Later pods come after it.
        beside = await _passing_pods(stage, options.arrivals, "beside")
        heading("CPU for an ordinary pod that comes and goes:", "Without a waiting gang", "With one", "Ratio")
        row(ms(alone), ms(beside), ratio(beside, alone))


def _jobs(rng, queues, count):
    """Lone pods of four sizes, and one gang in twenty."""
    for number in range(count):
        name, gpus = rng.choice(queues), rng.choice([2, 4, 8, _GPUS])
        if number % 20:
            made = [annotated(gpu_pod(f"job-{number}", gpus), {QUEUE_NAME: name})]
        else:
            made = job(f"gang{number}", rng.randint(2, 4), _GPUS, group={"queue": name})
        for each in made:
            each["metadata"]["creationTimestamp"] = _LONG_AGO
        yield from made


async def queues(options):
    """a full cluster with many queues and waiting jobs"""
    rng, names = random.Random(0), [f"team-{number}" for number in range(options.queues)]
    parents = [f"org-{number}" for number in range(max(options.queues // 20, 1))]
    tree = [
        *map(queue, parents),
        *(queue(each, parent=parents[at % len(parents)]) for at, each in enumerate(names)),
    ]
    teams = itertools.cycle(names)
    running = [
        annotated(gpu_pod(f"old-{at}-{half}", _GPUS // 2, on=node_name(at)), {QUEUE_NAME: next(teams)})
        for at in range(options.nodes)
        for half in range(2)
    ]
    async with _gpu_cluster(options) as stage:
        await _add(stage, [*tree, *running])
        heading(
            f"{options.queues:,} queues and {options.waiting:,} jobs on {options.nodes:,} full nodes:",
            "What happens",
            "Pods",
            "CPU a pod",
        )

        async def timed(name, work, count=None):
            began, before = stage.clock(), len(stage.cluster.bound_at)
            await work
            count = count or len(stage.cluster.bound_at) - before
            row(name, f"{count:,}", ms((stage.clock() - began) / max(count, 1)))

        async def leave(pods):
            for each in pods:
                if stage.cluster.get(Pod, each["metadata"]["name"], "default"):  # Else it was a victim.
                    stage.cluster.discard([each])
                await stage.settled(0.002)

        jobs = [*_jobs(rng, names, options.waiting)]
        await timed("Jobs arrive and wait", _add(stage, jobs), len(jobs))
        await _passing_pods(stage, 25, "first")  # The first decisions read the workload.
        small = [gpu_pod(f"small-{number}", 0) for number in range(options.pods)]
        await timed("A backlog of pods without GPUs is placed", stage.drain(small))
        stage.cluster.discard(small)
        await stage.settled()
        added = [
            gpu_node(node_name(options.nodes + at), _GPUS, "rack-0", "128")
            for at in range(options.pods // 10)
        ]
        await timed("Nodes are added, and waiting jobs are placed", _add(stage, added))
        leaving = rng.sample(running, min(options.pods, len(running)))
        await timed("Pods leave one by one, and waiting jobs are placed", leave(leaving))
