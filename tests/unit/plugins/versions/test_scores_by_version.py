"""Scores that changed after 1.34."""

import pytest

from tests.support.builders import node, pod
from tests.support.rig import explained


async def scores(plugin, minor, *manifests):
    answer = await explained(*manifests, version=(1, minor))
    return [each.scores.get(plugin) for each in answer.nodes.values()]


@pytest.mark.parametrize(("minor", "expected"), [(35, [87, 87, 75]), (36, [68, 81, 69])])
async def test_balance_is_scored_by_its_change(minor, expected):
    # Without the pod, the balances are 100, 75 and 87.
    nodes = [node(name, "4", "4Gi") for name in "abc"]
    running = pod("memory", None, requests={"memory": "2Gi"}, on="b"), pod("cpu", "1", on="c")
    found = await scores("NodeResourcesBalancedAllocation", minor, *nodes, *running, pod("p", "1"))
    assert found == expected


@pytest.mark.parametrize(("minor", "expected"), [(35, 0), (36, 48), (37, 24)])
@pytest.mark.parametrize("copies", [1, 20])
async def test_image_volumes_count(minor, expected, copies):
    holder = node("a")
    holder["status"]["images"] = [{"names": ["model:latest"], "sizeBytes": 1000 << 20}]
    volumes = [{"name": f"v{n}", "image": {"reference": "model"}} for n in range(copies)]
    containers = [{"name": f"c{n}", "image": "pause"} for n in range(copies)]
    user = pod("p", containers=containers, volumes=[*volumes, {"name": "other", "emptyDir": {}}])
    expected += (minor, copies) == (36, 20)  # The floor of 23 MiB weighs less.
    assert await scores("ImageLocality", minor, holder, node("b"), user) == [expected, 0]
