"""A large gang reuses scores, and still packs or spreads as they say."""

from collections import Counter

import pytest

from kubesched import Plugin, Status
from tests.support.builders import enabling
from tests.support.gangs import GPU, Gangs, gpu_node, join, members
from tests.support.rig import scheduling

pytestmark = pytest.mark.looptime


@pytest.mark.parametrize(("strategy", "per_node"), [("MostAllocated", {8}), ("LeastAllocated", {3, 4, 5})])
async def test_few_members_are_scored_and_all_are_filtered(strategy, per_node):
    scored = []

    class Counting(Plugin):
        def filter(self, state, pod, node):
            return Status.unresolvable("it is down") if node.name == "n3" else None

        def pre_score(self, state, pod, nodes):
            scored.append(pod.name)

    scoring = {"scoringStrategy": {"type": strategy, "resources": [{"name": GPU, "weight": 1}]}}
    profile = enabling("Gangs", "Counting", NodeResourcesFit=scoring)
    cluster = *(gpu_node(f"n{index}", cpu="999") for index in range(65)), *join("g", members("g", [1] * 256))
    async with scheduling(*cluster, plugins=[Gangs, Counting], profile=profile) as rig:
        counts = Counter(each.node_name for each in rig.engine.cache.pods())
        assert (counts.total(), counts["n3"], len(scored) < 40) == (256, 0, True)
        assert set(counts.values()) <= per_node
