"""Many pods that fit nowhere: equivalence classes, topics and the rate limit on retries."""

import asyncio
from itertools import pairwise

import pytest

from kubesched import Change, Node, Plugin, Status, Topics, WakeOn
from kubesched.state.queue import _hint_runner
from kubesched.state.queue._pending import Pool
from tests.support.builders import REQUIRED, ZONE, node, pod, term
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime
TAINTED = node("control", taints=[{"key": "control", "effect": "NoSchedule"}])


def replicas(count, name="web", cpu="3", **options):
    return [pod(f"{name}-{number}", cpu, **options) for number in range(count)]


def placed(rig, pods):
    return [name for each in pods if rig.node_of(name := each["metadata"]["name"])]


def attempts(rig):
    return sum(pending.attempts for pending in rig.engine.queue)


async def test_an_equivalence_class_is_tried_in_order_until_one_fails():
    pods = replicas(20)
    async with scheduling(TAINTED, *pods) as rig:
        assert all("untolerated taint" in rig.message(f"web-{number}") for number in range(20))
        await rig.put(node("a", cpu="9"))
        assert (placed(rig, pods), attempts(rig)) == (["web-0", "web-1", "web-2"], 17 + 1)
        assert rig.engine.queue.rejections()["default-scheduler", "TaintToleration"] == 17


async def test_without_the_gate_each_pod_is_tried():
    async with scheduling(TAINTED, *replicas(20), gates={"OpportunisticBatching": False}) as rig:
        await rig.put(node("a", cpu="9"))
        assert attempts(rig) == 2 * 17


async def test_a_deleted_representative_is_replaced():
    pods = replicas(3)
    async with scheduling(TAINTED, *pods) as rig:
        await rig.remove(pods[0])
        await rig.put(node("a", cpu="9"))
        assert placed(rig, pods[1:]) == ["web-1", "web-2"]


async def test_represented_pods_are_tried_after_five_minutes():
    async with scheduling(TAINTED, *replicas(3)) as rig:
        await asyncio.sleep(301)
        assert [pending.attempts for pending in rig.engine.queue] == [2, 2, 2]


async def test_a_whole_equivalence_class_preempts():
    pods = replicas(3, priority=9, nodeSelector={"pool": "x"})
    nodes, old = [node(name) for name in "abc"], [pod(f"on-{name}", "3", on=name) for name in "abc"]
    async with scheduling(*nodes, *old, *pods) as rig:
        await rig.put(*(node(name, labels={"pool": "x"}) for name in "abc"))
        assert len(placed(rig, pods)) == 3


@pytest.mark.parametrize(
    "differs",
    [
        {"cpu": "1"},
        {"priority": 9},
        {"tolerations": [{"operator": "Exists"}], "nodeSelector": {"spare": "yes"}},
    ],
    ids=str,
)
async def test_a_pod_that_differs_is_no_follower(differs):
    other = pod("other", **{"cpu": "3", "nodeSelector": {"pool": "x"}, **differs})
    nodes = node("a"), node("b", taints=[{"key": "k", "effect": "NoSchedule"}])
    async with scheduling(
        *nodes, pod("old", "2", on="a"), *replicas(2, nodeSelector={"pool": "x"}), other
    ) as rig:
        await rig.patch(nodes[0], {"metadata": {"labels": {"pool": "x"}}})
        await rig.patch(nodes[1], {"metadata": {"labels": {"spare": "yes"}}})
        assert rig.node_of("other")


class ByName(Plugin):
    def filter(self, state, pod, node):
        return None if node.name == pod.name else Status.unresolvable("not its node")


async def test_a_plugin_that_does_not_sign_keeps_pods_apart():
    async with scheduling(node("a"), *replicas(3), plugins=[ByName]) as rig:
        await rig.put(node("web-2"))
        assert rig.node_of("web-2") == "web-2"


class Asked(Plugin):
    async def pre_enqueue(self, pod):
        return None


class Closing(Plugin):
    """Shut for as long as there are two nodes."""

    def pre_enqueue(self, pod):
        return Status.unschedulable("shut") if len(self.handle.nodes) == 2 else None


@pytest.mark.parametrize("gate", [Asked, Closing])
async def test_a_large_equivalence_class_can_be_gated_at_once(gate):
    pods = replicas(400)
    async with scheduling(TAINTED, *pods, plugins=[gate]) as rig:
        await rig.put(node("a"))
        await rig.put(node("b"))
        assert len(placed(rig, pods)) == 2


def filed(of_pod, touched):
    class Filed(ByName):
        asked = []

        def wake_on(self):
            return [WakeOn(Node, Change.ADD, self._hint, Topics(of_pod, touched))]

        def _hint(self, pod, old, new):
            self.asked.append(pod.name)
            return pod.name == new.name

    return Filed


@pytest.mark.parametrize(
    ("plugin", "asked"),
    [
        (filed(lambda pod: [pod.name], lambda topics, old, new: [new.name]), 1),
        (filed(lambda pod: [[]], lambda topics, old, new: []), 3),
        (filed(lambda pod: [pod.name], lambda topics, old, new: 1 / 0), 3),
    ],
    ids=["sound", "unhashable", "raising"],
)
async def test_topics_narrow_whom_a_hint_is_asked_about_unless_they_break(plugin, asked):
    async with scheduling(node("a"), *replicas(3), plugins=[plugin]) as rig:
        await rig.put(node("web-2"))
        assert (rig.node_of("web-2"), len(plugin.asked)) == ("web-2", asked)


@pytest.mark.parametrize(("cpu", "priority", "helped"), [("2", 0, True), ("2001m", 5, False), ("4", 6, True)])
async def test_a_pod_s_exit_wakes_only_those_that_could_have_the_room(cpu, priority, helped):
    stays, goes = pod("stays", "2", on="a", priority=5), pod("goes", "2", on="a", priority=9)
    async with scheduling(node("a"), stays, goes, pod("web", cpu, priority=priority)) as rig:
        await rig.remove(goes)
        assert rig.node_of("web") if helped else rig.attempts("web") == 1


@pytest.mark.parametrize(
    "rule",
    [
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(ZONE, app="db")]}}},
        {
            "topologySpreadConstraints": [
                term(ZONE, app="db") | {"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
            ]
        },
    ],
    ids=["anti-affinity", "spread"],
)
async def test_a_pod_hears_when_what_kept_it_from_preempting_is_gone(rule):
    """Every node's first objection is room, and the pod that goes frees none of use."""
    nodes = [
        node(name, cpu=cpu, labels={ZONE: name[0]}) for name, cpu in (("a1", "4"), ("a2", "1"), ("b1", "1"))
    ]
    rival = pod("rival", on="a2", priority=9, labels={"app": "db"})
    waiting = pod("db", "3", priority=5, labels={"app": "db"}, **rule)
    async with scheduling(*nodes, pod("low", "3", on="a1"), rival, waiting) as rig:
        assert not rig.node_of("db")
        await rig.remove(rival)
        assert rig.node_of("db") == "a1"


async def test_a_preemptor_looks_elsewhere_once_its_node_and_its_victim_are_gone():
    nodes = {name: node(name) for name in "ab"}
    low = {name: pod(f"on-{name}", "3", on=name) for name in nodes}
    async with scheduling(*nodes.values(), *low.values(), pod("web", "3", priority=9), graceful=True) as rig:
        first = rig.pod("web").status.nominated_node_name
        await rig.remove(nodes.pop(first))
        await rig.remove(low[first])
        assert [rig.pod("web").status.nominated_node_name] == [*nodes]


def hopeless(count, **options):
    return [pod(f"stuck-{i}", nodeSelector={"pool": f"p{i}"}, **options) for i in range(count)]


async def retries_while_busy(stuck, newcomer, seconds=2):
    """How often the waiting pods are tried again while new pods keep arriving, and how often after."""
    async with scheduling(TAINTED, node("a"), *stuck) as rig:
        await asyncio.sleep(20)
        await rig.put(pod("first"))
        await rig.put(newcomer)
        for number in range(2 * seconds):
            await rig.put(pod(f"new-{number}"))
            assert rig.node_of(f"new-{number}")
            await asyncio.sleep(0.49)
        busy = attempts(rig) - len(stuck), len(placed(rig, stuck))
        await asyncio.sleep(1)
        return busy, attempts(rig) - len(stuck)


async def test_retries_that_miss_are_rationed_only_while_other_pods_arrive():
    (busy, _), after = await retries_while_busy(hopeless(300), node("b"))
    assert (50 + 2 * 25 <= busy <= 50 + 2 * 25 + 2, after) == (True, 300)


async def test_retries_of_higher_priority_are_not_rationed():
    (busy, _), _ = await retries_while_busy(hopeless(200, priority=1), node("b"))
    assert busy == 200


async def test_retries_that_hit_are_not_rationed():
    stuck = [pod(f"stuck-{i}", f"{i + 1}m", nodeSelector={"pool": "x"}) for i in range(200)]
    (_, bound), _ = await retries_while_busy(
        stuck, node("b", cpu="99", allocatable={"pods": "999"}, labels={"pool": "x"})
    )
    assert bound == 200


async def test_a_crowd_is_woken_over_several_turns_and_keeps_its_order():
    sizes = [pod(f"web-{i}", f"{2000 - i}m", priority=-(i % 2)) for i in range(200)]
    async with scheduling(TAINTED, *sizes) as rig:
        await asyncio.sleep(20)
        queue, asleep = rig.engine.queue, []
        rig.cluster.put(node("a", cpu="6"))
        for _ in range(20):
            await asyncio.sleep(0)
            asleep.append(queue.size(Pool.UNSCHEDULABLE))
        await rig.settle()
        assert max(before - after for before, after in pairwise(asleep)) in range(1, 65)
        assert placed(rig, sizes) == ["web-0", "web-2", "web-4"]


@pytest.mark.parametrize("backlog", [4096, 5], ids=["asked", "overflowing"])
async def test_hints_for_many_new_nodes_run_in_slices_and_miss_nobody(monkeypatch, backlog):
    plugin = filed(lambda pod: [None], lambda topics, old, new: topics)
    monkeypatch.setattr(_hint_runner, "perf_counter", lambda: len(plugin.asked))  # Each hint takes a second.
    monkeypatch.setattr(_hint_runner, "_MAX_BACKLOG", backlog)
    pods = replicas(100)
    async with scheduling(node("a"), *pods, plugins=[plugin]) as rig:
        monkeypatch.setattr(rig.engine.queue._hints, "_seconds", 50)
        rig.engine.queue.flush()
        for number in range(70, 100):
            rig.cluster.put(node(f"web-{number}"))
        asked = [0]
        for _ in range(300):
            await asyncio.sleep(0)
            asked.append(len(plugin.asked))
        await asyncio.sleep(5)
        assert 0 < max(after - before for before, after in pairwise(asked)) <= 2 * 51
        assert placed(rig, pods) == [f"web-{number}" for number in range(70, 100)]
