"""What a queue has lent it takes back, and no eviction is ever reversed."""

import asyncio
import itertools
import math
import random

import pytest

from kubesched import Pod
from kubesched.decision._asking import only_asking
from kubesched.decision._transaction import transaction
from kubesched_plugins._batch.preemption.policy import Evicted, Policies
from tests.support.batch import batch, evicted, gpu_nodes, job, queue, where, work
from tests.support.gangs import GPU, gpu_node, gpu_pod
from tests.support.rig import in_virtual_time

pytestmark = pytest.mark.looptime


def running(rig, *names):
    return [len(where(rig, name)) for name in names]


async def with_victims_coming_back(rig, manifests, seconds=60):
    """As a controller does, make each pod anew that goes. It takes three seconds to leave."""
    pods = {each["metadata"]["name"]: each for each in manifests if each["kind"] == "Pod"}
    for _ in range(seconds // 3):
        leaving = [name for name in pods if rig.pod(name).terminating]
        await asyncio.sleep(3)
        for name in leaving:
            rig.cluster.remove(pods[name])
            rig.cluster.put({**pods[name], "spec": {**pods[name]["spec"], "nodeName": ""}})
        await rig.settle()


async def test_idle_entitlement_is_lent_and_taken_back_whatever_the_priorities():
    borrowed = work("a", 16, priority=100)
    async with batch(*gpu_nodes("xy"), queue("a"), queue("b"), *borrowed, graceful=True) as rig:
        assert running(rig, "a") == [16]
        await rig.put(*work("b", 16))
        await with_victims_coming_back(rig, borrowed)
        assert (running(rig, "a", "b"), len(evicted(rig))) == ([8, 8], 8)


async def test_priority_never_acts_against_another_queues_entitlement():
    async with batch(gpu_node("x"), queue("a"), queue("b"), *work("a", 4), *work("b", 4, priority=5)) as rig:
        await rig.put(*work("b", 1, first=4, priority=5))
        assert evicted(rig) == []
        await rig.put(*work("b", 1, first=5, priority=9))
        assert [each[0] for each in evicted(rig)] == ["b"]


async def test_a_queue_that_is_not_reclaimable_keeps_what_it_has_and_the_search_goes_on():
    queues = queue("safe", reclaimable=False), queue("open"), queue("late", weight=6)
    async with batch(*gpu_nodes("xy"), *queues, *work("safe", 8), *work("open", 8)) as rig:
        await rig.put(*work("late", 16))
        await asyncio.sleep(5)
        assert running(rig, "safe", "open", "late") == [8, 2, 6]


async def test_nearer_relatives_lose_first_and_then_queues_of_lower_priority():
    tree = queue("org"), queue("a", parent="org"), queue("late", parent="org"), queue("far"), queue("idle")
    async with batch(*gpu_nodes("xy"), *tree, *work("a", 6), *work("far", 10)) as rig:
        await rig.put(*work("late", 1), *work("idle", 1, 9))
        assert [each[0] for each in evicted(rig)] == ["a"]
    async with batch(
        *gpu_nodes("xy"), queue("a", priority=1), queue("b"), queue("c"), *work("a", 8), *work("b", 8)
    ) as rig:
        await rig.put(*work("c", 1))
        assert {each[0] for each in evicted(rig)} == {"b"}


async def test_one_huge_borrower_goes_only_as_a_last_resort():
    huge = job("huge", 3, group={"queue": "a"})
    queues = queue("a", guarantee=8), queue("b"), queue("c")
    async with batch(*gpu_nodes("wxy"), *queues, *huge) as rig:
        await rig.put(*work("c", 1, 8))
        assert len(evicted(rig)) == 3
    async with batch(
        *gpu_nodes("uvwxy"),
        queue("a"),
        queue("b"),
        queue("c", deserved=24),
        *job("huge", 2, group={"queue": "a"}),
        *work("b", 3, 8),
    ) as rig:
        await rig.put(*work("c", 1, 8))
        assert [each[0] for each in evicted(rig)] == ["b"]


async def test_a_change_of_entitlement_starts_a_claim():
    async with batch(gpu_node("x"), queue("a"), b := queue("b"), *work("a", 8), *work("b", 8)) as rig:
        await rig.patch(b, {"spec": {"weight": 3}})
        await asyncio.sleep(3)
        assert running(rig, "a", "b") == [2, 6]


async def test_a_sibling_gives_back_the_parents_capability_on_any_node():
    tree = queue("org", capability=8), queue("a", parent="org"), queue("b", parent="org")
    async with batch(*gpu_nodes("xy"), *tree, *(borrowed := work("a", 8)), graceful=True) as rig:
        await rig.put(*work("b", 4))
        await with_victims_coming_back(rig, borrowed)
        assert (running(rig, "a", "b"), len(evicted(rig))) == ([4, 4], 4)


async def test_another_schedulers_pods_keep_theirs():
    theirs = [gpu_pod(f"other-{index}", 1, on="x", schedulerName="other") for index in range(4)]
    async with batch(gpu_node("x"), queue("a"), queue("b"), *theirs, *work("a", 8)) as rig:
        await rig.put(*work("b", 8))
        await asyncio.sleep(3)
        assert running(rig, "other", "a", "b") == [4, 2, 2]


@pytest.mark.looptime(False)
@pytest.mark.parametrize(
    "seed", [*range(12), *(pytest.param(each, marks=pytest.mark.extended) for each in range(12, 150))]
)
def test_with_no_outside_change_evictions_stop_and_none_is_reversed(seed):
    rng, names = random.Random(seed), ["a", "b", "c", "d"]
    nested = rng.random() < 0.5
    queues = [queue("org", weight=rng.randint(1, 3))] * nested
    for name in names:
        limits = rng.choice([{}, {}, {"deserved": rng.randint(1, 12)}, {"guarantee": 4}, {"capability": 12}])
        parent = {"parent": "org"} if nested and name < "c" else {}
        queues.append(queue(name, weight=rng.randint(1, 3), priority=rng.randint(0, 1), **limits, **parent))
    waves = []
    for name in rng.sample(names, 4):
        wave, numbers = [], itertools.count(0, 10)
        for index in range(rng.randint(1, 4)):
            gpus, size, priority = rng.choice([1, 2, 4, 8]), rng.randint(1, 3), rng.choice([0, 0, 5])
            if rng.random() < 0.5:
                minimum = rng.randint(1, size)
                wave += job(f"{name}{index}", size, gpus, minimum, {"queue": name}, priority=priority)
            else:
                wave += work(name, size, gpus, next(numbers), priority=priority)
        waves.append(wave)

    async def run():
        async with batch(*gpu_nodes("xyz"), *queues, graceful=True, seed=seed) as rig:
            evictions = []  # As the victim and its preemptor.
            reporter, preempted = rig.engine.reporter, rig.engine.reporter.preempted
            reporter.preempted = lambda *given: (evictions.append((given[1], given[2])), preempted(*given))
            for count in range(1, 5):
                await rig.put(*waves[count - 1])
                evictions.clear()
                # After five minutes lone pods begin to hold nodes, which can free others for a claim.
                seconds = 45 if count < 4 else 390
                await with_victims_coming_back(rig, itertools.chain(*waves[:count]), seconds)
                by_job = {tuple(map(job_of, each)) for each in evictions}
                assert not any((preemptor, victim) in by_job for victim, preemptor in by_job)
            evictions.clear()
            await asyncio.sleep(620)  # Every waiting pod is tried again, twice.
            assert evictions == []
            assert not any(pod.terminating for pod in rig.engine.cache.pods())

    def job_of(pod: Pod):
        return pod.annotations.get("scheduling.k8s.io/group-name", pod.name)

    in_virtual_time(run())


def asking(name, team, size):
    return job(name, size, 4, group={"queue": team, "minResources": {GPU: str(4 * size)}})


async def test_a_victims_min_resources_do_not_keep_the_parents_capability_from_the_claimant():
    tree = queue("org", capability=8), queue("a", parent="org"), queue("b", parent="org")
    borrowed = [*asking("one", "a", 1), *asking("two", "a", 1)]
    async with batch(*gpu_nodes("xy"), *tree, *borrowed, graceful=True) as rig:
        await asyncio.sleep(3)
        await rig.put(*asking("late", "b", 1))
        await with_victims_coming_back(rig, borrowed)
        assert (running(rig, "late"), len(evicted(rig))) == ([1], 1)


async def test_a_group_without_pods_is_admitted_to_claim_what_its_sibling_has_borrowed():
    tree = queue("org", capability=8), queue("a", parent="org"), queue("b", parent="org")
    groups = [asking(name, "b", 1)[0] for name in ("first", "second")]
    async with batch(*gpu_nodes("xy"), *tree, *work("a", 8)) as rig:
        await rig.put(*groups)
        await asyncio.sleep(5)
        assert [rig.get(each)["status"]["phase"] for each in groups] == ["Inqueue", "Pending"]


async def test_an_elastic_gang_that_straddles_its_entitlement_is_not_safe():
    elastic = job("elastic", "xxy", 4, minimum=2, group={"queue": "a"})
    safe = gpu_pod("other", 4, on="y", schedulerName="other")
    async with batch(*gpu_nodes("xy"), queue("a", deserved=4), queue("b", deserved=8), *elastic, safe) as rig:
        await rig.put(*work("b", 1, 8))
        await asyncio.sleep(3)
        assert running(rig, "elastic", "b") == [0, 1]


@pytest.mark.parametrize("size", [1, 2])
async def test_a_claimant_keeps_its_room_when_a_higher_priority_preempts_beside_it(size):
    borrowed = work("a", 8, on="x")
    async with batch(gpu_node("x"), queue("a"), queue("b"), *borrowed, graceful=True) as rig:
        await rig.put(*work("b", 1, 2))
        reclaimed = len(evicted(rig))
        await rig.put(*job("urgent", size, 1, group={"queue": "a"}, priority=9))
        assert (reclaimed, len(evicted(rig))) == (2, 2 + size)
        assert (rig.pod("b-0").status.nominated_node_name, rig.attempts("b-0")) == ("x", 1)


async def test_victims_do_not_take_back_room_that_was_freed_for_the_sake_of_a_guarantee():
    queues = queue("a"), queue("b", deserved=12), queue("idle", guarantee=4)
    borrowed = [*work("a", 1, 8, on="x"), *work("a", 3, 2, first=1, on="y")]
    async with batch(*gpu_nodes("xyz"), *queues, *borrowed, graceful=True) as rig:
        await rig.put(*job("claim", 3, 4, group={"queue": "b"}))
        victims = evicted(rig)
        for name in victims:  # They leave one by one.
            await with_victims_coming_back(
                rig, [each for each in borrowed if each["metadata"]["name"] == name], 3
            )
        assert (running(rig, "claim"), evicted(rig)) == ([3], victims)


def on_host(name):
    return {"nodeSelector": {"kubernetes.io/hostname": name}}


@pytest.mark.parametrize("hindrance", [on_host("none"), {"preemptionPolicy": "Never"}])
async def test_a_job_that_cannot_claim_does_not_hide_the_next_from_its_entitlement(hindrance):
    a, waiting = queue("a", deserved=8), [*work("b", 1, 4, **hindrance), *work("b", 1, 4, first=1)]
    async with batch(gpu_node("x"), a, queue("b"), *work("a", 2, 4, on="x"), *waiting) as rig:
        await asyncio.sleep(20)
        assert evicted(rig) == []
        await rig.patch(a, {"spec": {"deserved": None}})
        await asyncio.sleep(3)
        assert running(rig, "b-0", "b-1") == [0, 1]


async def test_of_jobs_that_are_alike_and_cannot_claim_only_the_first_is_prompted():
    a, waiting = queue("a", deserved=8), work("b", 5, 4, **on_host("none"))
    async with batch(gpu_node("x"), a, queue("b"), *work("a", 2, 4, on="x"), *waiting) as rig:
        await rig.patch(a, {"spec": {"deserved": None}})
        await asyncio.sleep(60)
        assert [rig.attempts(f"b-{index}") for index in range(5)] == [2, 1, 1, 1, 1]


async def test_a_running_gang_claims_for_one_more_member_at_a_time():
    a, elastic = queue("a", deserved=5), job("b", ["x", "x", "x", None, None, None], 1, 3, {"queue": "b"})
    async with batch(gpu_node("x"), a, queue("b"), *work("a", 5, on="x"), *elastic) as rig:
        await asyncio.sleep(20)
        assert evicted(rig) == []
        await rig.patch(a, {"spec": {"deserved": None}})
        await asyncio.sleep(3)
        assert running(rig, "a", "b") == [4, 4]


async def test_the_end_of_a_nomination_lets_the_next_job_claim():
    borrowed = [work("a", 1, 8, first=index, on=name)[0] for index, name in enumerate("xyz")]
    others = *map(queue, "abc"), *borrowed, *work("c", 1, 8, **on_host("none"))
    async with batch(*(nodes := gpu_nodes("xyz")), *others, graceful=True) as rig:
        await rig.put(*work("b", 1, 8, **on_host("x")), *work("b", 1, 8, first=1, **on_host("y")))
        await rig.patch(nodes[0], {"spec": {"unschedulable": True}})
        await asyncio.sleep(20)
        assert evicted(rig) == ["a-0"]
        rig.engine.queue.activate(rig.pod("b-0").uid)
        await asyncio.sleep(3)
        assert evicted(rig) == ["a-0", "a-1"]


async def test_a_question_that_removes_a_victim_does_not_make_the_scheduler_forget_it():
    async with batch(gpu_node("x"), *work("a", 1, on="x")) as rig:
        handle, victim = rig.engine.router.first.plugins["JobPreemption"].handle, rig.pod("a-0")
        policies = handle.shared(Policies)
        policies.remember("job", Evicted([victim], math.inf))
        with only_asking(), transaction(rig.engine.decider) as tentative:
            tentative.evict(victim)
            assert policies.undeleted_victims() == []
        assert victim.uid in policies._undeleted
