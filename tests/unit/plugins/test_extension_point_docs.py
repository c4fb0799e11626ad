"""The plugins that docs/reference/extension-points.md shows do what it says."""

import sys
from types import ModuleType

import pytest

from kubesched import Plugin, Status
from kubesched.testing import explain, node, pod, schedule
from tests.support.examples import blocks


@pytest.fixture
def page(monkeypatch):
    monkeypatch.setitem(sys.modules, "page", page := ModuleType("page"))
    vars(page).update(Plugin=Plugin, Status=Status)
    exec("\n".join(blocks("reference/extension-points.md")), vars(page))
    return page


def test_an_urgent_job_preempts(page):
    old, urgent = pod("old", on="a", labels={"job": ""}), pod("urgent", labels={"job": ""}, priority=9)
    assert explain(node("a"), old, urgent, plugins=[page.OneJobAtATime]).victims == ["default/old"]


def test_licences(page):
    placed = schedule(node("a"), pod("one"), pod("two"), pod("three"), plugins=[page.Licences])
    assert placed == {"one": "a", "two": "a", "three": None}


def test_pairs(page):
    pair = [pod(name, cpu="2", labels={"pair": ""}) for name in ("left", "right")]
    assert schedule(node("a", cpu="3"), *pair, plugins=[page.Pairs]) == {"left": None, "right": None}


def test_evict_one(page):
    spare = pod("spare", cpu="3", on="a", labels={"spare": ""})
    pair = [pod(name, cpu="2", labels={"pair": ""}) for name in ("left", "right")]
    answer = explain(node("a", cpu="4"), spare, *pair, plugins=[page.Pairs, page.EvictOne])
    assert answer.victims == ["default/spare"]


def test_checkpoints(page):
    saving = pod("saving", cpu="4", on="a", labels={"saving": ""}, priority=-1)
    stages = [pod(f"stage-{name}", cpu="4", on=name, labels={"run": "7"}) for name in "bc"]
    answer = explain(
        *map(node, "abc"), saving, *stages, pod("urgent", cpu="4", priority=9), plugins=[page.Checkpoints]
    )
    assert sorted(answer.victims) == ["default/stage-b", "default/stage-c"]


def test_teams_take_turns(page):
    pods = [pod(f"{team}{number}", cpu="1", labels={"team": team}) for team in "ab" for number in (1, 2)]
    placed = schedule(node("n", cpu="2"), *pods, plugins=[page.TakeTurns])
    assert placed == {"a1": "n", "a2": None, "b1": "n", "b2": None}


def test_most_idle_devices(page):
    pool, devices = {"name": "b", "resourceSliceCount": 1}, [{"name": "gpu-0"}, {"name": "gpu-1"}]
    spec = {"driver": "gpu.example.com", "nodeName": "b", "pool": pool, "devices": devices}
    cards = {"apiVersion": "resource.k8s.io/v1", "kind": "ResourceSlice", "metadata": {"name": "b"}}
    answer = explain(
        node("a"), node("b"), {**cards, "spec": spec}, pod("web"), plugins=[page.MostIdleDevices]
    )
    assert (answer.node, answer.nodes["b"].scores["MostIdleDevices"]) == ("b", 2)
