"""Inventory must find the same volumes as a check of every volume against every node."""

import random

import pytest

from kubesched.objects import Node, Requirement, Selector
from kubesched.state.cache._cache import Cache
from kubesched.state.cache._view import View
from kubesched_plugins._volumes.binding.inventory import Inventory
from kubesched_plugins._volumes.shared.kinds import PersistentVolume
from tests.support.builders import node
from tests.support.storage import volume


def random_selector(rng):
    def requirement():
        operator = rng.choice(["In"] * 4 + ["NotIn", "Exists"])
        values = () if operator == "Exists" else tuple(rng.choices("123", k=rng.randint(0, 3)))
        return Requirement(rng.choice("xyz"), operator, values)

    return Selector(tuple(requirement() for _ in range(rng.randint(0, 3))))


def is_even(item):
    return item.size % 2 == 0


@pytest.mark.parametrize("seed", range(10))
def test_each_node_gets_its_smallest_items_in_turn(seed):
    rng, cache, inventory, stock = random.Random(seed), Cache(), Inventory(), {}
    for n in range(12):
        labels = {key: rng.choice("123") for key in "xyz" if rng.random() < 0.8}
        cache.put_node(Node.from_manifest(node(f"n{n}", labels=labels)))
    nodes = View(cache)
    for size in rng.sample(range(200), 80):
        if stock and rng.random() < 0.4:
            inventory.discard(stock.pop(rng.choice(list(stock)))[0])
        item = PersistentVolume.from_manifest(volume(f"v{size}", str(size)))
        stock[size] = item, [random_selector(rng) for _ in range(rng.randint(0, 2))]
        inventory.add(item, "local", size, stock[size][1])

        taken = []
        for _ in range(3):
            least, test = rng.randrange(100), rng.choice((None, is_even))
            picks = inventory.smallest(nodes, "local", least, test, taken)
            for position, info in enumerate(nodes):
                usable = [
                    each
                    for each, selectors in stock.values()
                    if each.size >= least
                    and (test is None or test(each))
                    and any(selector.matches(info.labels) for selector in selectors)
                    and all(earlier.items[position] is not each for earlier in taken)
                ]
                assert picks.items[position] is min(usable, key=lambda each: each.size, default=None)
            taken.append(picks)
