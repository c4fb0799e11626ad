"""`podGroupPostFilter` chooses the plugins that make room for a gang."""

import pytest

from kubesched import Plan, Plugin
from tests.support.builders import enabling
from tests.support.gangs import Gangs, gpu_node, gpu_pod, join, members
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime
PREEMPTION = [{"name": "DefaultPreemption"}]


class Reclaim(Plugin):
    def post_filter_gang(self, unit):
        return Plan(victims=[*self.handle.node("a").pods])


@pytest.mark.parametrize(
    ("points", "gang_preempts", "pod_preempts"),
    [
        ({}, True, True),
        ({"podGroupPostFilter": {"disabled": PREEMPTION}}, False, True),
        ({"postFilter": {"disabled": PREEMPTION}}, False, False),
        (
            {"postFilter": {"disabled": PREEMPTION}, "podGroupPostFilter": {"enabled": PREEMPTION}},
            True,
            False,
        ),
        ({"podGroupPostFilter": {"disabled": [{"name": "*"}], "enabled": [{"name": "Reclaim"}]}}, True, True),
    ],
)
async def test_who_may_preempt(points, gang_preempts, pod_preempts):
    profile = enabling(Gangs.name)
    profile["plugins"] |= points
    gang, lone = join("g", members("g", [4, 4]), priority=9), [gpu_pod("p", 8, priority=9)]
    for pending, preempts in ((gang, gang_preempts), (lone, pod_preempts)):
        objects = gpu_node("a"), gpu_pod("old", 8, on="a"), *pending
        async with scheduling(*objects, plugins=[Gangs, Reclaim], profile=profile, version=(1, 37)) as rig:
            assert (rig.pod("old") is None) == preempts
