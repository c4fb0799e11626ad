"""The cache answers exactly for very large objects, and keeps nothing of them once they are gone."""

import random

import msgspec
import numpy as np
import pytest

from kubesched import Node, Pod
from kubesched.objects import AffinityTerm, NodeSelector, PodSelector, Requirement, Selector
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._view import View
from tests.support.builders import HOST, PREFERRED, REQUIRED, node, pod
from tests.support.long_lists import labels, meets, node_terms, pod_terms, rules, selects


def put(cache, manifest):
    manifest["metadata"]["uid"] = manifest["metadata"]["name"]
    made = (Pod if manifest["kind"] == "Pod" else Node).from_manifest(manifest)
    (cache.put_pod if manifest["kind"] == "Pod" else cache.put_node)(made)
    return made


def cluster(rng, nodes, pods=0):
    cache = Cache()
    for number in range(nodes):
        put(cache, node(f"n{number}", labels=labels(rng)))
    for number in range(pods):
        own = labels(rng) | {"app": str(number // 3)}
        put(cache, pod(f"p{number}", on=f"n{number % nodes}", labels=own))
    return cache


@pytest.mark.parametrize("seed", range(10))
def test_node_selectors_and_domains_follow_changes_to_nodes(seed):
    rng = random.Random(seed)
    cache = cluster(rng, 40)
    for _ in range(30):
        name = f"n{rng.randrange(45)}"
        cache.remove_node(name) if rng.random() < 0.5 else put(cache, node(name, labels=labels(rng)))
        view, written = View(cache), node_terms(rng, 3)
        selector = msgspec.convert({"nodeSelectorTerms": written}, NodeSelector)
        assert view.matches(selector).tolist() == [selects(written, each.node) for each in view]
        for key in ("a", "unknown"):
            pairs = set(zip(view.domains(key).tolist(), (each.labels.get(key) for each in view), strict=True))
            assert len(pairs) == len({code for code, _ in pairs}) == len({value for _, value in pairs})
            assert all((code == 0) == (value is None) for code, value in pairs)
    cache.validate()


@pytest.mark.parametrize("seed", range(5))
def test_long_selectors_and_those_that_exclude_few_pods_count_exactly(seed):
    rng = random.Random(seed)
    cache = cluster(rng, 7, 250)
    for number in range(40):
        own = labels(rng)
        written = [each for each in rules(rng, rng.choice([2, 60])) if meets([each], own)]
        written.append({"key": "app", "operator": "NotIn", "values": [str(number)]})
        selector = PodSelector(Selector(msgspec.convert(written, tuple[Requirement, ...])))
        expected = [sum(meets(written, each.labels) for each in info.pods) for info in View(cache)]
        assert View(cache).count(selector).tolist() == expected
        cache.remove_pod(f"p{number}")
    cache.validate()


def test_counts_that_one_pod_asked_for_do_not_burden_every_later_pod(monkeypatch):
    cache, asked, matches = cluster(random.Random(0), 7, 250), [], PodSelector.matches
    for number in range(500):
        View(cache).count(PodSelector(Selector((Requirement("app", "NotIn", (f"x{number}",)),))))
    monkeypatch.setattr(PodSelector, "matches", lambda *arguments: asked.append(1) or matches(*arguments))
    put(cache, pod("plain", on="n0"))
    assert 0 < len(asked) <= 32


def test_a_running_pods_many_terms_are_added_up_without_being_read(monkeypatch):
    rng = random.Random(0)
    cache = cluster(rng, 5)
    terms = pod_terms(rng, 300, keys=[HOST, "a", "unknown"])
    many = {
        "podAntiAffinity": {REQUIRED: terms, PREFERRED: [{"weight": 2, "podAffinityTerm": t} for t in terms]}
    }
    for number, name in enumerate(["n1", "n1", "n3"]):
        put(cache, pod(f"large-{number}", on=name, affinity=many))
    put(cache, pod("small", on="n2", affinity={"podAntiAffinity": {REQUIRED: terms[:9]}}))
    view, plain = View(cache), Pod.from_manifest(pod("plain", labels=labels(rng)))

    def carried(wanted):
        return [sum(wanted(term) for each in info.pods for term in each.affinity_terms) for info in view]

    expected = carried(lambda term: term.required and term.topology_key == HOST and term.matches(plain, {}))
    about = view.terms_about(plain, {})
    assert sum(map(view.carriers, about)).tolist() == carried(lambda term: term.matches(plain, {}))
    asked, matches = [], AffinityTerm.matches
    monkeypatch.setattr(AffinityTerm, "matches", lambda *arguments: asked.append(1) or matches(*arguments))
    totals = view.affinity_to(plain, {})
    assert totals.repelling[HOST].tolist() == expected
    assert totals.preferred[HOST][3] == -2 * expected[3] < 0
    assert totals.repelling.keys() == {HOST, "a"}
    assert len(asked) <= 9
    cache.validate()


def test_resource_names_take_few_columns_and_go_with_their_last_user():
    cache = cluster(random.Random(0), 60, 1)
    tables = cache.node_table, cache.pod_table
    before = [table.columns.names() for table in tables]
    amounts = {f"example.com/r{i}": str(i + 1) for i in range(1000)}
    put(cache, node("large", allocatable=amounts))
    put(cache, pod("large", on="n0", requests=amounts))
    for number in range(50):
        put(cache, pod(f"gpu-{number}", on=f"n{number}", requests={"example.com/gpu": "1"}))
    cache.remove_node("n59")
    cache.validate()
    view = View(cache)
    assert view.requested("example.com/r999").tolist() == [1000] + [0] * 59
    assert view.allocatable("example.com/r999").tolist() == [0] * 59 + [1000]
    residents = view.residents(below_priority=1)
    assert not residents.without(np.ones(len(residents), bool)).requested("example.com/r999").any()
    assert all(
        len(table.columns) < 150 and ("requested", "example.com/gpu") in table.columns for table in tables
    )

    for name in ("large", *(f"gpu-{number}" for number in range(50))):
        cache.remove_pod(name)
    cache.remove_node("large")
    assert [table.columns.names() for table in tables] == before
    assert cache.node("n0").requested.keys() == {"cpu", "pods"}
