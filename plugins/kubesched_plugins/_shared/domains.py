"""Counting by topology domain."""

import numpy as np

from kubesched import IntArray, Nodes
from kubesched_plugins._shared.scores import largest


def is_label_of_any(key: str, nodes: Nodes) -> bool:
    domains = nodes.domains(key)
    return bool(len(domains) and (domains[0] or np.count_nonzero(domains)))


def domain_totals(domains: IntArray, values: IntArray) -> IntArray:
    """The sum of the nodes' values in each domain. Entry 0, for nodes without the label, stays 0."""
    (some,) = (values != 0).nonzero()
    if len(some) < len(values) // 4:  # The usual case, for which add.at is much faster.
        totals = np.zeros(largest(domains) + 1, np.int64)
        np.add.at(totals, domains[some], values[some])
    else:
        totals = np.bincount(domains, values, minlength=1).astype(np.int64)
    totals[0] = 0
    return totals
