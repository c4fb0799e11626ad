"""Decisions recorded from kube-scheduler 1.34.3, on generated clusters and from users' reports."""

import gzip
import json
from pathlib import Path

import pytest

from kubesched.config._gates import parse_gates
from tests.support.rig import watching

DATA = Path(__file__).parents[2] / "data"


def cases():
    for path in sorted(DATA.glob("*.jsonl.gz")):
        with gzip.open(path, "rt") as lines:
            yield from map(json.loads, lines)


@pytest.mark.parametrize("case", list(cases()), ids=lambda case: case["name"])
async def test_same_decision(case, caplog):
    probes, flags = case["probes"], case.get("flags", ())
    gates = parse_gates(",".join(each.removeprefix("--feature-gates=") for each in flags))
    async with watching(
        *case["objects"], *(probe["pod"] for probe in probes), profile=case["profile"], gates=gates
    ) as rig:
        for probe in probes:
            metadata, expected = probe["pod"]["metadata"], probe["expect"]
            answer = await rig.explain(metadata["name"], metadata.get("namespace", "default"))
            feasible = {name: node for name, node in answer.nodes.items() if node.feasible}
            assert sorted(feasible) == expected.get("feasible", []), answer
            blamed = {name for cause in answer.causes for name in cause.nodes}
            assert blamed == answer.nodes.keys() - feasible.keys(), answer
            if not feasible:
                assert answer.message.startswith(expected["message"])
                assert answer.nominated_node == expected["nominatedNode"], answer
                assert sorted(answer.victims) == expected["victims"], answer
                continue
            assert answer.node in expected["best"]
            if len(feasible) > 1:
                scores = {
                    name: {k: v for k, v in node.scores.items() if v} for name, node in feasible.items()
                }
                assert scores == expected["scores"], answer.pod
    assert not [each for each in caplog.messages if "blocked the event loop" not in each]
