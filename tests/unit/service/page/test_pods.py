"""Finding a pod, and the present state of a pod or a node."""

import pytest

from kubesched.decision import _journal
from kubesched.service.page._pods import MAX_FOUND, PodFinder, node_details
from tests.support.builders import node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


async def names(rig, query):
    return [each["pod"] for each in (await PodFinder(rig.engine, rig.cluster).search(query))["pods"]]


async def test_exact_matches_come_first_however_many_others_match():
    others = [pod(f"{start}web-1{n}", on="a") for n in range(40) for start in ("", "a-")]
    async with scheduling(
        node("a"), *others, pod("web-1", on="a", namespace="zoo"), pod("web-1x", "9")
    ) as rig:
        found = await PodFinder(rig.engine, rig.cluster).search(" Web-1 ")
        assert await names(rig, "zoo web") == await names(rig, rig.pod("web-1", "zoo").uid) == ["zoo/web-1"]
        assert await names(rig, "pod/web-139") == ["default/web-139", "default/a-web-139"]
        assert await names(rig, "") == await names(rig, "../..") == []
    assert (found["count"], len(found["pods"])) == (82, MAX_FOUND)
    assert [(each["pod"], each["exact"]) for each in found["pods"][:3]] == [
        ("zoo/web-1", True),
        ("default/web-1x", False),  # It is pending.
        ("default/web-10", False),
    ]


async def test_a_decision_is_found_long_after_it_has_left_the_list_and_the_pod_after_that(monkeypatch):
    monkeypatch.setattr(_journal, "KEPT", 210)
    async with scheduling(*(node(name, "64", "512Gi") for name in "abc"), pod("first")) as rig:
        finder = PodFinder(rig.engine, rig.cluster)
        await rig.put(*(pod(f"later-{n}", "1m") for n in range(200)))
        (decision,) = (await finder.details("default/first"))["decisions"]
        assert (decision["result"], decision["node"]) == ("bound", rig.node_of("first"))
        await rig.put(*(pod(f"last-{n}", "1m") for n in range(10)))
        details = await finder.details("default/first")
        assert (details["decisions"], details["present"]["node"]) == ([], rig.node_of("first"))


async def test_a_pod_of_another_scheduler_and_a_deleted_one_are_found():
    async with scheduling(node("a"), pod("x-theirs", schedulerName="other"), gone := pod("x-gone")) as rig:
        await rig.remove(gone)
        finder = PodFinder(rig.engine, rig.cluster)
        found = {each["pod"]: each["state"] for each in (await finder.search("x-"))["pods"]}
        theirs, deleted = await finder.details("default/x-theirs"), await finder.details("default/x-gone")
    assert found == {"default/x-theirs": "pending", "default/x-gone": "gone"}
    assert (theirs["present"]["ours"], theirs["present"]["scheduler"], theirs["decisions"]) == (
        False,
        "other",
        [],
    )
    assert (deleted["present"], deleted["unknown"], len(deleted["decisions"])) == (None, "", 1)


async def test_a_node_has_its_pods_and_taints():
    tainted = node("a", taints=[{"key": "gpu", "effect": "NoSchedule"}])
    async with scheduling(
        tainted, node("b"), pod("z", "1", on="a"), pod("y", on="a"), pod("x", on="b")
    ) as rig:
        details = node_details(rig.engine, "a")
        assert node_details(rig.engine, "c") is None
    assert [each["pod"] for each in details["pods"]] == ["default/y", "default/z"]
    assert (details["pods"][1]["requests"], details["taints"]) == ({"cpu": 1000}, ["gpu:NoSchedule"])
