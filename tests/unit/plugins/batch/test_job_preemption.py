"""Victims are jobs: surplus members first, then whole gangs, as few as possible, and none in vain."""

import asyncio
import itertools
import random

import pytest

from kubesched import Plugin, Status
from tests.support import groups
from tests.support.batch import BATCH, batch, evicted, gpu_nodes, job, member, pod_group, profile, where
from tests.support.builders import HOST, REQUIRED, ZONE, manifest, priority_class, term
from tests.support.gangs import RACK, gpu_node, gpu_pod
from tests.support.groups import REQUIRED_TOPOLOGY, annotated
from tests.support.rig import explained, in_virtual_time

pytestmark = pytest.mark.looptime
CRITICAL = 2_000_000_000


def notebook(gpus=1, **spec):
    return gpu_pod("notebook", gpus, **{"priority": 9, **spec})


async def test_a_gang_goes_whole_or_not_at_all():
    async with batch(*gpu_nodes("abcd"), *job("train", "abcd"), notebook()) as rig:
        assert evicted(rig) == ["train-0", "train-1", "train-2", "train-3"]
        assert rig.node_of("notebook")


async def test_a_member_above_the_minimum_goes_before_any_job_even_of_lower_priority():
    elastic, low = job("elastic", "abc", minimum=2, priority=5), job("low", "de", priority=1)
    async with batch(*gpu_nodes("abcde"), *elastic, *low, notebook()) as rig:
        assert [each.split("-")[0] for each in evicted(rig)] == ["elastic"]


async def test_no_more_members_go_than_are_above_the_minimum():
    cluster = *gpu_nodes("abcde"), *job("elastic", "abcd", minimum=3), gpu_pod("lone", 8, on="e")
    async with batch(*cluster, *job("urgent", 2, priority=9)) as rig:
        assert (len(where(rig, "elastic")), where(rig, "lone"), len(where(rig, "urgent"))) == (3, [], 2)


async def test_a_role_keeps_its_minimum():
    ray = pod_group("ray", 2, minTaskMember={"head": 1})
    pods = [
        member("ray", 0, role="head", on="a"),
        *(member("ray", n, role="worker", on=on) for n, on in ((1, "b"), (2, "c"))),
    ]
    async with batch(*gpu_nodes("abc"), ray, *pods, notebook(nodeSelector={HOST: "a"})) as rig:
        assert evicted(rig) == ["ray-0", "ray-1", "ray-2"]
    async with batch(*gpu_nodes("abc"), ray, *pods, notebook()) as rig:
        assert evicted(rig) in (["ray-1"], ["ray-2"])


@pytest.mark.parametrize("nodes", [("ab", "cd"), ("ac", "bd"), ("ad", "bc")])
async def test_one_gang_is_broken_where_one_is_enough(nodes):
    cluster = *gpu_nodes("abcd"), *job("one", nodes[0]), *job("two", nodes[1])
    async with batch(*cluster, *job("urgent", 2, priority=9)) as rig:
        assert evicted(rig) in (["one-0", "one-1"], ["two-0", "two-1"])
        assert len(where(rig, "urgent")) == 2


async def test_a_lone_pod_goes_before_a_gang_but_a_lower_priority_before_either():
    gang = job("gang", "ab", priority=1)
    async with batch(*gpu_nodes("abc"), *gang, gpu_pod("lone", 8, on="c", priority=1), notebook()) as rig:
        assert evicted(rig) == ["lone"]
    async with batch(*gpu_nodes("abc"), *gang, gpu_pod("lone", 8, on="c", priority=2), notebook()) as rig:
        assert evicted(rig) == ["gang-0", "gang-1"]


async def test_nothing_is_evicted_unless_the_whole_preemptor_then_fits():
    cluster = *gpu_nodes("abc"), *job("low", "ab"), gpu_pod("high", 8, on="c", priority=10)
    async with batch(*cluster, *job("urgent", 3, priority=9)) as rig:
        assert evicted(rig) == []
        assert rig.message("urgent-0").endswith("evicting all that may be evicted would not make room.")


async def test_a_groups_priority_counts_on_both_sides():
    classes = priority_class("low", -5), priority_class("high", 5)
    low, high = ({"priorityClassName": name} for name in ("low", "high"))
    async with batch(*classes, gpu_node("a"), *job("old", "a", group=low), gpu_pod("plain", 8)) as rig:
        assert evicted(rig) == ["old-0"]
    async with batch(*classes, gpu_node("a"), *job("old", "a", group=high), notebook(priority=3)) as rig:
        assert evicted(rig) == []
    async with batch(*classes, gpu_node("a"), gpu_pod("old", 8, on="a"), *job("new", 1, group=high)) as rig:
        assert evicted(rig) == ["old"]


@pytest.mark.parametrize(("mode", "victims"), [({"single": {}}, 1), ({"all": {}}, 3)])
@pytest.mark.parametrize("minimum", [2, 3])
async def test_a_disruption_mode_is_obeyed(mode, victims, minimum):
    api = groups.Kubernetes()
    pods = [api.member("g", index, "64", on=on) for index, on in enumerate("abc")]
    cluster = *gpu_nodes("abc"), api.group("g", minimum, disruptionMode=mode), *pods, notebook()
    async with batch(*cluster, gates={"GenericWorkload": True}, version=(1, 37)) as rig:
        assert len(evicted(rig)) == victims


async def test_victims_are_chosen_within_one_domain():
    nodes = [gpu_node(name, rack=name[0]) for name in ("x1", "x2", "y1", "y2", "z1", "z2")]
    running = [gpu_pod(name, 8, on=name, priority=10 * (name == "x2")) for name in ("x2", "y1", "z1", "z2")]
    group, *pods = job("urgent", 2, priority=9)
    async with batch(
        *nodes, *running, group, *(annotated(it, {REQUIRED_TOPOLOGY: RACK}) for it in pods)
    ) as rig:
        assert (evicted(rig), where(rig, "urgent")) == (["y1"], ["y1", "y2"])


async def test_a_rule_that_is_no_demand_decides_the_victims_too():
    nodes = [gpu_node(name, labels={ZONE: "z"}) for name in "ab"]
    running = gpu_pod("noisy", 0, on="b", labels={"app": "noisy"}), gpu_pod("bystander", 0, on="a")
    avoid = {"podAntiAffinity": {REQUIRED: [term(ZONE, app="noisy")]}}
    async with batch(*nodes, *running, notebook(affinity=avoid)) as rig:
        assert (evicted(rig), bool(rig.node_of("notebook"))) == (["noisy"], True)


async def test_a_disruption_budget_is_kept_where_it_can_be():
    spec, status = {"selector": {"matchLabels": {"app": "db"}}}, {"disruptionsAllowed": 0}
    budget = manifest("policy/v1", "PodDisruptionBudget", "db", "default", spec=spec, status=status)
    db, other = gpu_pod("db", 8, on="a", labels={"app": "db"}), gpu_pod("other", 8, on="b", priority=5)
    async with batch(*gpu_nodes("ab"), budget, db, other, notebook()) as rig:
        assert evicted(rig) == ["other"]
    async with batch(gpu_node("a"), budget, db, notebook()) as rig:
        assert evicted(rig) == ["db"]


@pytest.mark.parametrize("on_group", [False, True])
async def test_a_job_that_is_not_preemptable_gives_way_only_to_a_critical_pod(on_group):
    train = job("train", "ab")
    annotated(train[0 if on_group else 1], {"volcano.sh/preemptable": "false"})
    async with batch(*gpu_nodes("ab"), *train, notebook()) as rig:
        assert evicted(rig) == []
        assert "pod(s) are not volcano.sh/preemptable" in rig.message("notebook")
        await rig.put(gpu_pod("critical", 8, priority=CRITICAL))
        assert rig.node_of("critical")


async def test_a_victim_is_spared_until_its_cooldown_ends():
    young = annotated(gpu_pod("young", 8), {"volcano.sh/cooldown-time": "2m"})
    async with batch(gpu_node("a"), young) as rig:
        await rig.put(notebook())
        await asyncio.sleep(115)
        assert evicted(rig) == []
        await asyncio.sleep(10)
        assert (evicted(rig), rig.node_of("notebook")) == (["young"], "a")


async def test_an_annotation_that_cannot_be_read_is_named(caplog):
    old = annotated(gpu_pod("old", 8, on="a"), {"volcano.sh/cooldown-time": "soon"})
    async with batch(gpu_node("a"), old, notebook()) as rig:
        assert evicted(rig) == ["old"]
        assert "volcano.sh/cooldown-time is 'soon'" in caplog.text


async def test_room_that_is_being_freed_is_counted_and_kept():
    cluster = *gpu_nodes("abcd"), *job("one", "ab"), *job("two", "cd")
    async with batch(*cluster, *job("urgent", 2, priority=9), graceful=True) as rig:
        leaving = evicted(rig)
        await rig.put(gpu_pod("small", 1))
        await rig.remove(member(leaving[0][:3], 0))
        await asyncio.sleep(20)
        assert (evicted(rig), rig.node_of("small")) == (leaving, None)
        assert max(rig.attempts(f"urgent-{index}") for index in range(2)) < 5
        await rig.remove(member(leaving[0][:3], 1))
        await asyncio.sleep(10)
        assert (len(where(rig, "urgent")), rig.node_of("small")) == (2, None)


async def test_two_preemptors_do_not_count_on_the_same_room():
    cluster = *gpu_nodes("abcdef"), *job("one", "ad"), *job("two", "be"), *job("three", "cf")
    urgent = *job("first", 2, priority=9), *job("second", 2, priority=9)
    async with batch(*cluster, *urgent, graceful=True) as rig:
        assert len(evicted(rig)) == 4
        assert len({each.split("-")[0] for each in evicted(rig)}) == 2


async def test_a_plugin_vetoes_and_groups_victims():
    class Pipelines(Plugin):
        def as_victim(self, victim, preemptor):
            if "checkpointing" in victim.labels:
                return Status.unschedulable("are writing a checkpoint")
            return [each for node in self.handle.nodes for each in node.pods if each.labels == victim.labels]

    busy = gpu_pod("busy", 8, on="a", labels={"checkpointing": ""}, priority=-1)
    stages = [gpu_pod(f"stage-{on}", 8, on=on, labels={"pipeline": "p"}) for on in "bc"]
    async with batch(*gpu_nodes("abc"), busy, *stages, notebook(), plugins=[Pipelines]) as rig:
        assert evicted(rig) == ["stage-b", "stage-c"]


async def test_explain_names_the_whole_gang():
    answer = await explained(*gpu_nodes("ab"), *job("train", "ab"), notebook(), profile=profile(*BATCH))
    assert sorted(answer.victims) == ["default/train-0", "default/train-1"]


def generated(rng):
    """Nodes of 8 GPUs that jobs fill, as lists of (node, GPUs), and the sizes of a preemptor's members."""
    free, jobs = dict.fromkeys("abcde"[: rng.randint(3, 5)], 8), []
    while len(jobs) < 8 and any(free.values()):
        pods, gpus = [], rng.choice([2, 4, 4, 8])
        for _ in range(rng.randint(1, 3)):
            if options := [name for name, left in free.items() if left >= gpus]:
                pods.append((name := rng.choice(options), gpus))
                free[name] -= gpus
        jobs += [pods] if pods else []
    return free, jobs, [rng.choice([4, 8])] * rng.randint(1, 3)


@pytest.mark.looptime(False)
def test_generated_clusters_have_no_needless_victim_and_rarely_a_needless_gang():
    async def broken_by(free, jobs, sizes):
        running = [job(f"j{at}", [on for on, _ in pods], pods[0][1]) for at, pods in enumerate(jobs)]
        urgent = job("urgent", len(sizes), sizes[0], priority=9)
        async with batch(*gpu_nodes(free), *itertools.chain(*running), *urgent) as rig:
            await asyncio.sleep(2)
            assert len(where(rig, "urgent")) == len(sizes)
            assert all(len(where(rig, f"j{at}")) in (0, len(pods)) for at, pods in enumerate(jobs))
            return {at for at in range(len(jobs)) if not where(rig, f"j{at}")}

    fewest = 0
    for seed in range(40):
        free, jobs, sizes = generated(random.Random(seed))

        def fits(gone, free=free, jobs=jobs, sizes=sizes):
            freed = [sum(gpus for at in gone for on, gpus in jobs[at] if on == name) for name in free]
            return sum(
                (left + more) // sizes[0] for left, more in zip(free.values(), freed, strict=True)
            ) >= len(sizes)

        def gangs(gone, jobs=jobs):
            return sum(len(jobs[at]) > 1 for at in gone)

        broken = in_virtual_time(broken_by(free, jobs, sizes))
        assert not any(fits(broken - {at}) for at in broken), seed
        subsets = itertools.chain(
            *(itertools.combinations(range(len(jobs)), n) for n in range(len(jobs) + 1))
        )
        fewest += gangs(broken) == min(map(gangs, filter(fits, subsets)))
    assert fewest >= 38


async def test_the_members_whose_room_is_needed_go_last_so_that_a_new_leader_would_finish_the_eviction():
    async with batch(*gpu_nodes("abc"), *job("old", "abc")) as rig:
        gone = []
        rig.cluster.on_delete = lambda made: gone.append(made["spec"]["nodeName"])
        await rig.put(gpu_pod("p", 8, priority=9, nodeSelector={"kubernetes.io/hostname": "a"}))
        assert (len(gone), gone[-1]) == (3, "a")


async def test_a_surplus_member_preempts_as_soon_as_its_gangs_minimum_runs():
    async with batch(*gpu_nodes("ab"), gpu_pod("low", 8, on="b"), *job("g", 2, minimum=1, priority=9)) as rig:
        await asyncio.sleep(3)
        assert where(rig, "g") == ["a", "b"]
