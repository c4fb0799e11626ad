import asyncio

import pytest
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from kubesched import Change, Status, Topics, WakeOn
from kubesched.engine.events._hints import register
from kubesched.objects import Node, Pod
from kubesched.state.queue._pending import ClusterEvent, Pool
from kubesched.state.queue._queue import SchedulingQueue
from tests.support import builders


def named(plugin):
    topics = Topics(lambda pod: [plugin, pod.priority], lambda _, old, new: [new.name])
    return [register(plugin, WakeOn(Node, Change.ADD, lambda pod, old, new: new.name == plugin, topics))]


HINTS = {plugin: named(plugin) for plugin in ("A", "B", "gate")}


class Rules:
    """A plugin's pods are woken by the node that has the plugin's name."""

    def sort_key(self, pending):
        return -pending.pod.priority, pending.timestamp

    def gate(self, pending):
        return Status.unresolvable()._from("gate") if pending.pod.spec.scheduling_gates else None

    def hints(self, profile, plugin):
        return HINTS[plugin]

    def entered(self, pool, cause):
        pass


def pod(uid, priority=0, gated=False, **options):
    manifest = builders.pod(uid, priority=priority, schedulingGates=[{"name": "x"}] * gated, **options)
    manifest["metadata"]["uid"] = uid
    return Pod.from_manifest(manifest)


def event(plugin):
    return ClusterEvent(Node, Change.ADD, None, Node.from_manifest(builders.node(plugin)))


uids = st.sampled_from("12345")
plugins = st.sampled_from("AB")


class QueueMachine(RuleBasedStateMachine):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self.queue = SchedulingQueue(Rules(), lambda: self.now)
        self.pods = {}
        self.flights = []  # Each with the plugins whose events arrived since it left.

    @rule(uid=uids, priority=st.integers(0, 2), gated=st.booleans())
    def put(self, uid, priority, gated):
        was_free = uid in self.pods and not self.pods[uid].spec.scheduling_gates
        self.pods[uid] = pod(uid, priority, gated and not was_free)  # Gates can only be removed.
        self.queue.put(self.pods[uid])

    @rule(uid=uids)
    def remove(self, uid):
        self.pods.pop(uid, None)
        self.queue.remove(uid)

    @rule()
    def pop(self):
        self.queue.flush()
        active = [each.pod.priority for each in self.queue if each.pool is Pool.ACTIVE]
        pending = self.queue.pop_nowait()
        if active:
            assert pending.pod.priority == max(active)
        elif pending:
            assert not pending.errors
        if pending:
            self.flights.append((pending, set()))

    @rule(uid=uids)
    def take(self, uid):
        if pending := self.queue.take(uid):
            self.flights.append((pending, set()))

    @precondition(lambda self: self.flights)
    @rule(
        rejected_by=st.frozensets(plugins),
        waits=st.booleans(),
        backoff=st.sampled_from([0, 5]),
        alike=st.booleans(),
        data=st.data(),
    )
    def fail(self, rejected_by, waits, backoff, alike, data):
        pending, missed = self.flights.pop(data.draw(st.integers(0, len(self.flights) - 1)))
        equivalence_key = rejected_by if alike and rejected_by else None
        self.queue.retry(
            pending,
            rejected_by,
            rejected_by if waits else (),
            backoff=backoff,
            equivalence_key=equivalence_key,
        )
        if self.queue.get(pending.pod.uid) is pending and (missed & rejected_by or not rejected_by):
            assert pending.pool in (Pool.ACTIVE, Pool.BACKOFF)

    @precondition(lambda self: self.flights)
    @rule()
    def place(self):
        self.queue.placed(self.flights[-1][0])

    @rule(plugin=plugins)
    def notify(self, plugin):
        asleep = [each for each in self.queue if each.pool is Pool.UNSCHEDULABLE]
        self.queue.notify(event(plugin))
        key = self.queue._classes.keys.get
        retried = {key(each) for each in self.queue if each.pool is not Pool.UNSCHEDULABLE} - {None}
        for each in asleep:
            woken = each.pool is not Pool.UNSCHEDULABLE
            assert woken or key(each) in retried if plugin in each.rejected_by else not woken
        for _, missed in self.flights:
            missed.add(plugin)

    @rule(uid=uids)
    def activate(self, uid):
        self.queue.activate(uid)

    @rule()
    def retry_all(self):
        self.queue.retry_all()
        assert self.queue.size(Pool.UNSCHEDULABLE) == self.queue.size(Pool.BACKOFF) == 0

    @rule(seconds=st.sampled_from([0.5, 10, 300]))
    def wait(self, seconds):
        self.now += seconds
        self.queue.flush()
        assert seconds < 10 or not self.queue.size(Pool.BACKOFF)
        assert seconds < 300 or not self.queue.size(Pool.UNSCHEDULABLE)

    @invariant()
    def consistent(self):
        self.queue.validate()
        assert {each.pod.uid: each.pod for each in self.queue} == self.pods
        assert all((each.pool is Pool.GATED) == bool(each.pod.spec.scheduling_gates) for each in self.queue)


TestQueueMachine = QueueMachine.TestCase


def new_queue(*pods):
    queue = SchedulingQueue(Rules(), asyncio.get_running_loop().time)
    for each in pods:
        queue.put(each)
    return queue


async def time_to_pop(queue):
    now = asyncio.get_running_loop().time
    began = now()
    return await queue.pop(), round(now() - began, 3)


@pytest.mark.looptime
async def test_priority_then_arrival():
    queue = new_queue(pod("b"), pod("a"), pod("urgent", 5), pod("c"))
    assert [(await queue.pop()).pod.name for _ in range(4)] == ["urgent", "b", "a", "c"]


@pytest.mark.looptime
async def test_errors_back_off_from_one_second_to_ten_even_when_idle():
    queue, waits = new_queue(pod("a")), []
    for _ in range(7):
        pending, waited = await time_to_pop(queue)
        waits.append(waited)
        queue.retry(pending, ())
    assert waits == [0, 1, 2, 4, 8, 10, 10]


@pytest.mark.looptime
async def test_an_idle_scheduler_takes_a_woken_pod_out_of_backoff():
    queue = new_queue(pod("a"))
    queue.retry(await queue.pop(), {"A"})
    asyncio.get_running_loop().call_later(0.1, queue.notify, event("A"))
    assert (await time_to_pop(queue))[1] == 0.1


@pytest.mark.looptime
async def test_a_busy_scheduler_does_not():
    queue = new_queue(pod("woken", 9))
    queue.retry(await queue.pop(), {"A"})
    queue.notify(event("A"))
    queue.put(pod("fresh"))
    assert (await queue.pop()).pod.name == "fresh"


@pytest.mark.looptime
async def test_a_pending_status_skips_backoff():
    queue = new_queue(pod("woken", 9))
    queue.retry(await queue.pop(), {"A"}, {"A"})
    queue.notify(event("A"))
    queue.put(pod("fresh"))
    assert (await queue.pop()).pod.name == "woken"


@pytest.mark.looptime
async def test_a_pod_that_fails_while_the_consumer_waits_is_due_in_time():
    queue = new_queue(pod("a"))
    asyncio.get_running_loop().call_later(3, queue.retry, await queue.pop(), ())
    assert (await time_to_pop(queue))[1] == 4


@pytest.mark.looptime
async def test_an_unschedulable_pod_sleeps_five_minutes_through_other_news():
    queue = new_queue(pod("a"))
    queue.retry(await queue.pop(), {"A"})
    queue.notify(event("B"))
    queue.put(pod("a", status={"conditions": [{"type": "PodScheduled", "status": "False"}]}))
    assert (await time_to_pop(queue))[1] == 300


@pytest.mark.looptime
async def test_more_events_than_the_log_holds_count_as_helpful():
    queue = new_queue(pod("a"))
    pending, other = await queue.pop(), event("B")
    queue.notify(event("A"))
    for _ in range(5000):
        queue.notify(other)
    queue.retry(pending, {"A"})
    assert pending.pool is Pool.BACKOFF
