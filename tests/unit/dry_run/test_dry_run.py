"""The dry run, with the test as the other scheduler. tests/integration has kube-scheduler in that part."""

import asyncio
import logging
from contextlib import asynccontextmanager

import pytest

from kubesched import ApiError, Plugin, Status
from kubesched.cluster._read_only import ReadOnly
from kubesched.cluster._seam import Request
from kubesched.cluster.memory._cluster import MemoryCluster, merge
from kubesched.dry_run import _shadow
from kubesched.dry_run._shadow import DryRun
from kubesched.objects import Node, Pod
from kubesched.service.debug._decisions import as_json
from kubesched.service.page._overview import overview
from kubesched.service.page._source import Source
from tests.support import storage
from tests.support.builders import HOST, REQUIRED, ZONE, node, pod, term
from tests.support.rig import watching

pytestmark = pytest.mark.looptime


@asynccontextmanager
async def shadowing(*manifests, **options):
    def bind(*pairs):
        for pair in pairs:
            name, node_name = pair.split(">")
            rig.cluster.put(merge(rig.get(pod(name)), {"spec": {"nodeName": node_name}}))

    def verdicts():
        return {each.pod.removeprefix("default/"): as_json(each) for each in journal.newest_first()}

    async with watching(*manifests, **options) as rig:
        engine, rig.bind, rig.verdicts = rig.engine, bind, verdicts
        rig.dry_run = DryRun(engine.decider, engine.journal, engine.metrics.registry, engine.watches.apply)
        engine.watches.start(rig.dry_run.receive)
        journal, rig.tally = engine.journal, rig.dry_run.report.tally
        running = engine.tasks.in_background(rig.dry_run.run(), "dry run")
        await rig.settle()
        yield rig
        running.cancel()
        await asyncio.wait([running])
        await rig.settle()


class Slow(Plugin):
    timeout = None

    async def pre_filter(self, state, pod, nodes):
        await asyncio.sleep(1000 if pod.name == "hangs" else 0.1)


async def test_rank_among_all_nodes_not_a_sample(caplog):
    caplog.set_level(logging.INFO)
    nodes = [node(f"n{index}", "4") for index in range(300)]
    async with shadowing(*nodes, node("big", "64"), node("mid", "8"), pod("a"), pod("b")) as rig:
        rig.bind("a>n7", "b>big")
        await rig.settle()
    a, b = rig.verdicts()["a"], rig.verdicts()["b"]
    assert (a["result"], a["node"], a["rank"], a["nodes"]["feasible"], b["rank"]) == (
        "feasible",
        "n7",
        3,
        302,
        1,
    )
    assert [each["node"] for each in a["ranking"][:3]] == ["n7", "big", "mid"]
    assert "default/a on n7: feasible, rank 3 of 302 (score " in caplog.text
    assert "Bindings: 2 feasible (1 ranked first), 0 not feasible, 0 with errors, 0 skipped" in caplog.text
    assert "only a sample" in caplog.messages[-1]
    sample = rig.engine.metrics.registry.get_sample_value
    assert sample("kubesched_dry_run_bindings_total", {"result": "feasible"}) == 2
    assert sample("kubesched_dry_run_rank_bucket", {"le": "1.0"}) == 1


async def test_only_the_binding_that_overfills_a_node_is_blamed_however_slow_the_judging(caplog):
    async with shadowing(node("a"), node("b"), *(pod(name, "2") for name in "xyz"), plugins=[Slow]) as rig:
        rig.bind("x>a", "y>a", "z>a")
        await asyncio.sleep(10)
    assert [rig.verdicts()[name]["result"] for name in "xyz"] == ["feasible", "feasible", "infeasible"]
    assert rig.verdicts()["z"]["node"] == "a"
    assert caplog.messages == ["default/z on a: not feasible: NodeResourcesFit: Insufficient cpu"]


async def test_room_that_comes_free_later_is_no_excuse():
    async with shadowing(node("a"), pod("old", "4", on="a"), pod("new")) as rig:
        rig.bind("new>a")
        await rig.remove(pod("old"))
        await asyncio.sleep(10)
        assert [each.name for each in rig.engine.cache.pods()] == ["new"]
    assert rig.verdicts()["new"]["result"] == "infeasible"


async def test_bindings_that_overtake_each_other_raise_no_alarm():
    spread = [{**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    pods = [pod(name, labels={"app": "web"}, topologySpreadConstraints=spread) for name in "xyz"]
    async with shadowing(node("a", zone="1"), node("b", zone="2"), *pods) as rig:
        rig.bind("x>a", "z>a", "y>b")
        await asyncio.sleep(10)
    assert (rig.tally["feasible"], rig.tally["doubted"]) == (3, 1)
    assert "At first: node(s) didn't match pod topology spread" in rig.verdicts()["z"]["message"]


@pytest.mark.parametrize(("seconds", "result"), [(40, "feasible"), (100, "infeasible")])
async def test_a_peer_that_waits_for_its_volume_is_waited_for_but_not_for_ever(seconds, result):
    near = {"podAffinity": {REQUIRED: [term(HOST, app="db")]}}
    async with shadowing(node("a")) as rig:
        await rig.put(pod("db", labels={"app": "db"}), pod("web", affinity=near))
        rig.bind("web>a")
        await asyncio.sleep(seconds)
        rig.bind("db>a")
        await asyncio.sleep(60)
    assert rig.verdicts()["web"]["result"] == result


async def test_news_of_other_kinds_may_come_late():
    disk, claim = storage.bound("data", on="a")
    async with shadowing(node("a"), claim, storage.user("db", "data"), pod("web"), pod("lost")) as rig:
        rig.bind("db>a", "web>new", "lost>nowhere")
        await asyncio.sleep(1)
        await rig.put(disk, node("new"))
        await asyncio.sleep(10)
    verdicts = rig.verdicts()
    assert [verdicts[name]["result"] for name in ("db", "web", "lost")] == [
        "feasible",
        "feasible",
        "infeasible",
    ]
    assert verdicts["lost"]["message"] == "there is no such node"


async def test_a_nomination_and_a_pod_born_on_its_node_are_passed_over():
    nominee = pod("urgent", "4", priority=10, status={"nominatedNodeName": "a"})
    async with shadowing(node("a"), nominee, pod("web")) as rig:
        rig.bind("web>a")
        await rig.put(pod("static", "9", on="a"))
        assert [each.name for each in rig.engine.cache.nominees("a")] == ["urgent"]
    assert {name: each["result"] for name, each in rig.verdicts().items()} == {"web": "feasible"}


async def test_the_page_gives_the_other_schedulers_reasons():
    condition = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "no room"}
    async with shadowing(node("a"), pod("big", "9", status={"conditions": [condition]})) as rig:
        (group,) = (await overview(Source(rig.engine, rig.dry_run.report)))["pending"]["groups"]
    assert (group["pool"], group["message"]) == ("unschedulable", "no room")


async def test_a_burst_is_skipped_aloud_even_while_a_plugin_hangs(monkeypatch, caplog):
    monkeypatch.setattr(_shadow, "MAX_BACKLOG", 10)
    names = ["hangs", *(f"p{index}" for index in range(40))]
    async with shadowing(node("a"), *(pod(name, "10m") for name in names), plugins=[Slow]) as rig:
        for name in names:
            rig.bind(f"{name}>a")
            await asyncio.sleep(0.001)
            assert len(rig.dry_run._backlog) <= 10
        await asyncio.sleep(5)
        assert rig.engine.cache.pod_count == rig.tally["skipped"] + rig.tally["feasible"] == 41
    assert [rig.verdicts()[name]["result"] for name in ("hangs", "p39")] == ["skipped", "feasible"]
    (warning,) = caplog.messages
    assert "faster than they could be judged" in warning


async def test_doubts_are_bounded_and_those_left_at_the_end_are_owned_up_to(monkeypatch):
    monkeypatch.setattr(_shadow, "MAX_DOUBTED", 2)
    async with shadowing(node("a"), *(pod(name, "9") for name in "xyz")) as rig:
        rig.bind("x>a", "y>a", "z>a")
        await rig.settle()
        assert [*rig.verdicts()] == ["z"]
    assert rig.tally["skipped"] == 3
    assert rig.verdicts()["x"]["message"] == "the dry run ended first. It was in doubt: Insufficient cpu"


async def test_a_plugin_that_breaks_is_an_error_and_no_verdict():
    class Broken(Plugin):
        def filter(self, state, pod, node):
            return Status.error("no answer")

    async with shadowing(node("a"), pod("web"), plugins=[Broken]) as rig:
        rig.bind("web>a")
        await rig.settle()
    assert rig.verdicts()["web"]["result"] == "error"
    assert "no answer" in rig.verdicts()["web"]["message"]


@pytest.mark.parametrize("verb", ["create", "update", "patch", "delete"])
async def test_the_seam_lets_no_write_through(verb):
    cluster = MemoryCluster()
    stored = cluster.put(pod("web"))
    guarded = ReadOnly(cluster, questions=[Node])
    with pytest.raises(ApiError, match=f"does not {verb} pods"):
        await guarded.send(Request(verb, Pod, "default", "web", body=pod("web", "2")))
    assert await guarded.send(Request("get", Pod, "default", "web")) == stored
