"""Plans are carried out as printed, with the real kubectl, controllers and kube-scheduler."""

import asyncio
import json
import shlex
from contextlib import suppress

import pytest

from tests.support.admin import RequestError, eventually
from tests.support.builders import HOST, REQUIRED, manifest, node, term, workload
from tests.support.controlplane import KUBESCHED
from tests.support.planning import budget


class Cluster:
    def __init__(self, plane, admin):
        self.plane, self.admin, self.workloads = plane, admin, []

    async def start(self, *workloads):
        self.workloads += workloads
        await self.admin.create(*workloads)

    async def pods(self):
        pods = await self.admin.list("v1", "Pod")
        return [each for each in pods if "deletionTimestamp" not in each["metadata"]]

    async def settled(self):
        """Every replica is there and ready, and no other pod."""
        nodes = len(await self.admin.list("v1", "Node"))
        wanted = sum(each["spec"].get("replicas", nodes) for each in self.workloads)
        return [each["status"]["phase"] for each in await self.pods()] == ["Running"] * wanted

    async def plan(self, *arguments):
        flags = f"--kubeconfig={self.plane.kubeconfig}", "-o=json"
        return json.loads(await _output(*KUBESCHED, "plan", *arguments, *flags))

    async def carry_out(self, plan):
        for command in plan["commands"]:
            program, *arguments = shlex.split(command)
            assert f"--kubeconfig={self.plane.kubeconfig}" in arguments
            await _output(
                self.plane.bin / program, f"--cache-dir={self.plane.folder / 'kubectl'}", *arguments
            )

    async def run_kubelets(self):
        """Start each pod that has a node, and end each that is deleted."""
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        async with self.admin.watch("/api/v1/pods?fieldSelector=spec.nodeName!=") as events:
            async for event in events:
                with suppress(RequestError):  # It may be gone already.
                    if event["type"] == "ADDED":
                        await self.admin.patch(event["object"], {"status": ready}, "status")
                    elif event["type"] == "MODIFIED" and "deletionTimestamp" in event["object"]["metadata"]:
                        await self.admin.delete(event["object"])


async def _output(*command):
    process = await asyncio.create_subprocess_exec(*map(str, command), stdout=asyncio.subprocess.PIPE)
    output, _ = await process.communicate()
    assert process.returncode == 0, output
    return output


@pytest.fixture
async def cluster(plane, admin, processes):
    processes += [
        plane.start_controllers("deployment", "replicaset", "statefulset", "daemonset", "disruption"),
        plane.start_scheduler(command=[plane.bin / "kube-scheduler"]),
    ]
    made = Cluster(plane, admin)
    kubelets = asyncio.create_task(made.run_kubelets())
    yield made
    kubelets.cancel()
    for plural in ("deployments", "replicasets", "statefulsets", "daemonsets", "controllerrevisions"):
        await admin.request(
            "DELETE", f"/apis/apps/v1/namespaces/default/{plural}?propagationPolicy=Background"
        )


async def test_no_pod_is_left_pending_after_room_and_shrink(cluster, admin):
    apart = {"cpu": "500m", "affinity": {"podAntiAffinity": {REQUIRED: [term(HOST, app="db")]}}}
    await admin.create(*(node(f"node-{number}", zone="ab"[number % 2]) for number in range(6)))
    await cluster.start(
        workload("DaemonSet", "agent", {"cpu": "100m"}),
        workload("Deployment", "web", {"cpu": "500m"}, replicas=12),
        workload("StatefulSet", "db", apart, replicas=2),
    )
    await eventually(cluster.settled)
    await admin.create(budget("web", maxUnavailable="50%"), budget("db", maxUnavailable=1))

    await cluster.start(workload("Deployment", "large", {"cpu": "3200m"}, replicas=1))

    async def refused():
        large = [each for each in await cluster.pods() if each["metadata"]["labels"]["app"] == "large"]
        return large and await admin.refusal(large[0]) and large[0]

    large = await eventually(refused)
    room = await cluster.plan("room", "deployment/large")
    assert len(room["moves"]) == 1
    await cluster.carry_out(room)
    await eventually(cluster.settled)
    assert await admin.node_of(large) == room["moves"][0]["from"]

    shrink = await cluster.plan("shrink")
    assert len(shrink["remove"]) == 6 - shrink["lowerBound"] == 3
    await cluster.carry_out(shrink)
    await eventually(cluster.settled)
    left = [each for each in await cluster.pods() if each["spec"]["nodeName"] in shrink["remove"]]
    assert {each["metadata"]["labels"]["app"] for each in left} == {"agent"}
    assert await admin.get(manifest("v1", "Node", shrink["remove"][0]))
