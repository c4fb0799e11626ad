"""The limits on in-tree disks. The integration tests compare them with kube-scheduler 1.21.2."""

import asyncio

import pytest

from tests.support.builders import enabling, node, pod
from tests.support.rig import explained, scheduling

PROFILE = enabling("EBSLimits")


def disks(*numbers):
    return [{"name": f"v{each}", "awsElasticBlockStore": {"volumeID": f"d{each}"}} for each in numbers]


@pytest.mark.parametrize(
    ("instance", "allocatable", "override", "limit"),
    [
        ("m4.large", None, "", 39),
        ("m5.large", None, "", 25),
        ("m5.large", None, "7", 7),
        ("m5.large", "3", "7", 3),
    ],
)
async def test_which_limit_applies(monkeypatch, instance, allocatable, override, limit):
    monkeypatch.setenv("KUBE_MAX_PD_VOLS", override)
    reported = {"attachable-volumes-aws-ebs": allocatable} if allocatable else {}
    host = node("n", labels={"node.kubernetes.io/instance-type": instance}, allocatable=reported)
    running = pod("running", on="n", volumes=disks(*range(limit - 1)))
    assert (await explained(host, running, pod("p", volumes=disks(100)), profile=PROFILE)).node == "n"
    answer = await explained(host, running, pod("p", volumes=disks(100, 101)), profile=PROFILE)
    assert list(answer.nodes["n"].reasons) == ["node(s) exceed max volume count"]


@pytest.mark.looptime
async def test_a_pod_wakes_when_a_disk_is_freed():
    host, running = (
        node("n", allocatable={"attachable-volumes-aws-ebs": "1"}),
        pod("a", on="n", volumes=disks(1)),
    )
    async with scheduling(host, running, pod("p", volumes=disks(2)), profile=PROFILE) as rig:
        assert rig.node_of("p") is None
        await rig.remove(running)
        await asyncio.sleep(2)
        assert rig.node_of("p") == "n"
