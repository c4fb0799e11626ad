"""`shrink` and `grow` beside the optimum under ideal packing, on generated clusters. `-s` shows each."""

from collections import Counter

import pytest

from kubesched import Snapshot
from tests.support.planning import fewest_to_add, fewest_to_keep, running, short_of_room

OTHER_SEEDS = (101, 102)


async def shrinking(seed):
    """The nodes in the answer, in the optimum and in the bound, and whether it fits under other seeds."""
    cluster = running(seed)
    snapshot = await Snapshot.load(*cluster.manifests())
    plan = await snapshot.plan_shrink()
    reports = [await snapshot.simulate(drain=plan.remove, strict=True, seed=each) for each in OTHER_SEEDS]
    return len(plan.keep), fewest_to_keep(cluster), plan.lower_bound, all(each.fits for each in reports)


async def growing(seed):
    cluster, like = short_of_room(seed)
    snapshot = await Snapshot.load(*cluster.manifests())
    plan = await snapshot.plan_grow(like.name)
    added = {like.name: len(plan.add)}
    reports = [await snapshot.simulate(add_nodes=added, strict=True, seed=each) for each in OTHER_SEEDS]
    optimum = fewest_to_add(cluster, like, len(plan.add))
    return len(plan.add), optimum, plan.lower_bound, all(each.fits for each in reports)


@pytest.mark.parametrize("question", [shrinking, growing])
@pytest.mark.parametrize(
    "seeds",
    [(2, 6), pytest.param(range(1000, 1100), marks=[pytest.mark.extended, pytest.mark.timeout(3600)])],
    ids=["a few", "100"],
)
async def test_within_one_node_of_the_optimum(question, seeds):
    gaps, failing = Counter(), []
    for seed in seeds:
        found, optimum, bound, fits = await question(seed)
        print(f"seed {seed}: {found} nodes, optimum {optimum}, bound {bound}, fits {fits}", flush=True)
        assert bound <= optimum <= found
        gaps[found - optimum] += 1
        failing += [] if fits else [seed]
    print(f"nodes above the optimum: {sorted(gaps.items())}")
    assert failing == []
    assert gaps[0] + gaps[1] >= 0.95 * len(seeds)
