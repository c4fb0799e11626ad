"""DynamicResources in transactions: bounds for gangs, and the devices that evictions would free."""

import numpy as np
import pytest

from kubesched.decision._transaction import transaction
from tests.support.builders import node
from tests.support.devices import (
    OWN,
    RESOURCE,
    allocated,
    allocated_share,
    claim,
    consumer,
    device,
    device_class,
    extended,
    gpus,
    request,
    resource_slice,
    share,
    shareable,
)
from tests.support.gangs import Gangs, join
from tests.support.rig import explained, scheduling, watching
from tests.support.sharing_cases import SPLIT, WHOLE

pytestmark = pytest.mark.looptime

ON = {"version": (1, 36)}
CLASS = device_class(extendedResourceName=RESOURCE)
TWO_NODES = node("n1"), node("n2"), CLASS, resource_slice("n1", gpus(8)), resource_slice("n2", gpus(8))


def user(name, *claims, on="n1"):
    made = consumer(name, *claims, on=on)
    return {**made, "metadata": {**made["metadata"], "uid": name}}


def bounds(rig, name, nodes=None, plugin="DynamicResources"):
    pod = rig.pod(name)
    instance = rig.engine.router.profile_of(pod).plugins[plugin]
    return [
        (it.amount, it.free(nodes or instance.handle.nodes).tolist()) for it in instance.node_demands(pod)
    ]


async def test_demands_by_class_and_by_selector():
    cards = resource_slice("n1", [device("a", big=True), device("b", big=True), device("c", big=False)])
    wanted = claim("p", request("a", f"{OWN}.big"), request("b", count=2), request("c", adminAccess=True))
    async with watching(
        node("n1"), node("n2"), CLASS, cards, allocated("x", "n1", "a"), wanted, consumer("p")
    ) as rig:
        assert bounds(rig, "p") == [(3, [2, 0]), (1, [1, 0])]


async def test_a_claim_that_pods_share_is_no_demand_and_a_shareable_device_no_bound():
    cluster = node("n1"), CLASS, resource_slice("n1", [shareable()]), claim("both"), claim("own")
    async with watching(*cluster, consumer("a", "both"), consumer("b", "both"), consumer("own"), **ON) as rig:
        assert bounds(rig, "a") == []
        assert bounds(rig, "own") == [(1, [1 << 31])]


async def test_a_view_without_pods_counts_what_they_alone_hold_as_free():
    held = allocated("x", "n1", "gpu-0", "gpu-1", users=["x"]), allocated("yz", "n1", "gpu-2", users="yz")
    users = user("x"), user("y", "yz"), user("z", "yz")
    async with watching(*TWO_NODES, *held, *users, claim("p"), consumer("p"), extended("e"), **ON) as rig:
        plugin = rig.engine.router.profile_of(rig.pod("p")).plugins["DynamicResources"]
        residents = plugin.handle.nodes.residents(below_priority=1)
        for gone, free in {"": 5, "x": 7, "y": 5, "yz": 6, "xyz": 8}.items():
            view = residents.without(np.array([residents[index].name in gone for index in range(3)]))
            assert bounds(rig, "p", view) == [(1, [free, 8])]
            assert (1, [free, 8]) in bounds(rig, "e", view, "NodeResourcesFit")


@pytest.mark.parametrize("by_claim", [True, False], ids=["claims", "extended resources"])
async def test_members_are_ordered_by_their_devices(by_claim):
    sizes = {"a": 4, "b": 4, "c": 8}
    claims = [claim(name, request(count=count)) for name, count in sizes.items()]
    members = join(
        "g", [consumer(name) if by_claim else extended(name, count) for name, count in sizes.items()]
    )
    async with scheduling(*TWO_NODES, *claims, *members, plugins=[Gangs], **ON) as rig:
        assert rig.node_of("a") == rig.node_of("b") != rig.node_of("c")
        assert {rig.node_of("a"), rig.node_of("c")} == {"n1", "n2"}


async def test_a_gang_that_does_not_fit_holds_no_device_for_its_extended_resources():
    members = join("g", [extended(name, 5) for name in "abc"])
    async with scheduling(*TWO_NODES, *members, plugins=[Gangs], **ON) as rig:
        await rig.put(extended("x", 8), extended("y", 8))
        assert {rig.node_of("x"), rig.node_of("y")} == {"n1", "n2"}


ONE = resource_slice("n1", gpus(1))
UNPROTECTED = allocated("x", "n1", "gpu-0", users="x") | {"metadata": claim("x")["metadata"]}
EVICTIONS = {
    "a device": ([ONE, allocated("x", "n1", "gpu-0", users="x"), claim("p")], "x", True),
    "a share": (
        [
            resource_slice("n1", [shareable()]),
            allocated_share("x", "n1", "gpu-0", "4Gi", users="x"),
            claim("p", share("5Gi")),
        ],
        "x",
        True,
    ),
    "counters": (
        [SPLIT, allocated("x", "n1", "half-0", users="x"), claim("p", request("r", WHOLE))],
        "x",
        True,
    ),
    "one of two users": ([ONE, allocated("x", "n1", "gpu-0", users="xy"), claim("p")], "x", False),
    "both users": ([ONE, allocated("x", "n1", "gpu-0", users="xy"), claim("p")], "xy", True),
    "a claim that nobody will deallocate": ([ONE, UNPROTECTED, claim("p")], "x", False),
}


async def fits_without(rig, victims):
    """Before the evictions, after them, and after their rollback."""
    pod, decider = rig.pod("p"), rig.engine.decider
    profile = rig.engine.router.profile_of(pod)
    with transaction(decider) as trial:
        answers, start = [await trial.decide(profile, pod)], trial.checkpoint()
        for name in victims:
            trial.evict(rig.pod(name))
        answers.append(await trial.decide(profile, pod))
        trial.rollback(start)
        answers.append(await trial.decide(profile, pod))
    return [each.node is not None for each in answers]


@pytest.mark.parametrize("name", EVICTIONS)
async def test_an_eviction_frees_for_the_transaction(name):
    objects, victims, frees = EVICTIONS[name]
    async with watching(node("n1"), CLASS, *objects, user("x"), user("y", "x"), consumer("p"), **ON) as rig:
        assert await fits_without(rig, victims) == [False, frees, False]


async def test_an_eviction_frees_the_devices_of_an_extended_resource():
    async with scheduling(node("n1"), CLASS, ONE, extended("x"), **ON) as rig:
        await rig.put(extended("p"))
        assert await fits_without(rig, "x") == [False, True, False]


async def test_the_default_profile_does_not_preempt_for_a_device():
    taken = ONE, allocated("x", "n1", "gpu-0", users="x"), user("x")
    answer = await explained(node("n1"), CLASS, *taken, claim("p"), consumer("p", priority=9), **ON)
    assert (answer.node, answer.victims) == (None, [])
