"""The first blocked job holds the nodes nearest to free, against later pods and no further than it needs."""

import asyncio

import pytest

from kubesched import Plugin, Status
from kubesched.explanation._explanation import explain
from tests.support.batch import (
    BATCH,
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
from tests.support.builders import HOST, ZONE, term
from tests.support.gangs import RACK, gpu_node, gpu_pod
from tests.support.groups import REQUIRED_TOPOLOGY, annotated
from tests.support.rig import watching

pytestmark = pytest.mark.looptime


def used(**gpus):
    """Nodes of 8 GPUs, each with one pod that has so many of them."""
    return [*gpu_nodes(gpus), *(gpu_pod(f"on-{name}", each, on=name) for name, each in gpus.items() if each)]


async def open_to(rig, gpus=1, **spec):
    """The nodes that a pod created now may go to."""
    await asyncio.sleep(2)
    await rig.put(probe := gpu_pod("probe", gpus, schedulingGates=[{"name": "probe"}], **spec))
    answer = await explain(rig.engine.decider, rig.pod("probe").with_spec(scheduling_gates=()))
    await rig.remove(probe)
    return "".join(sorted(name for name, verdict in answer.nodes.items() if verdict.feasible))


async def test_a_large_job_starts_although_small_pods_keep_arriving():
    async def starts(names):
        async with batch(*gpu_nodes("abcd"), names=names) as rig:
            running = [gpu_pod(f"small-{index}", 1) for index in range(8)]
            await rig.put(*running)
            await rig.put(*job("large", 3))
            for index in range(8, 40):
                await asyncio.sleep(5)
                running.append(gpu_pod(f"small-{index}", 1))
                await rig.put(running[-1])
                await rig.remove(running.pop(0))
            return len(where(rig, "large")) == 3

    assert await starts(BATCH)
    assert not await starts([each for each in BATCH if each != "NodeHolds"])


async def test_the_nearest_nodes_are_held_and_later_pods_run_everywhere_else():
    async with batch(*used(a=1, b=6, c=2, d=5), *job("large", 2)) as rig:
        assert await open_to(rig) == "bd"


async def test_the_hold_moves_and_wakes_those_it_kept_out():
    async with batch(*used(a=3, b=8, c=8), *job("large", 2)) as rig:
        await asyncio.sleep(2)
        await rig.put(gpu_pod("small", 4))
        assert "1 node(s) were held for an earlier job" in rig.message("small")
        await rig.put(gpu_node("d"), gpu_pod("on-d", 1, on="d"))
        assert rig.node_of("small") is None
        await rig.put(gpu_pod("also-on-b", 1, on="b"))
        await rig.remove(gpu_pod("on-b", 8))
        assert rig.node_of("small") == "a"


async def test_it_holds_only_what_the_job_can_use():
    nodes = [gpu_node(name, labels={"pool": pool}) for name, pool in zip("abc", "xxy", strict=True)]
    running = [gpu_pod(f"on-{name}", 4, on=name) for name in "ab"]
    async with batch(*nodes, *running, *job("large", 2, cpu="60", nodeSelector={"pool": "x"})) as rig:
        assert await open_to(rig) == "c"
        assert await open_to(rig, 0, cpu="3") == "abc"
        assert await open_to(rig, 0, cpu="4") == "c"


async def test_what_a_member_leaves_of_a_node_is_open():
    async with batch(*used(a=0, b=8), *job("large", 2, gpus=6)) as rig:
        assert (await open_to(rig, 2), await open_to(rig, 3)) == ("a", "")


async def test_earlier_and_critical_pods_are_not_kept_out():
    async with batch(*used(a=1, b=8), *job("large", 2)) as rig:
        assert await open_to(rig) == ""
        assert await open_to(rig, priority=1) == "a"
    async with batch(
        *used(a=1, b=8), *job("large", 2, priority=2_000_001_000, preemptionPolicy="Never")
    ) as rig:
        assert await open_to(rig, priority=2_000_000_000) == "a"


async def test_a_lone_pod_holds_after_five_minutes():
    async with batch(*used(a=1, b=4), gpu_pod("lone", 8)) as rig:
        await asyncio.sleep(290)
        assert await open_to(rig) == "ab"
        await asyncio.sleep(10)
        assert await open_to(rig) == "b"


class Picky(Plugin):
    def filter(self, state, pod, node):
        wanted = node.name in pod.labels.get("picky", node.name)
        return None if wanted else Status.unresolvable("node(s) were not wanted")


def daemon(on):
    made = gpu_pod(f"daemon-{on}", 1, on=on)
    owner = {"apiVersion": "apps/v1", "kind": "DaemonSet", "name": "d", "uid": "d", "controller": True}
    made["metadata"]["ownerReferences"] = [owner]
    return made


@pytest.mark.parametrize(
    "hopeless",
    [
        job("hopeless", 4),
        job("hopeless", 2, gpus=9),
        [*job("hopeless", 3), daemon("c")],
        job("hopeless", 2, minimum=3),
        job("hopeless", 2, schedulingGates=[{"name": "later"}]),
        job("hopeless", 2, labels={"picky": "a"}),
        job("hopeless", 2, volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "missing"}}]),
    ],
    ids=["too many", "too large", "daemon", "incomplete", "gated", "filter", "volume"],
)
async def test_a_job_that_could_never_fit_holds_nothing_and_the_next_one_does(hopeless):
    async with batch(*used(a=1, b=2, c=3), *hopeless, plugins=[Picky]) as rig:
        assert await open_to(rig) == "abc"
        await rig.put(*job("next", 1))
        assert await open_to(rig) == "bc"


async def test_a_job_holds_once_new_nodes_make_it_possible():
    async with batch(*used(a=1), *job("large", 2)) as rig:
        assert await open_to(rig) == "a"
        await rig.put(gpu_node("b"))
        assert await open_to(rig) == ""


async def test_nodes_that_a_filter_refuses_are_not_held():
    async with batch(
        *used(a=1, b=2, c=3, d=4), *job("large", 2, labels={"picky": "bd"}), plugins=[Picky]
    ) as rig:
        assert await open_to(rig) == "ac"


async def test_a_hold_stays_within_one_domain():
    nodes = [gpu_node(name, rack=rack) for name, rack in zip("abcd", "xxyy", strict=True)]
    running = [gpu_pod(f"on-{name}", gpus, on=name) for name, gpus in zip("abcd", (1, 7, 2, 3), strict=True)]
    group, *pods = job("large", 2)
    async with batch(
        *nodes, *running, group, *(annotated(it, {REQUIRED_TOPOLOGY: RACK}) for it in pods)
    ) as rig:
        assert await open_to(rig) == "ab"


async def test_a_hold_satisfies_a_rule_between_the_members():
    nodes = [gpu_node(name, labels={ZONE: zone}) for name, zone in zip("abc", "xxy", strict=True)]
    running = [gpu_pod(f"on-{name}", gpus, on=name) for name, gpus in zip("abc", (1, 2, 3), strict=True)]
    spread = [{**term(ZONE, app="large"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}]
    large = job("large", 2, labels={"app": "large"}, topologySpreadConstraints=spread)
    async with batch(*nodes, *running, *large) as rig:
        assert await open_to(rig) in ("a", "b")


async def test_those_kept_out_are_woken_when_the_holder_is_deleted():
    async with batch(*used(a=1, b=8), *(large := job("large", 2))) as rig:
        await asyncio.sleep(2)
        await rig.put(gpu_pod("small", 1))
        assert rig.node_of("small") is None
        await rig.remove(*large[1:])
        assert rig.node_of("small") == "a"


async def test_a_new_leader_and_explain_come_to_the_same_hold_from_both_sides():
    small = gpu_pod("small", 4, nodeSelector={HOST: "a"})
    async with watching(*used(a=1, b=6, c=2), *job("large", 2), small, profile=profile(*BATCH)) as rig:
        causes = (await rig.explain("small")).causes
        assert ("held for PodGroup default/large, which is ahead of it and waits for room", ["a", "c"]) in [
            (each.text, each.nodes) for each in causes
        ]
        assert (await rig.explain("large-1")).notes == [
            "It is the first blocked job, and holds the nodes nearest to free against later ones: a, c."
        ]


async def test_the_rest_of_a_partly_bound_gang_is_not_kept_out():
    async with batch(*used(a=1, b=1), *job("large", 2)) as rig:
        await asyncio.sleep(2)
        await rig.put(job("split", 2)[0], member("split", 0, 4, on="a"), member("split", 1, 4))
        assert where(rig, "split") == ["a", "b"]


async def test_a_preemptor_gets_its_victims_room_and_not_the_room_that_is_held():
    queues = queue("a"), queue("b"), queue("c")
    running = *work("a", 1, 1, on="x"), *work("c", 1, 8, on="y"), *work("c", 1, 8, first=1, on="z")
    large = job("large", 1, 8, group={"queue": "b"}, preemptionPolicy="Never")
    async with batch(*gpu_nodes("xyz"), *queues, *running, *large, graceful=True) as rig:
        await rig.put(*work("a", 1, 2, first=1))
        await rig.put(gpu_node("tiny", 0))
        rig.engine.queue.activate(rig.pod("a-1").uid)
        await rig.settle()
        assert (len(evicted(rig)), rig.node_of("a-1")) == (1, None)


@pytest.mark.parametrize("change", [None, pod_group("large", 3, queue="a"), queue("a", capability=4)])
async def test_a_hold_ends_at_once_when_its_group_is_deleted_or_cannot_start_any_more(change):
    large = job("large", 2, group={"queue": "a"})
    async with batch(*gpu_nodes("xy"), queue("a"), gpu_pod("busy", 1, on="x"), *large) as rig:
        await asyncio.sleep(2)
        await rig.put(gpu_pod("small", 1))
        assert "held for an earlier job" in rig.message("small")
        await (rig.put(change) if change else rig.remove(large[0]))
        assert rig.node_of("small")


@pytest.mark.parametrize(("selector", "left_open"), [({}, "b"), ({HOST: "b"}, "a")])
async def test_a_lone_pods_hold_passes_only_to_a_pod_that_is_like_it(selector, left_open):
    async with batch(*used(a=1, b=2)) as rig:
        await rig.put(first := gpu_pod("first", 8), gpu_pod("second", 8, nodeSelector=selector))
        await asyncio.sleep(301)
        assert await open_to(rig) == "b"
        await rig.remove(first)
        assert await open_to(rig) == left_open
