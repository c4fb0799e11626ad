"""Jobs preempt for devices too, and the devices that they free are kept for them."""

import asyncio

import pytest

from tests.support import devices
from tests.support.batch import batch, evicted, pod_group
from tests.support.builders import node
from tests.support.groups import GROUP_NAME, annotated

pytestmark = pytest.mark.looptime


def cluster(names, gpus=2):
    slices = [devices.resource_slice(name, devices.gpus(gpus)) for name in names]
    return devices.device_class(), *map(node, names), *slices


def asking(name, count, group=None, **spec):
    made = devices.consumer(name, **spec)
    return devices.claim(name, devices.request(count=count)), annotated(
        made, {GROUP_NAME: group} if group else {}
    )


async def deallocate(rig, claim):
    """As the resource claim controller does, some time after the pod has gone."""
    await rig.remove(claim)
    await asyncio.sleep(2)


async def test_only_the_pod_that_has_the_devices_goes():
    old, bystander = asking("old", 2), devices.pod("bystander", priority=-1)
    async with batch(*cluster("a"), *old, bystander) as rig:
        await rig.put(*asking("urgent", 1, priority=9))
        assert evicted(rig) == ["old"]
        await deallocate(rig, old[0])
        assert rig.node_of("urgent") == "a"


@pytest.mark.parametrize("size", [1, 2])
async def test_nobody_else_is_evicted_while_the_victims_claims_linger_or_takes_their_devices(size):
    old = {name: asking(name, 2) for name in ("one", "two", "three")}
    urgent = [each for index in range(size) for each in asking(f"g-{index}", 2, "g", priority=9)]
    async with batch(*cluster("abc"), *(each for pair in old.values() for each in pair)) as rig:
        await rig.put(pod_group("g", size), *urgent)
        await rig.put(*asking("small", 1))
        await asyncio.sleep(20)
        victims = evicted(rig)
        assert len(victims) == size
        for name in victims:
            await deallocate(rig, old[name][0])
            assert (rig.node_of("small"), evicted(rig)) == (None, victims)
        await asyncio.sleep(10)
        assert all(rig.node_of(f"g-{index}") for index in range(size))


async def test_a_gang_holds_devices_against_later_pods():
    large = [each for index in range(2) for each in asking(f"g-{index}", 2, "g")]
    async with batch(*cluster("ab"), *(old := asking("old", 1))) as rig:
        await rig.put(pod_group("g", 2), *large)
        await asyncio.sleep(2)
        await rig.put(*asking("small", 1))
        assert "held for an earlier job" in rig.message("small")
        await rig.remove(*old[::-1])
        await asyncio.sleep(10)
        assert (rig.node_of("small"), {rig.node_of("g-0"), rig.node_of("g-1")}) == (None, {"a", "b"})
