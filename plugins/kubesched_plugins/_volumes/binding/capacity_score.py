"""Scoring nodes by how full a pod's claims would make their storage."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kubesched import IntArray, Nodes
from kubesched_plugins._shared.scores import rounded
from kubesched_plugins._volumes.binding.matching import ClaimMatch


def capacity_scores(unbound: Sequence[ClaimMatch], nodes: Nodes, table: IntArray) -> IntArray:
    """The mean, over the storage classes that a node would use, of the table's score for their utilisation.

    A node that would bind an existing volume is scored on those volumes, any other on CSIStorageCapacity.
    """
    by_class = defaultdict(list)
    static = np.zeros(len(nodes), bool)
    for match in unbound:
        by_class[match.claim.class_name].append(match)
        static |= nodes.take(match.volumes.found)

    total, classes = np.zeros((2, len(nodes)), np.int64)
    for members in by_class.values():
        requested, capacity = np.zeros((2, len(nodes)), np.int64)
        counted = np.zeros(len(nodes), bool)
        for match in members:
            serves = nodes.take(match.volumes.found)
            capacity += serves * nodes.take(match.volumes.size)
            if match.pools:
                pooled = ~static & nodes.take(match.pools.found)
                # Not a sum: claims of one class draw on the same pool.
                capacity[pooled] = [pool.total for pool in nodes.take(match.pools.items)[pooled]]
                serves = serves | pooled
            requested += serves * match.claim.size
            counted |= serves
        utilization = np.where(requested < capacity, requested * 100 // np.maximum(capacity, 1), 100)
        total += counted * table.take(utilization, mode="clip")
        classes += counted
    return rounded(total / np.maximum(classes, 1))
