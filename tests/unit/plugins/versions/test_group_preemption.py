"""DefaultPreemption where Kubernetes' groups count."""

import asyncio
import random

import pytest

from kubesched_plugins._default_preemption import pod_group
from tests.support.builders import REQUIRED, ZONE, manifest, node, pod, term
from tests.support.gangs import Gangs, join
from tests.support.reference import Witness
from tests.support.rig import explained, scheduling

pytestmark = pytest.mark.looptime
GROUPS = {"GenericWorkload": True}
AWARE = {**GROUPS, "WorkloadAwarePreemption": True}
PLUGINS = {"multiPoint": {"enabled": [{"name": "Gangs"}], "disabled": [{"name": "GangScheduling"}]}}


def group(size, cpu="4", **spec):
    spec |= {"priority": 100, "schedulingGroup": {"podGroupName": "new"}}
    return join("new", [pod(f"new-{index}", cpu, **spec) for index in range(size)])


def job(name, nodes, cpu="4", disruption="all", **fields):
    pods = [pod(f"{name}-{index}", cpu, on=each) for index, each in enumerate(nodes)]
    return join(name, pods, disruption=disruption, **fields)


def budget(allowed):
    fields = {"spec": {"selector": {"matchLabels": {"app": "db"}}}, "status": {"disruptionsAllowed": allowed}}
    return manifest("policy/v1", "PodDisruptionBudget", "budget", "default", **fields)


def options(minor=37, gates=GROUPS):
    return {"plugins": [Gangs], "profile": {"plugins": PLUGINS}, "version": (1, minor), "gates": gates}


async def victims(*manifests, **version):
    answer = await explained(*manifests, **options(**version))
    return sorted(each.partition("/")[2] for each in answer.victims)


def urgent(cpu="4"):
    return pod("urgent", cpu, priority=100)


@pytest.mark.parametrize(
    ("minor", "ending"),
    [(36, ""), (37, " preemption: found a potential placement for pod on node a, preempting 2 victims")],
)
async def test_a_preemptor_is_told_of_its_victims(minor, ending):
    running = pod("x", "2", on="a"), pod("y", "2", on="a")
    async with scheduling(node("a"), *running, urgent(), version=(1, minor), graceful=True) as rig:
        assert (
            rig.events("FailedScheduling")[0]["note"]
            == f"0/1 nodes are available: 1 Insufficient cpu.{ending}"
        )


@pytest.mark.parametrize(
    ("minor", "gates", "disruption", "count"),
    [
        (35, AWARE, "all", 1),
        (36, GROUPS, "all", 1),
        (36, AWARE, "all", 2),
        (37, {}, "all", 1),
        (37, GROUPS, "all", 2),
        (37, GROUPS, "single", 1),
    ],
)
async def test_a_pod_takes_a_whole_group(minor, gates, disruption, count):
    cluster = node("a"), node("b"), *job("old", "ab", disruption=disruption)
    assert len(await victims(*cluster, urgent(), minor=minor, gates=gates)) == count


async def test_members_on_other_nodes_count_in_the_choice_of_a_node():
    cluster = *map(node, "abcd"), *job("old", "abc"), pod("x", "2", on="d"), pod("y", "2", on="d")
    assert await victims(*cluster, urgent()) == ["x", "y"]


async def test_groups_are_reprieved_before_pods_and_large_before_small():
    cluster = (
        node("a", "3"),
        node("b", "1"),
        pod("alone", on="a"),
        *job("small", "a", "1"),
        *job("big", "ab", "1"),
    )
    assert await victims(*cluster, urgent("2")) == ["alone", "small-0"]
    older = pod("alone", on="a", status={"startTime": "2020-01-01T00:00:00Z"})
    assert await victims(*cluster[:2], older, *cluster[3:], urgent("1500m")) == ["alone", "small-0"]


async def test_a_group_of_high_priority_is_no_victim():
    assert await victims(node("a"), *job("old", "a", priority=100), urgent()) == []
    assert await victims(node("a"), *job("old", "a", priority=100), *group(1)) == []


async def test_without_groups_a_pod_has_the_same_victims():
    for seed in range(15):
        rng = random.Random(seed)
        running = [
            pod(
                f"p{n}", "1", on="abc"[n % 3], priority=rng.randrange(3),
                labels={"app": rng.choice(["db", "web"])},
                status={"startTime": f"2025-01-{n + 1:02}T00:00:00Z"},
            )
            for n in range(12)
        ]  # fmt: skip
        cluster = *map(node, "abc"), budget(rng.randrange(3)), *running, urgent(str(rng.randint(1, 3)))
        assert await victims(*cluster) == await victims(*cluster, gates={}) != []


@pytest.mark.parametrize(("minor", "remark"), [(36, False), (37, True)])
async def test_a_group_preempts_and_is_bound(minor, remark):
    running = [
        pod(f"{name}{priority}", "2", on=name, priority=priority) for name in "ab" for priority in (1, 2)
    ]
    async with scheduling(node("a"), node("b"), *running, graceful=True, **options(minor)) as rig:
        await rig.put(
            *group(2, "2", affinity={"podAntiAffinity": {REQUIRED: [apart("kubernetes.io/hostname")]}})
        )
        assert [each.name for each in rig.engine.cache.pods() if each.terminating] in (
            ["a1", "b1"],
            ["b1", "a1"],
        )
        assert {rig.pod(f"new-{n}").status.nominated_node_name for n in (0, 1)} == {"a", "b"}
        ending = "pod group preemption: found a placement for podgroup, preempting 2 victims"
        assert any(each["note"].endswith(ending) for each in rig.events("FailedScheduling")) == remark
        await rig.remove(running[0], running[2])
        assert {rig.node_of("new-0"), rig.node_of("new-1")} == {"a", "b"}


async def test_the_default_profile_on_kubernetes_own_groups():
    def pod_group(name, priority, **spec):
        spec |= {"priority": priority, "schedulingPolicy": {"gang": {"minCount": 2}}}
        return manifest("scheduling.k8s.io/v1beta1", "PodGroup", name, "default", spec=spec)

    old = [pod(f"old-{each}", "4", on=each, schedulingGroup={"podGroupName": "old"}) for each in "abc"]
    cluster = *map(node, "abc"), pod_group("old", 0, disruptionMode={"all": {}}), *old, pod_group("new", 100)
    new = [pod(f"new-{n}", "4", priority=100, schedulingGroup={"podGroupName": "new"}) for n in (0, 1)]
    async with scheduling(*cluster, version=(1, 37), gates=GROUPS, graceful=True) as rig:
        await rig.put(*new)
        notes = [each["note"] for each in rig.events("FailedScheduling")]
        assert any(each.endswith("found a placement for podgroup, preempting 3 victims") for each in notes)
        assert all(rig.pod(f"old-{each}").terminating for each in "abc")
        await rig.remove(*old)
        assert all(rig.node_of(f"new-{n}") for n in (0, 1))


def apart(key):
    return term(key, gang="new")


async def test_a_group_takes_whole_groups_and_nothing_needless():
    cluster = node("a"), node("b"), node("c", "1"), *job("old", "ac", "1"), pod("x", "4", on="b")
    assert await victims(*cluster, node("d", "1"), pod("far", on="d"), *group(2)) == ["old-0", "old-1", "x"]


@pytest.mark.parametrize(("allowed", "expected"), [(0, ["web"]), (1, ["db"])])
async def test_a_group_spares_what_would_break_a_budget(allowed, expected):
    running = pod("db", "2", on="a", labels={"app": "db"}), pod("web", "2", on="a", priority=5)
    assert await victims(node("a"), budget(allowed), *running, *group(2, "1")) == expected


@pytest.mark.parametrize("members", [group(3), group(2, preemptionPolicy="Never")])
async def test_nobody_is_evicted_for_a_group_that_will_not_run(members):
    assert await victims(node("a"), node("b"), *job("old", "ab"), *members) == []


@pytest.mark.parametrize("seed", range(8))
async def test_a_group_evicts_what_reprieving_one_by_one_would(seed):
    rng, names = random.Random(seed), "abcde"
    running = [(f"p{rank}", names[rank % 5], rng.randint(1, 3), rank) for rank in range(20)]
    pods = [pod(name, str(cpu), on=on, priority=-rank) for name, on, cpu, rank in running]
    cluster = *(node(name, "12") for name in names), *pods
    async with scheduling(*cluster, graceful=True, **options()) as rig:
        await rig.put(*group(8, "4"))
        nominated = [rig.pod(f"new-{n}").status.nominated_node_name for n in range(8)]
        free = {name: 12 - 4 * nominated.count(name) for name in names}
        assert all(nominated)
        for name, on, cpu, _ in running:
            stays = cpu <= free[on]
            free[on] -= cpu * stays
            assert rig.pod(name).terminating != stays


async def test_in_a_large_cluster_the_members_preempt_one_by_one(monkeypatch):
    monkeypatch.setattr(pod_group, "_MAX_CANDIDATES", 1)
    async with scheduling(*map(node, "abc"), *job("old", "abc"), graceful=True, **options()) as rig:
        await rig.put(*group(2))
        assert [rig.pod(f"old-{n}").terminating for n in range(3)] == [True] * 3
        assert not any("pod group preemption" in each["note"] for each in rig.events("FailedScheduling"))


@pytest.mark.looptime(False)
async def test_an_extender_sees_a_nodes_own_victims_and_the_group_follows():
    witness = Witness()
    async with witness.serving() as extender:
        cluster = node("a"), node("b"), *job("old", "ab"), urgent()
        answer = await explained(*cluster, extenders=[extender], **options())
    (offered,) = witness.candidates.values()
    assert {name: len(uids) for name, (uids, _) in offered.items()} == {"a": 1, "b": 1}
    assert sorted(answer.victims) == ["default/old-0", "default/old-1"]


async def test_a_group_that_cannot_preempt_sleeps_through_other_changes():
    async with scheduling(node("a"), pod("x", on="a"), **options()) as rig:
        await rig.put(*group(2))
        before = rig.attempts("new-0")
        await rig.patch(pod("x"), {"metadata": {"labels": {"changed": "yes"}}})
        await asyncio.sleep(60)
        assert rig.attempts("new-0") == before


async def test_a_victim_may_be_in_the_way_from_another_node(monkeypatch):
    rival = {"podAntiAffinity": {REQUIRED: [term(ZONE, app="rival")]}}
    running = pod("rival", "500m", on="b", labels={"app": "rival"}), pod("other", "500m", on="b")
    cluster = node("a", zone="1"), node("b", "1", zone="1"), *running, pod("x", "3", on="a")
    assert await victims(*cluster, *group(2, "2", affinity=rival)) == ["rival", "x"]
    monkeypatch.setattr(pod_group, "_MAX_REPLAYED", 1)  # One by one, no member looks beyond its node.
    assert await victims(*cluster, *group(2, "2", affinity=rival)) == []
