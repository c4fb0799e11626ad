"""DynamicResources: which changes wake a rejected pod."""

import pytest

from tests.support.builders import node, pod
from tests.support.devices import (
    OWN,
    allocated,
    claim,
    consumer,
    device,
    device_class,
    labelled,
    request,
    resource_slice,
)
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime

A100 = f'{OWN}.model == "a100"'
BIG, SMALL = device("big", model="a100"), device("small", model="t4")
SLICE = resource_slice("n1", [BIG, SMALL])
HOLDS_BIG, HOLDS_SMALL = allocated("x", "n1", "big", users=["x"]), allocated("y", "n1", "small", users=["y"])
MONITOR = allocated("monitor", "n1", "big", admin=True)
WANTED = claim("p", request("r", A100))
CLUSTER = (
    *(node("n1"), device_class(), SLICE, HOLDS_BIG, HOLDS_SMALL, MONITOR, WANTED),
    resource_slice("coming", [BIG]),
    resource_slice("rack", [BIG], nodeSelector=labelled(rack="a")),
    resource_slice("row", [SMALL], nodeSelector=labelled(row="1")),
)
NOTED = {"metadata": {"labels": {"noted": "yes"}}}


def put(manifest):
    return lambda rig: rig.put(manifest)


def patch(manifest, change):
    return lambda rig: rig.patch(manifest, change)


def remove(manifest):
    return lambda rig: rig.remove(manifest)


HELPFUL = {
    "its device deallocated": patch(HOLDS_BIG, {"status": None}),
    "its device's claim deleted": remove(HOLDS_BIG),
    "a device added": patch(SLICE, {"spec": {"devices": [BIG, SMALL, device("new", model="a100")]}}),
    "a slice added": put(resource_slice("new", [BIG], allNodes=True)),
    "a slice moved": patch(resource_slice("coming", []), {"spec": {"nodeName": "n1"}}),
    "a node with devices added": put(node("coming")),
    "a node labelled for a slice": patch(node("n1"), {"metadata": {"labels": {"rack": "a"}}}),
    "its claim allocated by another scheduler": patch(
        WANTED, {"status": allocated("p", "n1", "z")["status"]}
    ),
}
IRRELEVANT = {
    "another kind of device deallocated": patch(HOLDS_SMALL, {"status": None}),
    "admin access ended": remove(MONITOR),
    "the holder's pod gone": patch(HOLDS_BIG, {"status": {"reservedFor": None}}),
    "another claim added": put(claim("other")),
    "a claim of the same name elsewhere": put(claim("p", namespace="other")),
    "its claim labelled": patch(WANTED, NOTED),
    "a slice labelled": patch(SLICE, NOTED),
    "a slice of other devices": put(resource_slice("new", [SMALL], allNodes=True)),
    "a slice of another driver": put(resource_slice("new", [BIG], driver="nic.example.com", allNodes=True)),
    "its class labelled": patch(device_class(), NOTED),
    "another class added": put(device_class("other")),
    "a node without devices added": put(node("bare")),
    "a node labelled": patch(node("n1"), NOTED),
    "a node labelled for other devices": patch(node("n1"), {"metadata": {"labels": {"row": "1"}}}),
    "a pod bound": put(pod("other", on="n1")),
}


async def assert_cured(objects, change, reason="cannot allocate all claims"):
    async with scheduling(*objects, consumer("p")) as rig:
        assert reason in rig.message("p")
        await change(rig)
        assert rig.node_of("p")


@pytest.mark.parametrize("change", HELPFUL)
async def test_helpful_change(change):
    await assert_cured(CLUSTER, HELPFUL[change])


@pytest.mark.parametrize("change", IRRELEVANT)
async def test_irrelevant_change(change):
    async with scheduling(*CLUSTER, consumer("p")) as rig:
        await IRRELEVANT[change](rig)
        assert rig.attempts("p") == 1


async def test_class_added():
    await assert_cured([node("n1"), SLICE, WANTED], put(device_class()), "device class gpu does not exist")


async def test_class_widened():
    await assert_cured([node("n1"), SLICE, WANTED, device_class("gpu", "false")], put(device_class()))


async def test_newer_generation_deleted():
    newer = resource_slice("newer", [], pool="n1", generation=2, nodeName="n1")
    await assert_cured([node("n1"), device_class(), SLICE, newer, WANTED], remove(newer))


@pytest.mark.parametrize(
    "change",
    [
        remove(resource_slice("busy", [])),
        patch(resource_slice("busy", []), {"spec": {"devices": []}}),
        put(resource_slice("newer", [], pool="busy", generation=2, allNodes=True)),
        patch(node("n1"), {"metadata": {"labels": {"rack": None}}}),
    ],
)
async def test_a_busy_device_leaves_a_request_for_all(change):
    busy = resource_slice("busy", [BIG], nodeSelector=labelled(rack="a")), allocated("x", "busy", "big")
    host = node("n1", labels={"rack": "a"})
    await assert_cured([host, device_class(), SLICE, *busy, claim("p", request(count="All"))], change)


@pytest.mark.parametrize(
    "change",
    [
        put(node("n2", labels={"rack": "a"})),
        patch(node("n1"), {"metadata": {"labels": {"rack": "a"}}}),
        patch(WANTED, {"status": {"reservedFor": None}}),
        patch(WANTED, {"status": None}),
    ],
)
async def test_a_shared_allocation_comes_within_reach(change):
    shared = allocated("p", "far", "big", users=["other"])
    shared["status"]["allocation"]["nodeSelector"] = labelled(rack="a")
    await assert_cured([node("n1"), device_class(), SLICE, shared], change, "not available on the node")


async def test_more_users_of_a_shared_claim_do_not_help():
    shared = allocated("p", "far", "big", users=["a"])
    async with scheduling(node("n1"), device_class(), SLICE, shared, consumer("p")) as rig:
        await rig.put(allocated("p", "far", "big", users=["a", "b"]), node("n2"))
        assert rig.attempts("p") == 1
