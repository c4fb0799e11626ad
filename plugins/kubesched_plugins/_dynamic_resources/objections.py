"""What the plugin tells `explain`: which request, how many devices there are, and who has them."""

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, Nodes, Objection
from kubesched_plugins._dynamic_resources.allocation.allocator import Allocator
from kubesched_plugins._dynamic_resources.allocation.demand import Alternative
from kubesched_plugins._dynamic_resources.allocation.search import Option, Problem
from kubesched_plugins._dynamic_resources.devices.inventory import NodeDevices
from kubesched_plugins._dynamic_resources.objects import Allocation, ResourceClaim, devices_held
from kubesched_plugins._dynamic_resources.work import digest
from kubesched_plugins._objections.wording import alternatives, counted, some

_MAX_QUOTED = 80


class _Supply(NamedTuple):
    """One node's devices for a request, under the alternative that lacks the fewest."""

    missing: int
    wanted: int
    matching: int
    """A set of devices, numbered as in NodeDevices."""
    free: int


def out_of_reach(nodes: Nodes, allocated: Iterable[tuple[ResourceClaim, Allocation]]) -> Iterator[Objection]:
    for claim, allocation in allocated:
        if selector := allocation.node_selector:
            text = f"claim {claim.name} already has its devices, which need {alternatives(selector.terms)}"
            yield Objection(text, mask=~nodes.matches(selector))


async def shortages(
    nodes: Nodes, allocator: Allocator, pending: Sequence[ResourceClaim], all_claims: Iterable[ResourceClaim]
) -> list[Objection]:
    known, fits, _ = allocator.known_fits(nodes)
    failed = known & ~fits
    by_position: dict[int, NodeDevices] = {}
    supplies: list[dict[int, _Supply]] = [{} for _ in allocator.requests]
    for position in np.flatnonzero(failed).tolist():
        await allocator.budget.pause()
        try:
            problem, by_position[position] = await allocator.problem(nodes[position].node)
        except TimeoutError:
            failed[position] = False
            continue
        for need, each in enumerate(supplies):
            each[position] = _supply(need, problem, by_position[position])
    objections, short_of_any = [], np.zeros(len(nodes), bool)
    for need, (number, ways) in enumerate(allocator.requests):
        await allocator.budget.pause()
        short = {position: supply for position, supply in supplies[need].items() if supply.missing > 0}
        asks = f"claim {pending[number].name} needs {' or '.join(dict.fromkeys(map(_asked, ways)))}"
        if lacking := [position for position, supply in short.items() if not supply.matching]:
            objections.append(Objection(f"{asks}; no device there matches", mask=_mask(nodes, lacking)))
        if scarce := [position for position, supply in short.items() if supply.matching]:
            best = min(scarce, key=lambda position: short[position].missing)
            supply, shortfall = short[best], np.ones(len(nodes))
            shortfall[scarce] = [short[each].missing / (short[each].wanted + 1) for each in scarce]
            found = f"{supply.free.bit_count()} of {supply.matching.bit_count()} free"
            if len(scarce) > 1:
                found = f"at best {found}, on {nodes[best].name}"
            if holders := _holders(by_position[best], supply.matching & ~supply.free, all_claims):
                found += f"; held by {some(holders, 2)}"
            objections.append(Objection(f"{asks}; {found}", mask=_mask(nodes, scarce), shortfall=shortfall))
        short_of_any |= _mask(nodes, short)
    constraints = [each for claim in pending for each in claim.spec.devices.constraints]
    shared = some(dict.fromkeys(each.match_attribute or each.distinct_attribute for each in constraints))
    text = f"there are devices for each request of {some(each.name for each in pending)}, but not "
    text += f"that meet the constraint on {shared}" if shared else "for all at once"
    objections.append(Objection(text, mask=failed & ~short_of_any))
    if allocator.budget.expired:
        objections.append(Objection(_timeout(allocator, pending), mask=~known))
    return objections


def _timeout(allocator: Allocator, pending: Sequence[ResourceClaim]) -> str:
    for number, ways in allocator.requests:
        for expression in {each for way in ways for each in way.expressions}:
            if digest(expression.encode()) == allocator.budget.slow_selector:
                quoted = expression[:_MAX_QUOTED] + "..." * (len(expression) > _MAX_QUOTED)
                return f"claim {pending[number].name} has a selector too costly to evaluate: {quoted}"
    return f"the search for devices for {some(each.name for each in pending)} ran past filterTimeout"


def _supply(need: int, problem: Problem, reachable: NodeDevices) -> _Supply:
    def of(option: Option) -> _Supply:
        free = option.matching & ~problem.unusable & ~(0 if option.admin_access else reachable.in_use)
        wanted = max(option.size, 1)
        return _Supply(wanted - free.bit_count(), wanted, option.matching, free)

    return min(map(of, problem.needs[need].options), key=lambda each: (not each.matching, each.missing))


def _asked(way: Alternative) -> str:
    devices = "all devices" if way.exactly is None else counted(way.exactly, "device")
    return f"{devices} of class {way.spec.device_class_name}" + " (with selectors)" * bool(way.spec.selectors)


def _holders(reachable: NodeDevices, taken: int, claims: Iterable[ResourceClaim]) -> list[str]:
    devices = {(each.pool, device.name) for bit, (each, device) in enumerate(reachable) if taken >> bit & 1}
    holding = (claim for claim in claims if not devices.isdisjoint(devices_held(claim))) if devices else ()
    return [
        f"{claim.namespace}/{users[0].name}" if (users := claim.status.reserved_for) else f"claim {claim.key}"
        for claim in holding
    ]


def _mask(nodes: Nodes, positions: Iterable[int]) -> BoolArray:
    mask = np.zeros(len(nodes), bool)
    mask[list(positions)] = True
    return mask
