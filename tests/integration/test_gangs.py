"""Coscheduling with its CRD installed, and the real controller that makes and replaces the pods."""

from pathlib import Path

import pytest
import yaml

from kubesched import Plugin, Status
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod, priority_class
from tests.support.controlplane import stop
from tests.support.crds import installed_for_module

API = "scheduling.x-k8s.io/v1alpha1"
LABEL = "scheduling.x-k8s.io/pod-group"
EXAMPLES = Path(__file__).parents[2] / "examples" / "gangs"


@pytest.fixture(scope="module", autouse=True)
def crd_and_controller(plane):
    controller = plane.start_controllers("replicaset-controller")
    with installed_for_module(plane, yaml.safe_load((EXAMPLES / "crd.yaml").read_text())):
        yield
    stop(controller)


class Gangs:
    def __init__(self, admin, run_engine):
        self.admin, self._run_engine, self._sets = admin, run_engine, []

    async def start(self, *plugins):
        enabled = [{"name": name} for name in ("Coscheduling", *(plugin.name for plugin in plugins))]
        profile = {"plugins": {"multiPoint": {"enabled": enabled, "disabled": [{"name": "PrioritySort"}]}}}
        return await self._run_engine(*plugins, profile=profile)

    async def group(self, name, minimum):
        await self.admin.create(manifest(API, "PodGroup", name, spec={"minMember": minimum}))

    async def replicas(self, name, count, **spec):
        template = {"metadata": {"labels": {LABEL: name, "set": name}}, "spec": pod(name, **spec)["spec"]}
        fields = {"replicas": count, "selector": {"matchLabels": {"set": name}}, "template": template}
        self._sets.append(await self.admin.create(manifest("apps/v1", "ReplicaSet", name, spec=fields)))
        await self.until(name, lambda pods: len(pods) == count)
        return self._sets[-1]

    async def members(self, name):
        return [
            each
            for each in await self.admin.list("v1", "Pod")
            if each["metadata"].get("labels", {}).get(LABEL) == name
        ]

    async def until(self, name, check):
        async def met():
            return check(await self.members(name))

        await eventually(met)

    async def bound(self, name, count):
        await self.until(name, lambda pods: sum("nodeName" in each["spec"] for each in pods) == count)

    async def refused(self, name, words):
        def says(member):
            return any(words in each.get("message", "") for each in member["status"].get("conditions", ()))

        await self.until(name, lambda pods: all(map(says, pods)))
        assert not any("nodeName" in each["spec"] for each in await self.members(name))

    async def close(self):
        """Scale down first, or the controller would replace what the clean-up deletes."""
        await self.admin.delete(pod("last"))
        for replica_set in self._sets:
            await self.scale(replica_set, 0)

    async def scale(self, replica_set, count):
        await self.admin.patch(replica_set, {"spec": {"replicas": count}})
        name = replica_set["metadata"]["name"]
        await self.until(
            name, lambda pods: sum("deletionTimestamp" not in each["metadata"] for each in pods) == count
        )
        await self.admin.delete(
            *(each for each in await self.members(name) if "deletionTimestamp" in each["metadata"])
        )


@pytest.fixture
async def gangs(admin, run_engine):
    gangs = Gangs(admin, run_engine)
    await admin.create(node("n", cpu="4"))
    yield gangs
    await gangs.close()


async def test_two_gangs_do_not_each_hold_half_the_room(gangs):
    sets = {}
    for name in "ab":
        await gangs.group(name, 4)
        sets[name] = await gangs.replicas(name, 2)
    await gangs.start()
    for name in "ab":
        await gangs.refused(name, "waiting for 2 more")
    await gangs.scale(sets["a"], 4)
    await gangs.scale(sets["b"], 4)
    await gangs.bound("a", 4)
    await gangs.refused("b", "only 0 of 4")
    await gangs.scale(sets["a"], 0)
    await gangs.bound("b", 4)


async def test_a_gang_too_large_starves_nobody(gangs, admin):
    await gangs.group("big", 5)
    await gangs.replicas("big", 5)
    await gangs.start()
    await gangs.refused("big", "only 4 of 5")
    assert await admin.bound(await admin.create(pod("small", cpu="4"))) == "n"


@pytest.mark.parametrize("how", ["rejected", "deleted"])
async def test_a_gang_is_not_admitted_short(gangs, admin, how):
    class Hold(Plugin):
        def permit(self, state, pod, node_name):
            return Status.wait(60) if pod.name == "last" else None

    await gangs.group("g", 3)
    await gangs.replicas("g", 2)
    last = await admin.create(pod("last", labels={LABEL: "g"}))
    engine = await gangs.start(Hold)
    (waiting,) = (await eventually(lambda: engine.binder.waiting)).values()
    if how == "rejected":
        waiting.reject("Hold", "no")
        await gangs.until("g", lambda pods: all(each["status"].get("conditions") for each in pods))
        await gangs.bound("g", 0)
    else:
        await admin.delete(last)
        await gangs.refused("g", "waiting for 1 more")


async def test_a_gang_with_some_members_bound_before_a_restart_completes(gangs, admin):
    await gangs.group("g", 4)
    await gangs.replicas("g", 4)
    for member in (await gangs.members("g"))[:2]:
        binding = manifest("v1", "Binding", member["metadata"]["name"], target={"name": "n"})
        await admin.request("POST", f"{await admin.path(member)}/binding", binding)
    await gangs.start()
    await gangs.bound("g", 4)


async def test_a_group_may_come_after_its_pods_and_a_replacement_needs_no_quorum(gangs, admin):
    await gangs.replicas("g", 3)
    await gangs.start()
    await gangs.refused("g", "waiting for PodGroup default/g")
    await gangs.group("g", 3)
    await gangs.bound("g", 3)
    await admin.delete((await gangs.members("g"))[0])
    await gangs.bound("g", 3)


async def test_a_member_preempts_only_if_the_whole_gang_would_fit(gangs, admin):
    low = await admin.create(
        priority_class("gang", 10), pod("low", cpu="4", on="n", terminationGracePeriodSeconds=0)
    )
    await gangs.group("g", 5)
    await gangs.replicas("g", 5, priorityClassName="gang")
    await gangs.start()
    await gangs.refused("g", "only 4 of 5")
    assert await admin.get(low)
    await admin.create(node("m", cpu="1"))
    await gangs.bound("g", 5)
    assert await admin.get(low) is None
