"""Reserve, Unreserve and PreBind, with the test as the volume controller."""

import asyncio

import pytest

from kubesched import Plugin, Status
from kubesched.simulation.volumes._controller import VolumeController
from tests.support.builders import enabling, manifest, node
from tests.support.rig import scheduling
from tests.support.storage import (
    BIND_COMPLETED,
    SELECTED_NODE,
    claim,
    local_class,
    storage_class,
    user,
    volume,
)

pytestmark = pytest.mark.looptime

NODES = [node("a"), node("b")]
V, C = volume("v", on="a"), claim("c")
ONE_VOLUME = [*NODES, local_class(), V, C, claim("d")]
DYNAMIC = [node("a"), storage_class("local"), C]
NO_VOLUME = "didn't find available persistent volumes to bind"


class Held(Plugin):
    """Pods named `held...` wait in Permit."""

    def permit(self, state, pod, node_name):
        return Status.wait(900) if pod.name.startswith("held") else None


def waiting(rig, name):
    return rig.engine.binder.waiting[rig.pod(name).uid]


def owner(rig, manifest=V):
    return rig.get(manifest)["spec"].get("claimRef", {}).get("name")


async def complete(rig, claimed, volume_name):
    await rig.patch(
        claimed, {"metadata": {"annotations": {BIND_COMPLETED: "yes"}}, "spec": {"volumeName": volume_name}}
    )
    await asyncio.sleep(1)


async def test_the_pod_is_bound_only_after_the_smallest_volume_is_bound_to_its_claim():
    others = [volume("large", "1Ti", on="a"), volume("tiny", "1Mi", on="a")]
    async with scheduling(*ONE_VOLUME, *others, user("p", "c")) as rig:
        written = rig.get(V)
        assert written["spec"]["claimRef"]["uid"] == rig.get(C)["metadata"]["uid"]
        assert written["metadata"]["annotations"] == {"pv.kubernetes.io/bound-by-controller": "yes"}
        assert [owner(rig, each) for each in others] == [None, None]
        await rig.patch(C, {"spec": {"volumeName": "v"}})
        await asyncio.sleep(60)
        assert rig.node_of("p") is None
        await complete(rig, C, "v")
        assert rig.node_of("p") == "a"


async def test_a_volume_that_an_administrator_set_aside_is_not_marked_as_the_controllers():
    mine = volume("v", on="a", claimRef={"namespace": "default", "name": "c"})
    async with scheduling(*NODES, local_class(), mine, C, user("p", "c")) as rig:
        assert rig.get(V)["spec"]["claimRef"]["uid"]
        assert not rig.get(V)["metadata"].get("annotations")


@pytest.mark.parametrize("touched", [False, True])
async def test_a_reserved_volume_is_not_for_another_pod_until_it_is_released(touched):
    async with scheduling(*ONE_VOLUME, user("held", "c"), plugins=[Held]) as rig:
        if touched:
            await rig.patch(V, {"metadata": {"labels": {"seen": "yes"}}})
        await rig.put(user("rival", "d"))
        assert NO_VOLUME in rig.message("rival")
        assert owner(rig) is None
        await rig.remove(user("held"))
        await asyncio.sleep(2)
        assert owner(rig) == "d"


async def test_pods_of_different_profiles_do_not_share_a_volume():
    profiles = [enabling("Held") | {"schedulerName": "default-scheduler"}, {"schedulerName": "second"}]
    async with scheduling(*ONE_VOLUME, user("held", "c"), plugins=[Held], profiles=profiles) as rig:
        await rig.put(user("rival", "d", schedulerName="second"))
        assert NO_VOLUME in rig.message("rival")


async def test_a_volume_stays_reserved_while_any_pod_that_shares_the_claim_waits():
    async with scheduling(*ONE_VOLUME, user("held-1", "c"), user("held-2", "c"), plugins=[Held]) as rig:
        await rig.put(user("rival", "d"))
        await rig.remove(user("held-1"))
        await asyncio.sleep(20)
        assert (owner(rig), rig.attempts("rival")) == (None, 1)
        await rig.remove(user("held-2"))
        await asyncio.sleep(2)
        assert owner(rig) == "d"


@pytest.mark.parametrize("objects", [ONE_VOLUME, [*DYNAMIC, node("b")]], ids=["static", "dynamic"])
async def test_pods_that_share_a_claim_go_to_one_node_at_their_first_attempt(objects):
    async with scheduling(*objects, user("held-1", "c"), user("held-2", "c"), plugins=[Held]) as rig:
        controller = asyncio.create_task(VolumeController(rig.cluster).run())
        for name in ("held-1", "held-2"):
            waiting(rig, name).allow("Held")
        await asyncio.sleep(0.5)
        controller.cancel()
        assert rig.node_of("held-1") == rig.node_of("held-2") is not None
        assert not rig.events("FailedScheduling")


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({"metadata": {"labels": {"seen": "yes"}}}, "c"),
        ({"spec": {"claimRef": {"namespace": "default", "name": "d"}}}, "d"),
    ],
)
async def test_a_volume_that_changed_meanwhile_is_written_only_if_it_is_still_free(change, expected):
    async with scheduling(*ONE_VOLUME, user("held", "c"), plugins=[Held]) as rig:
        await rig.patch(V, change)
        waiting(rig, "held").allow("Held")
        await rig.settle()
        assert owner(rig) == expected
        assert ("changed by someone else" in (rig.message("held") or "")) == (expected == "d")
        await asyncio.sleep(20)
        assert (NO_VOLUME in (rig.message("held") or "")) == (expected == "d")


async def test_a_gang_that_lacks_one_volume_takes_none():
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", "default", spec={"minMember": 2})
    members = [user(f"p-{each}", each, labels={"scheduling.x-k8s.io/pod-group": "g"}) for each in "cd"]
    profile = enabling("Coscheduling")
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    async with scheduling(*ONE_VOLUME, group, *members, profile=profile) as rig:
        await asyncio.sleep(30)
        assert NO_VOLUME in rig.message("p-c")
        assert owner(rig) is None
        assert rig.attempts("p-c") + rig.attempts("p-d") <= 4
        controller = asyncio.create_task(VolumeController(rig.cluster).run())
        await rig.put(volume("w", on="b"))
        await asyncio.sleep(30)
        controller.cancel()
        assert {rig.node_of("p-c"), rig.node_of("p-d")} == {"a", "b"}


async def test_after_the_timeout_the_next_attempt_goes_on_with_the_same_volume():
    profile = enabling(VolumeBinding={"bindTimeoutSeconds": 30})
    async with scheduling(*ONE_VOLUME, user("p", "c"), profile=profile) as rig:
        await rig.put(volume("better", "1Gi", on="b"))
        await asyncio.sleep(29)
        assert rig.message("p") is None
        await asyncio.sleep(5)
        assert (
            rig.message("p")
            == 'running PreBind plugin "VolumeBinding": binding volumes: context deadline exceeded'
        )
        assert owner(rig, volume("better")) is None
        await complete(rig, C, "v")
        assert rig.node_of("p") == "a"


async def test_deleting_the_pod_ends_the_wait_and_frees_the_node():
    async with scheduling(*DYNAMIC, user("p", "c")) as rig:
        assert rig.get(C)["metadata"]["annotations"] == {SELECTED_NODE: "a"}
        await rig.remove(user("p"))
        assert not rig.engine.tasks.in_flight
        assert not rig.engine.cache.node("a").pods


async def give_up(rig):
    await rig.patch(C, {"metadata": {"annotations": {SELECTED_NODE: None}}})


async def provision_elsewhere(rig):
    await rig.put(volume("far", on="b"))
    await rig.patch(C, {"spec": {"volumeName": "far"}})


@pytest.mark.parametrize(
    ("objects", "upset", "message"),
    [
        (DYNAMIC, give_up, 'provisioning failed for PVC "c"'),
        (DYNAMIC, provision_elsewhere, 'pv "far" node affinity doesn\'t match node "a"'),
        (DYNAMIC, lambda rig: rig.remove(C), 'persistentvolumeclaim "c" was deleted'),
        (DYNAMIC, lambda rig: rig.remove(node("a")), 'node "a" not found'),
        (ONE_VOLUME, lambda rig: rig.patch(V, {"spec": {"claimRef": None}}), 'ClaimRef got reset for pv "v"'),
    ],
)
async def test_the_wait_ends_as_soon_as_it_is_hopeless(objects, upset, message):
    async with scheduling(*objects, user("p", "c")) as rig:
        await upset(rig)
        await asyncio.sleep(0.1)
        assert rig.message("p") == f'running PreBind plugin "VolumeBinding": binding volumes: {message}'
