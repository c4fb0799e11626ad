"""Teams share the cluster."""

import asyncio
import json

import pytest

from tests.support.admin import eventually
from tests.support.batch import QUEUE_NAME, gpu_nodes, job, pod_group, queue, work
from tests.support.builders import workload
from tests.support.controlplane import KUBESCHED, stop
from tests.support.endpoints import Endpoints
from tests.support.gangs import GPU, gpu_node
from tests.support.groups import annotated, status_of


def replica_set(name, replicas, **spec):
    """Of one GPU each, in the queue of that name."""
    made = workload("ReplicaSet", name, {"requests": {GPU: "1"}, **spec}, replicas=replicas)
    annotated(made["spec"]["template"], {QUEUE_NAME: name})
    return made


async def all_wait(cluster):
    for each in await cluster.pods():
        await cluster.refusal(each)


async def test_weights_divide_what_deserved_leaves(cluster):
    queues = queue("a", weight=3), queue("b"), queue("c", deserved=4)
    await cluster.create(*queues, *work("a", 12), *work("b", 12), *work("c", 4))
    await all_wait(cluster)
    await cluster.create(gpu_node("x", 12))
    await cluster.running(a=6, b=2, c=4)
    assert await cluster.terminating() == []


async def test_a_pod_above_the_ceiling_waits_for_its_queue_and_a_gang_for_nodes(cluster):
    await cluster.create(gpu_node("x"), team := queue("a", capability=2), *work("a", 2))
    await cluster.running(a=2)
    refusal = await cluster.refusal(await cluster.create(*work("a", 1, first=2)))
    assert refusal["reason"] == "WaitingForQueue"
    assert f"queue a would pass its capability of 2 {GPU}" in refusal["message"]
    await cluster.patch(team, {"spec": {"capability": {GPU: "100"}}})
    await cluster.running(a=3)

    await cluster.create(*(gang := job("g", 3, group={"queue": "a"})))
    await status_of(cluster, gang[0], phase="Inqueue")
    assert [(await cluster.refusal(each))["reason"] for each in gang[1:]] == ["Unschedulable"] * 3


async def test_a_group_without_pods_is_admitted_within_the_ceiling_and_the_status_says_so(cluster):
    groups = [pod_group(name, 1, queue="a", minResources={GPU: "4"}) for name in ("first", "second")]
    await cluster.create(gpu_node("x"), team := queue("a", capability=6), *work("a", 1), *groups)
    allocated = {"cpu": "1000m", GPU: "1", "pods": "1"}
    await status_of(cluster, team, state="Open", inqueue=1, pending=1, allocated=allocated)
    await cluster.delete(groups[0])
    await status_of(cluster, groups[1], phase="Inqueue")


async def test_an_invalid_queue_is_named_and_stops_only_its_own_work(cluster):
    orphan = await cluster.create(gpu_node("x"), queue("b"), queue("a", parent="gone"))
    stopped = await cluster.create(*work("b", 1), *work("a", 1))
    await cluster.running(a=0, b=1)
    assert "its parent gone does not exist" in (await cluster.refusal(stopped))["message"]
    assert [each["reason"] for each in await eventually(lambda: cluster.events(orphan))] == ["InvalidQueue"]


async def test_a_guarantee_is_not_lent(cluster):
    await cluster.create(gpu_node("x"), queue("a"), queue("b", guarantee=3))
    await asyncio.sleep(0.2)  # Each kind has its own watch.
    await cluster.create(*work("a", 5))
    await cluster.running(a=5)
    assert "guaranteed" in (await cluster.refusal(await cluster.create(*work("a", 1, first=5))))["message"]


@pytest.mark.parametrize("failover", [False, True])
async def test_what_is_lent_is_reclaimed_although_the_victims_come_straight_back(cluster, replicas, failover):
    async def replaced():
        return len(await cluster.pods("a")) == 12

    await cluster.create(*gpu_nodes("xy", gpus=4), queue("a"), queue("b", deserved=4))
    await cluster.create(replica_set("a", 8, priorityClassName="high"))
    await cluster.running(a=8)
    await cluster.create(*job("b", 2, 2, group={"queue": "b"}))
    victims = await cluster.terminating(4)
    await eventually(replaced)
    if failover:
        await replicas.terminate()
    await cluster.delete(*(each for each in await cluster.pods() if each["metadata"]["name"] in victims[:2]))
    if failover:
        replicas.start()
        await replicas.leading()
    await asyncio.sleep(1.5)  # Time for the replacements to take the room, or for more evictions.
    assert (len(await cluster.where("a")), await cluster.terminating()) == (4, victims[2:])
    await cluster.end_terminations()
    await cluster.running(a=4, b=2)
    assert await cluster.terminating() == []


async def test_explain_queues_and_the_metrics_agree_on_the_live_cluster(plane, cluster, replicas):
    await cluster.create(gpu_node("x"), queue("org"), queue("a", parent="org", capability=2), *work("a", 2))
    await cluster.running(a=2)
    await cluster.refusal(await cluster.create(*work("a", 2, first=2)))
    explained, listed = await asyncio.gather(
        cluster.command("explain", "a-3"), cluster.command("queues", "--output=json")
    )
    assert f"has a share of 1.00: it uses 2 {GPU}, and is entitled to 2" in explained
    assert "number 2 of 2 in that queue, behind pod default/a-2" in explained
    (team,) = [each for each in json.loads(listed)["queues"] if each["name"] == "a"]
    assert (team["parent"], team["waiting"], team["allocated"][GPU]) == ("org", 2, 2)

    async def shown():
        metrics = await replicas.endpoints.get("/metrics", plane.token)
        return 'kubesched_queue_waiting_jobs{queue="a"} 2' in metrics.text

    await eventually(shown)


@pytest.mark.extended
async def test_a_dry_run_under_the_preset_agrees_with_the_leader(plane, cluster):
    async def judged():
        reply = await endpoints.get("/debug/decisions", plane.token)
        return len(decisions := reply.json()["decisions"]) == 3 and decisions

    endpoints, flags = Endpoints(), ("--dry-run", "--preset=batch", f"--kubeconfig={plane.kubeconfig}")
    shadow = plane.start("shadow", *KUBESCHED, "run", *flags, *endpoints.flags)
    try:
        await eventually(lambda: "Judging the bindings" in shadow.log.read_text())
        await cluster.create(gpu_node("x"), queue("a", capability=3), *job("g", 2, 1, group={"queue": "a"}))
        await cluster.running(g=2)
        await cluster.create(*work("a", 2))
        decisions = await eventually(judged)
        assert {each["result"] for each in decisions} == {"feasible"}
        assert "Traceback" not in shadow.log.read_text()
    finally:
        stop(shadow)
