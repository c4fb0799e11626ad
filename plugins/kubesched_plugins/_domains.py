"""Counting by topology domain."""

import numpy as np

from kubesched import IntArray


def domain_totals(domains: IntArray, values: IntArray) -> IntArray:
    """The sum of the nodes' values in each domain. Entry 0, for nodes without the label, stays 0."""
    totals = np.bincount(domains, values, minlength=1).astype(np.int64)
    totals[0] = 0
    return totals
