"""Retries of a binding, and of a pod that no event has woken."""

import asyncio

import pytest

from kubesched import ApiError, Plugin, Status
from kubesched.cluster.writes._elector import NotLeadingError
from tests.support.builders import node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


def fail_bindings(rig, status):
    sent, send = [], rig.cluster.send

    async def failing(request, guard):
        if request.subresource != "binding":
            return await send(request, guard)
        guard()
        sent.append(request)
        raise ApiError(status, "no luck")

    rig.cluster.send = failing
    return sent


@pytest.mark.parametrize(
    ("minor", "status", "tries"), [(36, 503, 3), (37, 503, 4), (37, 500, 4), (37, 0, 4), (37, 409, 1)]
)
async def test_a_binding_is_retried_after_a_transient_error(minor, status, tries):
    async with scheduling(node("n"), version=(1, minor)) as rig:
        sent = fail_bindings(rig, status)
        await rig.put(pod("p"))
        await asyncio.sleep(0.9)
        assert (len(sent), rig.attempts("p")) == (tries, 1)
        assert "no luck" in rig.message("p")


async def test_no_retry_is_sent_without_the_lease():
    class LosesLease:
        def check(self):
            if sent:
                raise NotLeadingError

    async with scheduling(node("n"), version=(1, 37)) as rig:
        sent, rig.engine.elector = fail_bindings(rig, 503), LosesLease()
        await rig.put(pod("p"))
        await asyncio.sleep(0.9)
        assert len(sent) == 1


async def test_pods_that_only_the_timeout_has_helped_are_counted():
    closed = {"forgotten", "woken"}

    class NoHints(Plugin):
        def filter(self, state, pod, node):
            return Status.unschedulable("closed") if pod.name in closed else None

        def wake_on(self):
            return []

    async with scheduling(node("n"), pod("forgotten"), pod("woken"), pod("new"), plugins=[NoHints]) as rig:
        closed.remove("forgotten")
        await asyncio.sleep(301)
        closed.remove("woken")
        await rig.patch(pod("woken"), {"metadata": {"labels": {"changed": "yes"}}})
        assert [rig.node_of(name) for name in ("forgotten", "woken", "new")] == ["n"] * 3
        assert rig.engine.metrics.registry.get_sample_value("scheduler_pod_scheduled_after_flush_total") == 1
