"""Choosing the nodes that are nearest to having room for a job."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kubesched import BoolArray, IntArray
from kubesched_plugins._batch.shapes import Amounts, Shape

_DOMAINS_TRIED = 8


class Held(NamedTuple):
    nodes: BoolArray
    amounts: Amounts
    ready: bool
    """Whether all of it is free already."""


class _Slots(NamedTuple):
    """Places for one pod each."""

    position: IntArray
    distance: NDArray[np.float64]
    """What must still come free there, in pods of this shape. At most 0 if it is free."""


def nearest(
    shapes: Sequence[Shape],
    free: Amounts,
    ceilings: Amounts,
    usable: Sequence[BoolArray],
    domains: IntArray | None,
) -> Held | None:
    """None if the job could never fit. With `domains`, it stays within one number above 0."""
    if domains is None and len(shapes) == 1 and shapes[0].number == 1:
        return _for_one_pod(shapes[0], free, ceilings, usable[0])
    if domains is None:
        return _among(shapes, free, ceilings, usable)
    slots = _slots(shapes[0], free, ceilings, usable[0] & (domains > 0), spread_out=True)
    for number in _nearest_domains(slots, domains, shapes[0].number)[:_DOMAINS_TRIED]:
        if held := _among(shapes, free, ceilings, [each & (domains == number) for each in usable]):
            return held
    return None


def _for_one_pod(shape: Shape, free: Amounts, ceilings: Amounts, usable: BoolArray) -> Held | None:
    """The commonest case, in a third of the steps."""
    room = np.ones(len(usable))
    for resource, amount, _ in shape.demands:
        usable = usable & (ceilings[resource] >= amount)
        np.minimum(room, free[resource] / amount, out=room)
    if not np.count_nonzero(usable):
        return None
    nodes, best = np.zeros(len(usable), bool), np.where(usable, room, -np.inf).argmax()
    nodes[best] = True
    return Held(
        nodes, {resource: nodes * amount for resource, amount, _ in shape.demands}, bool(room[best] >= 1)
    )


def _among(
    shapes: Sequence[Shape], free: Amounts, ceilings: Amounts, usable: Sequence[BoolArray]
) -> Held | None:
    size, ready = len(usable[0]), True
    free, ceilings, amounts = dict(free), dict(ceilings), dict[Hashable, IntArray]()
    nodes = np.zeros(size, bool)
    for shape, allowed in zip(shapes, usable, strict=True):
        slots = _slots(shape, free, ceilings, allowed, spread_out=False)
        if len(slots.position) < shape.number:
            return None
        chosen = slots.distance.argsort(kind="stable")[: shape.number]
        ready &= bool(slots.distance[chosen[-1]] <= 0)
        counts = np.bincount(slots.position[chosen], minlength=size)
        nodes |= counts > 0
        for resource, amount, _ in shape.demands:
            taken = counts * amount
            amounts[resource] = amounts.get(resource, 0) + taken
            free[resource], ceilings[resource] = free[resource] - taken, ceilings[resource] - taken
    return Held(nodes, amounts, ready)


def _slots(shape: Shape, free: Amounts, ceilings: Amounts, usable: BoolArray, *, spread_out: bool) -> _Slots:
    """Unless `spread_out`, only those on the nodes that can be among the nearest."""
    most = shape.slots(ceilings, len(usable)) * usable
    room = np.full(len(usable), float(shape.number))
    for resource, amount, _ in shape.demands:
        np.minimum(room, free[resource] / amount, out=room)
    positions = np.flatnonzero(most)
    if not spread_out and len(positions) > shape.number:
        positions = np.sort(positions[np.argpartition(-room[positions], shape.number - 1)[: shape.number]])
    counts = most[positions]
    position = np.repeat(positions, counts)
    ordinal = np.arange(1, len(position) + 1) - np.repeat(counts.cumsum() - counts, counts)
    return _Slots(position, ordinal - room[position])


def _nearest_domains(slots: _Slots, domains: IntArray, number: int) -> list[int]:
    """Those with enough slots, by what must come free in their nearest ones."""
    order = np.lexsort((slots.distance, domains[slots.position]))
    domain, distance = domains[slots.position[order]], np.maximum(slots.distance[order], 0)
    counted = np.arange(len(order)) - np.searchsorted(domain, domain) < number
    enough = np.flatnonzero(np.bincount(domain) >= number)
    totals = np.bincount(domain, distance * counted)
    nearest_first: list[int] = enough[totals[enough].argsort(kind="stable")].tolist()
    return nearest_first
