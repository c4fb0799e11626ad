"""Explaining on request, beside a scheduler that has work to do."""

import asyncio
from contextlib import suppress

import pytest

from kubesched import Objection, Plugin, Status
from kubesched.service.page._explainer import MAX_CAUSES, MAX_OPEN, MAX_SECONDS, Explainer
from kubesched.service.page._shared import BusyError
from kubesched.service.page._source import Source
from kubesched.service.page._turns import TURN_SECONDS, Turns
from tests.support.builders import node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


def explainer_of(rig):
    return Explainer(source := Source(rig.engine), Turns(source))


def slow(seconds):
    """A plugin that takes so long over each decision about a big pod, once the test says so."""

    class Slow(Plugin):
        timeout, on, calls, spent = None, False, 0, 0.0

        async def pre_filter(self, state, pod, nodes):
            if Slow.on and pod.name.startswith("big"):
                Slow.calls, now = Slow.calls + 1, asyncio.get_running_loop().time
                began = now()
                try:
                    await asyncio.sleep(seconds)
                finally:
                    Slow.spent += now() - began

        def wake_on(self):
            return []

    return Slow


async def longest_wait(rig, until):
    """Create a pod every 20 ms or so. Returns the longest time that one took to be bound."""
    now, longest, number = asyncio.get_running_loop().time, 0, 0
    while not until.done():
        began, number = now(), number + 1
        rig.cluster.put(arrival := pod(f"new-{number}"))
        while not rig.node_of(f"new-{number}"):  # noqa: ASYNC110
            await asyncio.sleep(0.005)
        longest = max(longest, now() - began)
        rig.cluster.put({**rig.get(arrival), "status": {"phase": "Succeeded"}})
        await asyncio.sleep(0.015)
    return longest


async def test_it_gives_the_causes_and_fixes_of_explain_and_leaves_no_trace():
    async with scheduling(node("a"), node("b", "16", unschedulable=True), pod("big", "9")) as rig:
        decider = rig.engine.decider
        before = rig.attempts("big"), decider.start, decider.rng.getstate(), rig.engine.journal.newest_first()
        answer, expected = await explainer_of(rig).answer(rig.pod("big")), await rig.explain("big")
        await rig.settle()
        assert before == (
            rig.attempts("big"),
            decider.start,
            decider.rng.getstate(),
            rig.engine.journal.newest_first(),
        )
    assert [each["text"] for each in answer["causes"]] == [each.text for each in expected.causes]
    assert [each["changes"] for each in answer["fixes"]] == [each.changes for each in expected.fixes]
    assert ["uncordon b"] in [each["changes"] for each in answer["fixes"]]
    assert answer["complete"]


async def test_a_bound_pod_is_ranked_with_its_own_node_first():
    async with scheduling(
        node("small"), *(node(f"n{n}", "64") for n in range(5)), pod("p", "2", on="small")
    ) as rig:
        answer = await explainer_of(rig).answer(rig.pod("p"))
    assert (answer["boundTo"], answer["fits"], len(answer["ranking"])) == ("small", 6, 4)
    assert answer["ranking"][0]["node"] == "small"
    assert answer["ranking"][0]["score"] < answer["ranking"][1]["score"]


async def test_the_answer_stays_small():
    class Wordy(Plugin):
        def filter(self, state, pod, node):
            return Status.unresolvable("no")

        def explain(self, state, pod, nodes):
            return [Objection(f"{n} {'x' * 10_000}") for n in range(50)]

    async with scheduling(*(node(f"n{n}") for n in range(100)), pod("p"), plugins=[Wordy]) as rig:
        answer = await explainer_of(rig).answer(rig.pod("p"))
    assert (len(answer["causes"]), answer["causeCount"], answer["causes"][0]["count"]) == (
        MAX_CAUSES,
        50,
        100,
    )
    assert len(str(answer)) < 120_000


async def test_a_slow_explanation_gives_way_to_every_pod_and_ends():
    async with scheduling(node("a"), pod("big", "9", priority=-1), plugins=[plugin := slow(1)]) as rig:
        plugin.on, began = True, asyncio.get_running_loop().time()
        rig.engine.queue.remove(rig.pod("big").uid)  # So that only the page asks about it.
        asking = asyncio.create_task(explainer_of(rig).answer(rig.pod("big")))
        assert await longest_wait(rig, asking) <= TURN_SECONDS + 0.02
        with pytest.raises(TimeoutError):
            await asking
        assert asyncio.get_running_loop().time() - began == pytest.approx(MAX_SECONDS, abs=0.1)
        assert 0 < plugin.spent <= 0.11 * MAX_SECONDS
        await rig.settle()


async def test_a_busy_scheduler_still_explains_in_short_turns():
    async with scheduling(node("a"), pod("big", "9"), plugins=[plugin := slow(0.01)]) as rig:
        plugin.on = True
        rig.engine.queue.remove(rig.pod("big").uid)
        asking = asyncio.create_task(explainer_of(rig).answer(rig.pod("big")))
        assert await longest_wait(rig, asking) <= 0.04
        assert (await asking)["fixes"][0]["changes"] == ["lower the CPU request to 4"]


async def test_an_idle_scheduler_takes_its_time_and_says_if_the_fixes_ran_out_of_it():
    async with scheduling(node("a"), pod("big", "9"), plugins=[plugin := slow(3)]) as rig:
        plugin.on = True
        answer = await explainer_of(rig).answer(rig.pod("big"))
    assert (len(answer["causes"]), answer["fixes"], answer["complete"]) == (1, [], False)


async def test_readers_share_an_answer_and_only_a_few_pods_are_explained_at_once():
    pods = [pod(f"big-{n}", "9") for n in range(MAX_OPEN + 1)]
    async with scheduling(node("a"), *pods, plugins=[plugin := slow(0.01)]) as rig:
        plugin.on, explainer = True, explainer_of(rig)
        await explainer.answer(rig.pod("big-0"))
        calls, plugin.calls = plugin.calls, 0
        await asyncio.sleep(5)
        await asyncio.gather(*(explainer.answer(rig.pod("big-0")) for _ in range(20)))
        assert plugin.calls == calls
        await asyncio.sleep(5)
        asked = (explainer.answer(rig.pod(f"big-{n}")) for n in range(len(pods)))
        *answers, refusal = await asyncio.gather(*asked, return_exceptions=True)
    assert all(each["fixes"] for each in answers)
    assert isinstance(refusal, BusyError)


async def test_the_work_ends_when_its_reader_leaves():
    async with scheduling(node("a"), pod("big", "9"), plugins=[plugin := slow(5)]) as rig:
        plugin.on = True
        with suppress(TimeoutError):
            await asyncio.wait_for(explainer_of(rig).answer(rig.pod("big")), 1)
        await asyncio.sleep(20)
        await rig.put(pod("next"))
        assert (plugin.calls, plugin.spent, rig.node_of("next")) == (1, pytest.approx(1), "a")
