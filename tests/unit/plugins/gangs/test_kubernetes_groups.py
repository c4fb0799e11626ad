"""Kubernetes' own groups, version by version."""

import asyncio

import pytest

from tests.support.builders import enabling, node, pod, priority_class
from tests.support.groups import Kubernetes, Workload, conditions, nodes_of, stored
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime
ALPHA, BETA = Kubernetes("v1alpha2", (1, 36)), Kubernetes()


@pytest.mark.parametrize(("minor", "placed"), [(34, 1), (35, 0), (36, 1)])
async def test_workloads_are_read_in_1_35_alone(minor, placed):
    api = Workload((1, minor))
    async with scheduling(node("n", "1"), *api.gang("g", 2), **api.options()) as rig:
        assert nodes_of(rig, "g").count("n") == placed


@pytest.mark.parametrize(
    ("minor", "gates", "names", "read"),
    [
        (36, {"GenericWorkload": True}, (), False),
        (37, {}, (), False),
        (37, {"GenericWorkload": True}, (), True),
        (37, {}, ("GangScheduling",), True),
    ],
)
async def test_from_1_37_one_gate_is_enough_and_by_name_none_is_needed(minor, gates, names, read):
    options = {"gates": gates, "version": (1, minor), "profile": enabling(*names)}
    async with scheduling(node("n", "1"), *BETA.gang("g", 2), **options) as rig:
        assert nodes_of(rig, "g").count("n") == (0 if read else 1)


async def test_each_replica_of_a_workloads_group_is_a_gang():
    api = Workload()
    members = [api.member("g", i, ref={"podGroupReplicaKey": str(i // 2)}) for i in range(4)]
    stray = api.member("g", 9, "0", ref={"podGroup": "drivers"})
    async with scheduling(node("n", "3"), *members, stray, **api.options()) as rig:
        assert rig.message("g-0") == "waiting for Workload default/g to be created"
        await rig.put(api.group("g", 2))
        assert nodes_of(rig, "g") == ["n", "n", None, None, None]
        assert "group drivers: the Workload has no such entry" in rig.message("g-9")


@pytest.mark.parametrize(
    ("version", "minor", "name"),
    [
        *(("v1alpha2", minor, "PodGroupScheduled") for minor in (34, 35, 36, 37)),
        ("v1alpha3", 37, "PodGroupInitiallyScheduled"),
        ("v1beta1", 37, "PodGroupInitiallyScheduled"),
    ],
)
async def test_each_version_has_its_condition_which_stays_true(version, minor, name):
    api = Kubernetes(version, (1, minor))
    group, *members = api.gang("g", 2)
    group["status"] = {"conditions": [{"type": "Other", "status": "True", "reason": "Kept"}]}
    async with scheduling(node("n", "1"), group, *members, **api.options()) as rig:
        assert conditions(stored(rig, group)) == [("Other", "True", "Kept"), (name, "False", "Unschedulable")]
        await rig.put(node("m", "1"))
        await rig.remove(members[0])
        await rig.put(api.member("g", 2, "9"))
        await asyncio.sleep(5)
        assert conditions(stored(rig, group)) == [("Other", "True", "Kept"), (name, "True", "Scheduled")]


async def test_a_lowered_minimum_lets_the_gang_in():
    async with scheduling(node("n", "2"), *BETA.gang("g", 3), **BETA.options()) as rig:
        await rig.put(BETA.group("g", 2))
        assert nodes_of(rig, "g").count("n") == 2


@pytest.mark.parametrize(
    ("odd", "words"),
    [
        ({"schedulerName": "second"}, 'same .spec.schedulerName set, got: "default-scheduler" and "second"'),
        ({"priority": 7}, "same priority as the pod group's priority, got 7 and 0"),
        ({"preemptionPolicy": "Never"}, "same preemption policy, got Never and PreemptLowerPriority"),
    ],
)
@pytest.mark.parametrize(
    "api", [ALPHA, Kubernetes("v1alpha2"), BETA], ids=["1.36", "1.37 on v1alpha2", "1.37"]
)
async def test_from_1_37_members_must_agree(api, odd, words):
    group, odd_one = api.group("g", 2, priority=0), api.member("g", 2, **odd)
    profiles = [enabling(), {"schedulerName": "second"}]
    profiles[0]["schedulerName"] = "default-scheduler"
    async with scheduling(
        node("n"), group, *api.members("g", 2), odd_one, profiles=profiles, **api.options()
    ) as rig:
        if api is BETA:
            assert words in rig.message("g-0")
            assert conditions(stored(rig, group)) == [
                ("PodGroupInitiallyScheduled", "False", "SchedulerError")
            ]
            await rig.remove(odd_one)
            await asyncio.sleep(2)
        assert set(nodes_of(rig, "g")) == {"n"}


@pytest.mark.parametrize(
    ("spec", "preempts"),
    [
        ({}, False),
        ({"priority": 9}, True),
        ({"priorityClassName": "high"}, True),
        ({"priority": 9, "preemptionPolicy": "Never"}, False),
    ],
)
async def test_the_group_has_a_priority_and_a_preemption_policy(spec, preempts):
    cluster = priority_class("high", 9), node("n", "2"), pod("low", "2", on="n", priority=1)
    async with scheduling(
        *cluster, ALPHA.group("g", 2, **spec), *ALPHA.members("g", 2), **ALPHA.options()
    ) as rig:
        await asyncio.sleep(2)
        assert nodes_of(rig, "g") == ["n" if preempts else None] * 2


@pytest.mark.parametrize("minimum", [0, 3], ids=["basic", "gang"])
async def test_scheduling_constraints_keep_the_group_in_one_domain(minimum):
    nodes = [node(name, "1", labels={"rack": name[0]}) for name in ("a0", "a1", "b0", "b1", "b2", "c0")]
    group = BETA.group("g", minimum, schedulingConstraints={"topology": [{"key": "rack"}]})
    async with scheduling(*nodes, group, *BETA.members("g", 3), **BETA.options()) as rig:
        placed = [name for name in nodes_of(rig, "g") if name]
        assert len({name[0] for name in placed}) == 1
        assert len(placed) >= minimum


@pytest.mark.parametrize(
    ("api", "mode", "expected"),
    [
        (ALPHA, "Pod", "single"),
        (ALPHA, "PodGroup", "all"),
        (BETA, {"single": {}}, "single"),
        (BETA, {"all": {}}, "all"),
        (BETA, None, None),
    ],
)
async def test_disruption_mode_in_both_forms(api, mode, expected):
    async with watching(api.group("g", 1, disruptionMode=mode), api.member("g", 0), **api.options()) as rig:
        gang = await rig.engine.router.first.plugins["GangScheduling"].handle.gang_of(rig.pod("g-0"))
        assert gang.disruption == expected


@pytest.mark.parametrize(
    "spec",
    [
        {"parentCompositePodGroupName": "all"},
        {"resourceClaims": [{"name": "gpus"}]},
        {"disruptionMode": {"some": {}}},
    ],
)
async def test_a_field_that_is_not_implemented_is_named(spec, caplog):
    async with scheduling(
        node("n"), BETA.group("g", 1, **spec), BETA.member("g", 0), **BETA.options()
    ) as rig:
        assert rig.node_of("g-0") == "n"
    ((field,), (warning,)) = spec, caplog.messages
    assert field in warning
