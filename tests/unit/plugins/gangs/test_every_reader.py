"""What holds for the groups of every API."""

import asyncio

import pytest

from kubesched_plugins._gangs import JobOrder
from kubesched_plugins._gangs.members import Traits
from tests.support.builders import node, pod
from tests.support.groups import (
    PREFERRED_TOPOLOGY,
    REQUIRED_TOPOLOGY,
    Coscheduling,
    Kubernetes,
    Volcano,
    Workload,
    annotated,
    group_events,
    in_phase,
    nodes_of,
)
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


@pytest.fixture(
    params=[Volcano(), Coscheduling(), Kubernetes(), Workload()], ids=lambda it: type(it).__name__
)
def api(request):
    return request.param


def racks(**sizes):
    return [
        node(f"{rack}{i}", "1", labels={"rack": rack}) for rack, size in sizes.items() for i in range(size)
    ]


def created(made, second):
    made["metadata"]["creationTimestamp"] = f"2020-01-01T00:00:{second:02}Z"
    return made


async def test_succeeded_members_count_and_failed_ones_do_not(api):
    group, done, broken, retried = api.group("g", 3), *api.members("g", 3)
    finished = in_phase(done, "Succeeded"), in_phase(broken, "Failed")
    async with scheduling(node("n"), group, *finished, retried, **api.options()) as rig:
        assert "waiting for 1 more" in rig.message("g-2")
        await rig.put(in_phase(api.member("g", 3, on="n"), "Succeeded"))
        assert rig.node_of("g-2") == "n"


async def test_the_group_gets_an_event_when_it_does_not_fit_and_one_when_it_is_placed(api):
    async with scheduling(node("n", "2"), *api.gang("g", 3), **api.options()) as rig:
        (refusal,) = group_events(rig, "Unschedulable")
        assert "only 2 of 3 needed pods fit" in refusal
        assert group_events(rig, "Scheduled") == []
        await rig.put(node("m", "2"))
        await rig.put(api.member("g", 3))
        await asyncio.sleep(600)
        assert len(group_events(rig, "Scheduled")) == 1


async def test_a_group_that_lacks_pods_says_so(api):
    async with scheduling(node("n"), api.group("g", 3), api.member("g", 0), **api.options()) as rig:
        await asyncio.sleep(2)
        (note,) = group_events(rig, "NotEnoughPods")
        assert note.endswith("it has fewer than the 3 pods that it needs")


async def test_a_group_that_an_earlier_leader_placed_gets_no_second_event(api):
    async with scheduling(node("n"), *api.gang("g", 2, on="n"), **api.options()) as rig:
        await asyncio.sleep(2)
        assert group_events(rig, "Scheduled") == []


@pytest.mark.parametrize(
    ("annotation", "size", "expected"),
    [
        (REQUIRED_TOPOLOGY, 3, "bbb"),
        (REQUIRED_TOPOLOGY, 5, ""),
        (PREFERRED_TOPOLOGY, 2, "aa"),
        (PREFERRED_TOPOLOGY, 5, "aabbb"),
    ],
)
async def test_kueues_annotations_give_the_topology(api, annotation, size, expected):
    members = [annotated(each, {annotation: "rack"}) for each in api.members("g", size)]
    async with scheduling(*racks(a=2, b=3), api.group("g", size), *members, **api.options()) as rig:
        assert "".join(sorted(name[0] for name in nodes_of(rig, "g") if name)) == expected


async def test_podset_annotations_that_have_no_effect_are_named_once(api, caplog):
    first, second = api.members("g", 2)
    annotated(first, {REQUIRED_TOPOLOGY: "rack", "kueue.x-k8s.io/podset-slice-size": "2"})
    annotated(second, {PREFERRED_TOPOLOGY: "block"})
    async with scheduling(*racks(a=1, b=1), api.group("g", 2), first, second, **api.options()) as rig:
        await asyncio.sleep(1000)
        assert nodes_of(rig, "g") == [None, None]
        assert sorted(group_events(rig, "FieldIgnored")) == sorted(caplog.messages)
    sliced, other = caplog.messages
    assert "podset-slice-size is not read" in sliced
    assert f"{PREFERRED_TOPOLOGY}: block is not read; its topology is rack" in other


async def test_no_annotation_keeps_system_critical_pods_out(api):
    members = [
        annotated(each, {REQUIRED_TOPOLOGY: "rack"}) for each in api.members("g", 2, priority=2_000_000_000)
    ]
    async with scheduling(*racks(a=1, b=1), api.group("g", 2), *members, **api.options()) as rig:
        assert sorted(nodes_of(rig, "g")) == ["a0", "b0"]


async def test_a_waiting_member_sleeps_through_changes_that_cannot_help(api):
    running = api.member("g", 0, on="n")
    running["status"] = {"conditions": [{"type": "PodScheduled", "status": "True"}]}
    async with scheduling(node("n"), api.group("g", 3), running, api.member("g", 1), **api.options()) as rig:
        await rig.patch(running, {"status": {"phase": "Running"}})
        await rig.put(*api.gang("other", 2), pod("alone"))
        await rig.remove(pod("alone"))
        await asyncio.sleep(20)
        assert rig.attempts("g-1") == 1


async def test_describing_a_gang_does_not_look_at_its_members(api, monkeypatch):
    async with scheduling(node("n"), api.group("g", 99), *api.members("g", 20), **api.options()) as rig:
        (hook,) = rig.engine.router.first.gang
        monkeypatch.setattr(Traits, "of", None)
        monkeypatch.setattr(type(member := rig.pod("g-0")), "terminating", None)
        gang = hook.method(member)
        monkeypatch.undo()
        await rig.put(api.member("g", 20))
        assert len(gang.members) == 21  # A view, not a copy.


async def test_job_sort_goes_by_the_age_of_the_job_however_often_it_failed(api):
    old = [created(api.group("old", 2), 1), *(created(each, 9) for each in api.members("old", 2))]
    young = [created(api.group("young", 2), 3), *(created(each, 4) for each in api.members("young", 2))]
    jobs = *young, created(pod("lone", "2"), 2), *old
    async with scheduling(node("n", "2"), *jobs, **api.options("JobSort")) as rig:
        assert nodes_of(rig, "old") == ["n", "n"]
        for attempt in range(3):
            await rig.patch(pod("lone"), {"metadata": {"labels": {"attempt": str(attempt)}}})
        await asyncio.sleep(20)
        await rig.put(node("m", "2"))
        assert (rig.node_of("lone"), nodes_of(rig, "young")) == ("m", [None, None])


async def test_the_key_is_priority_then_age_then_name():
    api = Kubernetes()
    group = created(api.group("g", 9, priority=5), 9)
    pods = [
        created(pod("high", priority=6), 9),
        api.member("g", 0),
        created(pod("old"), 1),
        created(pod("a"), 2),
        created(pod("b"), 2),
    ]
    async with scheduling(group, *reversed(pods), **api.options("JobSort")) as rig:
        order = rig.engine.router.first.plugins["JobSort"].handle.shared(JobOrder)
        assert [each.name for each in sorted(rig.box.pods, key=order.key)] == ["high", "g-0", "old", "a", "b"]
