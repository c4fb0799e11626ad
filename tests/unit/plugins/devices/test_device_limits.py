"""DynamicResources: no claim, class or slice keeps the scheduler from other pods."""

import asyncio
import random
import sys

import pytest

from kubesched.objects import Node, NodeSelector, NodeSelectorTerm, Requirement
from kubesched_plugins._dynamic_resources import hints, work
from kubesched_plugins._dynamic_resources.cel import interpreter, process
from kubesched_plugins._dynamic_resources.cel.analysis import analyze
from kubesched_plugins._dynamic_resources.devices.node_matcher import NodeMatcher
from kubesched_plugins._dynamic_resources.work import BoundedCache, SelectorStep, TimeBudget
from tests.support.builders import enabling, node, pod
from tests.support.devices import OWN, claim, consumer, device, device_class, request, resource_slice
from tests.support.rig import explained, scheduling

pytestmark = pytest.mark.looptime

FIFTY = list(range(50))
# The API server accepts it. One evaluation takes minutes.
ENDLESS = rf'{FIFTY}.all(a, {FIFTY}.all(b, !"a".matches("\\pL{{100}}")))'
TIMED_OUT = "timed out trying to allocate devices"


def host(name):
    return node(name), resource_slice(name, [device("gpu", serial=name)])


def limited(timeout):
    return enabling(DynamicResources={"filterTimeout": timeout})


def asking(name, *expressions, **fields):
    return claim(name, request("r", *expressions, **fields)), consumer(name)


@pytest.fixture
def subprocesses(monkeypatch):
    started, real = [], process.subprocess.Popen

    def start(*args, **options):
        started.append(real(*args, **options))
        return started[-1]

    monkeypatch.setattr(process.subprocess, "Popen", start)
    return started


async def test_an_endless_evaluation_is_killed_and_other_selectors_still_work(subprocesses):
    costly = device_class("costly", ENDLESS)
    async with scheduling(*host("n1"), device_class(), costly, profile=limited("300ms")) as rig:
        await rig.put(*asking("bad", of="costly"), pod("plain"))
        assert TIMED_OUT in rig.message("bad")
        assert rig.node_of("plain")
        assert [each.poll() is None for each in subprocesses] == [False]
        await rig.put(*asking("good", f"{OWN}.exists(name, name == 'serial')"))
        assert rig.node_of("good")
    assert [each.poll() is None for each in subprocesses] == [False, False]


async def test_without_a_timeout_one_evaluation_is_still_limited_and_explained(monkeypatch):
    monkeypatch.setattr(process, "CPU_SECONDS", 0.05)
    result = await explained(*host("n1"), device_class(), *asking("p", ENDLESS), profile=limited("0s"))
    assert TIMED_OUT in result.message
    assert f"claim p has a selector too costly to evaluate: {ENDLESS[:80]}..." in repr(result)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is limited on Linux only")
async def test_a_selector_cannot_take_all_memory():
    grow = f".replace('a', '{'a' * 1000}')"
    result = await explained(*host("n1"), device_class(), *asking("p", f"'a'{grow * 3}.size() > 0"))
    assert result.node is None
    assert "too costly to evaluate" in repr(result)


async def test_a_subprocess_that_cannot_start_is_a_clear_error(monkeypatch):
    monkeypatch.setattr(sys, "executable", "/nonexistent")
    result = await explained(*host("n1"), device_class(), *asking("p", "[1].all(a, true)"))
    assert "cannot start a subprocess to evaluate CEL selectors" in result.message


@pytest.mark.parametrize(
    ("expression", "quick"),
    [
        (f'{OWN}.model in ["a100"] && device.capacity["d"].memory.compareTo(quantity("1Gi")) >= 0', True),
        (f"cel.bind(it, {OWN}, it.model.matches('^a[0-9]+$'))", True),
        ("cel.bind(a, 'a', cel.bind(b, a + a, b + b == ''))", False),
        ("[device.?driver].indexOf(device.?driver) == 0", False),
        ("[1].all (a, true)", False),
        ("[1].all // has\n(a, true)", False),
        ("'a'.matches('a{1000}')", False),
        (r"'a'.matches('\\pL')", False),
        ("'a'.matches('a' + device.driver)", False),
        ("'a'.replace('a', 'aa') == ''", False),
        (" || ".join(["false"] * 200), False),
    ],
)
async def test_only_what_is_sure_to_be_quick_runs_on_the_event_loop(expression, quick):
    assert analyze(expression).quick is quick


class Clock:
    """Stands in for `time`, so that each step of work takes a millisecond."""

    steps = 0

    def monotonic(self):
        return self.steps / 1000

    def work(self, steps, selector=None):
        for _ in range(steps):
            self.steps += 1
            yield selector and SelectorStep(selector)

    async def attempt(self, timeouts, claims, selector=None):
        """The seconds taken on 5,000 nodes, each of which is easy by itself."""
        budget, began = TimeBudget(10, claims, timeouts), self.monotonic()
        for _ in range(5000):
            try:
                await budget.run(self.work(8, selector))
            except TimeoutError:
                assert budget.expired
        return self.monotonic() - began


@pytest.fixture
def clock(monkeypatch):
    monkeypatch.setattr(work, "time", clock := Clock())
    return clock


async def test_the_limit_covers_all_nodes_and_retries_get_a_small_share(clock):
    timeouts = BoundedCache(10)
    assert 10 < await clock.attempt(timeouts, b"bad") < 11.1
    assert await clock.attempt(timeouts, b"bad") < 0.05
    await asyncio.sleep(30)
    assert 1 < await clock.attempt(timeouts, b"bad") < 1.1
    assert await clock.attempt(timeouts, b"other") > 10
    await asyncio.sleep(300)
    assert await clock.attempt(timeouts, b"bad") > 10


async def test_a_costly_class_gets_the_full_limit_once_for_all_its_claims(clock):
    timeouts = BoundedCache(10)
    assert await clock.attempt(timeouts, b"one", b"costly") > 10
    assert await clock.attempt(timeouts, b"two", b"costly") < 0.05
    assert await clock.attempt(timeouts, b"two", b"shared") < 0.05
    assert await clock.attempt(timeouts, b"three", b"shared") > 10


async def test_a_hint_does_not_wait_for_the_subprocess(subprocesses):
    async with scheduling(node("n1"), device_class(), *asking("p", ENDLESS)) as rig:
        await rig.put(resource_slice("elsewhere", [device("gpu")]))
        await asyncio.sleep(11)
        assert rig.attempts("p") == 2
    assert not subprocesses


async def test_hints_stop_evaluating_once_they_have_had_their_turn(monkeypatch):
    clock, real = Clock(), interpreter.Interpreter.evaluate
    clock.thread_time = clock.monotonic

    def evaluate(*args):
        clock.steps += 10
        return real(*args)

    waiting = [each for number in range(40) for each in asking(f"p{number}", f"{number} < 0")]
    async with scheduling(node("n1"), device_class(), *waiting) as rig:
        monkeypatch.setattr(hints, "time", clock)
        monkeypatch.setattr(interpreter.Interpreter, "evaluate", evaluate)
        await rig.put(resource_slice("elsewhere", [device("gpu")]))
        assert 40 < clock.steps < 100


async def test_a_cache_counts_the_size_of_its_entries():
    cache = BoundedCache(100)
    for number in range(50):
        cache.put(number, None, size=30)
        assert 1 <= len(cache) <= 3


async def test_merged_requirements_match_the_same_nodes():
    rng, matcher, matched = random.Random(1), NodeMatcher(), 0
    values, operators = ["1", "2", "3", "x"], ["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]

    def requirements(keys, most):
        return tuple(
            Requirement(
                rng.choice(keys), rng.choice(operators), (*rng.sample(values, rng.choice([1, 1, 3])),)
            )
            for _ in range(rng.randint(0, most))
        )

    for _ in range(3000):
        terms = [NodeSelectorTerm(requirements("ab", 4), requirements(["metadata.name"], 1)) for _ in "12"]
        labels = {key: rng.choice(values) for key in "abc" if rng.random() < 0.8}
        selector, it = NodeSelector(tuple(terms)), Node.from_manifest(node(rng.choice(values), labels=labels))
        assert matcher.matches(selector, it) == selector.matches(it), (selector, labels)
        matched += selector.matches(it)
    assert 300 < matched < 2700
