"""The reflector, the dispatcher and the recorder."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from kubesched import ApiError
from kubesched.cluster._seam import Request
from kubesched.cluster.informer._reflector import Reflector
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.cluster.writes import _recorder
from kubesched.cluster.writes._client import Client
from kubesched.cluster.writes._dispatcher import Dispatcher
from kubesched.cluster.writes._recorder import Event, Recorder
from kubesched.metrics._instruments import Metrics
from kubesched.objects import Pod
from tests.support.builders import pod

pytestmark = pytest.mark.looptime


def now():
    return round(asyncio.get_running_loop().time(), 3)


@asynccontextmanager
async def running(*workers):
    async with asyncio.TaskGroup() as group:
        tasks = [group.create_task(worker.run()) for worker in workers]
        yield
        for task in tasks:
            task.cancel()


def following(cluster):
    changes = []
    reflector = Reflector(
        cluster, Pod, lambda old, new: changes.append((old and old.name, new and new.name)), print
    )
    return reflector, changes


async def test_a_relist_tells_only_of_what_changed_unseen():
    cluster = MemoryCluster(history=1)
    for name in ("same", "changed", "deleted", "replaced"):
        cluster.put(pod(name))
    reflector, changes = following(cluster)
    async with running(reflector):
        await reflector.synced.wait()
        changes.clear()
        cluster.put(pod("changed", labels={"a": "b"}))
        cluster.remove(pod("deleted"))
        cluster.remove(pod("replaced"))
        cluster.put(pod("replaced"))
        await asyncio.sleep(1)
    assert changes == [("deleted", None), ("changed", "changed"), ("replaced", None), (None, "replaced")]


async def test_an_object_that_cannot_be_decoded_is_reported_and_the_watch_goes_on(caplog):
    cluster = MemoryCluster()
    cluster.put(pod("listed", cpu="lots"))
    reflector, changes = following(cluster)
    async with running(reflector):
        await reflector.synced.wait()
        cluster.put(pod("watched", priority="high"))
        cluster.put(pod("fine"))
        await asyncio.sleep(1)
    assert changes == [(None, "fine")]
    assert "Pod default/listed: cpu: 'lots' is not a quantity" in caplog.messages[0]
    assert "Pod default/watched" in caplog.messages[1]


async def test_catching_up_does_not_trust_a_list_that_began_earlier():
    class SlowLists(MemoryCluster):
        async def list(self, kind, token=""):
            page = await super().list(kind, token)
            await asyncio.sleep(5)
            return page

        async def watch(self, kind, version):
            await asyncio.Event().wait()
            yield

    cluster = SlowLists()
    reflector, changes = following(cluster)
    async with running(reflector):
        await asyncio.sleep(4)
        cluster.put(pod("late"))
        await reflector.catch_up()
        assert changes == [(None, "late")]


class Wire:
    """Notes when each request left, and answers after a delay."""

    def __init__(self, delay=0.0, errors=()):
        self.sent, self.delay, self.errors = [], delay, list(errors)

    async def send(self, request, guard=None):
        guard()
        self.sent.append((now(), request))
        await asyncio.sleep(self.delay)
        if self.errors:
            raise self.errors.pop(0)
        return b'{"metadata": {}}'

    def log(self):
        return [(time, request.name) for time, request in self.sent]


def write(name):
    return Request("update", Pod, "default", name, body={})


async def test_burst_then_qps():
    wire = Wire()
    dispatcher = Dispatcher(wire, qps=10, burst=3)
    async with running(dispatcher):
        await asyncio.gather(*(dispatcher.submit(write("p")) for _ in range(6)))
    assert [time for time, _ in wire.sent] == [0, 0, 0, 0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    ("qps", "round_trip", "at_once"), [(5000, 0, 32), (5000, 0.2, 232), (50, 0.2, 42), (-1, 5, 512)]
)
async def test_a_distant_server_gets_more_requests_at_once(qps, round_trip, at_once):
    wire = Wire(delay=1)
    dispatcher = Dispatcher(wire, qps=qps, burst=1000, round_trip=lambda: round_trip)
    async with running(dispatcher):
        await asyncio.gather(*(dispatcher.submit(write("p")) for _ in range(600)))
    assert sum(time == 0 for time, _ in wire.sent) == at_once


async def test_one_key_goes_in_order_and_others_side_by_side():
    wire = Wire(delay=1)
    dispatcher = Dispatcher(wire, qps=-1, burst=1)
    async with running(dispatcher):
        await asyncio.gather(*(dispatcher.submit(write(name), name[0]) for name in ("a1", "a2", "b1")))
    assert wire.log() == [(0, "a1"), (0, "b1"), (1, "a2")]


@pytest.mark.parametrize(("bindings", "sent_at"), [(10, 0), (64, 0.2), (640, 1)])
async def test_events_wait_a_while_for_bindings_that_the_server_is_behind_with(bindings, sent_at):
    slow, quick = Wire(delay=0.19), Wire()
    writes = Dispatcher(slow, qps=-1, burst=1)
    events = Dispatcher(quick, qps=-1, burst=1, yields_to=writes)
    async with running(writes), running(events):
        replies = [writes.submit(write("p")) for _ in range(bindings)]
        await asyncio.sleep(0.001)
        await asyncio.gather(*replies, *(events.submit(write("e")) for _ in range(100)))
    assert [time for time, _ in quick.sent] == pytest.approx([sent_at] * 100, abs=0.025)


async def test_a_status_patch_gives_way_to_a_later_one_and_to_the_binding():
    wire = Wire(delay=1)
    dispatcher = Dispatcher(wire, qps=-1, burst=1)
    client, target = Client(dispatcher), Pod.from_manifest(pod("p"))
    async with running(dispatcher):
        client.report_status(target, {"n": 1})
        await asyncio.sleep(0.1)
        client.report_status(target, {"n": 2})
        await client.report_status(target, {"n": 3})
        client.report_status(target, {"n": 4})
        await client.bind(target, "node")
        await dispatcher.drain()
    assert [request.body.get("status", request.subresource) for _, request in wire.sent] == [
        {"n": 1},
        {"n": 3},
        "binding",
    ]


async def test_background_requests_neither_block_nor_starve():
    wire = Wire()
    dispatcher = Dispatcher(wire, qps=10, burst=1)
    for _ in range(100):
        dispatcher.submit(write("status"), background=True)
    async with running(dispatcher):
        await asyncio.gather(*(dispatcher.submit(write("bind")) for _ in range(7)))
    assert [name[0] for _, name in wire.log()] == list("bbbsbbbsb")


async def test_retry_after_is_honoured_and_other_errors_are_the_callers():
    wire = Wire(errors=[ApiError(429, "slow down", retry_after=3), ApiError(500, "broken")])
    dispatcher = Dispatcher(wire, qps=-1, burst=1)
    async with running(dispatcher):
        with pytest.raises(ApiError, match="broken"):
            await dispatcher.submit(write("p"))
    assert wire.log() == [(0, "p"), (3, "p")]


async def test_withdrawn_requests_never_leave_not_even_as_retries():
    wire = Wire(errors=[ApiError(429, "slow down")])
    dispatcher = Dispatcher(wire, qps=1, burst=1)
    async with running(dispatcher):
        for name in ("a1", "a2", "b1"):
            dispatcher.submit(write(name), name[0])
        await asyncio.sleep(0.5)
        dispatcher.withdraw()
        await dispatcher.drain()
    assert wire.log() == [(0, "a1")]


@asynccontextmanager
async def recording(cluster, *on_shed):
    dispatcher = Dispatcher(cluster, qps=-1, burst=1)
    recorder = Recorder(dispatcher, *on_shed)
    async with running(dispatcher, recorder):
        yield recorder


def record(recorder, note="no room", name="p"):
    recorder.record("kubesched", Pod.from_manifest(pod(name)), "FailedScheduling", note, action="Scheduling")


async def test_repeats_fold_into_a_series_that_survives_the_event_expiring():
    cluster = MemoryCluster()
    async with recording(cluster) as recorder:
        for _ in range(5):
            record(recorder)
        await asyncio.sleep(1)
        (event,) = cluster.all(Event)
        assert event["series"]["count"] == 2
        cluster.remove(event)
        await asyncio.sleep(60)
        assert [event["series"]["count"] for event in cluster.all(Event)] == [5]
        await asyncio.sleep(500)
        record(recorder)
        await asyncio.sleep(1)
        assert len(list(cluster.all(Event))) == 2


async def test_events_keep_within_the_servers_limits():
    cluster = MemoryCluster()
    async with recording(cluster) as recorder:
        record(recorder, "é" * 2000, "a" * 253)
        await asyncio.sleep(1)
    (event,) = cluster.all(Event)
    assert len(event["note"].encode()) <= 1024
    assert len(event["metadata"]["name"]) <= 253


async def test_events_are_shed_rather_than_piled_up(monkeypatch):
    monkeypatch.setattr(_recorder, "_MAX_BACKLOG", 10)
    metrics = Metrics()
    async with recording(Wire(delay=100), metrics.events_shed.inc) as recorder:
        for index in range(25):
            record(recorder, str(index))
        assert metrics.registry.get_sample_value("kubesched_events_shed_total") == 15
