"""GpuPacking on devices, whole and shared."""

from collections import Counter

import pytest

from kubesched.config._presets import preset_profile
from tests.support.batch import member, pod_group
from tests.support.builders import node, pod
from tests.support.devices import (
    OWN,
    RESOURCE,
    allocated_share,
    claim,
    consumer,
    device_class,
    extended,
    gpus,
    held,
    request,
    resource_slice,
    share,
    shareable,
)
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime


def packing(*objects):
    return scheduling(*objects, profile=preset_profile("batch", "default-scheduler"), version=(1, 36))


def cluster(names, devices, **class_spec):
    made = [each for name in names for each in (node(name, "64"), resource_slice(name, devices))]
    return [device_class(**class_spec), *made]


def cards(count, memory="8Gi"):
    return [shareable(f"gpu-{number}", memory) for number in range(count)]


def asking(name, *requests, **fields):
    return claim(name, *requests), consumer(name, **fields)


def device_of(rig, name):
    return held(rig.get(claim(name))).partition("=")[2]


async def test_eight_claims_for_one_gpu_go_to_one_node():
    pods = [each for number in range(8) for each in asking(f"p{number}")]
    async with packing(*cluster("abcdefgh", gpus(8)), *pods) as rig:
        assert len({rig.node_of(f"p{number}") for number in range(8)} - {None}) == 1


async def test_an_extended_resource_that_devices_serve_is_packed():
    pods = [extended(f"p{number}") for number in range(4)]
    async with packing(*cluster("abcd", gpus(4), extendedResourceName=RESOURCE), *pods) as rig:
        assert list(Counter(each.node_name for each in rig.engine.cache.pods()).values()) == [4]


async def test_two_halves_share_one_gpu():
    async with packing(*cluster("abcd", cards(2)), *asking("p", share("4Gi"))) as rig:
        await rig.put(*asking("q", share("4Gi")))
        assert device_of(rig, "p") == device_of(rig, "q") != ""


@pytest.mark.parametrize("names", ["a", "ab"])
async def test_a_share_joins_a_used_gpu_instead_of_the_first(names):
    used = allocated_share("used", "a", "gpu-2", "4Gi")
    async with packing(*cluster(names, cards(4)), used, *asking("p", share("4Gi"))) as rig:
        assert device_of(rig, "p") == "a/gpu-2"


async def test_a_share_leaves_the_room_that_waiting_pods_can_use():
    # 3Gi and 5Gi are left. Best fit takes the 3, but taking 2Gi of the 5 leaves room for two pods of 3Gi.
    used = allocated_share("u", "a", "gpu-0", "5Gi"), allocated_share("v", "a", "gpu-1", "3Gi")
    gate = [{"name": "later"}]
    others = [each for n in range(4) for each in asking(f"w{n}", share("3Gi"), schedulingGates=gate)]
    async with packing(*cluster("a", cards(2)), *used, *others, *asking("p", share("2Gi"))) as rig:
        assert device_of(rig, "p") == "a/gpu-1"


async def test_the_best_device_that_the_selectors_accept_is_taken():
    used = allocated_share("u", "a", "gpu-1", "2Gi"), allocated_share("v", "a", "gpu-2", "6Gi")
    wanted = request("r", f'{OWN}.id != "gpu-2"', capacity={"requests": {"memory": "2Gi"}})
    async with packing(*cluster("a", cards(3)), *used, *asking("p", wanted)) as rig:
        assert device_of(rig, "p") == "a/gpu-1"


async def test_shares_are_measured_alike_on_gpus_of_different_sizes():
    nodes = *cluster("a", cards(2, "8Gi")), *cluster("b", cards(2, "32Gi"))[1:]
    used = allocated_share("u", "a", "gpu-1", "2Gi"), allocated_share("v", "b", "gpu-1", "28Gi")
    async with packing(*nodes, *used, *asking("p", share("4Gi"))) as rig:
        assert device_of(rig, "p") == "b/gpu-1"


async def test_a_gang_gets_the_devices_with_which_it_was_found_to_fit():
    used = allocated_share("u", "a", "gpu-1", "5Gi")
    objects = [pod_group("g", 2), claim("g-0", share("3Gi")), claim("g-1", share("8Gi"))]
    objects += [
        member("g", n, 0, resourceClaims=[{"name": "c", "resourceClaimName": f"g-{n}"}]) for n in (0, 1)
    ]
    async with packing(*cluster("a", cards(2)), used, *objects) as rig:
        assert [device_of(rig, name) for name in ("g-0", "g-1")] == ["a/gpu-1", "a/gpu-0"]


async def test_costs_follow_claims_and_nodes_that_come_and_go():
    async def best():
        verdicts = (await rig.judge("p")).nodes
        return [name for name, each in verdicts.items() if each.scores["GpuPacking"] == 20 * 100]

    on_b, on_c = allocated_share("u", "b", "gpu-0", "2Gi"), allocated_share("v", "c", "gpu-0", "4Gi")
    objects = *cluster("abc", cards(2)), on_b, *asking("p", share("4Gi"))
    async with watching(
        *objects, profile=preset_profile("batch", "default-scheduler"), version=(1, 36)
    ) as rig:
        assert await best() == ["b"]
        await rig.put(on_c)
        assert await best() == ["c"]
        await rig.remove(node("a"))
        await rig.put(node("d", "64"), resource_slice("d", cards(2)))
        assert await best() == ["c"]
        await rig.remove(on_c)
        assert await best() == ["b"]


async def test_cpu_pods_keep_off_nodes_with_free_devices():
    objects = *cluster("a", gpus(8)), node("small", "16"), *asking("gpu", cpu="8")
    async with packing(*objects) as rig:
        await rig.put(pod("p", "8"))
        assert rig.node_of("p") == "small"
