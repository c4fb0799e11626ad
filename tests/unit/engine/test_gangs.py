"""Two gang plugins on the in-memory cluster. tests/integration runs Coscheduling on the real one too."""

import asyncio

import pytest

from kubesched import Plugin, Status
from tests.support.builders import HOST, REQUIRED, manifest, node, pod, term
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime


class Coscheduling:
    api = "scheduling.x-k8s.io/v1alpha1"

    def group(self, name, minimum, **spec):
        return manifest(self.api, "PodGroup", name, "default", spec={"minMember": minimum, **spec})

    def member(self, group, index, cpu="1", **spec):
        return pod(
            f"{group}-{index}", cpu, labels={"scheduling.x-k8s.io/pod-group": group, "app": group}, **spec
        )

    def options(self, *plugins, **args):
        enabled = [{"name": name} for name in ("Coscheduling", *(plugin.name for plugin in plugins))]
        profile = {
            "plugins": {"multiPoint": {"enabled": enabled, "disabled": [{"name": "PrioritySort"}]}},
            "pluginConfig": [{"name": "Coscheduling", "args": args}],
        }
        return {"plugins": plugins, "profile": profile}

    def gang(self, name, size, minimum=None, cpu="1", **spec):
        return [self.group(name, minimum or size), *(self.member(name, i, cpu, **spec) for i in range(size))]


class GangScheduling(Coscheduling):
    api = "scheduling.k8s.io/v1alpha2"

    def group(self, name, minimum):
        policy = {"gang": {"minCount": minimum}} if minimum else {"basic": {}}
        return manifest(self.api, "PodGroup", name, "default", spec={"schedulingPolicy": policy})

    def member(self, group, index, cpu="1", **spec):
        return pod(
            f"{group}-{index}", cpu, labels={"app": group}, schedulingGroup={"podGroupName": group}, **spec
        )

    def options(self, *plugins):
        return {"plugins": plugins, "gates": {"GenericWorkload": True, "GangScheduling": True}}


@pytest.fixture(params=[Coscheduling(), GangScheduling()], ids=lambda kit: type(kit).__name__)
def kit(request):
    return request.param


def bound(rig, group):
    return sum(
        pod.name.startswith(f"{group}-") and pod.uid not in rig.engine.cache.assumed
        for pod in rig.engine.cache.pods()
    )


def handle(rig):
    return rig.engine.profiles["default-scheduler"].plugins["DefaultBinder"].handle


def waiter(rig, name):
    return handle(rig).waiting_pods[rig.pod(name).uid]


class HoldFirst(Plugin):
    def permit(self, state, pod, node_name):
        return Status.wait(900) if pod.name.endswith("-0") else None


async def test_two_gangs_do_not_each_hold_half_the_room(kit):
    members = [kit.member(group, index) for index in range(4) for group in "ab"]
    async with scheduling(node("n"), kit.group("a", 4), kit.group("b", 4), *members, **kit.options()) as rig:
        assert (bound(rig, "a"), bound(rig, "b")) == (4, 0)
        await rig.remove(*members[:6:2])
        assert bound(rig, "b") == 0
        await rig.remove(members[6])
        assert bound(rig, "b") == 4


async def test_a_gang_too_large_reserves_nothing(kit):
    class Spy(Plugin):
        def reserve(self, state, pod, node_name):
            reserved.append(pod.name)

    reserved = []
    async with scheduling(
        node("n"), *kit.gang("big", 5, priority=9), pod("small", "4"), **kit.options(Spy)
    ) as rig:
        await asyncio.sleep(1000)
        assert (rig.node_of("small"), reserved) == ("n", ["small"])
        assert rig.message("big-0").startswith(
            "PodGroup default/big: only 4 of 5 needed pods fit. For the next, 0/1"
        )
        assert not any(handle(rig).nominated_node(rig.pod(f"big-{index}")) for index in range(5))
        await rig.put(node("more", "5"))
        assert (bound(rig, "big"), rig.node_of("small")) == (5, "n")


async def test_members_wait_for_their_group_and_for_each_other(kit):
    group, *members = kit.gang("g", 3)
    async with scheduling(node("n"), *members[:2], **kit.options()) as rig:
        assert rig.message("g-0") == "waiting for PodGroup default/g to be created"
        await rig.put(group)
        assert rig.message("g-0") == "PodGroup default/g: waiting for 1 more of the 3 pods that it needs"
        await rig.put(kit.member("g", 2, schedulingGates=[{"name": "x"}]))
        assert bound(rig, "g") == 0
        await rig.patch(members[2], {"spec": {"schedulingGates": None}})
        assert bound(rig, "g") == 3


async def test_members_beyond_the_minimum_come_when_they_fit(kit):
    async with scheduling(node("n", "3"), *kit.gang("g", 5, minimum=2), **kit.options()) as rig:
        assert bound(rig, "g") == 3
        assert "Insufficient cpu" in rig.message("g-4")
        await rig.put(node("m", "1"))
        assert bound(rig, "g") == 4


async def test_after_a_restart_the_bound_members_count(kit):
    running = [kit.member("g", index, on="n") for index in range(2)]
    async with scheduling(node("n"), kit.group("g", 4), *running, kit.member("g", 2), **kit.options()) as rig:
        assert bound(rig, "g") == 2
        await rig.put(kit.member("g", 3))
        assert bound(rig, "g") == 4


async def test_a_lone_replacement_joins_a_running_gang(kit):
    async with scheduling(node("n"), *kit.gang("g", 3), **kit.options()) as rig:
        await rig.remove(kit.member("g", 0))
        await rig.put(kit.member("g", 9))
        assert rig.node_of("g-9") == "n"


async def test_terminating_members_do_not_count(kit):
    leaving = kit.member("g", 0, on="n")
    leaving["metadata"]["deletionTimestamp"] = "2000-01-01T00:00:00Z"
    async with scheduling(node("n"), kit.group("g", 2), leaving, kit.member("g", 1), **kit.options()) as rig:
        assert rig.node_of("g-1") is None


@pytest.mark.parametrize("how", ["rejected", "deleted", "timed out", "bound member deleted"])
async def test_a_gang_is_not_admitted_short(kit, how):
    running = kit.member("g", 7, on="n")
    async with scheduling(node("n"), *kit.gang("g", 3, minimum=4), running, **kit.options(HoldFirst)) as rig:
        assert len(rig.engine.cache.assumed) == 3
        if how == "rejected":
            waiter(rig, "g-0").reject("HoldFirst", "no")
        elif how == "timed out":
            await asyncio.sleep(60 if type(kit) is Coscheduling else 300)
            assert "were not all permitted within" in rig.message("g-1")
        else:
            await rig.remove(kit.member("g", 1) if how == "deleted" else running)
            for waiting in handle(rig).waiting_pods.values():
                waiting.allow("HoldFirst")
        await rig.settle()
        assert not rig.engine.cache.assumed
        assert not any(rig.node_of(f"g-{index}") for index in (0, 2))


async def test_a_latecomer_does_not_count_on_members_that_are_only_reserved(kit):
    async with scheduling(node("n"), *kit.gang("g", 2), **kit.options(HoldFirst)) as rig:
        await rig.put(kit.member("g", 5))
        assert bound(rig, "g") == 0
        waiter(rig, "g-0").allow("HoldFirst")
        await rig.settle()
        assert bound(rig, "g") == 3


@pytest.mark.parametrize("point", ["reserve", "permit", "pre_bind"])
@pytest.mark.parametrize("answer", [Status.unschedulable("no"), Status.error("no")])
async def test_one_refusal_binds_none_and_undoes_every_reservation(kit, point, answer):
    held, refusals = set(), []

    class Ledger(Plugin):
        def reserve(self, state, pod, node_name):
            held.add(pod.name)

        def unreserve(self, state, pod, node_name):
            held.discard(pod.name)

    def refuse(self, state, pod, node_name):
        if pod.name == "g-1":
            refusals.append(pod.name)
            return answer
        return None

    refuser = type("Refuser", (Plugin,), {point: refuse})
    async with scheduling(node("n"), *kit.gang("g", 3), **kit.options(Ledger, refuser)) as rig:
        await asyncio.sleep(20.5)
        assert (rig.engine.cache.pod_count, held) == (0, set())
        assert 1 <= len(refusals) < 25


async def test_a_member_whose_binding_fails_keeps_its_room(kit):
    class Flaky(Plugin):
        def bind(self, state, pod, node_name):
            return Status.error("down") if pod.name == "g-1" and down else Status.skip()

    down, options = True, kit.options(Flaky)
    options.setdefault("profile", {"plugins": {"multiPoint": {"enabled": [{"name": "Flaky"}]}}})
    options["profile"]["plugins"]["bind"] = {"enabled": [{"name": "Flaky"}]}
    async with scheduling(node("n", "2"), *kit.gang("g", 2), pod("other"), **options) as rig:
        await asyncio.sleep(0.5)
        down = False
        await asyncio.sleep(1)
        assert (bound(rig, "g"), rig.node_of("other")) == (2, None)


async def test_members_see_each_other_in_the_trial(kit):
    apart = {"podAntiAffinity": {REQUIRED: [term(HOST, app="g")]}}
    async with scheduling(node("a"), node("b"), *kit.gang("g", 3, affinity=apart), **kit.options()) as rig:
        assert bound(rig, "g") == 0
        await rig.put(node("c"))
        assert {rig.node_of(f"g-{index}") for index in range(3)} == {"a", "b", "c"}


async def test_a_gang_preempts_only_if_all_of_it_would_fit(kit):
    cluster = [node("a", "2"), node("b", "2"), pod("low", "2", on="a"), pod("high", "2", on="b", priority=99)]
    async with scheduling(*cluster, *kit.gang("g", 3, priority=9), graceful=True, **kit.options()) as rig:
        assert not rig.pod("low").terminating
        await rig.put(node("c", "1"))
        assert rig.pod("low").terminating
        assert sorted(rig.pod(f"g-{index}").status.nominated_node_name for index in range(3)) == [
            "a",
            "a",
            "c",
        ]
        await rig.put(pod("thief"), pod("spare", "2", on="d"), node("d", "2"))
        assert (bound(rig, "g"), rig.node_of("thief"), rig.pod("spare").terminating) == (0, None, False)
        await rig.remove(pod("low"))
        assert bound(rig, "g") == 3


async def test_a_gang_that_loses_a_member_gives_up_its_nominations(kit):
    async with scheduling(
        node("a", "2"), pod("low", "2", on="a"), *kit.gang("g", 2, priority=9), graceful=True, **kit.options()
    ) as rig:
        await rig.remove(kit.member("g", 1), pod("low"))
        await rig.put(pod("other", "2"))
        assert (rig.node_of("other"), rig.pod("g-0").status.nominated_node_name) == ("a", "")


async def test_extra_members_do_not_preempt_for_a_gang_that_fits(kit):
    async with scheduling(
        node("a", "3"), pod("low", on="a"), *kit.gang("g", 3, minimum=2, priority=9), **kit.options(HoldFirst)
    ) as rig:
        assert (len(rig.engine.cache.assumed), rig.node_of("low")) == (2, "a")


async def test_explain_answers_for_the_gang_and_leaves_no_trace(kit):
    async with watching(node("n"), *kit.gang("big", 5), *kit.gang("small", 2), **kit.options()) as rig:
        big, small = await rig.explain("big-0"), await rig.explain("small-0")
        assert (big.node, big.nodes["n"].feasible, small.node) == (None, True, "n")
        assert "only 4 of 5" in big.message
        assert rig.engine.cache.pod_count == 0


async def test_without_the_api_members_stay_pending_and_say_why(kit, caplog):
    caplog.set_level("INFO", "kubesched")
    async with scheduling(node("n"), **kit.options()) as rig:
        rig.cluster.unserved |= {kit.api, "scheduling.k8s.io/v1alpha3", "scheduling.k8s.io/v1beta1"}
        await rig.engine.watches.catch_up()
        await rig.put(kit.member("g", 0), pod("plain"))
        await asyncio.sleep(60)
        assert f"does not serve {kit.api}" in rig.message("g-0")
        assert rig.node_of("plain") == "n"
        assert sum(kit.api in each for each in caplog.messages) == 1
        rig.cluster.unserved.clear()
        await rig.put(kit.group("g", 1))
        await asyncio.sleep(11)
        assert rig.node_of("g-0") == "n"


async def test_gangs_are_off_unless_asked_for(kit):
    async with scheduling(node("n", "1"), *kit.gang("g", 2)) as rig:
        assert bound(rig, "g") == 1


async def test_min_resources():
    kit = Coscheduling()
    group = kit.group("g", 2, minResources={"cpu": "6"})
    async with scheduling(node("n"), group, kit.member("g", 0), kit.member("g", 1), **kit.options()) as rig:
        assert rig.message("g-0") == "PodGroup default/g: the cluster has less cpu free than its minResources"
        await rig.put(node("m", "2"))
        assert bound(rig, "g") == 2


@pytest.mark.parametrize(("spec", "seconds"), [({}, 20), ({"scheduleTimeoutSeconds": 7}, 7)])
async def test_the_group_sets_the_timeout_or_else_the_arguments(spec, seconds):
    kit = Coscheduling()
    objects = node("n"), kit.group("g", 2, **spec), kit.member("g", 0), kit.member("g", 1)
    async with scheduling(*objects, **kit.options(HoldFirst, permitWaitingTimeSeconds=20)) as rig:
        await asyncio.sleep(seconds + 0.5)
        assert rig.message("g-1").endswith(f"within {seconds}s")


async def test_pod_group_backoff():
    kit = Coscheduling()
    async with scheduling(node("n", "1"), *kit.gang("g", 2), **kit.options(podGroupBackoffSeconds=30)) as rig:
        await rig.put(node("m"))
        await asyncio.sleep(29)
        assert bound(rig, "g") == 0
        await asyncio.sleep(2)
        assert bound(rig, "g") == 2


async def test_coscheduling_listed_at_each_point():
    kit, only = Coscheduling(), {"enabled": [{"name": "Coscheduling"}]}
    points = dict.fromkeys(("preFilter", "postFilter", "reserve", "permit", "postBind"), only)
    profile = {"plugins": {"queueSort": {**only, "disabled": [{"name": "*"}]}, **points}}
    async with scheduling(node("n"), *kit.gang("big", 5), *kit.gang("small", 2), profile=profile) as rig:
        assert (bound(rig, "big"), bound(rig, "small")) == (0, 2)


async def test_the_native_group_reports_its_condition_and_basic_groups_are_no_gangs():
    kit = GangScheduling()
    basic = [kit.group("basic", 0), kit.member("basic", 0), kit.member("basic", 1, "9")]
    async with scheduling(node("n", "2"), *basic, *kit.gang("g", 2), **kit.options()) as rig:

        def condition():
            (only,) = rig.get(kit.group("g", 2))["status"]["conditions"]
            return only["type"], only["status"], only["reason"]

        assert bound(rig, "basic") == 1
        assert condition() == ("PodGroupScheduled", "False", "Unschedulable")
        await rig.put(node("m"))
        assert condition() == ("PodGroupScheduled", "True", "Scheduled")
