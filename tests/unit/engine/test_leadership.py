"""Leader election, standing by and winding down, with several engines on one in-memory cluster."""

import asyncio
from contextlib import AsyncExitStack, suppress

import pytest

from kubesched import ApiError, Plugin, Status
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.cluster.writes._elector import Elector, Lease
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.engine._leadership import serve
from kubesched.engine._watchdog import StalledError
from kubesched.objects import Pod
from tests.support.builders import enabling, manifest, node, pod

pytestmark = pytest.mark.looptime


class Link:
    """One replica's connection to the cluster."""

    def __init__(self, cluster):
        self.cluster, self.bindings = cluster, 0
        self.lease_reachable = True
        self.flowing = asyncio.Event()
        self.flowing.set()
        self.missed, self.lists_of_pods = cluster.missed, 0

    async def list(self, kind, token=""):
        self.lists_of_pods += kind is Pod
        return await self.cluster.list(kind, token)

    async def watch(self, kind, version):
        async for batch in self.cluster.watch(kind, version):
            await self.flowing.wait()
            yield batch

    async def send(self, request, guard=None):
        if request.kind is Lease and not self.lease_reachable:
            await asyncio.Event().wait()
        reply = await self.cluster.send(request, guard)
        self.bindings += request.subresource == "binding"
        return reply


class Replica:
    def __init__(self, cluster, plugins=(), **fields):
        config = Configuration.model_validate(
            {"profiles": [enabling(*(each.name for each in plugins))], **fields}
        )
        self.link = Link(cluster)
        self.engine = Engine(config, self.link, plugins=plugins, seed=0)
        self.elector = Elector(self.link, config.leader_election, "lock", asyncio.get_running_loop().time)
        self.task = asyncio.create_task(self._run())

    async def _run(self):
        await self.elector.look()
        async with self.engine.watching(delayed=self.engine.config.delay_cache_until_active):
            await serve(self.engine, self.elector)

    async def stop(self):
        self.task.cancel()
        await asyncio.wait([self.task])
        assert self.task.cancelled()


@pytest.fixture
def cluster():
    return MemoryCluster()


@pytest.fixture
def start(cluster):
    """Use inside `async with start:`, which stops the replicas."""

    class Starter(AsyncExitStack):
        async def __call__(self, **options):
            replica = Replica(cluster, **options)
            self.push_async_callback(replica.stop)
            await asyncio.sleep(0.1)
            return replica

    return Starter()


def lease(cluster):
    return cluster.get(Lease, "lock", "kube-system")["spec"]


def bound(cluster):
    return sum("nodeName" in each["spec"] for each in cluster.all(Pod))


async def test_a_standby_keeps_a_warm_cache_and_takes_over_at_once_from_a_leader_that_stops(cluster, start):
    cluster.put(node("n"))
    async with start:
        leader, standby = await start(), await start()
        cluster.put(pod("first"))
        await asyncio.sleep(100)
        assert (leader.link.bindings, standby.link.bindings, standby.engine.cache.pod_count) == (1, 0, 1)
        assert standby.engine.not_ready() == []
        await leader.stop()
        cluster.put(pod("second"))
        await asyncio.sleep(2.5)
        assert standby.link.bindings == 1
        assert (lease(cluster)["holderIdentity"], lease(cluster)["leaseTransitions"]) == (
            standby.elector.identity,
            1,
        )


async def test_a_leader_that_cannot_renew_stops_its_queued_writes_before_the_lease_expires(cluster, start):
    cluster.put(node("n", cpu="100"))
    for index in range(100):
        cluster.put(pod(f"p{index}"))
    async with start:
        leader = await start(clientConnection={"qps": 3, "burst": 1})
        leader.link.lease_reachable = False
        standby = await start()
        await asyncio.sleep(10)
        sent = leader.link.bindings
        assert 0 < sent < 100
        assert not leader.engine.cache.assumed
        await asyncio.sleep(4.5)
        assert not standby.elector.leading
        await asyncio.sleep(10)
        assert (leader.link.bindings, standby.link.bindings) == (sent, 100 - sent)

        leader.link.lease_reachable = True
        await standby.stop()
        cluster.put(pod("later", cpu="0"))
        await asyncio.sleep(15)
        assert leader.link.bindings == sent + 1
        leader.engine.cache.validate()
        leader.engine.queue.validate()


async def test_the_guard_reads_the_clock_afresh(cluster):
    time = 0
    elector = Elector(cluster, Configuration().leader_election, "lock", lambda: time)
    await elector.acquire()
    elector.check()
    time = 10  # As after a freeze: no timer has fired yet.
    with pytest.raises(ApiError, match="does not hold the Lease"):
        elector.check()


@pytest.mark.parametrize(("others", "lists"), [(0, 2), (300, 1)])
async def test_a_new_leader_catches_up_before_its_first_decision(cluster, start, others, lists):
    for index in range(others):
        cluster.put(pod(f"other-{index}", schedulerName="other"))
    async with start:
        leader, standby = await start(), await start()
        for index in range(8):
            cluster.put(pod(f"p{index}", priority=0))
        cluster.put(node("n", cpu="0"))
        await asyncio.sleep(1)
        standby.link.flowing.clear()
        cluster.put(node("n"))
        await asyncio.sleep(1)
        await leader.stop()
        await asyncio.sleep(5)
        assert (standby.elector.leading, standby.engine.cache.pod_count, bound(cluster)) == (True, 4, 4)
        assert standby.link.lists_of_pods == lists


async def test_a_replica_that_finds_the_lease_absent_or_released_lists_once(cluster, start):
    async with start:
        for _ in range(2):
            replica = await start()
            assert (replica.elector.leading, replica.link.lists_of_pods) == (True, 1)
            await replica.stop()


async def test_a_lease_that_was_taken_and_released_meanwhile_does_not_count_as_free(cluster, start):
    late = Elector(cluster, Configuration().leader_election, "lock", asyncio.get_running_loop().time)
    await late.look()
    async with start:
        await (await start()).stop()
    await late.acquire()
    assert not late.follows_nobody


@pytest.mark.parametrize("deleted", [False, True])
async def test_the_holders_own_duration_counts_even_if_the_lease_vanishes(cluster, start, deleted):
    spec = {"holderIdentity": "go", "leaseDurationSeconds": 60, "renewTime": "2000-01-01T00:00:00.000000Z"}
    foreign = manifest(Lease.api_version, "Lease", "lock", "kube-system", spec=spec)
    cluster.put(foreign)
    async with start:
        replica = await start()
        if deleted:
            cluster.remove(foreign)
        await asyncio.sleep(59)
        assert not replica.elector.leading
        await asyncio.sleep(4)
        assert replica.elector.leading


async def test_stopping_finishes_bindings_and_releases_the_rest(cluster, start):
    undone = []

    class Slow(Plugin):
        def permit(self, state, pod, node_name):
            return Status.wait(600) if pod.name == "waiting" else None

        async def pre_bind(self, state, pod, node_name):
            await asyncio.sleep(1 if pod.name == "quick" else 600)

        def unreserve(self, state, pod, node_name):
            undone.append(pod.name)

    cluster.put(node("n"))
    for name in ("waiting", "quick", "stuck"):
        cluster.put(pod(name))
    before = asyncio.all_tasks()
    async with start:
        await start(plugins=[Slow])
    assert (bound(cluster), undone, lease(cluster)["holderIdentity"]) == (1, ["waiting", "stuck"], "")
    assert asyncio.all_tasks() == before


async def test_the_lease_is_kept_while_a_write_is_unanswered(cluster, start):
    async with start:
        leader = await start()
        send = leader.link.send

        async def hang(request, guard=None):
            return await (
                asyncio.Event().wait() if request.subresource == "binding" else send(request, guard)
            )

        leader.link.send = hang
        cluster.put(node("n"))
        cluster.put(pod("p"))
        await asyncio.sleep(1)
    assert lease(cluster)["holderIdentity"] == leader.elector.identity


async def test_a_replica_that_cannot_list_does_not_take_the_lease(cluster):
    async def forbidden(kind, token=""):
        raise ApiError(403, 'User "x" cannot list resource "nodes"')

    replica = Replica(cluster)
    replica.link.list = forbidden
    await asyncio.sleep(60)
    assert cluster.get(Lease, "lock", "kube-system") is None
    assert (
        'missing permission: {apiGroups: [""], resources: [nodes], verbs: [list, watch]}'
        in replica.engine.not_ready()
    )
    await replica.stop()


async def test_delay_cache_until_active(cluster, start):
    cluster.put(node("n"))
    async with start:
        leader, standby = await start(), await start(delayCacheUntilActive=True)
        assert (standby.engine.cache.node("n"), standby.engine.not_ready()) == (None, [])
        await leader.stop()
        cluster.put(pod("p"))
        await asyncio.sleep(3)
        assert standby.link.bindings == 1


async def test_a_background_task_that_dies_ends_the_scheduler(cluster):
    replica = Replica(cluster)
    await asyncio.sleep(1)
    assert replica.engine.not_alive() == []
    replica.engine._handlers.node_changed = lambda old, new: 1 / 0
    cluster.put(node("n"))
    await asyncio.sleep(0.1)
    assert "watch nodes has stopped" in replica.engine.not_alive()
    with pytest.raises(ZeroDivisionError):
        await replica.task


async def test_losing_the_lease_during_a_slow_unreserve_skips_no_hook(cluster, start):
    released = []

    class Quick(Plugin):
        def unreserve(self, state, pod, node_name):
            released.append("quick")

    class Slow(Plugin):
        timeout = 30

        def pre_bind(self, state, pod, node_name):
            return Status.unschedulable("no")

        async def unreserve(self, state, pod, node_name):
            await asyncio.sleep(20)
            released.append("slow")

    cluster.put(node("n"))
    async with start:
        leader = await start(plugins=[Quick, Slow])
        cluster.put(pod("p"))
        leader.link.lease_reachable = False
        await asyncio.sleep(30)
        assert (released, leader.engine.cache.pod_count) == (["slow", "quick"], 0)


def hanging(point, limit):
    async def hang(self, state, pod, *_):
        while pod.name == "struck":
            with suppress(asyncio.CancelledError):
                await asyncio.sleep(1)

    return type("Hanging", (Plugin,), {point: hang, "timeout": limit})


@pytest.mark.parametrize("limit", [None, 600])
@pytest.mark.parametrize("point", ["pre_filter", "filter", "reserve", "pre_bind"])
async def test_a_plugin_that_ignores_cancellation_does_not_keep_the_leader_from_stopping(
    cluster, start, point, limit
):
    cluster.put(node("n"))
    leader = await start(plugins=[hanging(point, limit)])
    cluster.put(pod("struck"))
    await asyncio.sleep(1)
    async with asyncio.timeout(6):
        await leader.stop()
    assert lease(cluster)["holderIdentity"] == ""


async def test_a_loop_that_makes_no_progress_gives_up_the_lease_for_good(cluster, start):
    cluster.put(node("n"))
    async with start:
        leader = Replica(cluster, plugins=[hanging("pre_filter", None)])
        await asyncio.sleep(100)
        standby = await start()
        cluster.put(pod("struck"))
        await asyncio.sleep(55)
        assert (leader.engine.not_alive(), bound(cluster)) == ([], 0)
        await asyncio.sleep(20)
        assert isinstance(leader.task.exception(), StalledError)
        assert leader.engine.not_alive()[0] == "the scheduling loop has made no progress for 60 s"
        assert standby.link.bindings == 1


@pytest.mark.parametrize(("point", "seconds", "limit"), [("filter", 9, 10), ("pre_filter", 100, 120)])
async def test_a_slow_cycle_is_no_stall(cluster, start, point, seconds, limit):
    async def slow(self, *_):
        await asyncio.sleep(seconds)

    for number in range(10):
        cluster.put(node(f"n{number}"))
    cluster.put(pod("p"))
    async with start:
        leader = await start(
            plugins=[type("Slow", (Plugin,), {point: slow, "timeout": limit})], parallelism=1
        )
        await asyncio.sleep(101)
        assert (leader.engine.not_alive(), leader.link.bindings) == ([], 1)
