"""DynamicResources: what it remembers from pod to pod never changes an answer, and spares it most nodes."""

import random

import pytest

from kubesched_plugins._dynamic_resources.allocation.allocator import Allocator
from tests.support.builders import node
from tests.support.devices import (
    OWN,
    allocated,
    claim,
    consumer,
    device,
    device_class,
    gpus,
    labelled,
    request,
    resource_slice,
)
from tests.support.rig import scheduling, watching

pytestmark = pytest.mark.looptime

NODES, MODELS, RACKS = [f"n{number}" for number in range(8)], ("a100", "t4"), "ab"
WANTED = [
    claim("one", request("r", f'{OWN}.model == "a100"')),
    claim("two", request("r", count=2)),
    claim("every-t4", request("r", f'{OWN}.model == "t4"', count="All")),
]


def anything(rng):
    name, rack = rng.choice(NODES), rng.choice(RACKS)
    cards = [device(f"gpu-{n}", model=rng.choice(MODELS)) for n in range(rng.randint(1, 3))]
    pool = rng.choice([*NODES[:4], *RACKS])
    return rng.choice(
        [
            node(name, labels={"rack": rack}),
            resource_slice(rng.choice(NODES[:4]), cards),
            resource_slice(rack, cards, nodeSelector=labelled(rack=rng.choice(RACKS))),
            allocated(f"holds-{pool}", pool, *(each["name"] for each in cards)),
        ]
    )


async def verdicts(rig):
    answers = [await rig.explain(each["metadata"]["name"]) for each in WANTED]
    return [{name: verdict.reasons for name, verdict in each.nodes.items()} for each in answers]


@pytest.mark.parametrize("seed", range(3))
async def test_answers_after_any_changes_are_those_of_a_fresh_scheduler(seed):
    rng, seen = random.Random(seed), []
    fixed = [device_class(), *WANTED, *(consumer(each["metadata"]["name"]) for each in WANTED)]
    present = {("Node", name): node(name) for name in NODES}
    async with watching(*fixed, *present.values()) as rig:
        for _ in range(30):
            for manifest in (anything(rng) for _ in range(2)):
                key = manifest["kind"], manifest["metadata"]["name"]
                if key in present and rng.random() < 0.3:
                    await rig.remove(present.pop(key))
                else:
                    present[key] = manifest
                    await rig.put(manifest)
            seen.append(await verdicts(rig))
            async with watching(*fixed, *present.values()) as fresh:
                assert seen[-1] == await verdicts(fresh)
    assert len(set(map(repr, seen))) > 10


async def test_only_the_nodes_whose_devices_changed_are_judged_again(monkeypatch):
    judged, judge = [], Allocator._check_node
    monkeypatch.setattr(Allocator, "_check_node", lambda self, it: judged.append(it.name) or judge(self, it))
    hosts = [node(f"n{number}") for number in range(90)]
    slices = [resource_slice(name, gpus(4)) for name in ("n10", "n50")]
    async with scheduling(*hosts, *slices, device_class(), claim("first"), consumer("first")) as rig:
        judged.clear()
        await rig.put(claim("alike"), consumer("alike"))
        assert judged == [rig.node_of("first")]
        judged.clear()
        await rig.put(claim("other", request(count=2)), consumer("other"))
        assert len(judged) == 3  # Both with devices, and one for all without.
        assert rig.node_of("other")


async def test_a_failing_selector_does_not_count_on_a_node_that_is_ruled_out_anyway():
    hosts = node("good", labels={"ok": "yes"}), node("bad")
    slices = resource_slice("good", gpus(1, model="a100")), resource_slice("bad", gpus(1))
    wanted = consumer("one", nodeSelector={"ok": "yes"})
    async with scheduling(*hosts, *slices, device_class(), WANTED[0], wanted) as rig:
        assert rig.node_of("one") == "good"
