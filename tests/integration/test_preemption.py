"""No kubelet runs here, so a victim stays terminating until the test deletes it."""

import asyncio

import pytest

from kubesched import Plugin, Status
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod, priority_class

URGENT = pod("urgent", "3", priorityClassName="urgent")


@pytest.fixture(autouse=True)
async def _cluster(admin):
    await admin.create(priority_class("urgent", 100), node("a"))


async def terminating(admin, victim):
    return "deletionTimestamp" in (await admin.get(victim))["metadata"]


async def preempted(admin, victim):
    return [event for event in await admin.events(victim) if event["reason"] == "Preempted"]


async def nomination(admin, pending):
    return (await admin.get(pending))["status"].get("nominatedNodeName")


async def test_from_nomination_to_binding(admin, run_engine):
    ready = {"conditions": [{"type": "Ready", "status": "True"}]}
    victim = await admin.create(pod("victim", "2", on="a", status=ready))
    engine = await run_engine()
    urgent = await admin.create(URGENT)
    assert (await admin.refusal(urgent))["message"] == "0/1 nodes are available: 1 Insufficient cpu."
    assert await nomination(admin, urgent) == "a"

    (event,) = await eventually(lambda: preempted(admin, victim))
    assert (event["type"], event["action"], event["related"]["name"]) == ("Normal", "Preempting", "urgent")
    assert event["note"] == f"Preempted by pod {urgent['metadata']['uid']} on node a"
    assert await terminating(admin, victim)
    conditions = {each["type"]: each for each in (await admin.get(victim))["status"]["conditions"]}
    assert conditions.keys() == {"Ready", "DisruptionTarget"}
    assert [conditions["DisruptionTarget"][key] for key in ("status", "reason", "message")] == [
        "True",
        "PreemptionByScheduler",
        "default-scheduler: preempting to accommodate a higher priority pod",
    ]

    small = await admin.create(pod("small", "2"))
    assert "Insufficient cpu" in (await admin.refusal(small))["message"]
    await admin.delete(victim)
    assert await admin.bound(urgent) == "a"
    await engine.drain()
    assert await admin.node_of(small) is None


async def test_a_new_scheduler_waits_for_the_victims_of_the_last(admin, run_engine):
    mark = {"conditions": [{"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}]}
    victim = await admin.create(pod("victim", "4", on="a", status=mark))
    await admin.request("DELETE", await admin.path(victim))
    spared = await admin.create(node("b"), pod("spared", "4", on="b"))
    urgent = await admin.create(URGENT | {"status": {"nominatedNodeName": "a"}})
    engine = await run_engine()
    assert (await admin.refusal(urgent))["message"].endswith("a terminating pod on the nominated node.")
    await engine.drain()
    assert (await nomination(admin, urgent), await terminating(admin, spared)) == ("a", False)


async def test_a_nomination_is_cleared(admin, run_engine):
    victim = await admin.create(pod("victim", "4", on="a"))
    await run_engine()
    urgent = await admin.create(URGENT)
    await eventually(lambda: preempted(admin, victim))
    await eventually(lambda: nomination(admin, urgent))
    await admin.create(pod("intruder", "2", on="a", priorityClassName="urgent"))
    await admin.delete(victim)

    async def cleared():
        return await nomination(admin, urgent) is None

    await eventually(cleared)


async def test_a_budget_steers_preemption_to_another_node(admin, run_engine):
    spec = {"minAvailable": 1, "selector": {"matchLabels": {"app": "db"}}}
    await admin.create(manifest("policy/v1", "PodDisruptionBudget", "db", "default", spec=spec))
    halves = [pod(name, "2", on="b") for name in ("x", "y")]
    guarded = await admin.create(node("b"), *halves, pod("db", "4", on="a", labels={"app": "db"}))
    await run_engine()
    await admin.create(URGENT)
    for victim in halves:
        await eventually(lambda victim=victim: terminating(admin, victim))
    assert not await terminating(admin, guarded)


@pytest.mark.parametrize("replaced_before", ["patch", "delete"])
async def test_a_victims_successor_of_the_same_name_is_left_alone(admin, run_engine, replaced_before):
    victim = await admin.create(pod("victim", "4", on="a"))
    engine = await run_engine()
    request, replaced = getattr(engine.client, replaced_before), asyncio.Event()

    async def late(*arguments, **options):
        await admin.delete(victim)
        await admin.create(pod("victim", "1", on="a"))
        replaced.set()
        return await request(*arguments, **options)

    setattr(engine.client, replaced_before, late)
    assert await admin.bound(await admin.create(URGENT)) == "a"
    await engine.drain()
    successor = await admin.get(victim)
    assert replaced.is_set()
    assert "deletionTimestamp" not in successor["metadata"]
    assert not successor["status"].get("conditions")


class Hold(Plugin):
    def permit(self, state, pod, node_name):
        return Status.wait(600) if pod.name == "waiting" else None


async def test_a_victim_that_waits_in_permit_is_rejected_instead_of_deleted(admin, run_engine):
    waiting = await admin.create(pod("waiting", "4"))
    engine = await run_engine(Hold)
    await eventually(lambda: engine.binder.waiting)
    assert await admin.bound(await admin.create(URGENT)) == "a"
    await admin.refusal(waiting)
    assert not await terminating(admin, waiting)
