"""Queues, waiting gangs and held nodes."""

import pytest

from kubesched import Plugin
from kubesched.service.page import _batch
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
