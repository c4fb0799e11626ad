"""A transaction counts for its own decisions, for nobody else's, and leaves no trace."""

import asyncio
import contextvars
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kubesched import Node, Plugin, Status
from kubesched.cluster.memory._cluster import merge
from kubesched.decision._transaction import transaction
from kubesched.objects import NodeSelector, PodSelector, Selector
from kubesched.state.cache._committed_view import view_of
from kubesched_plugins._dynamic_resources.objects import ResourceClaim
from tests.support import devices, storage
from tests.support.builders import ZONE, enabling, manifest, node, pod
from tests.support.generator import FEATURES, Generator, fixtures
from tests.support.rig import in_virtual_time, scheduling, watching

pytestmark = pytest.mark.looptime
MEMBER = {"scheduling.x-k8s.io/pod-group": "g"}


def group(size):
    return manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", "default", spec={"minMember": size})


def gang(size, cpu="1", **spec):
    return [group(size), *(pod(f"g-{index}", cpu, labels=MEMBER, **spec) for index in range(size))]


def with_gangs(*plugins):
    profile = enabling("Coscheduling", *(plugin.name for plugin in plugins))
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    return {"plugins": plugins, "profile": profile}


def picture(engine, probes):
    """All that a plugin can read of the cache."""
    cache, nodes = engine.cache, view_of(engine.cache)
    some = nodes.select(nodes.rows[::2])
    residents = nodes.residents(below_priority=1 << 31)
    selectors = [PodSelector(Selector.of(each.labels), frozenset({each.namespace})) for each in probes]
    columns = [
        *(
            view.requested(name, scoring=s)
            for view in (nodes, some)
            for name in ("cpu", "pods")
            for s in (0, 1)
        ),
        *map(nodes.count, selectors),
        nodes.allocatable("cpu"),
        nodes.lowest_priority(),
        nodes.matches(Selector.of({ZONE: "moved"})),
        nodes.matches(NodeSelector(())),
        nodes.derive("zone", lambda each: each.labels.get(ZONE) == "moved", bool),
        nodes.domains(ZONE)[:, None] == nodes.domains(ZONE),
    ]
    return {
        "columns": [each.tolist() for each in columns],
        "nodes": [(each.node, [*each.pods], +each.requested) for each in nodes],
        "by name": [[*cache.node(each.name).pods] for each in nodes],
        "pods": (cache.pod_count, {each.uid: cache.pod(each.uid) for each in cache.pods()}),
        "residents": [residents[index] for index in range(len(residents))],
        "nominees": [getattr(cache.nominee(each.uid), "node_name", None) for each in probes],
        "terms": [
            {term: nodes.carriers(term).tolist() for term in nodes.terms_about(it, {})} for it in probes
        ],
        "affinities": [
            [
                {key: each.tolist() for key, each in kind.items() if each.any()}
                for kind in nodes.affinity_to(it, {})
            ]
            for it in probes
        ],
        "stores": {kind: [*store] for kind, store in cache.stores.items()},
    }


async def decisions(engine, probes):
    found = []
    for each in probes:
        it = await engine.decider.decide(engine.router.first, each)
        victims = [victim.name for victim in it.plan.victims] if it.plan else None
        found.append((it.node, it.failure, victims, it.feasible.tolist(), it.totals.tolist()))
    return found


async def scenario(seed, operations):
    """The decisions after a transaction with so many random operations."""
    generator, rng = Generator(random.Random(seed), FEATURES), random.Random(seed)
    claimed = [devices.claim(f"d{i}") for i in range(3)] + [storage.claim(f"v{i}") for i in range(3)]
    spare = node("spare", "64"), storage.local_class(), devices.device_class()
    supply = devices.resource_slice("spare", devices.gpus(2)), *(storage.volume(n, on="spare") for n in "xy")
    users = [devices.consumer(f"d{i}") for i in range(3)] + [storage.user(f"v{i}", f"v{i}") for i in range(3)]
    async with watching(*fixtures(), *spare, *supply, *claimed, *users) as rig:
        for step in generator.populate(5, 14):
            await rig.take(step)
        await rig.put(*(generator.pending() for _ in range(6)))
        engine, probes = rig.engine, [each.pod for each in rig.engine.queue]
        engine.cache.nominate(probes[-1], "spare")
        before, outside = picture(engine, probes), contextvars.copy_context()
        async with engine.decider.lock:
            with transaction(engine.decider) as tentative:
                checkpoints = []
                for _ in range(operations):
                    await operate(rng, tentative, probes, checkpoints)
                    engine.cache.validate()
                    assert outside.run(picture, engine, probes) == before
            engine.cache.validate()
            assert picture(engine, probes) == before
            return await decisions(engine, probes), engine.cache.node_table.order_from(0).tolist()


async def operate(rng, tentative, probes, checkpoints):
    cache, verb = tentative.decider.cache, rng.choice(["place", "place", "evict", "change", "mark", "undo"])
    if verb == "place" and (waiting := [each for each in probes if not cache.pod(each.uid)]):
        await tentative.place(tentative.decider.router.first, rng.choice(waiting))
    elif verb == "evict" and cache.pod_count:
        tentative.evict(rng.choice([*cache.pods()]))
    elif verb == "change":
        patch = {"metadata": {"labels": {ZONE: "moved"}}, "status": {"allocatable": {"cpu": "99"}}}
        old = rng.choice(cache.node_table.entries).node
        tentative.change_node(Node.from_manifest(merge(old.manifest(), patch)))
    elif verb == "mark":
        checkpoints.append((tentative.checkpoint(), picture(tentative.decider, probes)))
    elif checkpoints:
        checkpoint, then = checkpoints.pop()
        tentative.rollback(checkpoint)
        assert picture(tentative.decider, probes) == then


@settings(max_examples=15, report_multiple_bugs=False)
@given(st.integers(0, 1 << 32))
def test_any_operations_are_unseen_outside_and_change_no_later_decision(seed):
    assert in_virtual_time(scenario(seed, 20)) == in_virtual_time(scenario(seed, 0))


async def test_commit_gives_the_placements_and_victims_and_applies_nothing():
    async with watching(node("n", "2"), pod("old", "2", on="n"), pod("a"), pod("b")) as rig:
        decider, profile = rig.engine.decider, rig.engine.router.first
        with transaction(decider) as tentative:
            assert (await tentative.place(profile, rig.pod("a"))).failure
            tentative.evict(rig.pod("old"))
            await tentative.place(profile, rig.pod("a"))
            checkpoint = tentative.checkpoint()
            await tentative.place(profile, rig.pod("b"))
            tentative.rollback(checkpoint)
            placements, victims = tentative.commit()
        assert [(each.pod.name, each.node) for each in placements] == [("a", "n")]
        assert [each.name for each in victims] == [each.name for each in decider.cache.pods()] == ["old"]


async def test_another_pod_s_pre_bind_never_sees_a_member_that_was_only_tried():
    seen, tried = set(), []

    class Watcher(Plugin):
        async def pre_filter(self, state, pod, nodes):
            tried.append(len(nodes[0].pods))
            await asyncio.sleep(1)

        async def pre_bind(self, state, pod, node_name):
            claims = self.handle.store(ResourceClaim)
            for _ in range(90):
                await asyncio.sleep(0.1)
                seen.update(each.name for each in self.handle.node("n").pods)
                seen.update(self.handle.nodes.requested("pods").tolist())
                seen.update(each.name for each in claims if each.status.allocation)
                seen.update(each.name for each in claims.lookup(allocated, True))

    def allocated(claim):
        return [claim.status.allocation is not None]

    members = [devices.consumer(f"g-{index}", labels=MEMBER) for index in range(4)]
    cluster = node("n"), devices.device_class(), devices.resource_slice("n", devices.gpus(3))
    async with scheduling(*cluster, pod("other"), **with_gangs(Watcher)) as rig:
        await asyncio.sleep(2)
        await rig.put(*(devices.claim(f"g-{index}") for index in range(4)), group(4), *members)
        await asyncio.sleep(9)
        assert (tried[:5], rig.node_of("other"), seen) == ([0, 1, 2, 3, 4], "n", {"other", 1})


@pytest.mark.parametrize("size", [4, 5])
async def test_explain_counts_a_gang_s_devices_as_the_scheduler_does(size):
    names = [[f"c{member}-{each}" for each in range(8)] for member in range(size)]
    objects = [
        devices.device_class(),
        *(each for name in "abcd" for each in (node(name), devices.resource_slice(name, devices.gpus(8)))),
        *(devices.claim(name) for claims in names for name in claims),
        group(size),
        *(devices.consumer(f"g-{index}", *claims, labels=MEMBER) for index, claims in enumerate(names)),
    ]
    async with watching(*objects, **with_gangs()) as rig:
        answer = await rig.explain("g-0")
    async with scheduling(*objects, **with_gangs()) as rig:
        assert size == 4 or answer.message == rig.message("g-0")
        assert bool(answer.node) == bool(rig.node_of("g-0")) == (size == 4)
    assert (
        ("only 4 of 5 needed pods fit" in answer.message)
        == (answer.gang_member == "default/g-4")
        == (size == 5)
    )


async def test_a_member_s_pre_filter_and_reserve_run_once():
    calls = Counter()

    class Counting(Plugin):
        def pre_filter(self, state, pod, nodes):
            calls["pre_filter"] += 1

        def filter(self, state, pod, node):
            return None

        def reserve(self, state, pod, node_name):
            calls["reserve"] += 1

    async with scheduling(node("a", "16"), node("b", "16"), *gang(32), **with_gangs(Counting)) as rig:
        assert (rig.engine.cache.pod_count, calls) == (32, {"pre_filter": 32, "reserve": 32})


class Licences(Plugin):
    """One pod to a node, by books of its own."""

    def setup(self):
        self.taken, self.reserved = {}, []

    def filter(self, state, pod, node):
        return Status.unschedulable("no licence") if node.name in self.taken.values() else None

    def score(self, state, pod, node):
        return 100 * (node.name == "a")

    def reserve(self, state, pod, node_name):
        self.taken[pod.uid] = node_name
        self.reserved.append(pod.name)

    def unreserve(self, state, pod, node_name):
        self.taken.pop(pod.uid, None)


class TentativeLicences(Licences):
    def reserve_tentatively(self, state, pod, node_name):
        self.taken[pod.uid] = node_name
        return lambda: self.taken.pop(pod.uid)


@pytest.mark.parametrize("kind", [Licences, TentativeLicences])
@pytest.mark.parametrize("size", [3, 4])
async def test_a_plugin_s_own_books_hold_within_a_gang(kind, size):
    plugin = kind()
    async with scheduling(*map(node, "abc"), *gang(size, "10m"), **with_gangs(plugin)) as rig:
        placed = sorted(each.node_name for each in rig.engine.cache.pods())
        assert placed == sorted(plugin.taken.values()) == (["a", "b", "c"] if size == 3 else [])
        if size == 4:
            assert "no licence" in rig.message("g-0")
            assert bool(plugin.reserved) == (kind is Licences)


@pytest.mark.parametrize("answer", [Status.unschedulable("no"), Status.error("no"), 7])
async def test_a_refusal_to_reserve_tentatively_undoes_that_member(answer):
    class Refuser(Plugin):
        def reserve(self, state, pod, node_name):
            raise AssertionError

        def reserve_tentatively(self, state, pod, node_name):
            return answer if pod.name == "g-1" else None

    licences = TentativeLicences()
    async with watching(*map(node, "abc"), *gang(2), **with_gangs(licences, Refuser)) as rig:
        explained = await rig.explain("g-0")
        assert (explained.node, licences.taken, rig.engine.cache.pod_count) == (None, {}, 0)
        assert explained.message.startswith("PodGroup default/g: ")
