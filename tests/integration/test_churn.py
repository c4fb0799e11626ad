"""Pods and nodes come and go under ever new names and labels. CHURN_SECONDS says for how long."""

import asyncio
import itertools
import os
import random
import re
from collections import deque

import pytest

from tests.support.admin import eventually
from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, node, pod, priority_class, term
from tests.support.endpoints import Endpoints

SECONDS = float(os.environ.get("CHURN_SECONDS", 120))
NODES, PODS = 100, 600


def some_pod(serial, rng):
    app = f"app-{serial // 5}"
    rules = [
        {},
        {"cpu": "64"},
        {"priorityClassName": "churn", "cpu": "3"},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(HOST, app=app)]}}},
        {"affinity": {"podAffinity": {PREFERRED: [{"weight": 5, "podAffinityTerm": term(ZONE, app=app)}]}}},
        {
            "topologySpreadConstraints": [
                {**term(ZONE, app=app), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        },
        {"tolerations": [{"key": app, "operator": "Exists"}]},
    ]
    fields = {"cpu": f"{rng.randrange(100, 900)}m", **rng.choice(rules)}
    return pod(f"pod-{serial}", labels={"app": app}, terminationGracePeriodSeconds=0, **fields)


@pytest.mark.extended
@pytest.mark.timeout(SECONDS + 300)
async def test_memory_stays_flat_and_the_cache_true(plane, admin, processes):
    async def metric(name, **labels):
        samples = (await endpoints.get("/metrics", plane.token)).families()[name].samples
        return sum(each.value for each in samples if labels.items() <= each.labels.items())

    async def replace(existing, new, limit):
        existing.append(new)
        await admin.create(new)
        if len(existing) > limit:
            await admin.delete(existing.popleft())

    endpoints, rng, now = Endpoints(), random.Random(0), asyncio.get_running_loop().time
    await admin.create(priority_class("churn", 10))
    processes.append(plane.start_scheduler(*endpoints.flags))
    await endpoints.wait_for("/readyz")
    nodes, pods, megabytes, began = deque(), deque(), [], now()
    for serial in itertools.count():
        if serial < NODES or serial % 10 == 0:
            await replace(nodes, node(f"node-{serial}", zone=f"zone-{serial % 3}"), NODES)
        await replace(pods, some_pod(serial, rng), PODS)
        if now() - began >= (len(megabytes) + 1) * SECONDS / 10:
            megabytes.append(round(await metric("process_resident_memory_bytes") / 2**20, 1))
            if len(megabytes) == 10:
                break
    bound = await metric("scheduler_schedule_attempts", result="scheduled")
    print(f"{serial} pods, {bound:.0f} bound, {serial // 10} nodes; megabytes at each tenth: {megabytes}")

    async def settled():
        state = (await endpoints.get("/debug/cache", plane.token)).json()
        return state["sizes"]["assumedPods"] == 0 and state

    comparison = (await eventually(settled))["comparison"]
    assert comparison["consistent"], comparison
    assert bound > serial / 4
    assert megabytes[-1] < 1.1 * megabytes[4]  # The first half fills the bounded caches.
    assert not re.search("Traceback|Cannot watch", processes[0].log.read_text())
