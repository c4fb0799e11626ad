"""A pod between Reserve and Bind: its nomination, and what preemption does to it."""

import asyncio

import pytest

from kubesched import Plugin
from tests.support import storage
from tests.support.admin import Admin, eventually
from tests.support.builders import node, pod, priority_class
from tests.support.controlplane import ControlPlane, stop

GATE = "--feature-gates=NominatedNodeNameForExpectation=true"


async def nomination(admin, created):
    return (await admin.get(created))["status"].get("nominatedNodeName")


async def test_a_victim_in_pre_bind_is_nominated_and_then_sent_back(admin, run_engine):
    class Slow(Plugin):
        timeout = None

        async def pre_bind(self, state, pod, node_name):
            if pod.name == "slow":
                await asyncio.Event().wait()

    await admin.create(node("a", cpu="1"), priority_class("urgent", 1000))
    await run_engine(Slow, version=(1, 36))
    slow = await admin.create(pod("slow"))
    assert await eventually(lambda: nomination(admin, slow)) == "a"
    assert await admin.bound(await admin.create(pod("urgent", priorityClassName="urgent"))) == "a"
    await admin.refusal(slow)
    current = await admin.get(slow)
    assert "deletionTimestamp" not in current["metadata"]
    assert "nominatedNodeName" not in current["status"]
    assert [each["type"] for each in current["status"]["conditions"]] == ["PodScheduled"]


async def statuses(admin, name):
    """Of a pod that waits for its volume, and of one that waits for nothing."""
    own = {"schedulerName": name, "nodeSelector": {storage.HOST: name}}
    await admin.create(node(name), storage.claim(name, of="dynamic"))
    waiting = await admin.create(storage.user(f"{name}-waiting", name, **own))
    assert await eventually(lambda: nomination(admin, waiting)) == name
    plain = await admin.create(pod(f"{name}-plain", **own))
    await admin.bound(plain)
    assert await admin.node_of(waiting) is None
    return (await admin.get(waiting))["status"] | {"nominatedNodeName": "own"}, await nomination(admin, plain)


@pytest.mark.extended
async def test_the_nomination_is_kube_schedulers():
    with ControlPlane(flags=[GATE]) as plane:
        started = [
            plane.start_scheduler(
                GATE, command=[plane.bin / "kube-scheduler"], profiles=[{"schedulerName": "a"}]
            ),
            plane.start_scheduler(GATE, profiles=[{"schedulerName": "b"}]),
        ]
        try:
            async with Admin(plane) as admin:
                await admin.create(storage.storage_class("dynamic"))
                assert await statuses(admin, "b") == await statuses(admin, "a")
        finally:
            for process in started:
                stop(process)
