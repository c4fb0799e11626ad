"""VolumeLimitScaling: CSI drivers that must be installed on a node."""

import asyncio

import pytest

from tests.support.builders import node
from tests.support.rig import scheduling
from tests.support.storage import DRIVER, bound, csi_driver, csi_node, user

pytestmark = pytest.mark.looptime
MISSING = f"{DRIVER} CSI driver is not installed on the node"


def cluster(minor=37, required=True):
    driver = csi_driver(capacity=False)
    driver["spec"]["preventPodSchedulingIfMissing"] = required
    nodes = node("bare"), node("other"), csi_node("other", {"other.example.com": None})
    return scheduling(*nodes, driver, *bound("c"), user("p", "c"), version=(1, minor))


@pytest.mark.parametrize(("minor", "required"), [(36, True), (37, False)])
async def test_it_takes_the_version_and_the_field(minor, required):
    async with cluster(minor, required) as rig:
        assert rig.node_of("p")


@pytest.mark.parametrize("name", ["bare", "other"])
async def test_a_pod_waits_until_its_driver_is_installed(name):
    async with cluster() as rig:
        assert rig.message("p") == (
            f"0/2 nodes are available: 2 {MISSING}. "
            "preemption: 0/2 nodes are available: 2 No preemption victims found for incoming pod."
        )
        assert MISSING in repr(await rig.explain("p"))
        await rig.put(csi_node("other", {"other.example.com": 5, "third.example.com": None}))
        await asyncio.sleep(20)
        assert rig.attempts("p") == 1
        await rig.put(csi_node(name, {DRIVER: None}))
        assert rig.node_of("p") == name


@pytest.mark.parametrize("change", ["put", "remove"])
async def test_a_pod_wakes_when_its_driver_stops_asking(change):
    async with cluster() as rig:
        await getattr(rig, change)(csi_driver(capacity=False))
        assert rig.node_of("p")
