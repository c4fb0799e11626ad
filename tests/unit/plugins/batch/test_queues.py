"""Queues divide the cluster by entitlement, within their limits, and say where a job stands."""

import asyncio

import pytest

from kubesched_plugins._batch.queues.accounting.tree import Queue
from tests.support import devices, groups
from tests.support.batch import (
    BATCH,
    QUEUE_NAME,
    batch,
    evicted,
    gpu_nodes,
    job,
    member,
    pod_group,
    profile,
    queue,
    where,
    work,
)
from tests.support.builders import priority_class
from tests.support.gangs import GPU, gpu_node, gpu_pod
from tests.support.groups import annotated
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime


def running(rig, *names):
    return [len(where(rig, name)) for name in names]


def reason(rig, name):
    return rig.pod(name).condition("PodScheduled").reason


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        ({}, {}, [8, 8]),
        ({"weight": 3}, {}, [12, 4]),
        ({"deserved": 12}, {"deserved": 4}, [12, 4]),
        ({"deserved": 8}, {}, [12, 4]),
        ({"deserved": 24}, {"deserved": 8}, [12, 4]),
        ({"capability": 3}, {}, [3, 13]),
        ({"guarantee": 14}, {"weight": 100}, [14, 2]),
        ({"priority": 5}, {}, [8, 8]),
    ],
)
async def test_two_teams_divide_the_cluster_without_an_eviction(a, b, expected):
    async with batch(
        *gpu_nodes("xy"), queue("a", **a), queue("b", **b), *work("a", 16), *work("b", 16)
    ) as rig:
        await asyncio.sleep(5)
        assert (running(rig, "a", "b"), evicted(rig)) == (expected, [])


async def test_a_share_of_gpus_does_not_depend_on_the_cpu_that_their_pods_take():
    queues = queue("a", deserved=12), queue("b", deserved=4)
    async with batch(*gpu_nodes("xy"), *queues, *work("a", 16, cpu="8"), *work("b", 16, cpu="8")) as rig:
        assert running(rig, "a", "b") == [12, 4]


async def test_pods_without_gpus_divide_the_cpu():
    pods = *work("a", 16, 0, cpu="4"), *work("b", 16, 0, cpu="4")
    async with batch(gpu_node("x"), queue("a", weight=3), queue("b"), *pods) as rig:
        assert running(rig, "a", "b") == [12, 4]


async def test_a_tree_divides_level_by_level():
    tree = queue("org"), queue("a", parent="org", weight=3), queue("b", parent="org"), queue("c")
    async with batch(*gpu_nodes("xy"), *tree, *work("a", 16), *work("b", 16), *work("c", 16)) as rig:
        assert running(rig, "a", "b", "c") == [6, 2, 8]


async def test_the_queue_of_higher_priority_is_served_first():
    async with batch(
        gpu_node("x"), queue("a"), queue("b", priority=1), *work("a", 1, 8), *work("b", 1, 8)
    ) as rig:
        assert running(rig, "a", "b") == [0, 1]


async def test_room_that_comes_free_goes_to_the_queue_furthest_below_its_share():
    queues = queue("a", reclaimable=False), queue("b")
    async with batch(gpu_node("x"), *queues, *(first := work("a", 30))) as rig:
        await rig.put(*work("b", 30))
        gone = [each for each in first if rig.node_of(each["metadata"]["name"])]
        before = sum(each.attempts for each in rig.engine.queue)
        for count, each in enumerate(gone[:6], 1):
            await rig.remove(each)
            assert running(rig, "b") == [min(count, 4)]
        assert sum(each.attempts for each in rig.engine.queue) - before < 10


async def test_an_idle_guarantee_is_never_lent_and_more_nodes_would_help():
    queues = queue("idle", guarantee=4), queue("a"), queue("b")
    async with batch(*gpu_nodes("xy"), *queues, *work("a", 16), *work("b", 16)) as rig:
        assert (running(rig, "a", "b"), reason(rig, "a-9")) == ([6, 6], "Unschedulable")
        assert "other queues are guaranteed" in rig.message("a-9")
        await rig.put(*work("idle", 2), gpu_node("z"))
        assert running(rig, "idle", "a", "b") == [2, 10, 10]


async def test_a_pod_that_waits_for_quota_is_not_unschedulable_and_goes_when_there_is_some():
    async with batch(gpu_node("x"), a := queue("a", capability=2), *(pods := work("a", 5))) as rig:
        assert (running(rig, "a"), reason(rig, "a-4")) == ([2], "WaitingForQueue")
        assert f"queue a would pass its capability of 2 {GPU}" in rig.message("a-4")
        await rig.remove(pods[0])
        assert running(rig, "a") == [2]
        await rig.patch(a, queue("a", capability=3))
        assert running(rig, "a") == [3]


async def test_a_parents_capability_limits_its_children_together():
    tree = queue("org", capability=6), queue("a", parent="org"), queue("b", parent="org")
    async with batch(gpu_node("x"), *tree, *(pods := work("a", 2)), *work("b", 8)) as rig:
        assert running(rig, "a", "b") == [2, 4]
        await rig.remove(*pods)
        assert running(rig, "b") == [6]


@pytest.mark.parametrize(("capability", "expected"), [(16, "WaitingForQueue"), (24, "Unschedulable")])
async def test_every_member_has_the_reason_of_what_its_gang_lacks(capability, expected):
    async with batch(
        gpu_node("x"), queue("a", capability=capability), *job("g", 3, group={"queue": "a"})
    ) as rig:
        assert [reason(rig, f"g-{index}") for index in range(3)] == [expected] * 3


async def test_a_job_that_waits_for_quota_holds_no_nodes():
    large = job("large", 2, group={"queue": "a"})
    async with batch(*gpu_nodes("xy"), queue("a", capability=8), gpu_pod("old", 1, on="x"), *large) as rig:
        await asyncio.sleep(2)
        await rig.put(gpu_pod("small", 8))
        assert rig.node_of("small") == "y"


async def test_a_critical_pod_is_in_no_queue():
    critical = work("missing", 1, priority=2_000_000_000)
    async with batch(gpu_node("x"), queue("default", capability=0), *critical, gpu_pod("plain", 1)) as rig:
        assert (running(rig, "missing"), rig.node_of("plain")) == ([1], None)


async def test_work_waits_for_a_queue_that_is_missing_closed_or_a_parent():
    closed = {**queue("closed"), "status": {"state": "Closed"}}
    pods = *work("later", 1), *work("closed", 1), *work("org", 1), gpu_pod("plain", 1)
    async with batch(gpu_node("x"), closed, queue("org"), queue("child", parent="org"), *pods) as rig:
        assert running(rig, "later", "closed", "org", "plain") == [0, 0, 0, 1]
        for name, why in ("later", "to be created"), ("closed", "is closed"), ("org", "has child queues"):
            assert (why in rig.message(f"{name}-0"), reason(rig, f"{name}-0")) == (True, "WaitingForQueue")
        await rig.put(queue("later"))
        assert running(rig, "later") == [1]


async def test_without_the_queue_api_all_work_is_in_default():
    async with batch(gpu_node("x")) as rig:
        rig.engine.cache.stores[Queue].served = False
        await rig.put(*work("a", 1))
        assert running(rig, "a") == [1]


@pytest.mark.parametrize(
    ("tree", "why"),
    [
        ([queue("bad", parent="gone")], "its parent gone does not exist"),
        ([queue("bad", parent="other"), queue("other", parent="bad")], "cycle"),
        ([queue("bad", parent="org", deserved=9), queue("org", deserved=8)], "its ancestor org is invalid"),
        ([queue("bad", guarantee=9, capability=8)], "is above its capability"),
        ([queue("bad", weight=0)], "its weight must be"),
        ([queue("bad", capability={"cpu": "lots"})], "lots"),
    ],
)
async def test_an_invalid_tree_is_named_and_stops_only_its_own_queues(tree, why):
    async with batch(gpu_node("x"), *tree, queue("good"), *work("bad", 1), *work("good", 1)) as rig:
        assert running(rig, "bad", "good") == [0, 1]
        assert why in rig.message("bad-0")
        assert [
            why in each["note"] for each in rig.events("InvalidQueue") if each["regarding"]["name"] == "bad"
        ] == [True]


async def test_a_field_that_is_not_read_is_named():
    async with batch(queue("a", dequeueStrategy="fifo")) as rig:
        assert ["dequeueStrategy" in each["note"] for each in rig.events("FieldIgnored")] == [True]


def spark(name, **spec):
    """A driver of 1 GPU, which will ask for 3 more."""
    return pod_group(name, 1, minResources={GPU: "4"}, **spec), member(name, 0, 1)


@pytest.mark.parametrize("limit", [{"capability": 8}, {}], ids=["the queue", "the cluster"])
async def test_drivers_cannot_fill(limit):
    drivers = [each for index in range(8) for each in spark(f"app{index}", queue="a")]
    async with batch(*gpu_nodes("xy" if limit else "x"), queue("a", **limit), *drivers) as rig:
        assert running(rig, *(f"app{index}" for index in range(8))) == [1, 1, 0, 0, 0, 0, 0, 0]
        await rig.put(*(executors := [member("app0", index, 1) for index in (1, 2, 3)]))
        assert running(rig, "app0") == [4]
        await rig.remove(*executors, *drivers[:2])
        await asyncio.sleep(2)
        assert running(rig, "app1", "app2", "app3") == [1, 1, 0]


async def test_a_group_without_pods_is_admitted_only_within_the_capability():
    first, second = (pod_group(name, 2, queue="a", minResources={GPU: "16"}) for name in ("first", "second"))
    async with batch(queue("a", capability=24), first, second) as rig:
        await asyncio.sleep(3)
        assert [groups.stored(rig, each)["status"]["phase"] for each in (first, second)] == [
            "Inqueue",
            "Pending",
        ]
        assert [each["regarding"]["name"] for each in rig.events("WaitingForQueue")] == ["second"]
        await rig.remove(first)
        await asyncio.sleep(3)
        assert groups.stored(rig, second)["status"]["phase"] == "Inqueue"


async def test_a_group_of_higher_priority_is_admitted_to_a_full_queue_and_preempts_there():
    urgent, *pods = job(
        "urgent", 1, group={"queue": "a", "priorityClassName": "high", "minResources": {GPU: "8"}}
    )
    cluster = *gpu_nodes("xy"), priority_class("high", 9), queue("a", capability=8), *work("a", 1, 8)
    async with batch(*cluster) as rig:
        await rig.put(urgent)
        await asyncio.sleep(3)
        assert groups.stored(rig, urgent)["status"]["phase"] == "Inqueue"
        await rig.put(*pods)
        assert (evicted(rig), running(rig, "urgent")) == (["a-0"], [1])


@pytest.mark.parametrize("name", ["deviceclass/gpu", "gpu.deviceclass.resource.k8s.io/devices"])
async def test_devices_count_by_their_class(name):
    claims, pods = [], []
    for team, index in ((team, index) for team in "abc" for index in range(8)):
        claims.append(devices.claim(f"{team}-{index}"))
        pods.append(annotated(devices.consumer(f"{team}-{index}", f"{team}-{index}"), {QUEUE_NAME: team}))
    queues = queue("a", capability={name: "2"}), queue("b", weight=2), queue("c")
    async with batch(
        gpu_node("x", 0),
        devices.device_class(),
        devices.resource_slice("x", devices.gpus(8)),
        *queues,
        *claims,
        *pods,
    ) as rig:
        await asyncio.sleep(5)
        assert running(rig, "a", "b", "c") == [2, 4, 2]


async def test_status_and_metrics_follow_the_use():
    a = queue("a")
    async with batch(
        gpu_node("x"), a, *(pods := work("a", 3, 4)), *job("g", 1, 9, group={"queue": "a"})
    ) as rig:
        await asyncio.sleep(5)
        value = rig.engine.metrics.registry.get_sample_value
        assert rig.get(a)["status"] == {
            "state": "Open",
            "pending": 0,
            "inqueue": 1,
            "allocated": {"cpu": "2000m", GPU: "8", "pods": "2"},
        }
        assert [value(f"kubesched_queue_{each}", {"queue": "a"}) for each in ("share", "waiting_jobs")] == [
            1,
            2,
        ]
        assert value("kubesched_queue_entitled", {"queue": "a", "resource": GPU}) == 8
        await rig.remove(*pods)
        await asyncio.sleep(5)
        assert rig.get(a)["status"]["allocated"] == {}
        await rig.remove(a)
        await asyncio.sleep(5)
        assert value("kubesched_queue_share", {"queue": "a"}) is None


async def test_beside_volcano_no_queue_is_written():
    settings = {**profile(*BATCH), "pluginConfig": []}
    async with scheduling(gpu_node("x"), a := queue("a"), *work("a", 1), profile=settings) as rig:
        await asyncio.sleep(5)
        assert (running(rig, "a"), rig.get(a).get("status")) == ([1], None)


async def test_explain_gives_the_queue_its_share_and_the_place_in_line():
    pods = *work("a", 6, on="x"), *work("a", 3, first=6), *work("b", 2, on="x"), *work("b", 9, first=2)
    async with watching(
        gpu_node("x"), queue("a", capability=6), queue("b"), *pods, profile=profile(*BATCH)
    ) as rig:
        answer = await rig.explain("a-8")
        assert answer.notes == [
            f"Its queue, a, has a share of 1.50: it uses 6 {GPU}, and is entitled to 4.",
            "It is number 3 of 3 in that queue, behind pod default/a-6, pod default/a-7.",
            "Queues that are served before it: b.",
        ]
        assert f"of 6 {GPU}: 6 is in use or reserved, and the job needs 1" in str(answer.causes)


async def test_of_gangs_that_are_alike_one_is_retried_and_each_still_follows_its_own_group():
    jobs = [
        job(f"g{index}", 2, group={"queue": "ab"[index % 2], "minResources": {GPU: "16"}})
        for index in range(20)
    ]
    blockers = [gpu_pod(f"on-{name}", 8, on=name, schedulerName="other") for name in "xyz"]
    async with batch(
        *gpu_nodes("xyz"),
        queue("a", reclaimable=False),
        queue("b"),
        *blockers,
        *(it for each in jobs for it in each),
    ) as rig:
        await asyncio.sleep(5)
        before = sum(each.attempts for each in rig.engine.queue)
        await rig.remove(blockers[0])
        assert sum(each.attempts for each in rig.engine.queue) - before <= 8
        await rig.patch(jobs[7][0], {"spec": {"minMember": 1, "minResources": None}})
        await asyncio.sleep(5)
        assert rig.attempts("g7-1") > 1
        await rig.remove(*blockers[1:])
        await asyncio.sleep(5)
        assert running(rig, "g0") == [2]


async def test_room_for_min_resources_wakes_a_gang_whose_surplus_member_fits_nowhere():
    group, needed, surplus = job("g", 2, minimum=1, group={"minResources": {GPU: "16"}})
    for each, host in ((needed, "x"), (surplus, "none")):
        each["spec"]["nodeSelector"] = {"kubernetes.io/hostname": host}
    blocker = gpu_pod("blocker", 8, on="y", schedulerName="other")
    async with batch(*gpu_nodes("xy"), blocker, group, needed, surplus, names=BATCH[:2]) as rig:
        await asyncio.sleep(20)
        assert "minResources" in rig.message("g-0")
        await rig.remove(blocker)
        await asyncio.sleep(3)
        assert running(rig, "g") == [1]
