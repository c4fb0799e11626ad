"""What a pod needs of a node, as arithmetic."""

from collections.abc import Callable, Hashable
from typing import NamedTuple

from kubesched.framework._nodes import BoolArray, IntArray, Nodes

UNLIMITED = 1 << 31


class Demand(NamedTuple):
    """The pod fits no node on which `free(nodes)` is below `amount`, and placing it takes that much.

    It gives the scheduler a cheap upper bound on how many of a gang fit. So `free` may say too much, but
    never too little. Demands with an equal `resource` must have an equivalent `free`.
    """

    resource: Hashable
    amount: int
    free: Callable[[Nodes], IntArray]

    @staticmethod
    def only(rule: Hashable, allowed: Callable[[Nodes], BoolArray]) -> "Demand":
        """For a rule that lets any number of such pods onto some nodes, and none onto the others."""
        return Demand(rule, 1, lambda nodes: allowed(nodes) * UNLIMITED)
