"""The hooks and Handle methods that the batch plugins are built on, with sound plugins and faulty ones."""

import asyncio

import pytest

from kubesched import Plugin, QueueInfo, Status
from kubesched.explanation._queues import describe_queues
from kubesched.runtime._hook import AttemptError
from tests.support.batch import batch, evicted
from tests.support.builders import node, pod
from tests.support.gangs import Gangs, join
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime


def plugin(**members):
    return type("Mine", (Plugin,), {"pre_filter": lambda *_: None, **members})


def broken(*_):
    raise ValueError("broken")


def broken_half_way(*_):
    return map(broken, [1])


def by_prefix(self, pod):
    return pod.name[0]


def bound(rig):
    return sorted(each.name for each in rig.engine.cache.pods())


TWO_TEAMS = node("n"), *(pod(f"{team}{index}") for team in "ab" for index in range(4))


async def test_next_queue_gets_each_queues_first_pod_whenever_one_is_taken():
    offered = []

    def in_turn(self, heads):
        offered.append({name: each.pod.name for name, each in heads.items()})
        return min(heads, key=lambda name: heads[name].pod.name[1])

    async with scheduling(*TWO_TEAMS, plugins=[plugin(queue_of=by_prefix, next_queue=in_turn)]) as rig:
        assert bound(rig) == ["a0", "a1", "b0", "b1"]
        assert offered[:2] == [{"a": "a0", "b": "b0"}, {"a": "a1", "b": "b0"}]


@pytest.mark.parametrize(
    ("queue_of", "next_queue"),
    [
        (broken, lambda self, heads: next(iter(heads))),
        (by_prefix, broken),
        (by_prefix, lambda self, heads: "unknown"),
        (by_prefix, lambda self, heads: ["a"]),
    ],
)
async def test_with_a_faulty_choice_of_queue_pods_go_in_sort_order(queue_of, next_queue, caplog):
    async with scheduling(*TWO_TEAMS, plugins=[plugin(queue_of=queue_of, next_queue=next_queue)]) as rig:
        assert bound(rig) == ["a0", "a1", "a2", "a3"]
        assert "of plugin Mine raised an exception" in caplog.text


@pytest.mark.parametrize(
    ("explain_pod", "notes"),
    [
        (lambda self, pod: (f"{each} {pod.name}" for each in ("one", "two")), ["one p", "two p"]),
        (lambda self, pod: "a sentence", ["a sentence"]),
        (lambda self, pod: None, []),
        (broken, []),
        (broken_half_way, []),
    ],
)
async def test_explain_pod_adds_notes_and_cannot_spoil_the_answer(explain_pod, notes):
    async with watching(node("n"), pod("p"), plugins=[plugin(explain_pod=explain_pod)]) as rig:
        answer = await rig.explain("p")
        assert (answer.node, answer.notes) == ("n", notes)


async def test_describe_queues_gives_the_plugins_queues_or_none():
    async with watching(plugins=[plugin(describe_queues=lambda self: [QueueInfo(name="a")])]) as rig:
        assert await describe_queues(rig.engine.decider) == [QueueInfo(name="a")]
    async with watching() as rig:
        assert await describe_queues(rig.engine.decider) is None


@pytest.mark.parametrize("hook", [broken, broken_half_way, lambda self: ["a"], lambda self: None])
async def test_a_faulty_describe_queues_is_named(hook):
    async with watching(plugins=[plugin(describe_queues=hook)]) as rig:
        with pytest.raises(AttemptError, match="Mine"):
            await describe_queues(rig.engine.decider)


async def test_pre_filter_unit_is_called_once_for_a_gang_and_a_fault_there_keeps_no_pod_out(caplog):
    units = []

    def note(self, unit):
        units.append(([each.name for each in unit.pods], unit.needed))
        broken()

    pods = *join("g", [pod("g0"), pod("g1")]), pod("lone")
    async with scheduling(node("n"), *pods, plugins=[Gangs, plugin(pre_filter_unit=note)]) as rig:
        assert units == [(["g0", "g1"], 2), (["lone"], 1)]
        assert bound(rig) == ["g0", "g1", "lone"]
        assert "of plugin Mine raised an exception" in caplog.text


@pytest.mark.parametrize("preemption", [scheduling, batch])
@pytest.mark.parametrize(
    ("as_victim", "victims"),
    [
        (lambda self, victim, preemptor: None, ["low"]),
        (lambda self, victim, preemptor: Status.unschedulable("are dear"), []),
        (lambda self, victim, preemptor: [*self.handle.node("m").pods] * 2, ["low", "partner"]),
        (lambda self, victim, preemptor: [preemptor], ["low"]),
        (lambda self, victim, preemptor: ["partner"], []),
        (lambda self, victim, preemptor: False, []),
        (broken, []),
    ],
)
async def test_as_victim_vetoes_and_groups_and_nobody_goes_if_it_is_faulty(preemption, as_victim, victims):
    running = node("n"), node("m", "1"), pod("low", "4", on="n"), pod("partner", on="m")
    async with preemption(*running, pod("p", "4", priority=9), plugins=[plugin(as_victim=as_victim)]) as rig:
        assert evicted(rig) == victims


async def test_wake_retries_only_the_pods_that_the_plugin_rejected():
    closed = {"kept"}
    mine = plugin(
        pre_filter=lambda self, state, pod, nodes: Status.unresolvable("no") if pod.name in closed else None,
        wake_on=lambda self: [],
    )()
    async with scheduling(node("n"), pod("kept"), pod("large", "9"), plugins=[mine]) as rig:
        closed.clear()
        mine.handle.wake("Unknown")
        await asyncio.sleep(20)
        assert bound(rig) == []
        mine.handle.wake("Mine")
        await rig.settle()
        assert (bound(rig), rig.attempts("large")) == (["kept"], 1)


async def test_between_cycles_holds_decisions_and_changes_back_until_it_ends_even_by_an_error():
    mine = plugin()()
    async with scheduling(node("n"), plugins=[mine]) as rig:
        with pytest.raises(ValueError, match="broken"):  # noqa: PT012
            async with mine.handle.between_cycles():
                rig.cluster.put(node("m"))
                rig.cluster.put(pod("p"))
                await asyncio.sleep(5)
                assert (len(mine.handle.nodes), rig.node_of("p")) == (1, None)
                broken()
        await rig.settle()
        assert (len(mine.handle.nodes), bound(rig)) == (2, ["p"])


async def test_between_cycles_is_refused_within_a_cycle_where_it_would_wait_for_ever():
    async def pre_filter(self, state, pod, nodes):
        async with self.handle.between_cycles():
            pass

    async with scheduling(node("n"), pod("p"), plugins=[plugin(pre_filter=pre_filter)]) as rig:
        assert "cannot be used in a hook of the scheduling cycle" in rig.message("p")
