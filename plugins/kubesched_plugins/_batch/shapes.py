"""What a job needs of the nodes, as arithmetic on its pods' demands."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from kubesched import BoolArray, Demand, IntArray, Nodes, Pod, Unit

ABOVE_ALL = 1 << 40
"""Above any priority, and any number of pods."""
Amounts: TypeAlias = Mapping[Hashable, IntArray]
"""For each resource, an amount on each node."""


class Shape(NamedTuple):
    """Those of a job's pods that have equal demands."""

    pod: Pod
    """One of them."""
    demands: Sequence[Demand]
    number: int

    def slots(self, free: Amounts, nodes: int) -> IntArray:
        """How many of them each node has room for."""
        slots = np.full(nodes, self.number)
        for demand in self.demands:
            np.minimum(slots, free[demand.resource] // demand.amount, out=slots)
        np.maximum(slots, 0, out=slots)
        return slots


def needed_pods(unit: Unit) -> Sequence[Pod]:
    """The pods that make up the job's minimum: those that a role needs, then the more important ones."""
    gang, pods = unit.gang, unit.pods
    if gang is None or len(pods) <= unit.needed:
        return pods
    pods, first = sorted(pods, key=lambda each: (-each.priority, each.name)), set()
    if role_of := gang.role_of:
        wanted = Counter(gang.min_per_role)
        wanted.subtract(role_of(each) for each in (*gang.members, *gang.succeeded) if each.node_name)
        for pod in pods:
            if wanted[role := role_of(pod)] > 0:
                wanted[role] -= 1
                first.add(pod.uid)
    return sorted(pods, key=lambda each: each.uid not in first)[: unit.needed]


def shapes_of(unit: Unit) -> list[Shape]:
    """Of its needed pods. The shape that asks most of any one resource comes first."""
    alike: dict[Hashable, list[Pod]] = {}
    for pod in needed_pods(unit):
        # A unit gives one object for equal demands.
        alike.setdefault(id(unit.demands(pod)), []).append(pod)
    shapes = [Shape(pods[0], unit.demands(pods[0]), len(pods)) for pods in alike.values()]
    most = Counter[Hashable]()
    for shape in shapes if len(shapes) > 1 else ():
        most |= {each.resource: each.amount for each in shape.demands}
    return sorted(
        shapes, key=lambda it: -sum(each.amount / (most[each.resource] or 1) for each in it.demands)
    )


def free_on(nodes: Nodes, demands: Iterable[Demand]) -> dict[Hashable, IntArray]:
    distinct = {each.resource: each for each in demands}
    return {resource: each.free(nodes) for resource, each in distinct.items()}


def demands_in(shapes: Iterable[Shape]) -> list[Demand]:
    """One for each resource."""
    return list({each.resource: each for shape in shapes for each in shape.demands}.values())


def encroaches(demands: Iterable[Demand], nodes: Nodes, promised: Amounts) -> BoolArray:
    """The nodes on which a pod would leave less of some resource than is promised to others."""
    blocked = np.zeros(len(nodes), bool)
    for demand in demands:
        if (amounts := promised.get(demand.resource)) is not None:
            blocked |= (amounts > 0) & (demand.free(nodes) - amounts < demand.amount)
    return blocked
