"""The device gates on a real API server. Extended tests put the same objects to kube-scheduler."""

import asyncio

import pytest

from tests.integration.test_devices_reference import judged, staged, written
from tests.support.admin import Admin, eventually
from tests.support.builders import manifest, node
from tests.support.controlplane import ControlPlane, stop
from tests.support.devices import (
    API,
    GATES,
    RESOURCE,
    attachable,
    claim,
    consumer,
    container,
    device_class,
    extended,
    gate_flag,
    gpus,
    held,
    reporting,
    resource_slice,
    share,
    shareable,
    taint_rule,
)
from tests.support.rig import scheduling
from tests.support.sharing_cases import CASES


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(flags=[gate_flag(GATES), "--runtime-config=resource.k8s.io/v1alpha3=true"]) as plane:
        yield plane


@pytest.fixture
async def admin(plane):
    async with Admin(plane) as admin:
        allowed = {"metadata": {"labels": {"resource.kubernetes.io/admin-access": "true"}}}
        await admin.patch(manifest("v1", "Namespace", "default"), allowed)
        yield admin
        await admin.clean()
        await admin.delete(*await admin.list(API, "ResourceClaim"))


@pytest.fixture(scope="class")
def running(plane, scheduler):
    command = {"command": [plane.bin / scheduler]} if scheduler == "kube-scheduler" else {}
    yield (process := plane.start_scheduler(gate_flag(GATES), **command))
    stop(process)
    print(process.log.read_text()[-4000:])


@pytest.fixture(
    scope="class", params=["kubesched", pytest.param("kube-scheduler", marks=pytest.mark.extended)]
)
def scheduler(request):
    return request.param


def comparable(claim):
    finalizers, allocation, consumers = written(claim)
    for result in allocation["devices"].get("results", ()) if allocation else ():
        result["shareID"] = "shareID" in result
    return (
        finalizers,
        allocation and {**allocation, "allocationTimestamp": "allocationTimestamp" in allocation},
        consumers,
    )


@pytest.mark.extended
@pytest.mark.usefixtures("running")
@pytest.mark.parametrize("scheduler", ["kube-scheduler"], scope="class")
class TestReference:
    @pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
    async def test_rule(self, admin, case):
        await staged(admin, *case.objects)
        await admin.create(case.pod)
        seen = await judged(admin, case.pod)
        claims = [await admin.get(claim(name)) for name in case.claims]
        assert case.agrees(seen, claims), case.summary(seen, claims)
        async with scheduling(*case.objects, case.pod, gates=GATES) as rig:
            await eventually(lambda: case.agrees(rig.get(case.pod), map(rig.get, claims)), 10)
            assert [comparable(rig.get(each)) for each in claims] == list(map(comparable, claims))


@pytest.mark.usefixtures("running")
class TestBothSchedulers:
    async def test_binding_waits_for_the_driver_and_starts_again_after_a_failure(self, admin):
        await staged(admin, node("n1"), device_class(), resource_slice("n1", [attachable()]), claim("p"))
        created = await admin.create(consumer("p"))

        async def reserved():
            status = (await admin.get(claim("p")))["status"]
            return "reservedFor" in status and "devices" not in status and status["allocation"]

        async def reasons():
            return {each["reason"]: each["note"] for each in await admin.events(created)}

        allocation = await eventually(reserved)
        assert allocation["allocationTimestamp"]
        assert allocation["devices"]["results"][0]["bindingConditions"] == ["Attached"]
        note = (await eventually(reasons))["BindingConditionsPending"]
        assert note == "waiting for binding conditions for device on node n1"
        await admin.patch(claim("p"), reporting("Failed"), "status")
        await eventually(reserved)
        assert await admin.node_of(created) is None
        await admin.patch(claim("p"), reporting("Attached"), "status")
        assert await admin.bound(created) == "n1"

    async def test_a_claim_is_made_for_extended_resources(self, admin):
        cards = resource_slice("n1", gpus(3))
        await staged(admin, node("n1"), device_class(extendedResourceName=RESOURCE), cards)
        created = await admin.create(extended("p", containers=[container("a", 2), container("b", 1)]))
        assert await admin.bound(created) == "n1"
        (made,) = await admin.list(API, "ResourceClaim")
        metadata, first, second = made["metadata"], "container-0-request-1", "container-1-request-1"
        assert held(made) == f"{first}=n1/gpu-0 {first}=n1/gpu-1 {second}=n1/gpu-2"
        assert metadata["generateName"] == "p-extended-resources-"
        assert metadata["annotations"] == {"resource.kubernetes.io/extended-resource-claim": "true"}
        assert [(it["uid"], it["controller"]) for it in metadata["ownerReferences"]] == [
            (created["metadata"]["uid"], True)
        ]
        assert written(made)[::2] == (["resource.kubernetes.io/delete-protection"], ["p"])
        status = (await admin.get(created))["status"]["extendedResourceClaimStatus"]
        assert status["resourceClaimName"] == metadata["name"]
        assert sorted(status["requestMappings"], key=lambda each: each["containerName"]) == [
            {"containerName": "a", "resourceName": RESOURCE, "requestName": first},
            {"containerName": "b", "resourceName": RESOURCE, "requestName": second},
        ]
        refusal = await admin.refusal(await admin.create(extended("late")))
        assert "1 cannot allocate all claims" in refusal["message"]

    async def test_in_1_34_devices_do_not_serve_a_resource_that_the_node_lists_as_zero(self, admin):
        host = node("n1", allocatable={RESOURCE: "0"})
        await staged(admin, host, device_class(extendedResourceName=RESOURCE), resource_slice("n1", gpus(1)))
        seen = await judged(admin, await admin.create(extended("p")))
        assert f"1 Insufficient {RESOURCE}" in seen["status"]["conditions"][0]["message"]

    async def test_the_claim_is_deleted_if_its_device_fails(self, admin):
        cards = resource_slice("n1", [attachable()])
        await staged(admin, node("n1"), device_class(extendedResourceName=RESOURCE), cards)
        created = await admin.create(extended("p"))

        async def allocated(other_than=None):
            claims = await admin.list(API, "ResourceClaim")
            return (
                len(claims) == 1
                and held(claims[0])
                and claims[0]["metadata"]["uid"] != other_than
                and claims[0]
            )

        first = await eventually(allocated)
        await admin.patch(first, reporting("Failed"), "status")
        second = await eventually(lambda: allocated(first["metadata"]["uid"]))
        await admin.patch(second, reporting("Attached"), "status")
        assert await admin.bound(created) == "n1"
        status = (await admin.get(created))["status"]["extendedResourceClaimStatus"]
        assert status["resourceClaimName"] == second["metadata"]["name"]

    async def test_shares_fill_a_device_once_its_taint_rule_goes(self, admin):
        claims, rule = [claim(name, share("3072Mi")) for name in "abc"], taint_rule({"pool": "n1"})
        await staged(admin, node("n1"), device_class(), resource_slice("n1", [shareable()]), rule, *claims)
        await admin.create(consumer("a"), consumer("b"))
        await asyncio.gather(admin.refusal(consumer("a")), admin.refusal(consumer("b")))
        await admin.delete(rule)
        await asyncio.gather(admin.bound(consumer("a")), admin.bound(consumer("b")))
        assert (
            "cannot allocate all claims"
            in (await admin.refusal(await admin.create(consumer("c"))))["message"]
        )
        results = [
            (await admin.get(each))["status"]["allocation"]["devices"]["results"][0] for each in claims[:2]
        ]
        assert [each["consumedCapacity"] for each in results] == [{"memory": "3Gi"}] * 2
        assert results[0]["shareID"] != results[1]["shareID"]
