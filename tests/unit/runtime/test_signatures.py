"""Pods that look alike share answers, and no decision changes by it."""

import asyncio
import random
import zlib
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubesched import Plugin, Pod, Rejection, Status
from kubesched.config._errors import InputError
from kubesched.decision._decide import decide
from kubesched.state.cache._node_table import NodeTable
from tests.support.builders import node, pod
from tests.support.generator import FEATURES, Generator, fixtures
from tests.support.rig import in_virtual_time, scheduling, watching

OFF = {"OpportunisticBatching": False}


def whim(pod, node):
    """A number that changes with all that a signing plugin may read."""
    pods = sorted((each.name, each.terminating, *sorted(each.labels.items())) for each in node.pods)
    return zlib.crc32(repr((pod.priority, sorted(node.labels.items()), node.node.spec, pods)).encode())


class Signed(Plugin):
    def setup(self):
        self.asked = Counter()

    def sign(self, pod):
        return None if "unsigned" in pod.labels else pod.priority

    def _verdict(self, pod, node):
        self.asked["filter"] += 1
        number = zlib.crc32(self.name.encode(), whim(pod, node))
        return None if number % 7 else Status.unschedulable(f"whim {number % 1000}")

    def _points(self, pod, node):
        self.asked["score"] += 1
        assert Signed._verdict(self, pod, node) is None, "a node was scored that does not fit"
        self.asked["filter"] -= 1
        return whim(pod, node) % 101


class Plain(Signed):
    def filter(self, state, pod, node):
        return self._verdict(pod, node)

    def score(self, state, pod, node):
        return self._points(pod, node)


class Awaited(Signed):
    async def filter(self, state, pod, node):
        return self._verdict(pod, node)

    async def score(self, state, pod, node):
        return self._points(pod, node)


class Columnar(Signed):
    def filter_nodes(self, state, pod, nodes):
        for position, status in enumerate([self._verdict(pod, each) for each in nodes]):
            if status:
                yield Rejection(np.arange(len(nodes)) == position, status)

    def score_nodes(self, state, pod, nodes):
        return [self._points(pod, each) for each in nodes]


class Deferring(Columnar):
    def filter_nodes(self, state, pod, nodes):
        async def check(node):
            return self._verdict(pod, node)

        yield Rejection(np.ones(len(nodes), bool), check)


FORMS = [Plain, Awaited, Columnar]


async def decisions(features, plugins, seed, gates):
    """All that is decided about a few pods, again and again, while the cluster changes around them."""
    rng, made = random.Random(seed), []
    generator = Generator(rng, features)
    async with watching(*fixtures(), plugins=plugins, gates=gates, graceful=True) as rig:
        engine, start = rig.engine, 0
        (profile,) = engine.profiles.values()
        for step in generator.populate(rng.randint(3, 9), rng.randint(2, 10)):
            await rig.take(step)
        pods = [Pod.from_manifest(generator.pending()) for _ in range(3)]
        for turn in range(30):
            for step in generator.change() if rng.random() < 0.4 else ():
                await rig.take(step)
            each = rng.choice(pods)
            each = Pod.from_manifest(
                {**each.manifest(), "metadata": each.manifest()["metadata"] | {"uid": f"{turn}"}}
            )
            async with engine.decider.lock:
                made.append(
                    summary(
                        decision := await decide(profile, each, engine.cache, engine.decider.rng, start=start)
                    )
                )
                start += decision.examined
                if decision.plan and decision.plan.nominated_node:
                    engine.cache.nominate(each, decision.plan.nominated_node)
                elif decision.node and rng.random() < 0.6:
                    engine.cache.assume(each, decision.node)
    return made


def summary(decision):
    scores = {plugin: values.tolist() for plugin, values in decision.scores.items()}
    verdicts = [decision.verdicts[at] for at in range(len(decision.nodes))]
    victims = decision.plan and [victim.key for victim in decision.plan.victims]
    assert not decision.failure or decision.failure.rejected_by, decision.failure
    return decision.node, decision.failure, decision.feasible.tolist(), scores, verdicts, victims


def agree(features, plugins, seed):
    with pytest.MonkeyPatch.context() as patch:
        # So that small clusters are sampled.
        patch.setattr("kubesched.decision._decide._MIN_NODES_TO_FIND", 2)
        on, off = (in_virtual_time(decisions(features, plugins, seed, gates)) for gates in (None, OFF))
    return on == off


@settings(max_examples=settings().max_examples // 3)
@given(
    st.sets(st.sampled_from(FEATURES), min_size=1, max_size=3),
    st.lists(st.sampled_from([*FORMS, Deferring]), unique=True),
    st.integers(0, 1 << 32),
)
def test_decisions_are_the_same_with_and_without_signatures(features, plugins, seed):
    assert agree(features, plugins, seed)


@pytest.mark.parametrize("plugins", [[], *([form] for form in FORMS)], ids=str)
def test_that_comparison_notices_an_answer_that_is_out_of_date(monkeypatch, plugins):
    monkeypatch.setattr(NodeTable, "bump_generation", lambda self, entry: self.columns["generation"].fill(1))
    assert not all(agree(["resources"], plugins, seed) for seed in range(20))


async def questions(form, gates=None, **options):
    """How often the plugin is asked while ten pods are placed on fifty nodes, after three to warm up."""
    async with scheduling(*(node(f"n{i}") for i in range(50)), plugins=[form], gates=gates) as rig:
        (profile,) = rig.engine.profiles.values()
        for number in range(13):
            if number == 3:
                profile.plugins[form.name].asked.clear()
            await rig.put(pod(f"p{number}", **options))
            assert rig.node_of(f"p{number}")
        return profile.plugins[form.name].asked


@pytest.mark.looptime
@pytest.mark.parametrize("form", FORMS)
async def test_only_the_node_that_changed_is_judged_again(form):
    asked = await questions(form)
    assert (asked["filter"], asked["score"] <= 10) == (10, True)
    assert (await questions(form, OFF))["filter"] == 500
    assert (await questions(form, labels={"unsigned": ""}))["filter"] == 500


@pytest.mark.looptime
async def test_a_point_that_is_not_reusable_is_asked_afresh():
    class Partly(Plain):
        reusable = ("score",)

    asked = await questions(Partly)
    assert (asked["filter"], asked["score"] <= 10) == (500, True)


@pytest.mark.looptime
async def test_an_error_is_not_remembered():
    class Flaky(Plain):
        failures = 1

        def filter(self, state, pod, node):
            self.failures -= 1
            return Status.error("not yet") if self.failures >= 0 else None

        def score(self, state, pod, node):
            return 0

    async with scheduling(node("a"), pod("web"), plugins=[Flaky]) as rig:
        assert "not yet" in rig.message("web")
        await asyncio.sleep(2)
        assert rig.node_of("web") == "a"


@pytest.mark.looptime
async def test_a_signature_that_cannot_be_hashed_is_explained():
    class Listed(Plain):
        def sign(self, pod):
            return pod.labels

    async with scheduling(node("a"), pod("web"), plugins=[Listed]) as rig:
        assert 'Sign plugin "Listed": a signature must be hashable' in rig.message("web")


class Late(Plain):
    async def sign(self, pod): ...


class Misdeclared(Plain):
    reusable = "filter"


@pytest.mark.parametrize(("plugin", "words"), [(Late, "cannot be async"), (Misdeclared, "reusable must be")])
async def test_slips_are_refused_at_the_start(plugin, words):
    with pytest.raises(InputError, match=words):
        async with watching(plugins=[plugin]):
            pass
