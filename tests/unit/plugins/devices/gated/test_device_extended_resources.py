"""DynamicResources and NodeResourcesFit: extended resources that a DeviceClass serves."""

import asyncio

import pytest

from kubesched import ApiError, Plugin, Status
from kubesched_plugins._dynamic_resources.objects import ResourceClaim
from tests.support.builders import enabling, node, pod
from tests.support.devices import (
    GATES,
    RESOURCE,
    allocated,
    container,
    device_class,
    extended,
    gpus,
    held,
    resource_slice,
)
from tests.support.rig import explained, scheduling

pytestmark = pytest.mark.looptime

CLASS, ON = device_class(extendedResourceName=RESOURCE), {"version": (1, 36)}
ONE_GPU = node("n1"), CLASS, resource_slice("n1", gpus(1))
IMPLICIT = "deviceclass.resource.kubernetes.io/gpu"


def claims(rig):
    return list(rig.cluster.all(ResourceClaim))


class Slow(Plugin):
    """Holds a pod named `slow` in Permit, and then rejects it for good."""

    def pre_filter(self, state, pod, nodes):
        return Status.unresolvable("had its turn") if pod.name == "slow" and vars(self).get("seen") else None

    def permit(self, state, pod, node_name):
        self.seen = True
        return Status.wait(30) if pod.name == "slow" else None


@pytest.mark.parametrize(
    ("resource", "minor", "gates", "placed"),
    [
        (RESOURCE, 35, {}, None),
        (RESOURCE, 36, {}, "n1"),
        (IMPLICIT, 34, GATES, None),
        (IMPLICIT, 35, GATES, "n1"),
    ],
)
async def test_names_that_a_class_serves(resource, minor, gates, placed):
    async with scheduling(*ONE_GPU, extended("p", 1, resource), version=(1, minor), gates=gates) as rig:
        assert (rig.node_of("p"), len(claims(rig))) == (placed, bool(placed))
        assert placed or f"Insufficient {resource}" in rig.message("p")


@pytest.mark.parametrize(("minor", "placed"), [(34, None), (35, "n1")])
async def test_a_resource_that_the_node_lists_as_zero(minor, placed):
    cluster = node("n1", allocatable={RESOURCE: "0"}), *ONE_GPU[1:], extended("p")
    async with scheduling(*cluster, version=(1, minor), gates=GATES) as rig:
        assert rig.node_of("p") == placed
        await rig.put(node("n1"))
        assert rig.node_of("p") == "n1"


async def test_a_device_plugin_goes_first_and_needs_no_claim():
    host = node("n1", allocatable={RESOURCE: "1"})
    async with scheduling(host, *ONE_GPU[1:], extended("a"), extended("b"), **ON) as rig:
        assert (rig.node_of("a"), claims(rig)) == ("n1", [])
        assert f"Insufficient {RESOURCE}" in rig.message("b")


async def test_without_the_plugin_nothing_is_left_to_it():
    profile = {"plugins": {"multiPoint": {"disabled": [{"name": "DynamicResources"}]}}}
    async with scheduling(*ONE_GPU, extended("p"), profile=profile, **ON) as rig:
        assert f"Insufficient {RESOURCE}" in rig.message("p")


async def test_a_pod_with_very_many_resources():
    others = {f"example.com/r{number}": "1" for number in range(10)}
    wanted = pod("p", requests={RESOURCE: "1", **others})
    async with scheduling(node("n1", allocatable=others), *ONE_GPU[1:], wanted, **ON) as rig:
        assert rig.node_of("p") == "n1"


async def test_the_newest_class_wins_and_then_the_first_by_name():
    def dated(name, year):
        made = device_class(name, extendedResourceName=RESOURCE)
        return {**made, "metadata": {"name": name, "creationTimestamp": f"{year}-01-01T00:00:00Z"}}

    classes = dated("a", 2020), dated("c", 2021), dated("b", 2021)
    async with scheduling(node("n1"), ONE_GPU[2], *classes, extended("p"), **ON) as rig:
        assert claims(rig)[0]["spec"]["devices"]["requests"][0]["exactly"]["deviceClassName"] == "b"


@pytest.mark.parametrize(
    ("minor", "counts", "mapped"),
    [
        (34, {0: 1, 1: 4, 2: 3, 3: 2}, {"side": [0], "big": [1], "small": [2], "main": [3]}),
        (35, {0: 1, 1: 2, 3: 2}, {"side": [0], "big": [3, 1], "small": [3, 1], "main": [3]}),
    ],
)
async def test_init_containers_reuse_devices_from_1_35(minor, counts, mapped):
    inits = [container("side", 1, restartPolicy="Always"), container("big", 4), container("small", 3)]
    wanted = extended("p", 2, initContainers=inits)
    cluster = node("n1"), CLASS, resource_slice("n1", gpus(10))
    async with scheduling(*cluster, wanted, version=(1, minor), gates=GATES) as rig:
        requests = {
            it["name"]: it["exactly"]["count"] for it in claims(rig)[0]["spec"]["devices"]["requests"]
        }
        assert requests == {f"container-{index}-request-1": count for index, count in counts.items()}
        found = {}
        for each in rig.get(wanted)["status"]["extendedResourceClaimStatus"]["requestMappings"]:
            found.setdefault(each["containerName"], []).append(int(each["requestName"].split("-")[1]))
        assert found == mapped


@pytest.mark.parametrize(
    ("minor", "fit", "balance"), [(34, [0, 0, 50], [100, 100, 87]), (35, [25, 75, 50], [99, 74, 87])]
)
async def test_devices_are_scored_as_the_resource_from_1_35(minor, fit, balance):
    hosts = node("n1"), node("n2"), node("n3", allocatable={RESOURCE: "2"})
    devices = (
        resource_slice("n1", gpus(4)),
        resource_slice("n2", gpus(4)),
        allocated("x", "n2", "gpu-0", "gpu-1"),
    )
    profile = enabling(
        NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated", "resources": [{"name": RESOURCE}]}},
        NodeResourcesBalancedAllocation={"resources": [{"name": "cpu"}, {"name": RESOURCE}]},
    )
    wanted = pod("p", "990m", requests={RESOURCE: "1"})
    answer = await explained(
        *hosts, CLASS, *devices, wanted, profile=profile, version=(1, minor), gates=GATES
    )
    scores = [answer.nodes[name].scores for name in ("n1", "n2", "n3")]
    assert [each["NodeResourcesFit"] for each in scores] == fit
    assert [each["NodeResourcesBalancedAllocation"] for each in scores] == balance


async def test_devices_are_held_before_the_claim_exists_and_their_release_wakes_others():
    async with scheduling(*ONE_GPU, extended("slow"), plugins=[Slow], **ON) as rig:
        await rig.put(extended("next"))
        assert (claims(rig), rig.node_of("next")) == ([], None)
        assert "an extended resource needs 1 device" in (await rig.explain("next")).causes[0].text
        await asyncio.sleep(45)
        assert (rig.node_of("next"), [*map(held, claims(rig))]) == ("n1", ["container-0-request-1=n1/gpu-0"])


@pytest.mark.parametrize("failing", [{"create"}, {"update"}, {"binding"}, {"binding", "delete"}])
async def test_a_failed_attempt_leaves_no_claim_behind(failing):
    async with scheduling(*ONE_GPU, **ON) as rig:
        send, left = rig.cluster.send, set(failing)

        async def failing_once(request, guard=None):
            step = request.verb if request.kind is ResourceClaim else request.subresource
            if step in left:
                left.remove(step)
                raise ApiError(403, "refused")
            return await send(request, guard)

        rig.cluster.send = failing_once
        await rig.put(extended("p"))
        await asyncio.sleep(30)
        (made,) = claims(rig)
        status = rig.get(pod("p"))["status"]["extendedResourceClaimStatus"]
        assert (left, rig.node_of("p"), status["resourceClaimName"]) == (
            set(),
            "n1",
            made["metadata"]["name"],
        )
        creates = rig.engine.metrics.registry.get_sample_value
        assert creates("scheduler_resourceclaim_creates_total", {"status": "success"}) == 2 - (
            "create" in failing
        )


@pytest.mark.parametrize("named", [True, False])
async def test_an_earlier_attempt_s_claim_is_kept_only_if_the_pod_s_status_names_it(named):
    wanted, earlier = extended("p"), allocated("earlier", "n1", "gpu-0", users=["u"])
    wanted["metadata"]["uid"] = "u"
    wanted["status"] = {"extendedResourceClaimStatus": {"resourceClaimName": "earlier"}} if named else {}
    earlier["metadata"] |= {
        "annotations": {"resource.kubernetes.io/extended-resource-claim": "true"},
        "ownerReferences": [{"apiVersion": "v1", "kind": "Pod", "name": "p", "uid": "u", "controller": True}],
    }
    async with scheduling(*ONE_GPU, earlier, wanted, **ON) as rig:
        await asyncio.sleep(30)
        (kept,) = claims(rig)
        assert (rig.node_of("p"), kept["metadata"]["name"] == "earlier") == ("n1", named)


BUSY = allocated("x", "n1", "gpu-0")
CURES = {
    "class added": ([node("n1"), ONE_GPU[2]], CLASS),
    "class given the name": ([node("n1"), device_class(), ONE_GPU[2]], CLASS),
    "devices published": ([node("n1"), CLASS], ONE_GPU[2]),
    "device released": ([*ONE_GPU, BUSY], {**BUSY, "status": {}}),
    "device plugin started": ([node("n1"), CLASS], node("n1", allocatable={RESOURCE: "1"})),
    "device plugin stopped": (
        [node("n1", allocatable={RESOURCE: "1"}), *ONE_GPU[1:], extended("x", on="n1")],
        node("n1"),
    ),
    "CPU freed": ([*ONE_GPU, pod("x", "4", on="n1")], pod("x", "1", on="n1")),
}


@pytest.mark.parametrize("name", CURES)
async def test_helpful_change(name):
    objects, change = CURES[name]
    async with scheduling(*objects, extended("p"), **ON) as rig:
        assert rig.node_of("p") is None
        await rig.put(change)
        assert rig.node_of("p") == "n1"
