"""`shrink` and `grow` beside the optimum under ideal packing, on generated clusters. `-s` shows each."""

from collections import Counter

import pytest

from kubesched import Snapshot
from tests.support.planning import fewest_to_add, fewest_to_keep, running, short_of_room

MANY = pytest.param(range(1000, 1060), marks=[pytest.mark.extended, pytest.mark.timeout(3600)], id="60")


async def fits(snapshot, seeds=(101, 102), **scenario):
    """Under seeds that no plan was checked with."""
    for seed in seeds:
        if not (await snapshot.simulate(strict=True, seed=seed, **scenario)).fits:
            return False
    return True


def within_one(gaps):
    print(f"nodes above it: {sorted(Counter(gaps).items())}")
    return sum(gap <= 1 for gap in gaps) / len(gaps)


@pytest.mark.parametrize("seeds", [pytest.param([2, 14, 15], id="a few"), MANY])
async def test_shrink_is_within_one_node_of_the_optimum(seeds):
    gaps, failing = [], []
    for seed in seeds:
        cluster = running(seed)
        snapshot = await Snapshot.load(*cluster.manifests())
        plan, optimum = await snapshot.plan_shrink(), fewest_to_keep(cluster)
        failing += [] if await fits(snapshot, drain=plan.remove) else [seed]
        print(f"seed {seed}: {len(plan.keep)} stay, optimum {optimum}, bound {plan.lower_bound}, {failing=}")
        assert plan.lower_bound <= optimum <= len(plan.keep)
        gaps.append(len(plan.keep) - optimum)
    assert within_one(gaps) >= 0.95
    assert failing == []


@pytest.mark.parametrize("seeds", [pytest.param([3], id="a few"), MANY])
async def test_grow_is_within_one_node_of_the_fewest_that_the_scheduler_manages_with(seeds):
    """No plan decides the order of pending pods, so the optimum can be out of the profile's reach."""
    gaps, reachable, failing = [], [], []
    for seed in seeds:
        cluster, like = short_of_room(seed)
        snapshot = await Snapshot.load(*cluster.manifests())
        plan = await snapshot.plan_grow(like.name)
        found = len(plan.add)
        fewest = optimum = fewest_to_add(cluster, like, found)
        while fewest < found and not await fits(snapshot, range(101, 106), add_nodes={like.name: fewest}):
            fewest += 1
        failing += [] if plan.ok and await fits(snapshot, add_nodes={like.name: found}) else [seed]
        print(f"seed {seed}: {found} new, {fewest=}, {optimum=}, bound {plan.lower_bound}, {failing=}")
        assert plan.lower_bound <= optimum <= found
        gaps.append(found - optimum)
        reachable.append(found - fewest)
    print(f"within one node of the optimum: {within_one(gaps):.0%}")
    assert within_one(reachable) >= 0.95
    assert failing == []
