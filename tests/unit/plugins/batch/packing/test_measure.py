"""The measure's tables against its definition, worked out one shape and one device at a time."""

import random

import numpy as np
import pytest

from kubesched_plugins._batch.packing.measure import GPU, Free, Measure, Size

NOTHING = np.zeros(2)


def columns(nodes):
    """A node is its free CPU, its free memory and what is free of each of four GPUs."""
    pieces = [[gpus.count(GPU) * GPU, *(each % GPU for each in gpus)] for _, _, gpus in nodes]
    cpu, memory = np.array([each[:2] for each in nodes], float).T
    return Free(cpu, memory, np.array(pieces, float).T, np.full(len(nodes), float(GPU)))


def usable_by(size, node):
    cpu, memory, gpus = node
    enough = [each for each in gpus if each >= size.share]
    return sum(enough) * (size.cpu <= cpu and size.memory <= memory and size.gpus <= len(enough))


def placements(size, node):
    cpu, memory, gpus = node
    roomy = [number for number, each in enumerate(gpus) if each >= size.share]
    choices = [[each] for each in roomy] if size.gpus == 1 else [roomy[: size.gpus]]
    for chosen in choices if size.cpu <= cpu and size.memory <= memory and size.gpus <= len(roomy) else ():
        yield (
            cpu - size.cpu,
            memory - size.memory,
            [it - size.share * (n in chosen) for n, it in enumerate(gpus)],
        )


@pytest.mark.parametrize("seed", range(5))
def test_the_tables_agree_with_the_definition(seed):
    rng = random.Random(seed)
    wants = [(1, GPU // 4), (1, GPU // 2), (1, 7 * GPU // 10), (1, GPU), (2, GPU), (4, GPU)]
    sizes = [Size(rng.randint(0, 16), rng.randint(0, 16), *rng.choice(wants)) for _ in range(12)]
    pods = [rng.randint(1, 9) for _ in sizes]
    left = [0, GPU // 4, GPU // 2, 3 * GPU // 4, GPU, GPU, GPU]
    nodes = [(rng.randint(0, 40), rng.randint(0, 40), rng.choices(left, k=4)) for _ in range(30)]

    supplies = [sum(usable_by(size, node) for node in nodes) for size in sizes]
    weights = [count / supply if supply else 0 for count, supply in zip(pods, supplies, strict=True)]
    per_gpu = np.dot(pods, [each[:2] for each in sizes]) / np.dot(pods, [it.gpus * it.share for it in sizes])

    def usable(node):
        fitting = np.average([usable_by(size, node) for size in sizes], weights=weights)
        return fitting + min(sum(node[2]), *(node[:2] / per_gpu))

    measure, free = Measure(sizes, pods), columns(nodes)
    measure.weigh(free, NOTHING, NOTHING)
    assert measure.usable(free) == pytest.approx([usable(node) for node in nodes])
    for size in (*sizes, Size(5, 3, 0, GPU)):
        for node, after in zip(nodes, measure.usable_after(free, size).max(axis=0), strict=True):
            if options := [usable(each) for each in placements(size, node)]:
                assert after == pytest.approx(max(options))


@pytest.mark.parametrize(("others", "fed"), [(0, 4), (8, 3), (10**9, 2.5)])
def test_pods_without_gpus_raise_the_cpu_per_gpu_up_to_what_nodes_offer(others, fed):
    measure, free = Measure([Size(8, 0, 1, GPU)], [1]), columns([(32, 0, [GPU] * 4)])
    measure.weigh(free, np.array([others, 0.0]), np.array([32 / GPU, 0]))
    assert measure.usable(free) == pytest.approx([(4 + fed) * GPU])


def test_thousands_of_shapes_are_rounded_up_to_a_few_steps():
    measure = Measure([Size(cpu, 0, 1, GPU) for cpu in range(1, 6401)], [1] * 6400)
    measure.weigh(columns([(6400, 0, [GPU, 0, 0, 0])]), NOTHING, NOTHING)
    usable = measure.usable(columns([(cpu, 0, [GPU, 0, 0, 0]) for cpu in (4000, 4099, 4100, 6400)]))
    assert usable / GPU - 1 == pytest.approx([40 / 64, 40 / 64, 41 / 64, 1])
