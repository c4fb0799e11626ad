"""DynamicResources: PreBind waits for the conditions that a device's driver reports."""

import asyncio

import pytest

from kubesched.testing import Harness
from tests.support.builders import enabling, node, pod
from tests.support.devices import (
    DRIVER,
    attachable,
    claim,
    consumer,
    device_class,
    held,
    reporting,
    resource_slice,
)
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime

CLUSTER = node("n1"), device_class(), resource_slice("n1", [attachable()]), claim("p"), consumer("p")
ON = {"version": (1, 36)}


def waits(rig, status):
    labels = {"profile": "default-scheduler", "driver": DRIVER, "status": status}
    names = ("allocations_total", "wait_duration_seconds_count")
    registry = rig.engine.metrics.registry
    (count,) = {
        registry.get_sample_value(f"scheduler_dra_bindingconditions_{each}", labels) for each in names
    }
    return count


async def test_before_1_36_such_a_device_is_not_allocated():
    async with scheduling(*CLUSTER, version=(1, 35)) as rig:
        assert "cannot allocate all claims" in rig.message("p")


async def test_the_pod_is_nominated_and_waits_while_others_are_bound():
    async with scheduling(*CLUSTER, **ON) as rig:
        await asyncio.sleep(300)
        await rig.put(pod("other"))
        assert (rig.node_of("p"), rig.pod("p").status.nominated_node_name) == (None, "n1")
        assert rig.node_of("other") == "n1"
        assert not rig.pod("other").status.nominated_node_name
        assert len(rig.events("BindingConditionsPending")) == 1
        await rig.patch(claim("p"), reporting("Unrelated"))
        assert rig.node_of("p") is None
        await rig.patch(claim("p"), reporting("Attached"))
        assert (rig.node_of("p"), waits(rig, "success")) == ("n1", 1)


async def test_after_a_failure_the_claim_is_allocated_anew():
    async with scheduling(*CLUSTER, **ON) as rig:
        await rig.patch(claim("p"), reporting("Failed"))
        assert 'device binding failed: claim=p, reason=Tried, message="so it is"' in rig.message("p")
        assert "did not become ready" in (await rig.explain("p")).causes[0].text
        await asyncio.sleep(30)
        assert held(rig.get(claim("p")))
        assert "devices" not in rig.get(claim("p"))["status"]
        await rig.patch(claim("p"), reporting("Attached"))
        assert (rig.node_of("p"), waits(rig, "failure")) == ("n1", 1)


@pytest.mark.parametrize(("arguments", "seconds"), [({}, 600), ({"bindingTimeout": "1m"}, 60)])
async def test_after_the_timeout_the_claim_is_allocated_anew(arguments, seconds):
    async with scheduling(*CLUSTER, profile=enabling(DynamicResources=arguments), **ON) as rig:
        first = rig.get(claim("p"))["status"]["allocation"]["allocationTimestamp"]
        await asyncio.sleep(seconds - 2)
        assert waits(rig, "timeout") is None
        await asyncio.sleep(30)
        assert waits(rig, "timeout") == 1
        assert "device binding timeout: claim=p" in rig.events("FailedScheduling")[0]["note"]
        assert rig.get(claim("p"))["status"]["allocation"]["allocationTimestamp"] > first


async def test_the_wait_ends_if_the_claim_is_deallocated():
    async with scheduling(*CLUSTER, **ON) as rig:
        await rig.patch(claim("p"), {"status": None})
        assert waits(rig, "error") == 1


async def test_a_pod_that_is_deleted_gives_up_its_reservation():
    async with scheduling(*CLUSTER, **ON) as rig:
        await rig.remove(consumer("p"))
        assert not rig.get(claim("p"))["status"]["reservedFor"]


async def test_in_a_harness_the_device_becomes_ready():
    async with Harness(*CLUSTER, emulated_version="1.36") as cluster:
        assert cluster.node_of("p") == "n1"
