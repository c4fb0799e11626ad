"""The page's data and document. tests/integration/test_page.py opens it in a browser."""

import json
import re

import pytest

from kubesched.service.page import _overview
from kubesched.service.page._document import page_file
from kubesched.service.page._overview import overview
from tests.support.builders import node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


async def test_nodes_with_their_zones_and_what_is_requested_of_them():
    gpu = node("gpu", zone="west", allocatable={"example.com/gpu": "2", "hugepages-2Mi": "0"})
    cluster = node("gone"), node("idle", unschedulable=True), gpu, pod("web", "1500m", on="gpu")
    async with scheduling(*cluster) as rig:
        await rig.remove(cluster[0])
        nodes = (await overview(rig.engine))["nodes"]
    assert (nodes["names"], nodes["zones"], nodes["cordoned"]) == (
        ["gpu", "idle"],
        [("", "west"), ("", "")],
        [1],
    )
    assert [*nodes["resources"]] == ["cpu", "memory", "pods", "example.com/gpu"]
    assert nodes["resources"]["cpu"] == {"allocatable": [4000, 4000], "requested": [1500, 0]}


async def test_pending_pods_are_grouped_and_bounded_but_all_counted(monkeypatch):
    monkeypatch.setattr(_overview, "MAX_GROUPS", 2)
    monkeypatch.setattr(_overview, "MAX_NAMES", 7)
    big = [pod(f"big-{n}", "9") for n in range(20)]
    gated = [pod(f"gated-{n}", schedulingGates=[{"name": "quota"}]) for n in range(2)]
    async with scheduling(node("a"), pod("picky", nodeSelector={"no": "such"}), *gated, *big) as rig:
        pending = (await overview(rig.engine))["pending"]
    assert pending["count"] == 23
    assert [
        (each["pool"], each["plugins"], each["count"], len(each["pods"])) for each in pending["groups"]
    ] == [
        ("unschedulable", ["NodeResourcesFit"], 20, 5),
        ("gated", ["SchedulingGates"], 2, 2),
    ]
    assert "1 Insufficient cpu" in pending["groups"][0]["message"]


async def test_a_preemptor_is_told_from_a_pod_without_hope():
    async with scheduling(node("a"), pod("low", "4", on="a"), graceful=True) as rig:
        await rig.put(pod("high", "4", priority=9))
        (group,) = (await overview(rig.engine))["pending"]["groups"]
    assert group["message"].startswith("Waiting for room on a nominated node. 0/1 nodes")


async def test_the_file_holds_any_text_as_data_and_names_no_other_place():
    text = "</script><!--<script> $data \\u003c \u2028"
    async with scheduling(node("a", zone=text)) as rig:
        document = await page_file(rig.engine)
    assert document.count("<script") == document.count("</script") == 2
    data = re.search(r'type="application/json">(.*?)</script>', document)[1]
    assert json.loads(data)["nodes"]["zones"] == [["", text]]
    assert "://" not in document.replace("http://www.w3.org/2000/svg", "")  # A namespace, never fetched.
