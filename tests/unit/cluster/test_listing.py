"""No cycle sees half of a list, however the list arrives."""

import asyncio
import json
from collections import defaultdict
from contextlib import aclosing, asynccontextmanager

import pytest

from kubesched import ApiError, Plugin, Status
from kubesched.cluster._seam import Page
from kubesched.cluster.http._list_body import split_items
from kubesched.cluster.informer._pager import pages
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.objects import Object, Pod
from tests.support.builders import enabling, manifest, node, pod

pytestmark = pytest.mark.looptime
PAGE = 100


class Quota(Object, frozen=True):
    api_version, kind, plural = "example.com/v1", "Quota", "quotas"


def quotas(count):
    return [manifest(Quota.api_version, "Quota", f"q{index}", "default") for index in range(count)]


class Paged(MemoryCluster):
    """A page takes a second. `failures[kind, token]` are raised in turn."""

    def __init__(self, *manifests):
        super().__init__(history=10)
        self.failures, self.asked, self._lists = defaultdict(list), defaultdict(list), {}
        self.add(manifests)

    def add(self, manifests):
        """More than ten at once expire their watch."""
        for each in manifests:
            self.put(each)

    async def list(self, kind, token=""):
        self.asked[kind].append((asyncio.get_running_loop().time(), token))
        if self.failures[kind, token]:
            raise self.failures[kind, token].pop()
        if not token:
            self._lists[kind] = await super().list(kind)
        (items, version, _), end = self._lists[kind], int(token or 0) + PAGE
        await asyncio.sleep(1)
        return Page(items[end - PAGE : end], version, str(end) if end < len(items) else "")


class Counting(Plugin):
    """Notes what each cycle sees."""

    watches = (Quota,)

    def start(self):
        self.seen = []

    def pre_filter(self, state, pod, nodes):
        store = self.handle.store(Quota)
        self.seen.append((store.served, len(store)))
        return Status.unresolvable("only looking") if pod.name.startswith("probe") else None


@asynccontextmanager
async def scheduling(cluster):
    config = Configuration.model_validate({"profiles": [enabling("Counting")]})
    engine = Engine(config, cluster, plugins=[plugin := Counting()], seed=0)
    async with engine.watching():
        await engine.synced()
        loop = asyncio.create_task(engine.schedule())
        yield engine, plugin.seen
        loop.cancel()


def node_of(cluster, name):
    return cluster.get(Pod, name, "default")["spec"].get("nodeName")


async def test_a_relist_places_no_pod_before_its_last_page_has_filled_the_node():
    cluster = Paged(node("n"))
    async with scheduling(cluster):
        others = [pod(f"other-{index}", "0", schedulerName="nobody") for index in range(3 * PAGE)]
        cluster.add([pod("first", "1"), *others, pod("last", "4", on="n")])
        await asyncio.sleep(10)
        assert node_of(cluster, "first") is None
        assert "Insufficient cpu" in json.dumps(cluster.get(Pod, "first", "default"))


async def test_a_kind_that_appears_is_seen_whole_and_goes_whole():
    cluster = Paged(node("n"), pod("probe"), *quotas(5 * PAGE))
    cluster.unserved.add(Quota.api_version)
    async with scheduling(cluster) as (engine, seen):
        store, per_turn = engine.cache.stores[Quota], []

        async def retry_every_turn():
            while True:
                before = len(store)
                engine.queue.retry_all()
                await asyncio.sleep(0)
                per_turn.append(abs(len(store) - before))

        def on_change(old, new):
            if len(store) == (1 if new else 5 * PAGE - 1):
                tasks.append(asyncio.create_task(retry_every_turn()))
            elif len(store) == (5 * PAGE if new else 0):
                tasks.pop().cancel()

        tasks = []
        store.observers.append(on_change)
        cluster.unserved.clear()
        await asyncio.sleep(30)
        assert seen[-1] == (True, 5 * PAGE)
        cluster.unserved.add(Quota.api_version)
        await engine.watches.catch_up()
        await asyncio.sleep(30)
    assert seen[-1] == (False, 0)
    assert set(seen) == {(False, 0), (True, 5 * PAGE)}
    assert 0 < max(per_turn) <= 100


async def test_a_list_that_never_ends_keeps_its_objects_and_stops_no_scheduling():
    cluster = Paged(node("n"), *quotas(PAGE))
    async with scheduling(cluster) as (_, seen):
        cluster.failures[Quota, str(PAGE)] = [ApiError(502, "no backend")] * 1000
        cluster.add(quotas(2 * PAGE))
        await asyncio.sleep(20)
        cluster.put(pod("p"))
        await asyncio.sleep(0.1)
        assert (node_of(cluster, "p"), seen) == ("n", [(True, PAGE)])


async def test_a_throttled_page_is_asked_for_again_after_retry_after():
    cluster = Paged(*quotas(3 * PAGE))
    cluster.failures[Quota, "100"] = [ApiError(429, "later", retry_after=3)] * 15
    async with scheduling(cluster) as (engine, _):
        assert len(engine.cache.stores[Quota]) == 3 * PAGE
    times, tokens = zip(*cluster.asked[Quota], strict=True)
    assert tokens == ("", *["100"] * 16, "200")
    assert times[2] - times[1] == pytest.approx(3)


async def test_the_pages_before_an_expired_token_are_discarded():
    cluster = Paged(*quotas(2 * PAGE))
    cluster.failures[Quota, "100"] = [ApiError(410, "the continue parameter is too old")]
    asyncio.get_running_loop().call_later(0.5, cluster.remove, quotas(1)[0])
    async with scheduling(cluster) as (engine, _):
        store = engine.cache.stores[Quota]
        assert (len(store), store.get("q0", "default")) == (2 * PAGE - 1, None)


async def test_catching_up_does_not_interrupt_a_list_that_is_being_applied():
    cluster = Paged(node("n"), pod("probe"))
    async with scheduling(cluster) as (engine, seen):
        store, tasks = engine.cache.stores[Quota], []

        def on_change(old, new):
            if len(store) == 1:
                tasks.append(asyncio.create_task(engine.watches.catch_up()))
                engine.queue.retry_all()

        store.observers.append(on_change)
        await asyncio.sleep(15)
        cluster.add(quotas(10 * PAGE))
        await asyncio.sleep(30)
        assert tasks[0].done()
    assert set(seen) == {(True, 0), (True, 10 * PAGE)}


async def test_a_new_leader_does_not_wait_for_a_kind_that_is_off_and_cannot_be_listed():
    cluster = Paged()
    cluster.unserved.add(Quota.api_version)
    async with scheduling(cluster) as (engine, _), asyncio.timeout(5):
        cluster.failures[Quota, ""] = [ApiError(403, "forbidden")] * 1000
        await engine.watches.catch_up()
        assert not engine.cache.stores[Quota].served


@pytest.mark.parametrize("pause", [None, 0, 5], ids=["at once", "while it empties", "later"])
async def test_a_watch_can_be_stopped_and_brought_back(pause):
    cluster = Paged(*quotas(5 * PAGE))
    async with scheduling(cluster) as (engine, _):
        watches, store = engine.watches, engine.cache.stores[Quota]
        waiting = asyncio.create_task(watches.catch_up())
        await asyncio.sleep(0.1)
        watches.keep_only(engine.reflectors.keys() - {Quota})
        if pause is not None:
            while len(store) == 5 * PAGE:  # noqa: ASYNC110
                await asyncio.sleep(0)
            assert len(store) >= 3 * PAGE  # Over several turns.
            await asyncio.sleep(pause)
            assert bool(store) == (pause == 0)
        cluster.remove(quotas(1)[0])
        watches.add("Counting", [Quota])
        watches.start()
        await watches.synced()
        assert (len(store), waiting.done(), engine.not_alive()) == (5 * PAGE - 1, True, [])


async def test_a_kind_that_was_off_when_its_watch_stopped_can_come_back_on():
    cluster = Paged(*quotas(1))
    cluster.unserved.add(Quota.api_version)
    async with scheduling(cluster) as (engine, _):
        engine.watches.keep_only(engine.reflectors.keys() - {Quota})
        cluster.unserved.clear()
        engine.watches.add("Counting", [Quota])
        engine.watches.start()
        await engine.synced()
        assert (engine.cache.stores[Quota].served, len(engine.cache.stores[Quota])) == (True, 1)


@pytest.mark.parametrize("size", [1, 7, 1000])
@pytest.mark.parametrize("indent", [None, 1])
async def test_a_list_in_one_piece_is_split_wherever_its_chunks_end(size, indent):
    items = [{"metadata": {"name": 'é…"},{'}, "items": [{}]}, {"metadata": {}}]
    body = json.dumps(
        {"items": items, "metadata": {"continue": ""}}, ensure_ascii=False, indent=indent
    ).encode()

    async def chunks(data):
        for start in range(0, len(data), size):
            yield data[start : start + size]

    envelope, found = await split_items(chunks(body))
    assert (json.loads(envelope), [*map(json.loads, found)]) == (
        {"items": [], "metadata": {"continue": ""}},
        items,
    )
    with pytest.raises(json.JSONDecodeError):
        json.loads((await split_items(chunks(body[: len(body) // 2])))[0])


@pytest.mark.parametrize("seconds", [1.2, 1.7, 2.2])
@pytest.mark.parametrize("failure", [None, 403, 500])
async def test_a_list_that_is_given_up_leaves_no_request_behind(seconds, failure):
    cluster, before = Paged(*quotas(5 * PAGE)), asyncio.all_tasks()
    cluster.failures[Quota, str(PAGE)] += [ApiError(failure, "no")] * 9 if failure else []
    with pytest.raises((TimeoutError, ApiError)):  # noqa: PT012
        async with asyncio.timeout(seconds), aclosing(pages(cluster, Quota)) as listing:
            async for _ in listing:
                await asyncio.sleep(0.5)
    assert (asyncio.all_tasks(), len(cluster.asked[Quota]) > 1) == (before, True)
