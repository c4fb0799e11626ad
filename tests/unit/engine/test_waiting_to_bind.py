"""A pod between Reserve and Bind: its nomination, and what preemption does to it."""

import asyncio

import pytest

from kubesched import Plugin, Status
from tests.support.builders import enabling, manifest, node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


class SlowPreBind(Plugin):
    """Takes five seconds for a pod whose name begins with `slow`."""

    async def pre_bind(self, state, pod, node_name):
        if pod.name.startswith("slow"):
            await asyncio.sleep(5)
        return Status.error("no luck") if pod.name == "slow-failure" else None


class WithPreflight(SlowPreBind):
    def pre_bind_preflight(self, state, pod, node_name):
        return None if pod.name.startswith("slow") else Status.skip()


class SlowPermit(Plugin):
    def permit(self, state, pod, node_name):
        return Status.wait(5) if pod.name.startswith("slow") else None


def nominated(rig, name):
    return rig.pod(name).status.nominated_node_name


def spy_on_requests(rig):
    seen, send = [], rig.cluster.send

    def spy(request, *rest):
        if request.kind.kind == "Pod":
            seen.append(request.subresource)
        return send(request, *rest)

    rig.cluster.send = spy
    return seen


@pytest.mark.parametrize("plugin", [SlowPreBind, WithPreflight, SlowPermit])
@pytest.mark.parametrize(("minor", "expected"), [(34, ""), (35, "n")])
async def test_a_pod_that_waits_is_nominated_until_it_fails(plugin, minor, expected):
    async with scheduling(node("n"), pod("slow-failure"), plugins=[plugin], version=(1, minor)) as rig:
        await asyncio.sleep(0.1 if plugin is SlowPreBind else 0)
        assert (nominated(rig, "slow-failure"), rig.message("slow-failure")) == (expected, None)
        await rig.patch(node("n"), {"spec": {"unschedulable": True}})
        await asyncio.sleep(5)
        assert rig.message("slow-failure")
        assert nominated(rig, "slow-failure") == ""
        assert rig.engine.cache.nominees("n") == []


@pytest.mark.parametrize("plugins", [[], [SlowPreBind], [WithPreflight], [SlowPermit]])
async def test_a_pod_that_does_not_wait_costs_only_its_binding(plugins):
    async with scheduling(node("n"), plugins=plugins, version=(1, 37)) as rig:
        seen = spy_on_requests(rig)
        await rig.put(pod("plain"))
        await asyncio.sleep(1)
        assert seen == ["binding"]


async def test_a_pod_that_waits_costs_one_more_write():
    async with scheduling(node("n"), plugins=[WithPreflight], version=(1, 35)) as rig:
        seen = spy_on_requests(rig)
        await rig.put(pod("slow"))
        await asyncio.sleep(6)
        assert (seen, rig.node_of("slow")) == (["status", "binding"], "n")


@pytest.mark.parametrize(
    ("answer", "minor", "message"),
    [
        (Status.skip(), 34, 'running PreBind plugin "Probe": it ran'),
        (Status.skip(), 35, None),
        (None, 35, 'running PreBind plugin "Probe": it ran'),
        (Status.error("broken"), 35, 'running PreBindPreFlight plugin "Probe": broken'),
        (
            Status.unschedulable("no"),
            35,
            'running PreBindPreFlight plugin "Probe": it cannot reject a pod: no',
        ),
    ],
)
async def test_what_a_preflight_may_answer(answer, minor, message):
    class Probe(Plugin):
        def pre_bind_preflight(self, state, pod, node_name):
            return answer

        def pre_bind(self, state, pod, node_name):
            return Status.error("it ran")

    async with scheduling(node("n"), pod("p"), plugins=[Probe], version=(1, minor)) as rig:
        assert (rig.message("p") or None, rig.node_of("p")) == (message, None if message else "n")


@pytest.mark.parametrize(
    ("plugin", "minor", "survives"),
    [(SlowPermit, 35, True), (SlowPermit, 36, True), (SlowPreBind, 35, False), (SlowPreBind, 36, True)],
)
async def test_a_victim_that_is_not_bound_yet(plugin, minor, survives):
    async with scheduling(node("n"), pod("slow", "4"), plugins=[plugin], version=(1, minor)) as rig:
        await rig.put(pod("urgent", "4", priority=10))
        await asyncio.sleep(2)
        assert rig.node_of("urgent") == "n"
        assert (rig.pod("slow") is not None) == survives
        (event,) = rig.events("Preempted")
        assert event["note"].endswith("on node n (in kube-scheduler memory)." if minor == 36 else "on node n")
        if survives:
            assert nominated(rig, "slow") == ""
            assert "Insufficient cpu" in rig.message("slow")  # It has been tried again.


async def test_a_victim_whose_bind_has_begun_is_deleted():
    class SlowBind(Plugin):
        async def bind(self, state, pod, node_name):
            await asyncio.sleep(5 * (pod.name == "slow"))
            await self.handle.api.bind(pod, node_name)

    profile = {"plugins": {"bind": {"enabled": [{"name": "SlowBind"}], "disabled": [{"name": "*"}]}}}
    async with scheduling(
        node("n"), pod("slow", "4"), plugins=[SlowBind], profile=profile, version=(1, 36)
    ) as rig:
        await rig.put(pod("urgent", "4", priority=10))
        assert rig.pod("slow") is None


def pair(plugin, minor):
    members = [pod(name, "2", labels={"scheduling.x-k8s.io/pod-group": "pair"}) for name in ("mate", "slow")]
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "pair", "default", spec={"minMember": 2})
    profile = enabling("Coscheduling", plugin.name)
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    return scheduling(node("n"), group, *members, plugins=[plugin], profile=profile, version=(1, minor))


@pytest.mark.parametrize("plugin", [SlowPermit, WithPreflight])
@pytest.mark.parametrize(("minor", "expected"), [(34, ""), (35, "n")])
async def test_a_gang_that_waits_for_one_member_is_nominated_and_never_deleted(plugin, minor, expected):
    async with pair(plugin, minor) as rig:
        assert [nominated(rig, name) for name in ("mate", "slow")] == [expected] * 2
        await rig.put(pod("urgent", "4", priority=10))
        await asyncio.sleep(2)
        assert rig.node_of("urgent") == "n"
        assert [(rig.node_of(name), nominated(rig, name)) for name in ("mate", "slow")] == [(None, "")] * 2
