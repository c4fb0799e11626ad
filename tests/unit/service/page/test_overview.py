"""The page's data and document. tests/integration/test_page.py opens it in a browser."""

import asyncio
import json
import re

import pytest

from kubesched import ApiError
from kubesched.service.page import _overview
from kubesched.service.page._contact import Contact
from kubesched.service.page._document import page_file
from kubesched.service.page._messages import gist
from kubesched.service.page._overview import overview
from kubesched.service.page._source import Source
from tests.support.builders import node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


async def test_nodes_with_their_zones_and_what_is_requested_of_them():
    gpu = node("gpu", zone="west", allocatable={"example.com/gpu": "2", "hugepages-2Mi": "0"})
    cluster = node("gone"), node("idle", unschedulable=True), gpu, pod("web", "1500m", on="gpu")
    async with scheduling(*cluster) as rig:
        await rig.remove(cluster[0])
        nodes = (await overview(Source(rig.engine)))["nodes"]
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
        pending = (await overview(Source(rig.engine)))["pending"]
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
        (group,) = (await overview(Source(rig.engine)))["pending"]["groups"]
    assert group["message"].startswith("Waiting for room on a nominated node. 0/1 nodes")


async def test_the_file_holds_any_text_as_data_and_names_no_other_place():
    text = "</script><!--<script> $data \\u003c \u2028"
    async with scheduling(node("a", zone=text)) as rig:
        document = await page_file(rig.engine)
    assert document.count("<script") == document.count("</script") == 2
    data = re.search(r'type="application/json">(.*?)</script>', document)[1]
    assert json.loads(data)["nodes"]["zones"] == [["", text]]
    assert "://" not in document.replace("http://www.w3.org/2000/svg", "")  # A namespace, never fetched.


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        (
            "0/99 nodes are available: 2 node(s) were unschedulable, 97 Insufficient example.com/gpu. "
            "preemption: 0/99 nodes are available: 99 Preemption is not helpful for scheduling.",
            "Insufficient example.com/gpu on 97 nodes, 2 node(s) were unschedulable",
        ),
        (
            "g: only 1 of 3 needed pods fit. For the next, 0/1 nodes are available: 1 Too many pods.",
            "g: only 1 of 3 needed pods fit. For the next, Too many pods on 1 node",
        ),
        ('0/3 nodes are available: claim "a" not found.', 'claim "a" not found'),
        ("waiting for scheduling gates: [a]", "waiting for scheduling gates: [a]"),
    ],
)
def test_a_rows_text_begins_with_the_main_cause(message, expected):
    assert gist(message) == expected


async def test_decisions_say_what_became_of_their_pods_also_while_the_list_holds_still():
    async with scheduling(node("a"), pod("big", "9"), gone := pod("gone")) as rig:
        held_at = (await overview(Source(rig.engine)))["newestDecision"]
        await rig.remove(gone)
        await rig.put(pod("gone"), node("large", "16"))
        await asyncio.sleep(2)
        held = await overview(Source(rig.engine), held_at)
    assert held["newestDecision"] > held_at
    assert {each["pod"]: (each["result"], each["now"]) for each in held["decisions"]} == {
        "default/big": ("unschedulable", {"state": "bound", "node": "large"}),
        "default/gone": ("bound", {"state": "gone"}),
    }


async def test_an_api_server_that_falls_silent_is_noticed_before_the_watches_notice():
    class Silent:
        failure = None

        async def send(self, request):
            if self.failure is None:
                await asyncio.Event().wait()
            raise self.failure

    async with scheduling(node("a")) as rig:
        contact = Contact(rig.engine, server := Silent())
        await contact.outage()
        await asyncio.sleep(20)
        assert await contact.outage() == {"seconds": pytest.approx(26), "message": "no answer within 3 s"}
        for status, is_outage in ((403, False), (500, True), (404, False)):
            server.failure = ApiError(status, "refused")
            await asyncio.sleep(5)
            assert bool(await contact.outage()) == is_outage
