"""A plugin that raises what it should not, or will not be cancelled, costs one attempt."""

import asyncio
from contextlib import suppress

import pytest

from kubesched import Node, Plugin, Status, Topics, WakeOn
from kubesched.testing import Harness, explain, schedule
from tests.support.builders import enabling, node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime
POINTS = ["gang", "pre_filter", "filter", "pre_score", "score", "reserve", "permit", "pre_bind", "bind"]
FAULTS = [asyncio.CancelledError, SystemExit]


def striking(point, fault, **members):
    """A plugin that runs `fault` at the point, during the first attempt at the pod called `struck`."""
    pending = ["struck"]
    result = {"score": 0, "bind": Status.skip(), "sign": ()}.get(point)

    def due(arguments):
        name = arguments[0 if point in ("gang", "pre_enqueue", "sign") else 1].name
        return name in pending and pending.pop()

    def plain(self, *arguments):
        if due(arguments):
            fault()
        return result

    async def awaited(self, *arguments):
        if due(arguments):
            await fault()
        return result

    method = awaited if asyncio.iscoroutinefunction(fault) else plain
    others = {"filter": lambda *_: None} if point == "sign" else {}
    plugin, profile = type("Faulty", (Plugin,), {point: method, **others, **members}), enabling("Faulty")
    if point == "bind":
        profile["plugins"]["bind"] = {"enabled": [{"name": "Faulty"}]}
    return scheduling(node("a"), node("b"), pod("struck"), pod("other"), plugins=[plugin], profile=profile)


def raising(error):
    def fault(*_):
        raise error

    return fault


@pytest.mark.parametrize("error", FAULTS)
@pytest.mark.parametrize("point", [*POINTS, "pre_enqueue", "sign"])
async def test_a_plain_method_raises_what_is_no_exception(point, error):
    async with striking(point, raising(error)) as rig:
        await asyncio.sleep(2)
        assert rig.node_of("other")
        assert rig.node_of("struck")


@pytest.mark.parametrize("error", FAULTS)
@pytest.mark.parametrize("where", ["hint", "of_pod", "touched", "observer", "index"])
async def test_a_callback_raises_what_is_no_exception(where, error):
    sound = {"hint": lambda *_: True, "of_pod": lambda _: [1], "touched": lambda *_: [1]}
    given = {**sound, "observer": lambda *_: None, "index": lambda _: [], where: raising(error)}

    class Faulty(Plugin):
        watches = (Node,)

        def setup(self):
            self.handle.observe(Node, given["observer"])

        def filter(self, state, pod, node):
            self.handle.store(Node).lookup(given["index"], 1)
            return None if node.name == "b" else Status.unresolvable("no")

        def wake_on(self):
            return [WakeOn(Node, hint=given["hint"], topics=Topics(given["of_pod"], given["touched"]))]

    async with scheduling(node("a"), pod("p"), plugins=[Faulty]) as rig:
        await rig.put(node("b"))
        assert rig.node_of("p") == "b"


async def stubborn():
    for _ in range(20):
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(1)


async def stubborn_in_a_task():
    await asyncio.create_task(stubborn())


async def stubborn_under_its_own_timeout():
    async with asyncio.timeout(6):
        await stubborn()


async def answering_late():
    with suppress(asyncio.CancelledError):
        await asyncio.sleep(100)


async def cancelling_its_task():
    asyncio.current_task().cancel()
    await asyncio.sleep(1)


@pytest.mark.parametrize(
    "fault",
    [stubborn, stubborn_in_a_task, stubborn_under_its_own_timeout, answering_late, cancelling_its_task],
)
@pytest.mark.parametrize("point", POINTS)
async def test_a_call_past_its_timeout_costs_one_attempt(point, fault):
    async with striking(point, fault, timeout=2) as rig:
        await asyncio.sleep(6)
        assert rig.node_of("other")
        assert rig.node_of("struck")
        (failed,) = rig.events("FailedScheduling")
        assert ("CancelledError" if fault is cancelling_its_task else "timeout of 2s") in failed["note"]
        await asyncio.sleep(20)
        await rig.put(pod("later"))
        assert rig.node_of("later")


async def test_a_cancelled_call_may_clean_up_and_an_abandoned_one_runs_no_more():
    steps = []

    async def fault():
        try:
            await asyncio.sleep(100)
        finally:
            for step in range(5):
                await asyncio.sleep(0.4)
                steps.append(step)

    async with striking("reserve", fault, timeout=2):
        await asyncio.sleep(10)
        assert steps == [0, 1]


WRITES = {
    "metadata.labels of Node n": lambda pod, node: node.labels.update(seen="yes"),
    "metadata.annotations of Node n": lambda pod, node: node.node.annotations.update(seen="yes"),
    "metadata.labels of Pod default/p": lambda pod, node: pod.labels.update(seen="yes"),
    "spec.node_selector of Pod default/p": lambda pod, node: pod.spec.node_selector.update(seen="yes"),
    "requested of node n": lambda pod, node: node.requested.update(cpu=1),
}


@pytest.mark.parametrize("what", WRITES)
@pytest.mark.parametrize("run", [schedule, explain])
def test_a_plugin_that_writes_to_the_cache_fails_its_test(run, what):
    plugin = type("Mine", (Plugin,), {"filter": lambda self, state, *rest: WRITES[what](*rest)})
    with pytest.raises(AssertionError, match=f"a plugin changed .*{what}"):
        run(node("n"), pod("p"), plugins=[plugin])


async def test_allowing_errors_does_not_allow_writes():
    plugin = type("Mine", (Plugin,), {"filter": lambda self, state, pod, node: node.labels.clear()})
    async with Harness(node("n"), plugins=[plugin], allow_errors=True) as cluster:
        with pytest.raises(AssertionError, match="a plugin changed"):
            await cluster.apply(pod("p"))
