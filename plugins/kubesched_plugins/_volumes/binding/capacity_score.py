"""Scoring nodes by how full a pod's claims would make their storage."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kubesched import IntArray, Nodes
from kubesched_plugins._shared.scores import rounded
from kubesched_plugins._volumes.binding.matching import Supply


def capacity_scores(supplies: Sequence[Supply], nodes: Nodes, table: IntArray) -> IntArray:
    """The mean, over the storage classes that a node would use, of the table's score for their utilisation.

    A node that would bind any existing volume is judged by those alone, and others by their pools.
    """
    by_class = defaultdict(list)
    static = np.zeros(len(nodes), bool)
    for supply in supplies:
        by_class[supply.claim.class_name].append(supply)
        static |= nodes.take(supply.volumes.found)

    total, classes = np.zeros((2, len(nodes)), np.int64)
    for members in by_class.values():
        requested, capacity = np.zeros((2, len(nodes)), np.int64)
        counted = np.zeros(len(nodes), bool)
        for supply in members:
            serves = nodes.take(supply.volumes.found)
            capacity += serves * nodes.take(supply.volumes.size)
            if supply.pools:
                pooled = ~static & nodes.take(supply.pools.found)
                # Not a sum: claims of one class draw on the same pool.
                capacity[pooled] = [pool.total for pool in nodes.take(supply.pools.items)[pooled]]
                serves = serves | pooled
            requested += serves * supply.claim.size
            counted |= serves
        utilization = np.where(requested < capacity, requested * 100 // np.maximum(capacity, 1), 100)
        total += counted * table.take(utilization, mode="clip")
        classes += counted
    return rounded(total / np.maximum(classes, 1))
