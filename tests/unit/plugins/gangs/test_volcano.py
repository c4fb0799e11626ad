"""VolcanoGangs. tests/integration/test_batch_groups.py runs it on the real API server."""

import asyncio

import pytest

from kubesched import ApiError
from kubesched.config.v1._schema import Configuration
from kubesched_plugins._gangs.priority import PriorityClass
from kubesched_plugins._gangs.readers.volcano import VolcanoReader
from kubesched_plugins._gangs.readers.volcano_phase import Admission, PodGroup
from tests.support.builders import node, pod, priority_class
from tests.support.groups import VOLCANO, Volcano, conditions, in_phase, nodes_of, stored
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime
api = Volcano()
GROUP = api.group("g", 2)


def status(rig):
    found = stored(rig, GROUP).get("status", {})
    return tuple(found.get(name) for name in ("phase", "running", "succeeded", "failed"))


async def become(rig, phase, *members):
    for member in members:
        await rig.patch(member, {"status": {"phase": phase}})
    await asyncio.sleep(2)


def record_writes(rig, refusals=()):
    """The patches to PodGroups from now on. The first ones are answered with these statuses."""
    writes, send, refusals = [], rig.cluster.send, list(refusals)

    async def recording(request, guard=None):
        if request.kind is PodGroup:
            writes.append(request.body["status"])
            if refusals:
                raise ApiError(refusals.pop(0), "no")
        return await send(request, guard)

    rig.cluster.send = recording
    return writes


async def test_the_status_follows_a_job_through_its_life():
    members = api.members("g", 2)
    async with scheduling(node("n", "1"), GROUP, **api.options(replacesVolcano=True)) as rig:
        assert status(rig) == ("Inqueue", 0, 0, 0)
        await rig.put(members[0])
        await asyncio.sleep(2)
        assert conditions(stored(rig, GROUP)) == [("Unschedulable", "True", "NotEnoughTasks")]
        await rig.put(members[1])
        assert conditions(stored(rig, GROUP)) == [("Unschedulable", "True", "NotEnoughResources")]
        assert status(rig) == ("Inqueue", 0, 0, 0)
        await rig.put(node("m", "1"))
        assert conditions(stored(rig, GROUP)) == [("Scheduled", "True", "Scheduled")]
        await become(rig, "Running", *members)
        assert status(rig) == ("Running", 2, 0, 0)
        await become(rig, "Failed", members[1])
        await rig.put(replacement := api.member("g", 2, "2"))
        assert status(rig) == ("Unknown", 1, 0, 1)
        await rig.put(node("large"))
        await become(rig, "Succeeded", members[0])
        assert status(rig) == ("Running", 0, 1, 1)
        await become(rig, "Succeeded", replacement)
        assert status(rig) == ("Completed", 0, 2, 1)


@pytest.mark.parametrize(
    ("scheduler", "manage", "phase"),
    [
        (None, False, None),
        (None, True, "Inqueue"),
        ("volcano", True, None),
        ("default-scheduler", False, "Inqueue"),
    ],
)
async def test_whose_status_is_written(scheduler, manage, phase):
    pods = [api.member("g", 0, schedulerName=scheduler)] if scheduler else []
    async with scheduling(GROUP, *pods, **api.options(replacesVolcano=manage)) as rig:
        await asyncio.sleep(5)
        assert status(rig)[0] == phase


async def test_nothing_is_written_unless_it_schedules():
    async with watching(node("n", "1"), *api.gang("g", 2), **api.options(replacesVolcano=True)) as rig:
        version = rig.cluster.version
        await rig.explain("g-0")
        await asyncio.sleep(5)
        assert rig.cluster.version == version


async def test_writes_are_coalesced_and_end():
    members = api.members("g", 50, "10m")
    async with scheduling(node("n"), api.group("g", 50), **api.options()) as rig:
        writes = record_writes(rig)
        await rig.put(*members)
        await become(rig, "Running", *members)
        await asyncio.sleep(1000)
        assert status(rig) == ("Running", 50, 0, 0)
        assert len(writes) <= 3


async def test_a_failed_write_is_made_again(caplog):
    async with scheduling(**api.options(replacesVolcano=True)) as rig:
        writes = record_writes(rig, [409, 500, 500])
        await rig.put(GROUP)
        await asyncio.sleep(30)
        assert (status(rig)[0], len(writes)) == ("Inqueue", 4)
    assert caplog.messages == ["Cannot write the status of PodGroup default/g: no"]


async def test_a_new_leader_corrects_the_status_and_keeps_what_is_not_its_own():
    stale = [{"type": "Unschedulable", "status": "True"}, {"type": "Other", "status": "True"}]
    group = {**GROUP, "status": {"phase": "Inqueue", "running": 7, "conditions": stale}}
    members = [in_phase(each, "Running") for each in api.members("g", 2, on="n")]
    async with scheduling(node("n"), group, *members, **api.options()) as rig:
        assert status(rig) == ("Running", 2, 0, 0)
        assert conditions(stored(rig, GROUP)) == [("Other", "True", None), ("Scheduled", "True", "Scheduled")]


async def test_a_reload_turns_the_writing_on_and_off():
    async def reload(**args):
        await rig.engine.reconfigure(
            Configuration.model_validate({"profiles": [api.options(**args)["profile"]]})
        )
        await asyncio.sleep(2)

    async with scheduling(GROUP, **api.options()) as rig:
        await reload(replacesVolcano=True)
        assert status(rig)[0] == "Inqueue"
        await reload()
        await rig.put(GROUP)
        await asyncio.sleep(2)
        assert status(rig)[0] is None


async def test_another_plugin_can_withhold_admission():
    async with scheduling(**api.options(replacesVolcano=True)) as rig:
        handle, admitted = rig.engine.router.first.plugins["VolcanoGangs"].handle, set()
        handle.shared(Admission).admits = lambda group: group.name in admitted
        await rig.put(GROUP)
        await asyncio.sleep(2)
        assert status(rig)[0] == "Pending"
        admitted.add("g")
        handle.shared(VolcanoReader.build_index).touch(("default", "g"), urgent=True)
        await rig.settle()
        assert status(rig)[0] == "Inqueue"


async def test_a_cluster_does_not_start_without_its_head():
    group = api.group("g", 3, minTaskMember={"head": 1, "worker": 2})
    workers, head = (
        api.members("g", 3, role="worker"),
        api.member("g", 9, "2", labels={"volcano.sh/task-spec": "head"}),
    )
    async with scheduling(node("n", "3"), group, *workers, **api.options()) as rig:
        assert rig.message("g-0").endswith("1 pods that it needs as head")
        await rig.put(head)
        assert nodes_of(rig, "g") == [None] * 4
        await rig.put(node("m", "1"))
        assert (rig.node_of("g-9"), nodes_of(rig, "g").count(None)) == ("n", 1)


async def test_min_resources_in_the_names_of_a_quota_too():
    wanted = {"requests.cpu": "4500m", "limits.cpu": "99", "count/pods": 2, "pods": "2"}
    async with scheduling(
        node("n"), api.group("g", 1, minResources=wanted), api.member("g", 0), **api.options()
    ) as rig:
        assert rig.message("g-0").endswith("less cpu free than its minResources")
        await rig.put(node("m", "500m"))
        assert rig.node_of("g-0")


async def test_min_resources_that_cannot_be_read():
    group = api.group("g", 1, minResources={"cpu": "lots"})
    async with scheduling(node("n"), group, api.member("g", 0), **api.options()) as rig:
        assert "its minResources cannot be read" in rig.message("g-0")


@pytest.mark.parametrize(("policy", "node_name"), [("PreemptLowerPriority", "n"), ("Never", None)])
async def test_the_priority_class_may_come_late(policy, node_name, caplog):
    group, cluster = (
        api.group("g", 2, priorityClassName="high"),
        (node("n", "2"), pod("low", "2", on="n", priority=1)),
    )
    async with scheduling(*cluster, group, *api.members("g", 2), **api.options()) as rig:
        assert "priorityClassName high does not exist" in caplog.text
        await rig.put(priority_class("high", 9, preemptionPolicy=policy))
        await asyncio.sleep(5)
        assert nodes_of(rig, "g") == [node_name] * 2


async def test_a_group_cannot_take_a_system_priority(caplog):
    system = priority_class("system-cluster-critical", 2_000_000_000)
    group = api.group("g", 1, priorityClassName="system-cluster-critical")
    async with scheduling(
        system, node("n", "1"), pod("low", on="n"), group, api.member("g", 0), **api.options()
    ) as rig:
        assert (rig.node_of("low"), rig.node_of("g-0")) == ("n", None)
    assert "is for system pods" in caplog.text


@pytest.mark.parametrize("spec", [{"networkTopology": {"mode": "hard"}}, {"subGroupPolicy": [{"name": "a"}]}])
async def test_a_field_that_is_not_implemented_is_named_by_explain_too(spec, caplog):
    async with watching(node("n"), api.group("g", 1, **spec), api.member("g", 0), **api.options()) as rig:
        assert (await rig.explain("g-0")).node == "n"
    ((field,), (warning,)) = spec, caplog.messages
    assert warning.startswith(f"PodGroup default/g: {field} is not read")


async def test_without_the_crd_only_members_wait_and_never_system_critical_ones():
    async with scheduling(node("n"), **api.options()) as rig:
        rig.cluster.unserved.add(VOLCANO)
        await rig.engine.watches.catch_up()
        await rig.put(api.member("g", 0), api.member("g", 1, priority=2_000_000_000), pod("plain"))
        assert f"does not serve {VOLCANO}" in rig.message("g-0")
        assert (rig.node_of("g-1"), rig.node_of("plain"), rig.engine.not_ready()) == ("n", "n", [])


async def test_without_leave_to_read_priority_classes_only_groups_that_name_one_wait():
    async with scheduling(node("n"), **api.options()) as rig:
        rig.cluster.forbidden[PriorityClass] = ApiError(
            403, 'User "u" cannot list resource "priorityclasses"'
        )
        await rig.engine.watches.catch_up()
        await rig.put(api.group("g", 1, priorityClassName="high"), api.member("g", 0), *api.gang("h", 1))
        assert "resources: [priorityclasses]" in rig.message("g-0")
        assert rig.node_of("h-0") == "n"
