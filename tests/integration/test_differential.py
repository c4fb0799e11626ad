"""kube-scheduler and kubesched judge the same pods on generated clusters, which change as they go.

To try other clusters, give the first seed and how many:

    KUBESCHED_SEED=5000 KUBESCHED_CLUSTERS=200 pytest -s -m extended tests/integration/test_differential.py
"""

import asyncio
import json
import os
import random

import pytest

from tests.support.builders import HOST, PREFERRED, REQUIRED, ZONE, node, pod, term
from tests.support.differential import comparing
from tests.support.generator import FEATURES, GPU, HUGE, Generator, Step


def profile(name, **arguments):
    arguments["DefaultPreemption"] = {"minCandidateNodesPercentage": 100}  # A sample would be random.
    return {"schedulerName": name, "pluginConfig": [{"name": k, "args": v} for k, v in arguments.items()]}


def weighted(**weights):
    return [{"name": {"gpu": GPU, "huge": HUGE}.get(k, k), "weight": v} for k, v in weights.items()]


def spread(key, when, skew, **fields):
    return {"topologyKey": key, "whenUnsatisfiable": when, "maxSkew": skew, **fields}


NAME = "kubernetes.io/metadata.name"
SHAPE = [{"utilization": u, "score": s} for u, s in ((10, 0), (45, 10), (80, 3))]
NOT_R4 = {"matchExpressions": [{"key": "rack", "operator": "NotIn", "values": ["r4"]}]}
YOUNG = {"matchExpressions": [{"key": "age", "operator": "Lt", "values": ["6"]}]}
PROFILES = [
    profile("default-scheduler"),
    profile(
        "packing",
        NodeResourcesFit={
            "scoringStrategy": {
                "type": "MostAllocated",
                "resources": weighted(cpu=3, memory=1, gpu=5, pods=2),
            }
        },
        NodeResourcesBalancedAllocation={
            "resources": [*weighted(cpu=1, memory=1, gpu=1, huge=1), {"name": "ephemeral-storage"}]
        },
        InterPodAffinity={"hardPodAffinityWeight": 40},
        PodTopologySpread={
            "defaultingType": "List",
            "defaultConstraints": [
                spread(ZONE, "DoNotSchedule", 1, nodeTaintsPolicy="Honor"),
                spread("rack", "ScheduleAnyway", 2, matchLabelKeys=["rev"]),
            ],
        },
    ),
    profile(
        "shaped",
        NodeResourcesFit={
            "ignoredResourceGroups": ["example.com"],
            "scoringStrategy": {
                "type": "RequestedToCapacityRatio",
                "resources": [*weighted(cpu=2, memory=3, huge=1), {"name": "ephemeral-storage"}],
                "requestedToCapacityRatio": {"shape": SHAPE},
            },
        },
        NodeAffinity={
            "addedAffinity": {
                REQUIRED: {"nodeSelectorTerms": [NOT_R4]},
                PREFERRED: [{"weight": 30, "preference": YOUNG}],
            }
        },
        InterPodAffinity={"hardPodAffinityWeight": 0, "ignorePreferredTermsOfExistingPods": True},
        PodTopologySpread={
            "defaultingType": "List",
            "defaultConstraints": [
                spread(HOST, "DoNotSchedule", 1, minDomains=4),
                spread(HOST, "ScheduleAnyway", 1),
            ],
        },
    ),
]


def with_positive_namespace_selectors(value):
    """kube-scheduler misreads a pending pod's other ones, which is a known difference."""
    if isinstance(value, list):
        return [with_positive_namespace_selectors(each) for each in value]
    if not isinstance(value, dict):
        return value
    if expressions := (value.get("namespaceSelector") or {}).get("matchExpressions"):
        labelled = {"key": NAME, "operator": "Exists"}  # True of every namespace.
        return {**value, "namespaceSelector": {"matchExpressions": [*expressions, labelled]}}
    return {key: with_positive_namespace_selectors(each) for key, each in value.items()}


def contrast(ours, theirs, path=""):
    if isinstance(ours, dict) and isinstance(theirs, dict):
        for key in {**ours, **theirs}:
            yield from contrast(ours.get(key), theirs.get(key), f"{path} {key}")
    elif ours != theirs:
        yield f"{path}:\n    kubesched      {ours}\n    kube-scheduler {theirs}"


async def differences(comparison, seed):
    """Build a cluster, then alternate between judging pods and changing it. One seed in ten is large."""
    rng = random.Random(seed)
    features = rng.sample(FEATURES, rng.choice((1, 2, 2, 3, 5))) + ["priorities"] * (seed % 3 > 0)
    generator = Generator(rng, features, [each["schedulerName"] for each in PROFILES])
    nodes = rng.randint(101, 130) if seed % 10 == 0 else rng.randint(2, 8)
    steps = generator.populate(nodes, nodes * (1 if nodes > 100 else rng.randint(2, 5)))
    await asyncio.gather(*map(comparison.take, steps))
    for turn in range(12):
        for _ in range(3):
            probe = generator.pending()
            if rng.random() < 0.2 and "metadata.name" not in json.dumps(probe):  # A known difference.
                probe = generator.nominated(probe)
            ours, theirs = await comparison.compare(with_positive_namespace_selectors(probe))
            if ours != theirs:
                yield "\n".join(
                    [f"seed {seed}, turn {turn}: {json.dumps(probe)}", *contrast(vars(ours), vars(theirs))]
                )
        steps = [step for _ in range(3) for step in generator.change()]
        await comparison.take(*steps)
        if any(step.manifest["kind"] == "Node" and step.verb in ("create", "delete") for step in steps):
            # kube-scheduler counts an image's nodes anew only for a node that has changed.
            touch = {"metadata": {"annotations": {"turn": str(turn)}}}
            holders = [each for each in generator.nodes if each["status"]["images"]]
            await asyncio.gather(*(comparison.take(Step("patch", each, touch)) for each in holders))
    await comparison.clear()


async def agreement(admin, seeds):
    found = []
    async with comparing(admin, PROFILES) as comparison:
        for seed in seeds:
            async for difference in differences(comparison, seed):
                print(difference)
                found.append(difference)
            print(f"After seed {seed}: {len(found)} differ, and these agree: {dict(comparison.tally)}")
    assert not found, found[0]
    return comparison.tally


async def test_a_few_clusters(admin):
    tally = await agreement(admin, range(10, 18))
    assert min(tally[sort] for sort in ("placed", "preempting", "unschedulable")) >= 10


async def test_the_differences_that_generated_pods_avoid(admin):
    """Both are kube-scheduler's slips, and are listed in docs/reference/compatibility.md."""
    async with comparing(admin, PROFILES) as comparison:
        cluster = (
            node("a"),
            node("b", unschedulable=True),
            pod("db", on="a", namespace="red", labels={"app": "db"}),
        )
        for each in cluster:
            await comparison.take(Step("create", each))

        # To kube-scheduler, a selector that accepts a namespace without labels accepts every namespace.
        not_red = {"matchExpressions": [{"key": NAME, "operator": "NotIn", "values": ["red"]}]}
        near = {"podAffinity": {REQUIRED: [term(HOST, app="db") | {"namespaceSelector": not_red}]}}
        ours, theirs = await comparison.compare(pod("web", affinity=near), patience=[0.5])
        assert (ours.feasible, theirs.feasible) == ([], ["a"])

        # It counts the plugin that rejected a nominated node among those that narrowed the search.
        named = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["b"]}]}
        pinned = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [named]}}}
        daemon = pod("daemon", affinity=pinned, status={"nominatedNodeName": "b"})
        ours, theirs = await comparison.compare(daemon, patience=[0])
        assert "plugin(s) [NodeAffinity]" in ours.message
        assert theirs.message == ours.message.replace("[NodeAffinity]", "[NodeAffinity NodeUnschedulable]")


@pytest.mark.extended
@pytest.mark.timeout(0)
async def test_many_clusters(admin):
    first = int(os.environ.get("KUBESCHED_SEED", 100))
    assert await agreement(admin, range(first, first + int(os.environ.get("KUBESCHED_CLUSTERS", 60))))
