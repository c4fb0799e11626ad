"""Long lists are indexed. Each index must answer as the plain loop over the list would."""

import pickle
import random
from fractions import Fraction

import msgspec
import pytest

from kubesched import Node, Pod, Status
from kubesched.objects import (
    LabelSelector,
    NodeSelector,
    Requirement,
    Resources,
    Selector,
    Taint,
    parse_quantity,
)
from tests.support.builders import PREFERRED, REQUIRED, node, pod
from tests.support.long_lists import labels, meets, node_terms, pod_terms, rules, selects

SEEDS = range(20)


def requirements(written):
    return msgspec.convert(written, tuple[Requirement, ...])


@pytest.mark.parametrize("seed", SEEDS)
def test_a_long_selector_matches_as_its_requirements_do(seed):
    rng = random.Random(seed)
    own = labels(rng)
    # Random requirements contradict each other, so all but one are chosen to suit some labels.
    written = [each for each in rules(rng, 150) if meets([each], own)] + rules(rng, seed % 2)
    selector = Selector(requirements(written))
    for each in (own, *(labels(rng) for _ in range(20)), *(own | labels(rng, 1) for _ in range(20))):
        assert selector.matches(each) == meets(written, each)


@pytest.mark.parametrize("seed", SEEDS)
def test_many_node_terms_match_as_each_does(seed):
    rng = random.Random(seed)
    written = node_terms(rng, 18)
    selector = msgspec.convert({"nodeSelectorTerms": written}, NodeSelector)
    for number in range(30):
        made = Node.from_manifest(node(f"n{number}", labels=labels(rng)))
        assert selector.matches(made) == selects(written, made)


@pytest.mark.parametrize("seed", SEEDS)
def test_many_affinity_terms_add_up_as_each_does(seed):
    rng = random.Random(seed)
    affinity = {
        side: {
            REQUIRED: pod_terms(rng, 20),
            PREFERRED: [
                {"weight": rng.randint(1, 100), "podAffinityTerm": each} for each in pod_terms(rng, 20)
            ],
        }
        for side in ("podAffinity", "podAntiAffinity")
    }
    owner = Pod.from_manifest(pod("owner", affinity=affinity))
    for _ in range(30):
        other = Pod.from_manifest(pod("other", labels=labels(rng), namespace=rng.choice(["default", "b"])))
        scope, expected = labels(rng), ({}, {}, {})
        for term in owner.affinity_terms:
            if term.matches(other, scope):
                totals = expected[term.anti if term.required else 2]
                amount = 1 if term.required else -term.weight if term.anti else term.weight
                totals[term.topology_key] = totals.get(term.topology_key, 0) + amount
        assert owner.affinity_to(other, scope) == expected


@pytest.mark.parametrize("seed", SEEDS)
def test_many_tolerations_tolerate_as_each_does(seed):
    rng, values = random.Random(seed), ["", "1", "5", "-3", "07", "x", "9" * 20]
    tolerations = [
        {
            "key": rng.choice(["", *"abcd" * 8]),
            "operator": rng.choice(["", "Equal", "Exists", "Gt", "Gt", "Lt", "Lt"]),
            "value": rng.choice(values),
            "effect": rng.choice(["", "NoSchedule", "NoExecute"]),
        }
        for _ in range(25)
    ]
    made = Pod.from_manifest(pod("p", tolerations=tolerations))
    for taint in (
        Taint(k, effect, v) for k in "abcde" for effect in ("NoSchedule", "NoExecute") for v in values
    ):
        for compare in (False, True):
            expected = any(each.tolerates(taint, compare=compare) for each in made.spec.tolerations)
            assert made.tolerates(taint, compare=compare) == expected


def test_an_index_does_not_show():
    written = [{"key": f"k{i}", "operator": "In", "values": [*map(str, range(20))]} for i in range(20)]
    plain = requirements(written)
    selector = Selector.compile(LabelSelector({}, plain))
    assert selector.requirements == plain
    assert hash(selector.requirements) == hash(plain)
    assert msgspec.json.decode(msgspec.json.encode(selector)) == {"requirements": written}
    assert pickle.loads(pickle.dumps(selector)) == selector


def test_a_long_label_selector_is_compiled_once():
    written = LabelSelector({f"k{i}": "v" for i in range(20)})
    assert Selector.compile(written) is Selector.compile(written)
    assert Selector.compile(msgspec.structs.replace(written, match_labels={"a": "b"})) == Selector.of(
        {"a": "b"}
    )


def test_only_small_values_are_cached():
    for count, shared in ((2, True), (1000, False)):
        names = [f"example.com/r{i}" for i in range(count)]
        assert (
            Resources.parse(dict.fromkeys(names, 1)) is Resources.parse(dict.fromkeys(names, 1))
        ) == shared
        assert (Status.unschedulable(*names) is Status.unschedulable(*names)) == shared


@pytest.mark.parametrize(
    ("text", "value"),
    [("-.5", "-1/2"), ("+1.", 1), ("1.5Ki", 1536), ("2.5e-2", "1/40"), ("1E", 10**18), ("1.25m", "1/800")],
)
def test_quantities_are_exact(text, value):
    assert parse_quantity(text) == Fraction(value)
