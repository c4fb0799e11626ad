"""What a pod takes from its node during a resize, under each version."""

import pytest

from tests.support.builders import node, pod
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime
INFEASIBLE = {"conditions": [{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]}


def wants(cpu):
    return {"resources": {"requests": {"cpu": str(cpu)}}}


def has(allocated, actual):
    return {"allocatedResources": {"cpu": str(allocated)}, **wants(actual)}


def named(**containers):
    return [{"name": name, **fields} for name, fields in containers.items()]


def running(status, **spec):
    return pod("resized", on="n", status=status, **spec)


SWAP = running(
    {"containerStatuses": named(a=has(3, 3), b=has(1, 1))}, containers=named(a=wants(1), b=wants(3))
)
CASES = {
    "settled": (running({"containerStatuses": named(main=has(1, 1)), **has(1, 1)}), [1, 1, 1]),
    "shrinking": (running({"containerStatuses": named(main=has(1, 2))}), [2, 2, 2]),
    "infeasible": (running({"containerStatuses": named(main=has(2, 2)), **INFEASIBLE}, cpu="9"), [2, 2, 2]),
    "moved between containers": (SWAP, [6, 6, 4]),
    "only allocated": (
        running({"containerStatuses": named(main={"allocatedResources": {"cpu": "3"}})}),
        [1, 1, 3],
    ),
    "init container": (
        running({"initContainerStatuses": named(i=has(5, 5))}, initContainers=named(i=wants(2))),
        [2, 2, 5],
    ),
    "the pod's status": (running({"containerStatuses": named(main=has(4, 4)), **has(2, 3)}), [4, 4, 3]),
    "pod level, shrinking": (running(has(3, 4), **wants(2)), [2, 4, 4]),
    "pod level, allocated": (running(has(5, 4), **wants(2), overhead={"cpu": "1"}), [3, 6, 6]),
    "pod level, growing": (running(has(2, 2), **wants(7)), [7, 7, 7]),
    "pod level, infeasible": (running({**has(2, 2), **INFEASIBLE}, **wants(7)), [7, 2, 2]),
}


def cpus(rig):
    return rig.engine.cache.node("n").requested["cpu"] / 1000


@pytest.mark.parametrize(("resized", "expected"), CASES.values(), ids=CASES)
async def test_schedulers_of_three_versions_in_one_process(resized, expected):
    async with (
        watching(node("n"), resized, version=(1, 35)) as first,
        watching(node("n"), resized, version=(1, 36)) as second,
        watching(node("n"), resized, version=(1, 37)) as third,
    ):
        assert [cpus(each) for each in (first, second, third)] == expected


@pytest.mark.parametrize(("minor", "gate", "expected"), [(35, True, 4), (37, False, 2)])
async def test_the_gate_decides_on_pod_level_resizes(minor, gate, expected):
    gates = {"InPlacePodLevelResourcesVerticalScaling": gate}
    async with watching(node("n"), running(has(3, 4), **wants(2)), version=(1, minor), gates=gates) as rig:
        assert cpus(rig) == expected


async def test_an_upgrade_counts_bound_pods_anew():
    async with scheduling(node("n", "6"), SWAP, pod("p", "2"), version=(1, 36)) as rig:
        assert rig.node_of("p") is None
        await rig.engine.reconfigure(version=(1, 37))
        await rig.settle()
        assert (rig.node_of("p"), cpus(rig)) == ("n", 6)


async def test_a_finished_pod_level_resize_wakes_a_pod():
    resized = running(has(4, 4), **wants(2))
    async with scheduling(node("n"), resized, pod("p", "2"), version=(1, 36)) as rig:
        assert rig.node_of("p") is None
        await rig.patch(resized, {"status": has(2, 2)})
        assert rig.node_of("p") == "n"
