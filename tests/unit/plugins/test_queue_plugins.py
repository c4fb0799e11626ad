"""SchedulingGates and PrioritySort."""

import pytest

from tests.support.builders import node, pod
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


async def test_a_pod_is_not_tried_until_its_last_gate_goes():
    gated = pod("p", schedulingGates=[{"name": "quota"}, {"name": "review"}])
    async with scheduling(node("a"), gated) as rig:
        assert (await rig.explain("p")).message == "waiting for scheduling gates: [quota review]"
        await rig.patch(gated, {"spec": {"schedulingGates": [{"name": "review"}]}})
        assert (rig.attempts("p"), rig.message("p")) == (0, None)
        await rig.patch(gated, {"spec": {"schedulingGates": None}})
        assert rig.node_of("p") == "a"


async def test_higher_priority_goes_first_and_then_whoever_came_first():
    priorities = {"low": -1, "old": 0, "high": 7, "new": 0}
    async with scheduling(
        node("a"), *(pod(name, priority=value) for name, value in priorities.items())
    ) as rig:
        assert [event["regarding"]["name"] for event in rig.events("Scheduled")] == [
            "high",
            "old",
            "new",
            "low",
        ]
