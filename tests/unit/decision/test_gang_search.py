"""A gang is placed if it can be, in the tightest domain, and cheaply turned down if it cannot."""

import asyncio
import itertools
import random
from collections import Counter

import pytest

from kubesched import Demand, Plan, Plugin, Status
from tests.support import devices
from tests.support.builders import HOST, REQUIRED, pod, term
from tests.support.gangs import RACK, Gangs, gpu_node, gpu_pod, join, members
from tests.support.rig import in_virtual_time, scheduling

pytestmark = pytest.mark.looptime


def running(*objects, plugins=(), **options):
    return scheduling(*objects, plugins=[Gangs, *plugins], **options)


def where(rig, name):
    return sorted(each.node_name for each in rig.engine.cache.pods() if each.labels.get("gang") == name)


def racks(**sizes):
    return [gpu_node(f"{rack}{index}", rack=rack) for rack, size in sizes.items() for index in range(size)]


async def test_the_largest_of_the_scarcest_resource_goes_first():
    async with running(gpu_node("a"), gpu_node("b"), *join("g", members("g", [4, 4, 8]))) as rig:
        assert len(where(rig, "g")) == 3


async def test_members_with_device_claims_are_packed():
    cluster = [devices.device_class(), *(gpu_node(name, 0) for name in "ab")]
    cluster += [devices.resource_slice(name, devices.gpus(8)) for name in "ab"]
    claims = [devices.claim(f"g-{index}", devices.request(count=n)) for index, n in enumerate([4, 4, 8])]
    async with running(*cluster, *claims, *join("g", [devices.consumer(f"g-{i}") for i in range(3)])) as rig:
        assert len(where(rig, "g")) == 3


@pytest.mark.parametrize("free", "abcd")
async def test_workers_with_rack_affinity_find_the_one_free_rack(free):
    busy = [gpu_pod(f"on-{rack}", 1, on=f"{rack}0") for rack in "abcd" if rack != free]
    together = {"podAffinity": {REQUIRED: [term(RACK, gang="g")]}}
    gang = join("g", members("g", [8] * 8, affinity=together))
    async with running(*racks(a=8, b=8, c=8, d=8), *busy, *gang) as rig:
        assert where(rig, "g") == [f"{free}{index}" for index in range(8)]


async def test_a_member_that_must_join_another_is_placed_after_it():
    follower = gpu_pod("a-follower", 4, affinity={"podAffinity": {REQUIRED: [term(HOST, role="head")]}})
    async with running(
        gpu_node("a"), *join("g", [follower, gpu_pod("head", 1, labels={"role": "head"})])
    ) as rig:
        assert where(rig, "g") == ["a", "a"]


async def test_a_role_s_minimum_is_not_made_up_by_other_members():
    head = gpu_pod("head", 0, "100", labels={"role": "head"})
    gang = join("g", [head, *members("g", [1, 1, 1])], 2, min_per_role={"head": 1})
    async with running(gpu_node("a"), *gang[1:]) as rig:
        assert rig.message("g-0") == "g: waiting for 1 more of the 1 pods that it needs as head"
        await rig.put(head)
        assert (where(rig, "g"), "only 1 of 2 needed pods fit" in rig.message("g-0")) == ([], True)
        await rig.put(gpu_node("large", cpu="128"))
        assert len(where(rig, "g")) == 4


def small_case(rng):
    """Nodes and members as plain numbers, tight enough that the order and the choice of nodes matter."""
    nodes = [
        {
            "gpu": rng.choice([2, 4, 6, 8, 8]),
            "cpu": rng.choice([8, 12, 16]),
            "rack": rng.choice("ab"),
            "ssd": rng.random() < 0.6,
        }
        for _ in range(rng.randint(2, 5))
    ]
    pods, share = [], rng.uniform(0.75, 1.05) * sum(each["gpu"] for each in nodes)
    rule = rng.choice(["", "", "apart", "together", "topology"])
    share /= 2 if rule in ("together", "topology") else 1
    while sum(each["gpu"] for each in pods) < share - 1 and len(pods) < 7:
        sizes = {"gpu": rng.choice([1, 2, 3, 4, 5, 6]), "cpu": rng.choice([1, 2, 4, 6, 8])}
        pods.append({**sizes, "ssd": rng.random() < 0.2, "apart": rule == "apart" and rng.random() < 0.5})
    return nodes, pods or [{"gpu": 1, "cpu": 1, "ssd": False, "apart": False}], rule, rng.random() < 0.25


def is_valid(nodes, rule, placed):
    if rule in ("together", "topology") and len({nodes[at]["rack"] for _, at in placed}) > 1:
        return False
    for index in {at for _, at in placed}:
        here, node = [each for each, at in placed if at == index], nodes[index]
        if any(sum(each[name] for each in here) > node[name] for name in ("gpu", "cpu")):
            return False
        if sum(each["apart"] for each in here) > 1 or any(each["ssd"] > node["ssd"] for each in here):
            return False
    return True


def can_be_placed(nodes, rule, pods, placed=()):
    return not pods or any(
        is_valid(nodes, rule, more := (*placed, (pods[0], at))) and can_be_placed(nodes, rule, pods[1:], more)
        for at in range(len(nodes))
    )


async def scheduled(nodes, pods, rule, minimum):
    cluster = [
        gpu_node(str(at), it["gpu"], it["rack"], str(it["cpu"]), labels={"ssd": str(it["ssd"])})
        for at, it in enumerate(nodes)
    ]
    gang = []
    for index, it in enumerate(pods):
        affinity = {"podAntiAffinity": {REQUIRED: [term(HOST, apart="True")]}} if it["apart"] else {}
        affinity |= {"podAffinity": {REQUIRED: [term(RACK, gang="g")]}} if rule == "together" else {}
        selector, labels = {"ssd": "True"} if it["ssd"] else {}, {"apart": str(it["apart"])}
        gang.append(
            gpu_pod(
                str(index), it["gpu"], str(it["cpu"]), labels=labels, affinity=affinity, nodeSelector=selector
            )
        )
    join("g", gang, minimum, **({"topology": [RACK]} if rule == "topology" else {}))
    async with running(*cluster, *gang) as rig:
        return [(it, int(at)) for index, it in enumerate(pods) if (at := rig.node_of(str(index)))]


@pytest.mark.parametrize("cases", [150, pytest.param(2000, marks=pytest.mark.extended)])
def test_it_places_what_an_exhaustive_search_can(cases):
    tally = Counter()
    for seed in range(cases):
        nodes, pods, rule, elastic = small_case(random.Random(seed))
        minimum = max(len(pods) - elastic, 1)
        possible = any(can_be_placed(nodes, rule, some) for some in itertools.combinations(pods, minimum))
        placed = in_virtual_time(scheduled(nodes, pods, rule, minimum))
        assert is_valid(nodes, rule, placed), seed
        assert not placed or len(placed) >= minimum, seed
        tally[possible, bool(placed)] += 1
    print(tally)
    assert min(tally[True, True], tally[False, False]) > cases // 5
    assert tally[True, True] >= 0.99 * (tally[True, True] + tally[True, False])


@pytest.mark.parametrize(("size", "rack"), [(2, "c"), (3, "a"), (4, "b")])
@pytest.mark.parametrize("required", [True, False])
async def test_the_tightest_domain_that_fits_is_chosen(size, rack, required):
    gang = join("g", members("g", [8] * size), topology=[RACK, required])
    async with running(*racks(a=3, b=5, c=2), gpu_node("unlabelled", 64), *gang) as rig:
        assert [each[0] for each in where(rig, "g")] == [rack] * size


async def test_a_domain_that_only_looks_free_is_passed_over():
    class Broken(Plugin):
        def filter(self, state, pod, node):
            return Status.unresolvable("broken") if node.name == "a1" else None

    async with running(
        *racks(a=2, b=3), *join("g", members("g", [8, 8]), topology=[RACK]), plugins=[Broken]
    ) as rig:
        assert [each[0] for each in where(rig, "g")] == ["b", "b"]


async def test_without_room_in_one_domain_a_required_topology_waits_and_a_preferred_one_spans_few():
    strict, loose = (join(name, members(name, [8] * 5), topology=[RACK, name == "s"]) for name in "sl")
    async with running(*racks(a=3, b=2, c=1, d=1), *strict) as rig:
        assert rig.message("s-0").startswith("s: only 3 of 5 needed pods fit in one rack. For the next, 0/7")
        assert "outside the one rack" in str((await rig.explain("s-4")).causes)
        await rig.put(*loose)
        assert [each[0] for each in where(rig, "l")] == [*"aaabb"]


@pytest.mark.parametrize("minimum", [2, 3])
@pytest.mark.parametrize("required", [True, False])
async def test_a_replacement_stays_in_its_gang_s_domain(minimum, required):
    gang = [*(gpu_pod(f"g-{index}", 8, on=f"a{index}") for index in range(2)), gpu_pod("new", 8)]
    join("g", gang, minimum, topology=[RACK, required])
    async with running(*racks(a=3, b=9), *gang) as rig:
        assert rig.node_of("new") == "a2"
    async with running(*racks(a=2, b=9), *gang) as rig:
        assert (rig.node_of("new") is None) == ((await rig.explain("new")).node is None) == required
        assert not required or "9 node(s) were outside rack=a, where the pod's group runs" in rig.message(
            "new"
        )


@pytest.mark.parametrize("bound", [0, 1])
async def test_preemption_stays_in_one_domain(bound):
    others = [
        gpu_pod(f"on-{name}", 8, on=name, priority=9 * (name == "a0")) for name in ("a0", "a1", "b1", "b2")
    ]
    gang = join("g", members("g", [8] * 3, priority=5), topology=[RACK])
    gang[0]["spec"].update({"nodeName": "b0"} if bound else {})
    async with running(*racks(a=3, b=3), *others, *gang, graceful=True) as rig:
        assert [
            each["metadata"]["name"] for each in others if rig.pod(each["metadata"]["name"]).terminating
        ] == ["on-b1", "on-b2"]
        await rig.remove(*others[2:])
        assert where(rig, "g") == ["b0", "b1", "b2"]


@pytest.mark.parametrize(
    ("fields", "evicts"),
    [({"priority": 9}, True), ({"priority": 9, "may_preempt": False}, False), ({}, False)],
)
async def test_the_group_s_priority_preempts_and_holds_the_room(fields, evicts):
    old = gpu_pod("old", 8, on="a", priority=5)
    async with running(gpu_node("a"), old, *join("g", members("g", [4, 4]), **fields), graceful=True) as rig:
        assert rig.pod("old").terminating == evicts
        await rig.put(gpu_pod("rival", 8, priority=4, preemptionPolicy="Never"))
        assert [each.priority for each in rig.engine.cache.nominees("a")] == [9, 9] * evicts
        await rig.remove(old)
        assert not evicts or where(rig, "g") == ["a", "a"]


@pytest.mark.parametrize("hook", ["post_filter", "post_filter_gang"])
@pytest.mark.parametrize("already_leaving", [False, True])
async def test_a_plugin_s_plan_waits_quietly_for_victims_of_equal_priority(hook, already_leaving):
    def per_member(self, state, pod, verdicts):
        node = next(each for each in self.handle.nodes if any(it.name.startswith("on-") for it in each.pods))
        return Plan(nominated_node=node.name, victims=[*node.pods])

    def whole(self, unit):
        return Plan(victims=[pod for node in self.handle.nodes for pod in node.pods])

    reclaim = type("Reclaim", (Plugin,), {hook: per_member if hook == "post_filter" else whole})
    others = [gpu_pod(f"on-{name}", 8, on=name) for name in "ab"]
    for each in others if already_leaving else ():
        each["metadata"]["deletionTimestamp"] = "2030-01-01T00:00:00Z"
    gang = join("g", members("g", [8, 8]))
    async with running(gpu_node("a"), gpu_node("b"), *others, *gang, plugins=[reclaim], graceful=True) as rig:
        await asyncio.sleep(30)
        await rig.put(gpu_pod("thief", 8, priority=-1))
        await rig.remove(others[0])
        await asyncio.sleep(30)
        assert rig.attempts("g-0") + rig.attempts("g-1") <= 8
        await rig.remove(others[1])
        assert (where(rig, "g"), rig.node_of("thief")) == (["a", "b"], None)


async def test_a_plan_after_which_the_gang_would_not_fit_evicts_nobody():
    class Hasty(Plugin):
        def post_filter_gang(self, unit):
            return Plan(victims=[*self.handle.node("a").pods])

    cluster = gpu_node("a"), gpu_pod("old", 8, on="a")
    async with running(*cluster, *join("g", members("g", [8, 8])), plugins=[Hasty]) as rig:
        assert rig.pod("old")
        assert rig.message("g-0").endswith("it would not fit with the victims that Hasty chose")


async def test_a_plugin_tries_evictions_in_a_transaction_of_its_own():
    class Fewest(Plugin):
        async def post_filter_gang(self, unit):
            with self.handle.transaction() as transaction:
                for victim in [each for node in transaction.nodes for each in node.pods]:
                    checkpoint = transaction.checkpoint()
                    transaction.evict(victim)
                    if placements := await transaction.place(unit):
                        return Plan(victims=[victim], placements=placements)
                    transaction.rollback(checkpoint)
            return None

        def pre_bind(self, state, pod, node_name):
            with (
                pytest.raises(RuntimeError, match="only in a hook of the scheduling cycle"),
                self.handle.transaction(),
            ):
                pass

    cluster = gpu_node("a"), gpu_pod("small", 2, on="a"), gpu_pod("large", 6, on="a")
    async with running(*cluster, *join("g", members("g", [3, 3])), plugins=[Fewest]) as rig:
        assert (where(rig, "g"), rig.node_of("small"), rig.pod("large")) == (["a", "a"], "a", None)


@pytest.mark.parametrize(
    "demands", [[Demand("x", 0, len)], [Demand("x", 1, lambda nodes: 1 / 0)], [7], [Demand([], 1, len)]]
)
async def test_a_broken_demand_costs_one_attempt(demands):
    broken = type("Broken", (Plugin,), {"filter": lambda *_: None, "node_demands": lambda *_: demands})
    async with running(
        gpu_node("a"), *join("g", members("g", [1, 1])), pod("other"), plugins=[broken]
    ) as rig:
        assert rig.message("g-1").startswith('g: running NodeDemands plugin "Broken"')
        assert rig.node_of("other")


@pytest.mark.parametrize("fits", [True, False])
async def test_a_new_leader_finishes_a_partly_bound_gang_first(fits):
    gang = join("g", [gpu_pod("g-0", 8, on="a"), gpu_pod("g-1", 8 if fits else 9)])
    urgent = gpu_pod("urgent", 8, priority=9, preemptionPolicy="Never")
    async with running(gpu_node("a"), gpu_node("b"), urgent, *gang) as rig:
        assert (where(rig, "g"), rig.node_of("urgent")) == ((["a", "b"], None) if fits else (["a"], "b"))
        assert len(rig.events("GroupPartlyBound")) == (not fits)


async def test_a_large_waiting_gang_is_not_tried_at_each_exit_and_starts_when_it_can():
    calls = Counter()

    class Counting(Plugin):
        def pre_filter(self, state, pod, nodes):
            calls["decisions"] += "gang" in pod.labels

    nodes, gang = [gpu_node(f"n{index}") for index in range(24)], join("g", members("g", [1] * 200))
    async with running(*nodes, *gang, plugins=[Counting]) as rig:
        before, messages = calls["decisions"], len(rig.events("FailedScheduling"))
        for index in range(20):
            await rig.put(visitor := gpu_pod(f"visitor-{index}", 1))
            await rig.remove(visitor)
            await asyncio.sleep(0.1)
        attempts = sum(each.attempts for each in rig.engine.queue) - 200
        assert (calls["decisions"], len(rig.events("FailedScheduling"))) == (before, messages)
        assert 1 <= attempts <= 8
        await rig.put(gpu_node("more"))
        await asyncio.sleep(0.5)
        assert len(where(rig, "g")) == 200


async def test_attempts_at_gangs_are_counted_by_result():
    async with running(
        gpu_node("a"), *join("g", members("g", [4, 4])), *join("h", members("h", [4, 4]))
    ) as rig:
        count = rig.engine.metrics.registry.get_sample_value
        for result in ("scheduled", "unschedulable"):
            assert (
                count(
                    "scheduler_podgroup_schedule_attempts_total",
                    {"profile": "default-scheduler", "result": result},
                )
                == 1
            )
