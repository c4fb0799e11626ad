"""GpuPacking on extended resources, under the batch preset."""

import random
from collections import Counter

import pytest

from kubesched.testing import Harness, explain, schedule
from tests.support.builders import HOST, PREFERRED, ZONE, enabling, node, pod, term, workload
from tests.support.gangs import GPU, gpu_node, gpu_pod
from tests.support.rig import scheduling, watching


def packed(*objects):
    return schedule(*objects, preset="batch")


def scores(*objects, **options):
    answer = explain(*objects, config={"profiles": [enabling("GpuPacking", **options)]})
    return {name: each.scores.get("GpuPacking") for name, each in answer.nodes.items() if each.feasible}


@pytest.mark.parametrize("resource", ["nvidia.com/gpu", "amd.com/gpu", "habana.ai/gaudi"])
def test_small_pods_fill_one_node(resource):
    nodes = [node(name, "64", allocatable={resource: "8"}) for name in "abcdefgh"]
    pods = [pod(f"p{number}", requests={resource: "1"}) for number in range(8)]
    assert len(set(schedule(*nodes, *pods).values())) == 8
    assert list(Counter(packed(*nodes, *pods).values()).values()) == [8]


@pytest.mark.looptime
async def test_replicas_are_not_spread_unless_they_ask():
    nodes = [gpu_node(name, zone=name) for name in "abcd"]
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "u", "controller": True}
    pods = [gpu_pod(f"p{number}", 1, labels={"app": "web"}) for number in range(8)]
    for each in pods:
        each["metadata"]["ownerReferences"] = [owner]
    async with Harness(*nodes, workload("ReplicaSet", "web", replicas=0), *pods, preset="batch") as cluster:
        assert len({cluster.node_of(f"p{number}") for number in range(8)} - {None}) == 1


@pytest.mark.parametrize("gpus", [1, 2, 4])
def test_with_only_gpus_requested_it_is_best_fit(gpus):
    nodes = [gpu_node(f"free-{free}") for free in range(1, 9)]
    running = [gpu_pod(f"r{free}", 8 - free, None, on=f"free-{free}") for free in range(1, 8)]
    by_node = scores(*nodes, *running, gpu_pod("p", gpus, None))
    assert [by_node[f"free-{free}"] for free in range(gpus, 9)] == [100, 80, 67, 57, 50, 44, 40, 36][
        : 9 - gpus
    ]


def test_cpu_pods_keep_off_the_cpu_that_free_gpus_need():
    # Each has three free GPUs, which need 24 CPUs. Spreading chooses the node that has just that many.
    nodes = gpu_node("tight", 3, cpu="24"), gpu_node("roomy", 4, cpu="96")
    running = gpu_pod("r", 1, "8", on="roomy"), pod("other", "54", on="roomy")
    waiting = [gpu_pod(f"w{number}", 1, "8", schedulingGates=[{"name": "later"}]) for number in range(6)]
    assert schedule(*nodes, *running, *waiting, pod("cpu", "8"))["cpu"] == "tight"
    assert packed(*nodes, *running, *waiting, pod("cpu", "8"))["cpu"] == "roomy"


def test_cpu_pods_prefer_nodes_without_gpus_and_spread_there():
    nodes = gpu_node("free"), gpu_node("full"), node("a"), node("b")
    placed = packed(*nodes, gpu_pod("r", 8, on="full"), *(pod(f"p{number}") for number in range(4)))
    assert Counter(placed.values()) == {"a": 2, "b": 2}


def test_it_learns_from_waiting_pods():
    nodes = gpu_node("a", 2, cpu="8"), gpu_node("b", 3, cpu="8")
    pair = gpu_pod("pair", 2, schedulingGates=[{"name": "later"}])
    assert packed(*nodes, gpu_pod("p", 1))["p"] == "a"
    assert packed(*nodes, pair, gpu_pod("p", 1))["p"] == "b"


@pytest.mark.looptime
async def test_a_shape_is_forgotten_with_its_last_pod():
    pair = gpu_pod("pair", 2, schedulingGates=[{"name": "later"}])
    objects = gpu_node("a", 2), gpu_node("b", 3), pair, gpu_pod("p", 1)
    async with watching(*objects, profile=enabling("GpuPacking")) as rig:
        assert (await rig.judge("p")).nodes["b"].scores["GpuPacking"] == 100
        await rig.remove(pair)
        assert (await rig.judge("p")).nodes["b"].scores["GpuPacking"] == 80


def test_a_pod_that_no_node_can_hold_teaches_nothing():
    objects = gpu_node("a", 2, cpu="3"), gpu_node("b", 3, cpu="2"), gpu_node("c", 4, cpu="64")
    huge = gpu_pod("huge", 1, "1000000")
    assert scores(*objects, huge, gpu_pod("p", 1)) == scores(*objects, gpu_pod("p", 1))


def test_each_vendors_gpus_are_packed():
    other = [node(name, "64", allocatable={"amd.com/gpu": "4"}) for name in "xyz"]
    pods = [pod(f"{kind[0]}{n}", requests={kind: "1"}) for n in range(4) for kind in (GPU, "amd.com/gpu")]
    assert list(Counter(packed(*map(gpu_node, "abc"), *other, *pods).values()).values()) == [4, 4]


def test_without_gpus_it_does_not_score():
    nodes = node("a"), node("b", "8")
    assert scores(*nodes, pod("r", on="a"), gpu_pod("waits", 1), pod("p")) == {"a": None, "b": None}


def test_an_ignored_resource_is_not_packed():
    objects = gpu_node("a", 2), gpu_node("b", 4), gpu_pod("p", 1)
    assert scores(*objects) == {"a": 100, "b": 80}
    assert scores(*objects, GpuPacking={"ignored": [GPU]}) == {"a": None, "b": None}


def test_a_preference_outweighs_packing_which_decides_among_the_preferred():
    wanted = {"matchExpressions": [{"key": ZONE, "operator": "In", "values": ["far"]}]}
    affinity = {"nodeAffinity": {PREFERRED: [{"weight": 1, "preference": wanted}]}}
    nodes = gpu_node("best", 1), gpu_node("better", 4, zone="far"), gpu_node("idle", cpu="999", zone="far")
    assert packed(*nodes, gpu_pod("p", 1, affinity=affinity)) == {"p": "better"}


def test_a_pods_own_wish_to_spread_counts():
    spread = [{**term(HOST, app="web"), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"}]
    pods = [gpu_pod(f"p{n}", 1, labels={"app": "web"}, topologySpreadConstraints=spread) for n in range(3)]
    assert sorted(packed(*map(gpu_node, "abc"), *pods).values()) == ["a", "b", "c"]


@pytest.mark.looptime
async def test_a_mixed_workload_fills_more_gpus_than_spreading_or_most_allocated():
    rng = random.Random(0)
    shapes = [(1, "4"), (1, "8"), (1, "14"), (1, "14"), (2, "16"), (0, "8"), (8, "64")]
    drawn = rng.choices(shapes, [10, 10, 10, 10, 4, 4, 1], k=165)
    objects = [gpu_node(f"n{number}", cpu="88") for number in range(24)]
    objects += [gpu_pod(f"p{number:03}", *shape) for number, shape in enumerate(drawn)]

    async def allocated(profile):
        async with scheduling(*objects, profile=profile) as rig:
            return sum(each.requests[GPU] for each in rig.engine.cache.pods())

    packing = {"plugins": {"multiPoint": {"enabled": [{"name": "GpuPacking", "weight": 20}]}}}
    most = enabling(NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}})
    assert await allocated(packing) > max(await allocated(enabling()), await allocated(most))
