"""The harness's clock, on an ordinary event loop."""

import asyncio

import pytest
import uvloop

from kubesched import Plugin, Status
from kubesched.testing import Harness, node, pod, schedule


def preemption(**victim):
    return node("n", "1"), pod("victim", on="n", **victim), pod("urgent", priority=10)


async def test_by_default_a_victim_is_gone_at_once():
    async with Harness(*preemption()) as harness:
        assert (harness.node_of("urgent"), harness.nominated_node("urgent"), harness.terminating()) == (
            "n",
            None,
            [],
        )


@pytest.mark.parametrize(("spec", "seconds"), [({}, 30), ({"terminationGracePeriodSeconds": 3600}, 3600)])
async def test_a_victim_stays_for_its_grace_period(spec, seconds):
    async with Harness(*preemption(**spec), grace_periods=True) as harness:
        await harness.advance(seconds - 10)
        assert (harness.node_of("urgent"), harness.nominated_node("urgent")) == (None, "n")
        assert harness.terminating() == ["victim"]
        await harness.advance(10)
        assert (harness.node_of("urgent"), harness.terminating()) == ("n", [])


async def test_a_victim_without_a_grace_period_leaves_at_once():
    async with Harness(*preemption(terminationGracePeriodSeconds=0), grace_periods=True) as harness:
        assert harness.node_of("urgent") == "n"


async def test_a_victim_can_be_removed_early_and_its_namesake_stays():
    async with Harness(*preemption(), grace_periods=True) as harness:
        await harness.delete(pod("victim"))
        assert harness.node_of("urgent") == "n"
        await harness.apply(pod("victim", None))
        await harness.advance(60)
        assert harness.node_of("victim") == "n"


async def test_timeouts_and_retries_happen_on_the_way():
    asked = []

    class WaitsTwice(Plugin):
        def permit(self, state, pod, node_name):
            asked.append(self.handle.now())
            return Status.wait(600) if len(asked) < 3 else None

    async with Harness(node("n"), pod("p"), plugins=[WaitsTwice]) as harness:
        start = harness.now()
        await harness.advance(86_400)
        assert (harness.node_of("p"), len(asked)) == ("n", 3)
        assert 1200 <= (asked[2] - start).total_seconds() + 5 < 2000
        assert 86_400 <= (harness.now() - start).total_seconds() < 86_460
        with pytest.raises(ValueError, match="only move forward"):
            await harness.advance(-1)


def test_under_uvloop_all_but_the_clock_works():
    async def run():
        async with Harness(node("n"), pod("p")) as harness:
            assert harness.node_of("p") == "n"
            await harness.advance(1)

    with (
        asyncio.Runner(loop_factory=uvloop.new_event_loop) as runner,
        pytest.raises(RuntimeError, match="uvloop"),
    ):
        runner.run(run())


def test_the_version_is_an_argument():
    objects = node("n"), pod("p", hostNetwork=True, hostUsers=False)
    assert [schedule(*objects, emulated_version=each)["p"] for each in (None, "1.35", "1.36")] == [
        "n",
        "n",
        None,
    ]
