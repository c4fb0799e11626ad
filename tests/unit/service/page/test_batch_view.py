"""Queues, waiting gangs and held nodes."""

import asyncio
import random
from functools import partial

import pytest

from kubesched import Plugin
from kubesched.explanation._explanation import explain
from kubesched.runtime._supervisor import stop
from kubesched.service.page import _batch
from kubesched.service.page._source import Source
from kubesched.service.page._turns import Turns
from tests.support.batch import batch, gpu_nodes, job, queue, where
from tests.support.builders import node
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


async def test_queues_gangs_and_holds_follow_the_cluster():
    running = job("running", ["a", "b"], group={"queue": "team"})
    async with batch(*gpu_nodes("abc"), queue("team"), *running) as rig:
        await rig.put(
            *job("big", 3, group={"queue": "team"}), *job("half", 1, minimum=2, group={"queue": "team"})
        )
        shown = await _batch.batch(rig.engine, rig.engine.decider)
        team = next(each for each in shown["queues"] if each.name == "team")
        assert (team.waiting, round(team.share, 2)) == (2, 0.67)
        assert [(each["name"], each["needs"], each["pending"]) for each in shown["gangs"]] == [
            ("PodGroup default/big", 3, 3),
            ("PodGroup default/half", 2, 1),
        ]
        assert shown["gangs"][1]["message"] == "waiting for 1 more of the 2 pods that it needs"
        assert shown["holds"] == [{"job": "PodGroup default/big", "nodes": ["a", "b", "c"]}]

        await rig.remove(*running[1:])
        await rig.box.settle()
        assert where(rig, "big") == ["a", "b", "c"]
        shown = await _batch.batch(rig.engine, rig.engine.decider)
        assert ([each["name"] for each in shown["gangs"]], shown["holds"]) == (["PodGroup default/half"], [])


@pytest.mark.parametrize("hook", [lambda self: 1 / 0, lambda self: ["a"], lambda self: {"job": "a"}])
async def test_a_faulty_plugin_is_named(hook):
    faulty = type("Faulty", (Plugin,), {"pre_filter": lambda *_: None, "describe_holds": hook})
    async with scheduling(node("a"), plugins=[faulty]) as rig:
        shown = await _batch.batch(rig.engine, rig.engine.decider)
    assert shown["holds"] == []
    assert '"Faulty"' in shown["problems"][0]


@pytest.mark.parametrize("seed", [13, 16, *(pytest.param(n, marks=pytest.mark.extended) for n in range(8))])
async def test_a_reader_changes_no_placement_even_if_cancelled_at_any_point(seed):
    async def history(read):
        rng, cuts, jobs, placements = random.Random(seed), random.Random(seed), [], []
        async with batch(*gpu_nodes("abcd"), queue("x"), queue("y")) as rig:
            for step in range(16):
                if jobs and rng.random() < 0.35:
                    await rig.remove(*filter(rig.get, jobs.pop(rng.randrange(len(jobs)))[::-1]))
                else:
                    size, gpus, team = rng.randint(1, 3), rng.choice((4, 8)), rng.choice("xy")
                    jobs.append(job(f"j{step:02}", size, gpus, group={"queue": team}))
                    await rig.put(*jobs[-1])
                await asyncio.sleep(30)
                work = [partial(explain, pod=each.pod) for each in rig.engine.queue]
                for each in [*work, partial(_batch.batch, rig.engine)] if read else ():
                    task = asyncio.create_task(Turns(Source(rig.engine)).run(each))
                    for _ in range(cuts.randint(1, 60)):
                        await asyncio.sleep(0)
                    await stop([task])
                await rig.settle()
                placements.append({pod.name: pod.node_name for pod in rig.engine.cache.pods()})
        return placements

    assert await history(read=True) == await history(read=False)
