"""Volcano's PodGroup on the CRD that we ship, and Kubernetes' own on a CRD that stands in for it."""

import asyncio

import pytest
import yaml

from kubesched_plugins._gangs.readers import gang_scheduling
from tests.support.admin import eventually
from tests.support.builders import enabling, manifest, node, pod, priority_class
from tests.support.crds import crd, installed, installed_for_module
from tests.support.deployment import DEPLOY
from tests.support.endpoints import Endpoints
from tests.support.groups import (
    GROUP_NAME,
    REQUIRED_TOPOLOGY,
    Kubernetes,
    Volcano,
    annotated,
    conditions,
    in_phase,
    status_of,
)

api = Volcano()


@pytest.fixture(scope="module", autouse=True)
def definition(plane):
    with installed_for_module(plane, yaml.safe_load((DEPLOY / "batch/crds/pod-group.yaml").read_text())):
        yield


async def has(admin, group, *condition):
    return conditions(await admin.get(group)) == [condition]


async def recorded(admin, made, reason):
    async def found():
        return any(each["reason"] == reason for each in await admin.events(made))

    await eventually(found)


async def test_status_is_written_only_for_groups_whose_pods_are_ours(admin, run_engine):
    empty, foreign, ours = [await admin.create(api.group(name, 1)) for name in ("empty", "foreign", "ours")]
    await admin.create(node("n"), api.member("foreign", 0, schedulerName="volcano"))
    await run_engine(**api.options())
    await admin.create(api.member("ours", 0))
    await status_of(admin, ours, phase="Running")
    assert [(await admin.get(each)).get("status") for each in (empty, foreign)] == [None, None]


async def test_a_ray_cluster_waits_for_room_for_its_head(admin, run_engine):
    group = await admin.create(node("n", "3"), api.group("ray", 3, minTaskMember={"head": 1, "worker": 2}))
    workers = [await admin.create(each) for each in api.members("ray", 3, role="worker")]
    head = await admin.create(api.member("ray", 9, "2", role="head"))
    await run_engine(**api.options())
    await recorded(admin, group, "Unschedulable")
    await eventually(lambda: has(admin, group, "Unschedulable", "True", "NotEnoughResources"))
    assert [await admin.node_of(each) for each in (head, *workers)] == [None] * 4
    await admin.create(node("m", "1"))
    assert await admin.bound(head) == "n"
    assert conditions(await status_of(admin, group, phase="Running")) == [("Scheduled", "True", "Scheduled")]
    await recorded(admin, group, "Scheduled")


async def test_the_groups_priority_preempts_within_its_topology(admin, run_engine):
    await admin.create(
        node("a", labels={"rack": "a"}), node("b", "2", labels={"rack": "b"}), priority_class("job", 9)
    )
    low = await admin.create(pod("low", "4", on="a", terminationGracePeriodSeconds=0))
    await admin.create(api.group("g", 2, priorityClassName="job"))
    members = [
        await admin.create(annotated(each, {REQUIRED_TOPOLOGY: "rack"})) for each in api.members("g", 2, "2")
    ]
    await run_engine(**api.options())
    assert [await admin.bound(each) for each in members] == ["a", "a"]
    assert await admin.get(low) is None


async def test_a_retried_last_pod_does_not_wait_for_those_that_have_succeeded(admin, run_engine):
    group = await admin.create(node("n"), api.group("g", 3))
    await run_engine(**api.options())
    members = [await admin.create(each) for each in api.members("g", 3)]
    for member, phase in zip(members, ("Succeeded", "Succeeded", "Failed"), strict=True):
        await admin.bound(member)
        await admin.patch(member, {"status": {"phase": phase}}, "status")
    await admin.bound(retried := await admin.create(api.member("g", 3)))
    await admin.patch(retried, {"status": {"phase": "Succeeded"}}, "status")
    await status_of(admin, group, phase="Completed", running=0, succeeded=3, failed=1)


async def test_a_marking_that_is_not_read_gets_a_warning(admin, run_engine, caplog):
    await run_engine()
    member = await admin.create(node("n"), api.member("g", 0))
    await recorded(admin, member, "GangMarkingIgnored")
    assert f"gang marking {GROUP_NAME}" in caplog.text


@pytest.mark.extended
async def test_neither_a_dry_run_nor_a_standby_writes_and_the_next_leader_catches_up(plane, admin, processes):
    election = {"leaderElect": True, "resourceNamespace": "default", "resourceName": "groups"}
    fields = {
        "profiles": [{"schedulerName": "default-scheduler", **api.options(replacesVolcano=True)["profile"]}]
    }
    spec = {
        "holderIdentity": "another",
        "leaseDurationSeconds": 3600,
        "renewTime": "2100-01-01T00:00:00.000000Z",
    }
    lease = await admin.create(manifest("coordination.k8s.io/v1", "Lease", "groups", spec=spec))
    group = await admin.create(node("n"), api.group("g", 2))
    await admin.patch(group, stale := {"status": {"phase": "Inqueue", "running": 5}})
    await admin.create(*(in_phase(each, "Running") for each in api.members("g", 2, on="n")))
    for flags in (["--dry-run"], []):
        endpoints = Endpoints()
        processes.append(plane.start_scheduler(*flags, *endpoints.flags, leaderElection=election, **fields))
        await endpoints.wait_for("/readyz")
    await asyncio.sleep(1.5)  # Longer than writes are gathered.
    assert (await admin.get(group))["status"] == stale["status"]
    await admin.patch(lease, {"spec": {"holderIdentity": ""}})
    await status_of(admin, group, phase="Running", running=2)


@pytest.mark.parametrize(
    ("version", "condition"), [("v1alpha2", "PodGroupScheduled"), ("v1beta1", "PodGroupInitiallyScheduled")]
)
async def test_kubernetes_own_group_gets_the_condition_of_the_served_version(
    admin, run_engine, monkeypatch, version, condition
):
    # This API server serves no CRD in scheduling.k8s.io, and drops spec.schedulingGroup. So another API group
    # and a label stand in for them.
    monkeypatch.setattr(gang_scheduling, "_V1ALPHA2", "example.com/v1alpha2")
    monkeypatch.setattr(gang_scheduling.PodGroup, "api_version", "example.com/v1beta1")
    monkeypatch.setattr(gang_scheduling.PodGroup, "fallback_versions", ("example.com/v1alpha2",))
    by_label = staticmethod(
        lambda pod: (pod.namespace, pod.labels["group"]) if "group" in pod.labels else None
    )
    monkeypatch.setattr(gang_scheduling._PodGroupReader, "key_of", by_label)
    definition = crd(gang_scheduling.PodGroup, **{version: True})
    definition["spec"]["versions"][0]["subresources"] = {"status": {}}

    async with installed(admin, definition):
        group = await admin.create(
            node("n", "1"), Kubernetes().group("g", 2) | {"apiVersion": f"example.com/{version}"}
        )
        await admin.create(*(pod(name, labels={"group": "g"}) for name in "ab"))
        await run_engine(profile=enabling("GangScheduling"))
        await eventually(lambda: has(admin, group, condition, "False", "Unschedulable"))
        await admin.create(node("m", "1"))
        await eventually(lambda: has(admin, group, condition, "True", "Scheduled"))
