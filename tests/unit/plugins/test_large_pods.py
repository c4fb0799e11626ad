"""Plugins take other code paths for a very large pod, which must give the same results."""

import asyncio
import itertools
import random

import pytest

from kubesched.objects import _term_set
from kubesched.testing import Harness, explain
from kubesched_plugins import _image_locality, _taint_toleration
from kubesched_plugins._node_resources import fit
from kubesched_plugins._shared import pacing
from tests.benchmarks.large_objects import free_volume_node_affinity
from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, manifest, node, pod, term
from tests.support.long_lists import labels, pod_terms

SEEDS = range(4)


def decided(*objects):
    answer = explain(*objects)
    return answer.message, answer.nodes, answer.victims


@pytest.mark.parametrize("seed", SEEDS)
def test_many_resources_give_the_same_reasons_and_victims(seed, monkeypatch):
    rng, names = random.Random(seed), [f"example.com/r{i}" for i in range(12)]
    offered = ["2"] * 12 + ["0", "1"]
    nodes = [node(f"n{i}", allocatable={name: rng.choice(offered) for name in names}) for i in range(12)]
    running = [
        pod(f"p{i}", on=f"n{i % 12}", requests={rng.choice(names): "1"}, priority=i) for i in range(24)
    ]
    wanted = dict.fromkeys(names + ["example.com/nowhere"] * (seed == 0), "2")
    objects = *nodes, *running, pod("large", requests=wanted, priority=100)
    combined = decided(*objects)
    monkeypatch.setattr(fit, "MANY_RESOURCES", 100)
    assert combined == decided(*objects)
    assert "Insufficient example.com/r" in combined[0]


def test_many_images_and_tolerations_give_the_same_scores(monkeypatch):
    rng, nodes = random.Random(0), []
    for number in range(12):
        effects = ["NoSchedule", *["PreferNoSchedule"] * 5]
        taints = [{"key": f"k{key}", "effect": rng.choice(effects)} for key in rng.sample(range(140), 4)]
        nodes.append(node(f"n{number}", taints=taints))
        images = [
            {"names": [f"i{i}:latest"], "sizeBytes": rng.randrange(5) << 30} for i in rng.sample(range(25), 9)
        ]
        nodes[-1]["status"]["images"] = images
    containers = [{"name": f"c{i}", "image": f"i{i % 20}"} for i in range(30)]
    large = pod("large", containers=containers, tolerations=[{"key": f"k{i}"} for i in range(70)])
    by_node = decided(*nodes, large)
    monkeypatch.setattr(_image_locality, "_MAX_COLUMNS", 100)
    monkeypatch.setattr(_taint_toleration, "_MAX_KEPT_TOLERATIONS", 100)
    assert by_node == decided(*nodes, large)
    assert len({each.scores["ImageLocality"] for each in by_node[1].values() if each.feasible}) > 2


@pytest.mark.parametrize("seed", SEEDS)
def test_many_affinity_terms_give_the_same_decision_as_single_ones(seed, monkeypatch):
    rng = random.Random(seed)
    # Aliases of one topology key, so that the same terms can be written with one term for each key.
    aliases = [f"host-{i}" for i in range(40)]
    nodes = [node(f"n{i}", labels=dict.fromkeys(aliases, str(i))) for i in range(6)]
    scopes = [
        manifest("v1", "Namespace", name, metadata={"labels": labels(rng)}) for name in ("default", "b")
    ]
    running = [
        pod(
            f"p{i}",
            "100m",
            on=f"n{i % 6}",
            labels=labels(rng),
            namespace=rng.choice(["default", "b"]),
            priority=i,
        )
        for i in range(36)
    ]
    terms = pod_terms(rng, 40, keys=[HOST], size=3)
    merged = decided(
        *nodes, *scopes, *running, pod("large", priority=99, affinity={"podAntiAffinity": {REQUIRED: terms}})
    )
    monkeypatch.setattr(_term_set, "_LARGE", 10_000)
    single = [each | {"topologyKey": key} for each, key in zip(terms, aliases, strict=True)]
    large = pod("large", priority=99, affinity={"podAntiAffinity": {REQUIRED: single}})
    assert merged == decided(*nodes, *scopes, *running, large)
    assert merged[2]


async def test_long_work_lets_the_event_loop_run(monkeypatch):
    monkeypatch.setattr(pacing, "perf_counter", itertools.count(step=0.01).__next__)
    pace, turns = pacing.Pacer(), []
    for step in range(100):
        asyncio.get_running_loop().call_soon(turns.append, step)
        await pace()
        assert not turns if step < 8 else step < 12 or len(turns) >= step - 3


WAITING = {
    "terms": (
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(ZONE, app=f"a{i}") for i in range(100)]}}},
        {},
    ),
    "labels": (
        {"labels": {f"k{i}": "v" for i in range(100)}},
        {"affinity": {"podAntiAffinity": {REQUIRED: [term(ZONE, k99="v")]}}},
    ),
    "resources": (
        {"requests": {f"example.com/r{i}": "1" for i in range(20)}},
        {"requests": {"example.com/r19": "1"}},
    ),
    "disks": ({"volumes": [{"name": f"v{i}", "gcePersistentDisk": {"pdName": f"d{i}"}} for i in range(100)]},)
    * 2,
}


@pytest.mark.parametrize("kind", WAITING)
async def test_a_large_pod_is_woken_when_its_obstacle_leaves(kind):
    own, others = WAITING[kind]
    host = node("n", zone="z", allocatable={f"example.com/r{i}": "1" for i in range(20)})
    obstacle = pod("obstacle", on="n", labels={"app": "a99"}, **others)
    async with Harness(host, obstacle, pod("large", **own)) as harness:
        assert harness.node_of("large") is None
        await harness.delete(obstacle)
        assert harness.node_of("large") == "n"


def test_explain_lists_the_first_rules_and_says_that_there_are_more():
    answer = explain(node("n"), pod("large", nodeSelector={f"k{i}": "v" for i in range(100)}))
    assert len(answer.causes) == 65
    assert any("further node selection rules" in cause.text for cause in answer.causes)


def test_preferred_terms_on_keys_that_no_node_has_change_no_score():
    terms = [{"weight": 100, "podAffinityTerm": term(f"k{i}")} for i in range(200)]
    running = pod("running", on="n0", affinity={"podAffinity": {PREFERRED: terms}})
    nodes = node("n0"), node("n1")
    assert decided(*nodes, running, pod("plain")) == decided(*nodes, pod("running", on="n0"), pod("plain"))


def test_a_free_volume_with_many_terms_serves_just_the_nodes_that_they_select():
    *objects, waiting = free_volume_node_affinity(50)
    nodes = node("other", labels={"k7": "w"}), node("selected", labels={"k7": "v"}), node("unlabelled")
    verdicts = explain(*nodes, *objects, waiting).nodes
    assert [name for name, each in verdicts.items() if each.feasible] == ["selected"]
