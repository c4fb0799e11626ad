"""DynamicResources on a real API server."""

import asyncio
import json

import pytest

from kubesched import Plugin, Status
from tests.support.admin import Admin, eventually
from tests.support.builders import manifest, node, pod
from tests.support.controlplane import ControlPlane
from tests.support.devices import (
    API,
    FINALIZER,
    allocated,
    claim,
    consumer,
    device_class,
    gpus,
    held,
    opaque,
    request,
    resource_slice,
    templated,
)

CLUSTER = node("n1"), node("n2"), device_class(), resource_slice("n1", gpus(2)), resource_slice("n2", gpus(1))


def users(claim):
    return sorted(each["name"] for each in claim["status"].get("reservedFor", ()))


async def test_deployment_with_a_claim_template(plane, admin, processes):
    template = manifest(API, "ResourceClaimTemplate", "gpu", "default", spec={"spec": claim("")["spec"]})
    labels = {"app": "inference"}
    pods = {"metadata": {"labels": labels}, "spec": templated("")["spec"]}
    spec = {"replicas": 4, "selector": {"matchLabels": labels}, "template": pods}
    deployment = manifest("apps/v1", "Deployment", "inference", "default", spec=spec)
    processes.append(plane.start_scheduler())
    processes.append(
        controllers := plane.start_controllers("deployment", "replicaset", "resourceclaim-controller")
    )
    await admin.create(*CLUSTER, template, deployment)

    async def settled(without=None):
        """Three pods on the three devices, and one refused. Gives the bound ones."""
        pods = [each for each in await admin.list("v1", "Pod") if each["status"].get("conditions")]
        bound = {each["metadata"]["name"]: each for each in pods if each["spec"].get("nodeName")}
        return (len(pods), len(bound)) == (4, 3) and without not in bound and bound

    async def check(bound):
        claims = [each for each in await admin.list(API, "ResourceClaim") if held(each)]
        assert sorted(map(held, claims)) == ["r=n1/gpu-0", "r=n1/gpu-1", "r=n2/gpu-0"]
        for each in claims:
            (user,) = users(each)
            assert held(each).startswith(f"r={bound[user]['spec']['nodeName']}/")
            assert each["metadata"]["finalizers"] == [FINALIZER]

    try:
        await check(bound := await eventually(settled))
        name, leaving = bound.popitem()
        await admin.delete(leaving)  # The controller deallocates its claim, which wakes a waiting pod.
        await check(await eventually(lambda: settled(without=name)))
    finally:
        controllers.kill()
        controllers.wait()
        await admin.delete(
            *await admin.list("apps/v1", "ReplicaSet"), *await admin.list(API, "ResourceClaim")
        )


async def test_pods_that_arrive_together_share_a_claim(admin, run_engine):
    pods = [consumer(f"p{number:02}", "shared") for number in range(12)]
    await admin.create(*CLUSTER, claim("shared"), *pods)
    await run_engine()
    assert len(set(await asyncio.gather(*map(admin.bound, pods)))) == 1
    assert users(await admin.get(claim("shared"))) == [each["metadata"]["name"] for each in pods]


async def test_unused_allocation_moves_to_where_the_pod_fits(admin, run_engine):
    wanted = consumer("p", nodeSelector={"kubernetes.io/hostname": "n2"})
    await admin.create(*CLUSTER, allocated("p", "n1", "gpu-1"), wanted)
    await run_engine()
    assert await admin.bound(wanted) == "n2"
    assert held(await admin.get(claim("p"))) == "r=n2/gpu-0"


async def test_reservation_is_withdrawn_when_binding_fails(admin, run_engine):
    class Refuse(Plugin):
        def pre_bind(self, state, pod, node_name):
            return Status.unschedulable("refused")

        def wake_on(self):
            return ()

    await admin.create(*CLUSTER, claim("p"), consumer("p"))
    await run_engine(Refuse)
    assert "refused" in (await admin.refusal(consumer("p")))["message"]
    written = await admin.get(claim("p"))
    assert (bool(held(written)), users(written)) == (True, [])


@pytest.mark.parametrize(
    "style", [{}, {"separators": (",", ":"), "ensure_ascii": False}], ids=["python", "javascript"]
)
async def test_opaque_parameters_survive_unchanged(admin, run_engine, style):
    """The API server compares their bytes, as their author's JSON encoder wrote them."""

    async def send(method, path, body):
        text, headers = json.dumps(body, **style), {"Content-Type": "application/json"}
        (
            await admin._session.request(method, path, data=text, headers=headers, raise_for_status=True)
        ).close()

    config = opaque({"sharing": "time <slices>", "interval": [1, 2.5], "größe": None})
    path = await admin.path(claim("c"))
    await send("POST", path.removesuffix("/c"), claim("c", config=[config]))
    await admin.create(*CLUSTER, consumer("a", "c"), consumer("b", "c"))
    await run_engine()
    try:
        assert await admin.bound(consumer("a")) == await admin.bound(consumer("b"))
    finally:
        written = await admin.get(claim("c"))
        await send("PUT", path, {**written, "metadata": {**written["metadata"], "finalizers": []}})
        await admin.delete(written)
    assert written["status"]["allocation"]["devices"]["config"] == [{"source": "FromClaim", **config}]
    assert written["metadata"]["finalizers"] == [FINALIZER]


async def test_an_allocation_with_parameters_can_be_patched_by_others(admin, run_engine):
    tuned = device_class("tuned", config=[opaque({"z": "<&>", "a": 1})])
    await admin.create(*CLUSTER, tuned, claim("p", request(of="tuned")), consumer("p"))
    await run_engine()
    await admin.bound(consumer("p"))
    patch = {"status": {"reservedFor": [{"resource": "pods", "name": "other", "uid": "other"}]}}
    path, strategic = f"{await admin.path(claim('p'))}/status", "application/strategic-merge-patch+json"
    assert users(await admin.request("PATCH", path, patch, strategic)) == ["other", "p"]


@pytest.mark.extended
async def test_older_cluster_binds_ordinary_pods():
    # With the gate, 1.31 keeps a pod's claims, though it has no resource.k8s.io/v1.
    with ControlPlane("1.31.4", flags=["--feature-gates=DynamicResourceAllocation=true"]) as plane:
        scheduler = plane.start_scheduler()
        async with Admin(plane) as admin:
            created = await admin.create(node("n1"), pod("plain"), consumer("p"))
            assert await admin.bound(pod("plain")) == "n1"
            reason = f"the API server does not serve resourceclaims of {API}"
            assert reason in (await admin.refusal(created))["message"]
            assert reason in (await eventually(lambda: admin.events(created)))[0]["note"]
        assert scheduler.log.read_text().count(f"does not serve {API}") == 1
