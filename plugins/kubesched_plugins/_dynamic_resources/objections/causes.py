"""Which request cannot be served, how many devices there are, and what keeps it from them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, Nodes, Objection
from kubesched_plugins._dynamic_resources.allocation.allocator import INVALID_POOL, Allocator
from kubesched_plugins._dynamic_resources.allocation.demand import Alternative
from kubesched_plugins._dynamic_resources.allocation.problem import Option, Problem
from kubesched_plugins._dynamic_resources.attempt import Attempt
from kubesched_plugins._dynamic_resources.devices.holdings import holds
from kubesched_plugins._dynamic_resources.devices.node_devices import NodeDevices
from kubesched_plugins._dynamic_resources.extended.claim import UNNAMED
from kubesched_plugins._dynamic_resources.objections import obstacles
from kubesched_plugins._dynamic_resources.objects import ResourceClaim
from kubesched_plugins._dynamic_resources.shared import SharedState
from kubesched_plugins._dynamic_resources.work import digest, members, run_if_quick
from kubesched_plugins._objections.wording import alternatives, counted, some

_MAX_QUOTED = 80


class _Supply(NamedTuple):
    """One node's devices for a request, under the alternative that lacks the fewest. Sets do not overlap."""

    problem: Problem
    reachable: NodeDevices
    rank: int
    option: Option
    free: int
    in_use: int
    tainted: int
    exhausted: int

    @property
    def selected(self) -> int:
        return self.option.matching | self.option.too_small

    @property
    def wanted(self) -> int:
        return max(self.option.size, 1)

    @property
    def missing(self) -> int:
        return self.wanted - self.free.bit_count()


async def objections(attempt: Attempt, nodes: Nodes, shared: SharedState) -> list[Objection]:
    if attempt.leftovers:
        return [
            Objection(
                f"claim {attempt.leftovers[0].name}, of an earlier attempt, has to be deleted first",
                code="device-claim",
            )
        ]
    found = []
    for mask, allocator in () if shared.taints.forbidden else attempt.groups(nodes):
        found += await _shortages(nodes, mask, allocator, shared)
    for claim, allocation in attempt.allocated:
        if problem := attempt.failed.get(claim.uid):
            found.append(
                Objection(
                    f"claim {claim.name} has devices that did not become ready: {problem}",
                    code="device-not-ready",
                )
            )
        elif selector := allocation.node_selector:
            text = f"claim {claim.name} already has its devices, which need {alternatives(selector.terms)}"
            found.append(Objection(text, mask=~nodes.matches(selector), code="device-elsewhere"))
    return found


async def _shortages(
    nodes: Nodes, mask: BoolArray, allocator: Allocator, shared: SharedState
) -> list[Objection]:
    known, outcomes, _ = allocator.known_fits(nodes)
    supplies: dict[int, list[_Supply]] = {}
    faulty = defaultdict(list)
    for position in np.flatnonzero(mask & known & (outcomes < 0)).tolist():
        await allocator.budget.pause()
        try:
            problem, reachable = await allocator.problem(nodes[position].node)
        except TimeoutError:
            continue
        supplies[position] = [_supply(need, problem, reachable) for need in range(len(problem.needs))]
        if reachable.invalid and outcomes[position] == INVALID_POOL:
            faulty["is invalid"].append((position, *reachable.invalid))
        elif reachable.incomplete and shared.features.version >= (1, 35):
            faulty["is incomplete"].append((position, reachable.incomplete, "it lacks some of its slices"))
    found = []
    for state, ((_, pool, fault), *others) in faulty.items():
        text = f"pool {'/'.join(pool)} {state}: {fault}" + ", and so are pools of other nodes" * bool(others)
        found.append(
            Objection(text, mask=_mask(nodes, (each[0] for each in faulty[state])), code="device-pool")
        )
    for need in range(len(allocator.requests)):
        await allocator.budget.pause()
        short = {position: each[need] for position, each in supplies.items() if each[need].missing > 0}
        found += _short_request(nodes, allocator, need, short, shared)
    if enough := [position for position, each in supplies.items() if all(it.missing <= 0 for it in each)]:
        found.append(
            Objection(
                _not_together(allocator, supplies[enough[0]]),
                mask=_mask(nodes, enough),
                code="insufficient-devices",
            )
        )
    if allocator.budget.expired:
        found.append(Objection(_timeout(allocator), mask=mask & ~known, code="device-timeout"))
    return found


def _short_request(
    nodes: Nodes, allocator: Allocator, need: int, short: Mapping[int, _Supply], shared: SharedState
) -> Iterator[Objection]:
    """One objection for each kind of obstacle, with the numbers of the node that comes closest."""
    number, ways = allocator.requests[need]
    asks = f"{_subject(allocator.claims[number])} needs {' or '.join(dict.fromkeys(map(_asked, ways)))}"
    if lacking := [position for position, supply in short.items() if not supply.selected]:
        yield Objection(
            f"{asks}; no device there matches", mask=_mask(nodes, lacking), code="no-matching-device"
        )
    by_obstacles = defaultdict(list)
    for position, each in short.items():
        if each.selected:
            by_obstacles[bool(each.tainted), bool(each.exhausted), bool(each.option.too_small)].append(
                position
            )
    for scarce in by_obstacles.values():
        best = min(scarce, key=lambda position: short[position].missing)
        supply, shortfall = short[best], np.ones(len(nodes))
        shortfall[scarce] = [short[each].missing / (short[each].wanted + 1) for each in scarce]
        free = f"{supply.free.bit_count()} of {supply.selected.bit_count()} free"
        if len(scarce) > 1:
            free = f"at best {free}, on {nodes[best].name}"
        text = "; ".join([asks, free, *_obstacles(supply, ways[supply.rank], shared)])
        yield Objection(text, mask=_mask(nodes, scarce), shortfall=shortfall, code="insufficient-devices")


def _obstacles(supply: _Supply, way: Alternative, shared: SharedState) -> Iterator[str]:
    problem, reachable, _, option, *_ = supply
    if supply.tainted:
        naming = obstacles.untolerated(shared.taints, way, reachable, supply.tainted)
        yield run_if_quick(naming, "a taint is not tolerated")
    if option.too_small:
        yield obstacles.too_small(way, reachable, option.too_small)
    if supply.exhausted:
        yield obstacles.exhausted(problem, option, reachable, supply.exhausted, reachable.usage)
    if holders := _holders(reachable, supply.in_use | supply.exhausted, shared.claims):
        yield f"held by {some(holders, 2)}"


def _not_together(allocator: Allocator, supplies: list[_Supply]) -> str:
    constraints = [each for claim in allocator.claims for each in claim.spec.devices.constraints]
    shared = some(dict.fromkeys(each.match_attribute or each.distinct_attribute for each in constraints))
    text = f"there are devices for each request of {some(each.name for each in allocator.claims)}, but not "
    problem, reachable, *_ = supplies[0]
    if limit := obstacles.exhausted_together(problem, [each.option for each in supplies], reachable):
        return f"{text}for all at once: after the first, {limit}"
    return text + (f"that meet the constraint on {shared}" if shared else "for all at once")


def _timeout(allocator: Allocator) -> str:
    for number, ways in allocator.requests:
        for expression in {each for way in ways for each in way.expressions}:
            if digest(expression.encode()) == allocator.budget.slow_selector:
                quoted = expression[:_MAX_QUOTED] + "..." * (len(expression) > _MAX_QUOTED)
                return f"{_subject(allocator.claims[number])} has a selector too costly to evaluate: {quoted}"
    return f"the search for devices for {some(each.name for each in allocator.claims)} ran past filterTimeout"


def _supply(need: int, problem: Problem, reachable: NodeDevices) -> _Supply:
    usage = reachable.usage

    def of(rank: int, option: Option) -> _Supply:
        in_use = 0 if option.admin_access else option.matching & usage.in_use
        idle = option.matching & ~in_use & ~problem.unusable
        free = problem.affordable(option, untainted := idle & ~option.tainted, usage)
        return _Supply(problem, reachable, rank, option, free, in_use, idle ^ untainted, untainted ^ free)

    supplies = (of(*each) for each in enumerate(problem.needs[need].options))
    return min(supplies, key=lambda each: (not each.selected, each.missing))


def _subject(claim: ResourceClaim) -> str:
    return "an extended resource" if claim.name == UNNAMED else f"claim {claim.name}"


def _asked(way: Alternative) -> str:
    devices = "all devices" if way.exactly is None else counted(way.exactly, "device")
    return f"{devices} of class {way.spec.device_class_name}" + " (with selectors)" * bool(way.spec.selectors)


def _holders(reachable: NodeDevices, taken: int, claims: Iterable[ResourceClaim]) -> list[str]:
    devices = {(each.pool, device.name) for each, device in map(reachable.__getitem__, members(taken))}
    holding = (it for it in claims if any(each.device in devices for each in holds(it))) if devices else ()
    return [
        f"{claim.namespace}/{users[0].name}" if (users := claim.status.reserved_for) else f"claim {claim.key}"
        for claim in holding
    ]


def _mask(nodes: Nodes, positions: Iterable[int]) -> BoolArray:
    mask = np.zeros(len(nodes), bool)
    mask[list(positions)] = True
    return mask
