"""Feature gates that change what a built-in plugin decides."""

import pytest

from tests.support.builders import node, pod
from tests.support.rig import explained

COMPARING = {"TaintTolerationComparisonOperators": True}


@pytest.mark.parametrize(
    ("operator", "bound", "value", "gates", "tolerated"),
    [
        ("Gt", "900", "950", COMPARING, True),
        ("Gt", "950", "950", COMPARING, False),
        ("Lt", "0", "-3", COMPARING, True),
        ("Lt", "900", "950", COMPARING, False),
        ("Gt", "900", "0950", COMPARING, False),
        ("Gt", "900", "high", COMPARING, False),
        ("Gt", "900", "9" * 20, COMPARING, False),
        ("Gt", "900", "950", {}, False),
    ],
)
async def test_a_toleration_compares_numbers_behind_its_gate(operator, bound, value, gates, tolerated):
    tainted = node("n", taints=[{"key": "sla", "value": value, "effect": "NoSchedule"}])
    tolerant = pod("p", tolerations=[{"key": "sla", "operator": operator, "value": bound}])
    assert (await explained(tainted, tolerant, gates=gates)).nodes["n"].feasible == tolerated


@pytest.mark.parametrize("isolated", [True, False])
async def test_ephemeral_storage_counts_only_with_isolation(isolated):
    small = node("n", allocatable={"ephemeral-storage": "1Gi"})
    large = pod("p", requests={"ephemeral-storage": "2Gi"})
    answer = await explained(small, large, gates={"LocalStorageCapacityIsolation": isolated})
    assert answer.nodes["n"].feasible != isolated
