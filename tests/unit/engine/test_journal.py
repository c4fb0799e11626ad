"""The record of decisions, and `/debug/decisions`."""

import asyncio
import random

import pytest

from kubesched import Plugin, Pod, Status
from kubesched.decision._journal import AttemptRecord, Journal
from kubesched.explanation._explanation import explain
from kubesched.service.debug._decisions import as_json
from tests.support.builders import manifest, node, pod
from tests.support.endpoints import served
from tests.support.rig import scheduling

virtual_time = pytest.mark.looptime


def decisions(rig, name=None):
    shown = map(as_json, rig.engine.journal.newest_first())
    return [each for each in shown if name is None or each["pod"] == f"default/{name}"]


class Gatekeeper(Plugin):
    def permit(self, state, pod, node_name):
        return Status.wait(5) if pod.name.startswith("waits") else None

    def pre_bind(self, state, pod, node_name):
        return Status.error("the disk is full") if pod.name == "breaks" else None


@virtual_time
async def test_scores_stay_as_they_were_when_the_cluster_changes_and_rows_move():
    nodes = [node(f"n{cores}", str(cores)) for cores in (64, 2, 32, 4, 16, 8)]
    async with scheduling(*nodes, node("small", "500m"), pod("web")) as rig:
        await rig.remove(nodes[0], nodes[4])
        await rig.put(node("new", "128"), pod("heavy", "30", on="n32"))
        (made,) = decisions(rig, "web")
    assert (made["result"], made["node"]) == ("bound", "n64")
    assert made["nodes"] == {"total": 7, "examined": 7, "feasible": 6}
    assert [each["node"] for each in made["ranking"]] == ["n64", "n32", "n16", "n8"]
    # The mean of what is left of 32 cores after one, and of 16Gi after the 200Mi that scoring assumes.
    assert made["ranking"][1]["scores"]["NodeResourcesFit"] == (96 + 98) // 2
    assert made["ranking"][1]["scores"]["TaintToleration"] == 300


@virtual_time
async def test_a_preemption_and_then_its_binding():
    async with scheduling(node("a"), pod("low", "3", on="a"), pod("high", "3", priority=10)) as rig:
        bound, failed = decisions(rig, "high")
    assert (failed["result"], failed["rejectedBy"]) == ("unschedulable", ["NodeResourcesFit"])
    assert "1 Insufficient cpu" in failed["message"]
    assert (failed["nominatedNode"], failed["victims"]) == ("a", ["default/low"])
    assert (bound["result"], bound["node"], bound["nodes"]["feasible"]) == ("bound", "a", 1)


@virtual_time
async def test_how_a_binding_ends():
    pods = [pod(name, "100m") for name in ("waits-in-vain", "waits-and-goes", "breaks")]
    async with scheduling(node("a"), *pods, plugins=[Gatekeeper]) as rig:
        assert [each["result"] for each in decisions(rig)] == ["error", "binding", "binding"]
        assert "the disk is full" in decisions(rig)[0]["message"]
        await rig.remove(pods[1])
        await asyncio.sleep(6)
        await rig.put(pod("waits-to-the-end", "100m"))
    assert decisions(rig, "waits-and-goes")[-1]["result"] == "abandoned"
    assert decisions(rig, "waits-to-the-end")[-1]["result"] == "abandoned"
    in_vain = decisions(rig, "waits-in-vain")[-1]
    assert (in_vain["result"], in_vain["node"], in_vain["rejectedBy"]) == (
        "unschedulable",
        "a",
        ["Gatekeeper"],
    )


@virtual_time
@pytest.mark.parametrize(("cpu", "result"), [("1", "bound"), ("3", "unschedulable")])
async def test_each_member_of_a_gang_has_its_record(cpu, result):
    policy = {"schedulingPolicy": {"gang": {"minCount": 3}}}
    group = manifest("scheduling.k8s.io/v1alpha2", "PodGroup", "job", "default", spec=policy)
    members = [pod(f"job-{n}", cpu, schedulingGroup={"podGroupName": "job"}) for n in range(3)]
    gates = {"GenericWorkload": True, "GangScheduling": True}
    async with scheduling(node("a"), node("b"), group, *members, gates=gates) as rig:
        made = [decisions(rig, f"job-{n}")[0] for n in range(3)]
        assert {each["result"] for each in made} == {result}
        assert all("job" in each["gang"] for each in made)
        assert len(made[0]["ranking"]) == 2
        if result == "bound":
            assert [each["node"] for each in made] == [rig.node_of(f"job-{n}") for n in range(3)]


@virtual_time
@pytest.mark.parametrize("size", [2, 3, 4, 5, 50])
async def test_the_best_nodes_agree_with_sorting(size):
    rng = random.Random(size)
    nodes = [node(f"n{number}", cpu=f"{rng.randrange(2, 9)}") for number in range(size)]
    async with scheduling(node("full", cpu="0"), *nodes) as rig:
        for number in range(size):
            verdicts = (await explain(rig.engine.decider, Pod.from_manifest(pod("probe")))).nodes
            await rig.put(pod(f"web-{number}"))
            total = {name: each.score for name, each in verdicts.items() if each.feasible}
            ranking = rig.engine.journal.newest_first()[0].ranking
            assert ranking.names[0] == rig.node_of(f"web-{number}")
            assert ranking.totals() == sorted(total.values(), reverse=True)[:4]
            assert ranking.totals() == [total[name] for name in dict.fromkeys(ranking.names)]
            assert ranking.scores.base is None  # It keeps no array of all nodes alive.


def test_a_flood_of_failures_leaves_the_placements():
    journal = Journal()
    placed = journal.add(AttemptRecord("default/web", "", "", "a"))
    for _ in range(3000):
        journal.add(AttemptRecord("default/big", "", "")).end("unschedulable", "x" * 5000)
    *failures, oldest = journal.newest_first()
    assert oldest is placed
    assert (len(failures), len(failures[0].message)) == (1000, 2048)


async def test_the_route_filters_and_limits():
    async def pods(query):
        return [
            each["pod"] for each in (await endpoints.get(f"/debug/decisions?{query}")).json()["decisions"]
        ]

    cluster = node("a"), pod("web"), pod("web", namespace="shop"), pod("big", "9")
    async with scheduling(*cluster) as rig, served(rig.engine, rig.cluster) as endpoints:
        await rig.box.settle()
        assert await pods("") == ["default/big", "shop/web", "default/web"]
        assert await pods("pod=web") == await pods("result=bound") == ["shop/web", "default/web"]
        assert await pods("pod=default/web") == await pods(f"pod={rig.pod('web').uid}") == ["default/web"]
        assert await pods("pod=web&limit=1") == ["shop/web"]
        assert await pods("limit=0") == await pods("pod=%FF") == []
        for query in ("limit=-1", "limit=", f"limit={'9' * 5000}", "limit=%FF", "result=fine", "pods=web"):
            refusal = await endpoints.get(f"/debug/decisions?{query}")
            assert refusal.status == 400
            assert query.partition("=")[0] in refusal.text
