"""Upper bounds on how many of a gang's members fit, from their demands alone."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from heapq import nlargest
from typing import TypeAlias

import numpy as np

from kubesched.decision.gangs._group import Member, Quorum
from kubesched.framework._demand import UNLIMITED, Demand
from kubesched.framework._nodes import BoolArray, IntArray, Nodes
from kubesched.framework._plugin import PLUGIN_FAULTS
from kubesched.objects import Pod
from kubesched.runtime._hook import Hook

_ROUNDING = 1 + 1e-9  # Amounts are summed as floats, since bytes can overflow.


@dataclass(frozen=True, eq=False)
class Shape:
    """What several members have in common: equal demands."""

    demands: Sequence[Demand]
    plugins: frozenset[str] = frozenset()
    """Those that gave them."""


_Amounts: TypeAlias = tuple[tuple[Hashable, int], ...]


def shapes_of(members: Iterable[Member]) -> dict[str, Shape]:
    """By UID. Raises AttemptError if a plugin breaks."""
    distinct: dict[_Amounts, Shape] = {}
    shapes: dict[str, Shape] = {}
    asked: Pod | None = None
    for pod, profile in members:
        if asked and _are_replicas(asked, pod):
            shapes[pod.uid] = shapes[asked.uid]
            continue
        asked = pod
        demands = [(hook, each) for hook in profile.node_demands for each in _demands(hook, pod)]
        amounts = tuple([(each.resource, each.amount) for _, each in demands])
        if (shape := distinct.get(amounts)) is None:
            guarded = [
                Demand(each.resource, each.amount, partial(_free, hook, each.free)) for hook, each in demands
            ]
            shape = distinct[amounts] = Shape(guarded, frozenset([hook.plugin for hook, _ in demands]))
        shapes[pod.uid] = shape
    return shapes


class Room:
    """What some nodes have free for some members, at one moment."""

    def __init__(self, shapes: Mapping[str, Shape], nodes: Nodes) -> None:
        self._shapes, self._nodes = shapes, nodes
        self._free: dict[Hashable, IntArray] = {}
        self._slots: dict[Shape, IntArray] = {}

    def free(self, demand: Demand) -> IntArray:
        if demand.resource not in self._free:
            self._free[demand.resource] = np.maximum(demand.free(self._nodes), 0)
        return self._free[demand.resource]

    def slots(self, pod: Pod) -> IntArray:
        """How many pods like this one each node could take."""
        return self._slots_for(self._shapes[pod.uid])

    def scarcity(self, pods: Sequence[Pod]) -> dict[str, tuple[float, ...]]:
        """For each pod, its amounts of the resources in the order of how scarce they are for all the pods."""
        counts, pressure = self._counts(pods), defaultdict[Hashable, float](float)
        for shape, count in counts.items():
            for demand in shape.demands:
                supply = self.free(demand).sum(dtype=float)
                pressure[demand.resource] += count * demand.amount / max(supply, 1)
        scarcest = nlargest(4, pressure, key=pressure.__getitem__)
        ranks = {}
        for shape in counts:
            amounts = {demand.resource: demand.amount for demand in shape.demands}
            ranks[shape] = tuple(-amounts.get(resource, 0) for resource in scarcest)
        return {pod.uid: ranks[self._shapes[pod.uid]] for pod in pods}

    def in_each(self, domains: IntArray, pods: Sequence[Pod]) -> IntArray:
        """For each domain number, how many pods like these its nodes have room for."""
        slots = sum(map(self._slots_for, self._counts(pods)), np.zeros(len(domains), np.int64))
        return np.bincount(domains, slots).astype(np.int64)

    def at_most(self, domains: IntArray, pods: Sequence[Pod]) -> IntArray:
        """For each domain number, an upper bound on how many of these very pods fit."""
        counts, size = self._counts(pods), int(domains.max(initial=0)) + 1
        most = np.zeros(size)
        users: dict[Hashable, list[tuple[Shape, Demand]]] = {}
        for shape, count in counts.items():
            most += np.minimum(np.bincount(domains, self._slots_for(shape), size), count)
            for demand in shape.demands:
                users.setdefault(demand.resource, []).append((shape, demand))
        # Shapes also compete for a resource. At best, those that need the least of it get it.
        for sharing in (each for each in users.values() if len(each) > 1):
            usable = np.logical_or.reduce([self._slots_for(shape) > 0 for shape, _ in sharing])
            supply = np.bincount(domains, self.free(sharing[0][1]) * usable, size) * _ROUNDING
            amounts = np.repeat(
                [float(each.amount) for _, each in sharing], [counts[each] for each, _ in sharing]
            )
            served = np.searchsorted(np.sort(amounts).cumsum(), supply, "right")
            most = np.minimum(most, len(pods) - len(amounts) + served)
        return most.astype(np.int64)

    def may_reach(
        self, quorum: Quorum, domains: IntArray, pods: Sequence[Pod], placed: Sequence[Pod] = ()
    ) -> BoolArray:
        """For each domain number, whether enough of these pods may fit there, beside those already placed."""
        enough: BoolArray = self.at_most(domains, pods) >= quorum.missing(placed)
        for role, missing in quorum.missing_roles(placed).items():
            enough &= (
                self.at_most(domains, [each for each in pods if quorum.role_of(each) == role]) >= missing
            )
        return enough

    def _counts(self, pods: Iterable[Pod]) -> Counter[Shape]:
        return Counter([self._shapes[pod.metadata.uid] for pod in pods])

    def _slots_for(self, shape: Shape) -> IntArray:
        if shape not in self._slots:
            slots = self._slots[shape] = np.full(len(self._nodes), UNLIMITED)
            for demand in shape.demands:
                np.minimum(slots, self.free(demand) // demand.amount, out=slots)
        return self._slots[shape]


def _are_replicas(one: Pod, other: Pod) -> bool:
    """Claims may be each pod's own, although the specs are equal."""
    spec = one.spec
    return (
        (spec, one.labels, one.annotations) == (other.spec, other.labels, other.annotations)
        and one.namespace == other.namespace
        and not spec.resource_claims
        and not any(b'"extendedResourceClaimStatus"' in each._json for each in (one, other))
        and all(each.ephemeral is None for each in spec.volumes)
    )


def _demands(hook: Hook, pod: Pod) -> Sequence[Demand]:
    demands = hook.plain(pod) or ()
    try:
        for each in demands:
            if not (isinstance(each, Demand) and each.amount > 0):
                raise TypeError("it must give Demands, each with an amount above 0")
            hash(each.resource)
    except TypeError as error:
        raise hook.error(str(error)) from None
    return demands


def _free(hook: Hook, free: Callable[[Nodes], IntArray], nodes: Nodes) -> IntArray:
    try:
        amounts = np.asarray(free(nodes), np.int64)
        return amounts if amounts.shape == (len(nodes),) else np.broadcast_to(amounts, len(nodes))
    except PLUGIN_FAULTS as error:
        raise hook.crashed(error) from error
