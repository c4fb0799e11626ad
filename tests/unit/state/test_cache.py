"""The cache under any sequence of changes: its indexes hold, and its views agree with a plain model."""

from contextlib import ExitStack

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from kubesched.objects import Node, Pod, PodSelector, Requirement, Selector
from kubesched.state.cache import _label_index, _term_index
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._view import View
from tests.support.builders import REQUIRED, ZONE, node, pod, term

names = st.sampled_from("abcd")
uids = st.sampled_from("123456")
values = st.sampled_from(["1", "2", "x"])
labels = st.dictionaries(st.sampled_from(["app", "tier"]), values)
namespaces = st.sampled_from(["default", "other"])
requirements = st.builds(
    Requirement,
    st.sampled_from(["app", "tier"]),
    st.sampled_from(["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]),
    st.lists(values, max_size=2).map(tuple),
)
selectors = st.lists(requirements, max_size=2).map(lambda each: Selector(tuple(each)))
pod_selectors = st.builds(PodSelector, selectors, st.none() | st.frozensets(namespaces), st.booleans())


@st.composite
def pods(draw):
    affinity = {
        "podAntiAffinity": {REQUIRED: [term(ZONE, **each) for each in draw(st.lists(labels, max_size=2))]}
    }
    manifest = pod(
        "pod", draw(st.sampled_from([None, "1", "2"])), labels=draw(labels), namespace=draw(namespaces),
        requests=draw(st.sampled_from([{}, {"example.com/gpu": "1"}])), priority=draw(st.integers(-1, 1)),
        affinity=affinity,
    )  # fmt: skip
    manifest["metadata"] |= {"uid": draw(uids), "deletionTimestamp": draw(st.sampled_from([None, "now"]))}
    return Pod.from_manifest(manifest)


class CacheMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.cache = Cache()
        self.nodes, self.pods, self.assumed, self.nominated = {}, {}, set(), {}
        self.trials = []
        self.stack = ExitStack()
        patch = self.stack.enter_context(pytest.MonkeyPatch.context())
        # So that a handful of pods reaches the code for very many.
        patch.setattr(_label_index, "_BROAD", 1)
        patch.setattr(_label_index, "_KEPT_BYTES", 100)
        patch.setattr(_term_index, "_WIDESPREAD", 1)

    def teardown(self):
        while self.trials:
            self.roll_back()
        self.stack.close()

    @precondition(lambda self: not self.trials)
    @rule(name=names, zone=st.none() | values, labels=labels, cpu=st.sampled_from(["1", "8"]))
    def put_node(self, name, zone, labels, cpu):
        extra = {"example.com/gpu": "2"} if cpu == "8" else {}
        self.nodes[name] = Node.from_manifest(node(name, cpu, zone=zone, labels=labels, allocatable=extra))
        self.cache.put_node(self.nodes[name])

    @precondition(lambda self: not self.trials)
    @rule(name=names)
    def remove_node(self, name):
        self.nodes.pop(name, None)
        self.cache.remove_node(name)

    @rule(pod=pods(), name=names)
    def put_pod(self, pod, name):
        self.pods[pod.uid] = pod.with_spec(node_name=name)
        self.assumed.discard(pod.uid)
        self.cache.put_pod(self.pods[pod.uid])

    @rule(pod=pods(), name=names)
    def assume(self, pod, name):
        self.pods[pod.uid] = self.cache.assume(pod, name)
        self.assumed.add(pod.uid)

    @rule(uid=uids)
    def forget(self, uid):
        assert self.cache.forget(uid) is (self.pods.pop(uid) if uid in self.assumed else None)
        self.assumed.discard(uid)

    @rule(uid=uids)
    def remove_pod(self, uid):
        assert self.cache.remove_pod(uid) is self.pods.pop(uid, None)
        self.assumed.discard(uid)

    @rule(pod=pods(), name=st.just("") | names)
    def nominate(self, pod, name):
        self.nominated[pod.uid] = pod.with_spec(node_name=name)
        self.cache.nominate(pod, name)

    @precondition(lambda self: len(self.trials) < 2)
    @rule()
    def begin_trial(self):
        trial = self.cache.undo.transaction()
        trial.__enter__()
        self.trials.append((trial, dict(self.pods), set(self.assumed), dict(self.nominated)))

    @precondition(lambda self: self.trials)
    @rule()
    def roll_back(self):
        trial, self.pods, self.assumed, self.nominated = self.trials.pop()
        trial.__exit__(None, None, None)

    @rule(selector=pod_selectors)
    def count(self, selector):
        view = View(self.cache)
        assert view.count(selector).tolist() == [sum(map(selector.matches, self.on(each))) for each in view]

    @rule(selector=selectors)
    def match_nodes(self, selector):
        view = View(self.cache)
        assert view.matches(selector).tolist() == [selector.matches(each.labels) for each in view]

    @rule(pod=pods())
    def terms(self, pod):
        view = View(self.cache)
        carried = [[term for other in self.on(each) for term in other.affinity_terms] for each in view]
        about = view.terms_about(pod, {})
        assert sorted(map(str, about)) == sorted(
            {str(t) for each in carried for t in each if t.matches(pod, {})}
        )
        for each in about:
            assert view.carriers(each).tolist() == [terms.count(each) for terms in carried]

    @rule(pod=pods(), selector=pod_selectors, rng=st.randoms(use_true_random=True))
    def what_if(self, pod, selector, rng):
        whole = View(self.cache)
        view = whole.select(np.array(rng.sample(range(len(whole)), rng.randint(0, len(whole))), np.int64))
        residents = view.residents(below_priority=pod.priority + 1)
        gone = np.array([rng.random() < 0.6 for _ in range(len(residents))], bool)
        removed = {residents[index].uid for index in np.flatnonzero(gone)}
        view = residents.without(gone)
        view, _ = view.with_nominees(pod) or (view, None)
        for view in view, view.select(np.arange(len(view))[::-2]):  # noqa: B020
            for position, info in enumerate(view):
                nominees = [each for each in self.nominated.values() if each.node_name == info.name]
                expected = [each for each in self.on(info) if each.uid not in removed]
                expected += [
                    each for each in nominees if each.priority >= pod.priority and each.uid != pod.uid
                ]
                assert sorted(each.uid for each in info.pods) == sorted(each.uid for each in expected)
                cpu = sum(each.requests["cpu"] for each in expected)
                assert view.requested("cpu")[position] == info.requested["cpu"] == cpu
                assert view.requested("pods")[position] == len(expected)
                assert view.count(selector)[position] == sum(map(selector.matches, expected))

    @invariant()
    def consistent(self):
        self.cache.validate()
        view = View(self.cache)
        assert {each.name: each.node for each in view} == self.nodes
        assert {each.uid: each for each in self.cache.pods()} == self.pods
        assert self.cache.assumed == self.assumed
        for uid, each in self.nominated.items():
            assert getattr(self.cache.nominee(uid), "node_name", "") == each.node_name
        for resource in ("cpu", "example.com/gpu"):
            assert view.allocatable(resource).tolist() == [each.allocatable[resource] for each in view]
            requested = [sum(pod.requests[resource] for pod in self.on(each)) for each in view]
            assert view.requested(resource).tolist() == requested

    def on(self, info):
        return [pod for pod in self.pods.values() if pod.node_name == info.name]


TestCacheMachine = CacheMachine.TestCase
TestCacheMachine.settings = settings(stateful_step_count=40)


def filled(count, **options):
    cache = Cache()
    for index in range(count):
        cache.put_node(Node.from_manifest(node(f"n{index}", **options)))
    return cache


def test_validate_notices_a_wrong_column():
    cache = filled(1)
    cache.node_table.columns["requested", "cpu"][0] = 5
    with pytest.raises(AssertionError, match="column"):
        cache.validate()


def test_columns_grow_and_shrink_with_the_cluster():
    cache = filled(300)
    for index in range(300):
        manifest = pod(f"p{index}", on=f"n{index}", labels={"app": "web"})
        manifest["metadata"]["uid"] = str(index)
        cache.put_pod(Pod.from_manifest(manifest))
    web = PodSelector(Selector.of({"app": "web"}))
    assert View(cache).count(web).sum() == 300
    for index in range(0, 300, 2):
        cache.remove_node(f"n{index}")
    cache.validate()
    assert View(cache).count(web).tolist() == [1] * 150
    assert cache.pod_count == 300  # The others wait for their nodes to come back.


def test_sampling_order_takes_a_node_from_each_zone_in_turn():
    cache = Cache()
    for name in ("a1", "a2", "a3", "b1", "c1", "c2"):
        cache.put_node(Node.from_manifest(node(name, zone=name[0])))
    view = View(cache).select(cache.node_table.order_from(0))
    assert [each.name for each in view] == ["a1", "b1", "c1", "a2", "c2", "a3"]


def test_derive_computes_only_the_nodes_that_changed():
    cache, seen = filled(3), []

    def derive():
        return (
            View(cache)
            .derive("key", lambda node: seen.append(node.name) or len(node.labels), np.int64)
            .tolist()
        )

    assert derive() == derive() == [1, 1, 1]
    cache.put_node(Node.from_manifest(node("n1", zone="a")))
    assert derive() == [1, 2, 1]
    assert seen == ["n0", "n1", "n2", "n1"]


def test_host_names_of_departed_nodes_do_not_pile_up():
    cache = filled(1)
    for index in range(1000):
        cache.put_node(Node.from_manifest(node(f"spot-{index}")))
        assert View(cache).domains("kubernetes.io/hostname").max() < 100
        cache.remove_node(f"spot-{index}")


def test_plugins_cannot_write_to_columns():
    view = View(filled(2))
    for column in (view.requested("cpu"), view.allocatable("none"), view.domains(ZONE)):
        with pytest.raises(ValueError, match="read-only"):
            column[0] = 1
