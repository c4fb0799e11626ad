"""`handle.devices` and DevicePreference, as any plugin gets them."""

import pytest

from kubesched import DevicePreference, DeviceRequest, Plugin, Status
from tests.support.builders import enabling, node
from tests.support.devices import (
    DRIVER,
    OWN,
    RESOURCE,
    allocated,
    allocated_share,
    claim,
    consumer,
    counter_set,
    device,
    device_class,
    extended,
    first_available,
    gpus,
    held,
    partition,
    request,
    resource_slice,
    share,
    shareable,
    tainted,
)
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime
GI = 2**30


@pytest.fixture
def spy():
    class Spy(Plugin):
        def setup(self):
            Spy.seen = self.handle

        def pre_filter(self, state, pod, nodes):
            async def order(node):
                return [f"{DRIVER}/{node.name}/{each}" for each in pod.annotations["order"].split()]

            if "order" in pod.annotations:
                state.write(DevicePreference(order))
            return Status.skip()

    return Spy


def states(handle, name="n", device_class=None):
    devices = handle.devices.on(handle.node(name), device_class)
    return {each.name.rpartition("/")[2]: (each.reserved, each.available) for each in devices}


async def test_a_nodes_own_devices_with_what_is_reserved(spy):
    own = resource_slice(
        "n", [device("idle", big=True), device("held", big=False), tainted("ill"), shareable("half")]
    )
    claims = allocated("a", "n", "held"), allocated_share("b", "n", "half", "3Gi")
    big = device_class("big", f'"big" in {OWN} && {OWN}.big')
    objects = node("n"), own, resource_slice("fabric", gpus(2), allNodes=True), big, *claims
    async with watching(*objects, plugins=[spy], version=(1, 36)):
        expected = {"idle": (False, True), "held": (True, False), "ill": (False, False), "half": (True, True)}
        assert states(spy.seen) == expected
        assert list(states(spy.seen, device_class="big")) == ["idle"]
        assert states(spy.seen, device_class="missing") == {}
        idle, *_, half = spy.seen.devices.on(spy.seen.node("n"))
        assert (idle.name, idle.capacity, idle.charge(DeviceRequest("big"))) == (f"{DRIVER}/n/idle", {}, {})
        assert (half.capacity, half.remaining) == ({"memory": 8 * GI}, {"memory": 5 * GI})
        charges = [
            half.charge(DeviceRequest("big", 1, it)) for it in ({}, {"memory": 0.5}, {"memory": 9 * GI})
        ]
        assert charges == [{"memory": 8 * GI}, {"memory": 0.5}, None]


async def test_a_partition_that_overlaps_a_reserved_one_is_not_available(spy):
    counters = resource_slice(
        "counters", [], pool="n", slices=2, nodeName="n", sharedCounters=[counter_set(m="2")]
    )
    parts = [partition("half-0", m="1"), partition("half-1", m="1"), partition("whole", m="2")]
    objects = node("n"), counters, resource_slice("n", parts, slices=2), allocated("a", "n", "half-0")
    async with watching(*objects, plugins=[spy], version=(1, 36)):
        assert states(spy.seen) == {"half-0": (True, False), "half-1": (False, True), "whole": (False, False)}


async def test_a_generation_changes_with_the_nodes_devices(spy):
    async def changed_by(*manifests):
        handle = spy.seen
        states(handle, "a"), states(handle, "b")
        before = handle.devices.generations(handle.nodes)
        assert before[0] != before[1]
        await rig.put(*manifests)
        after = handle.devices.generations(handle.nodes)
        return [each.name for each, moved in zip(handle.nodes, before != after, strict=True) if moved]

    async with watching(node("a"), node("b"), resource_slice("a", gpus(2)), plugins=[spy]) as rig:
        assert await changed_by(claim("unallocated")) == []
        assert await changed_by(allocated("c", "a", "gpu-0")) == ["a"]
        assert await changed_by(resource_slice("b", gpus(1))) == ["b"]
        assert await changed_by(device_class()) == ["a", "b"]


async def test_a_pods_requests(spy):
    either = first_available("e", request("two", count=2), request("one"))
    claims = (
        claim("a", share("1Gi"), either, request("admin", adminAccess=True)),
        allocated("b", "n", "gpu-0"),
    )
    pods = consumer("p", "a", "b", "missing"), extended("q", 3)
    objects = device_class(extendedResourceName=RESOURCE), *claims, *pods
    async with watching(*objects, plugins=[spy], version=(1, 36)) as rig:
        assert spy.seen.devices.requests(rig.pod("p")) == [
            DeviceRequest("gpu", 1, {"memory": GI}),
            DeviceRequest("gpu", 2),
            DeviceRequest("gpu", 1, allocated=True),
        ]
        assert spy.seen.devices.requests(rig.pod("q")) == [DeviceRequest("gpu", 3)]


async def test_without_dynamic_resources_there_are_no_devices(spy):
    profile = enabling("Spy")
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "DynamicResources"}]
    async with watching(node("n"), resource_slice("n", gpus(1)), plugins=[spy], profile=profile):
        assert states(spy.seen) == {}


@pytest.mark.parametrize(
    ("wanted", "order", "expected"),
    [
        (request(), "gpu-2 gpu-1 gpu-0", "gpu-2"),
        (request(count=2), "gpu-2 gpu-2 unknown gpu-1 gpu-0", "gpu-1 gpu-2"),
        (request(count="All"), "gpu-2 gpu-1 gpu-0", "gpu-0 gpu-1 gpu-2"),
        (first_available("r", request("a", count=2), request("b")), "gpu-2 gpu-1 gpu-0", "gpu-1 gpu-2"),
    ],
)
async def test_a_preference_chooses_devices_and_never_a_lesser_alternative(spy, wanted, order, expected):
    objects = node("n"), device_class(), resource_slice("n", gpus(3)), claim("p", wanted)
    async with scheduling(*objects, consumer("p", annotations={"order": order}), plugins=[spy]) as rig:
        assert [each.rpartition("/")[2] for each in held(rig.get(claim("p"))).split()] == expected.split()
