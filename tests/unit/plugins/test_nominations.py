"""What happens from the choice of victims until the preemptor is bound. Victims here terminate slowly."""

import asyncio

import pytest

from kubesched import ApiError, Plugin, Pod, Status
from tests.support.builders import ZONE, node, pod, term
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime

X, Y = pod("x", "4", on="a", priority=1), pod("y", "4", on="b", priority=2)
URGENT = pod("urgent", "3", priority=100)


def preempting(*manifests, **options):
    return scheduling(node("a"), *manifests, graceful=True, **options)


def nomination(rig, name="urgent"):
    return rig.pod(name).status.nominated_node_name


def leaving(rig):
    return sorted(
        each["metadata"]["name"] for each in rig.cluster.all(Pod) if "deletionTimestamp" in each["metadata"]
    )


def intercept(rig, before):
    """Have `before(request)` awaited ahead of each request."""
    send = rig.cluster.send

    async def intercepted(request, guard=None):
        await before(request)
        return await send(request, guard)

    rig.cluster.send = intercepted


async def retry(rig, name="urgent"):
    rig.engine.queue.activate(rig.pod(name).uid)
    await rig.settle()


async def test_the_nomination_and_the_condition_come_in_one_patch():
    async with preempting(X) as rig:
        patches = []

        async def note(request):
            if request.name == "urgent":
                patches.append(request.body["status"])

        intercept(rig, note)
        await rig.put(URGENT)
        (status,) = patches
        assert (status["nominatedNodeName"], status["conditions"][0]["reason"]) == ("a", "Unschedulable")
        assert leaving(rig) == ["x"]


async def test_no_second_preemption_while_victims_terminate():
    halves = pod("x1", "2", on="a"), pod("x2", "2", on="a")
    async with preempting(*halves, URGENT) as rig:
        await rig.put(node("b"), pod("cheap", "4", on="b", priority=-1))
        await rig.remove(halves[0])
        assert rig.message("urgent").endswith("not eligible due to a terminating pod on the nominated node.")
        assert (nomination(rig), leaving(rig), len(rig.events("Preempted"))) == ("a", ["x2"], 2)
        await rig.remove(halves[1])
        assert rig.node_of("urgent") == "a"


async def test_a_preemptor_waits_for_its_victim_to_go_although_spread_no_longer_counts_it():
    web, rule = {"app": "web"}, {**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    nodes = node("a", zone="east"), node("small", "1", zone="west")
    urgent = pod("urgent", "2", priority=100, labels=web, topologySpreadConstraints=[rule])
    async with scheduling(*nodes, victim := pod("x", on="a", labels=web), urgent, graceful=True) as rig:
        await asyncio.sleep(30)
        assert (nomination(rig), leaving(rig), rig.node_of("urgent")) == ("a", ["x"], None)
        await rig.remove(victim)
        assert rig.node_of("urgent") == "a"


async def test_a_pod_that_terminates_for_another_reason_is_not_waited_for():
    quitting = pod("quitting", "2", on="a")
    quitting["metadata"]["deletionTimestamp"] = "2025-01-01T00:00:00Z"
    async with preempting(
        quitting, pod("x", "2", on="a"), URGENT | {"status": {"nominatedNodeName": "a"}}
    ) as rig:
        assert leaving(rig) == ["quitting", "x"]
        assert [event["regarding"]["name"] for event in rig.events("Preempted")] == ["x"]


async def test_a_nominated_node_that_becomes_useless_is_given_up():
    async with preempting(X, node("b"), Y, URGENT) as rig:
        await rig.patch(node("a"), {"spec": {"unschedulable": True}})
        await retry(rig)
        assert (nomination(rig), leaving(rig)) == ("b", ["x", "y"])


async def test_the_nomination_is_cleared_when_preemption_no_longer_helps():
    async with preempting(X, URGENT) as rig:
        await rig.put(pod("small", "1"), pod("intruder", "2", on="a", priority=200))
        await rig.remove(X)
        assert (nomination(rig), rig.node_of("urgent"), rig.node_of("small")) == ("", None, "a")


async def test_the_nominated_node_is_tried_first():
    async with preempting(node("roomy", cpu="64"), pod("other", "3")) as rig:
        await rig.put(URGENT | {"status": {"nominatedNodeName": "a"}})
        assert (rig.node_of("other"), rig.node_of("urgent")) == ("roomy", "a")


async def test_the_pod_takes_another_node_that_comes_free_and_releases_its_own():
    async with preempting(pod("x", "2", on="a"), URGENT) as rig:
        await rig.put(pod("small", "2", nodeSelector=node("a")["metadata"]["labels"]))
        assert rig.node_of("small") is None
        await rig.put(node("b"))
        assert (rig.node_of("urgent"), rig.node_of("small")) == ("b", "a")


@pytest.mark.parametrize(("priority", "bound"), [(99, None), (100, None), (101, "a")])
async def test_only_pods_of_higher_priority_may_take_the_room(priority, bound):
    async with preempting(pod("x", "2", on="a"), URGENT) as rig:
        await rig.put(pod("rival", "2", priority=priority, preemptionPolicy="Never"))
        assert rig.node_of("rival") == bound


async def test_a_more_urgent_preemptor_takes_over_the_node_and_the_victim():
    async with preempting(X, URGENT) as rig:
        await rig.put(pod("critical", "3", priority=200))
        assert (nomination(rig, "critical"), nomination(rig)) == ("a", "")
        assert len(rig.events("Preempted")) == 1
        await rig.remove(X)
        assert (rig.node_of("critical"), rig.node_of("urgent")) == ("a", None)


async def test_a_slow_eviction_does_not_hold_up_other_pods():
    async def slowly(request):
        await asyncio.sleep(60 * (request.verb == "delete"))

    async with preempting(X, node("b", cpu="1")) as rig:
        intercept(rig, slowly)
        await rig.put(URGENT, pod("small", "1"))
        assert (nomination(rig), leaving(rig), rig.node_of("small")) == ("a", [], "b")
        await asyncio.sleep(60)
        assert leaving(rig) == ["x"]


async def test_a_failed_eviction_is_reported_and_tried_again():
    refusals = [ApiError(403, "not today")]

    async def refuse(request):
        if request.verb == "delete" and refusals:
            raise refusals.pop()

    async with preempting(X) as rig:
        intercept(rig, refuse)
        await rig.put(URGENT)
        assert "not today" in rig.message("urgent")
        await asyncio.sleep(2)
        assert (nomination(rig), leaving(rig)) == ("a", ["x"])


class Hold(Plugin):
    def permit(self, state, pod, node_name):
        return Status.wait(600) if pod.name == "waiting" else None


async def test_a_victim_that_waits_in_permit_is_rejected_instead_of_deleted():
    async with preempting(pod("waiting", "4"), plugins=[Hold]) as rig:
        await rig.put(URGENT)
        assert rig.node_of("urgent") == "a"
        assert (rig.node_of("waiting"), leaving(rig)) == (None, [])
        assert rig.pod("waiting").condition("DisruptionTarget") is None
        assert [event["regarding"]["name"] for event in rig.events("Preempted")] == ["waiting"]
