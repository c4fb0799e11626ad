"""Allocating claims on a node, with three caches.

A demand and a node's devices give a search problem, cached until the node's slices change. A problem and the
devices in use give a solution, shared by identical nodes. The fit cache records which nodes have a solution.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress

import msgspec

from kubesched import Node, Nodes
from kubesched_plugins._dynamic_resources.allocation.capacity import charges
from kubesched_plugins._dynamic_resources.allocation.demand import Alternative, classes_for, demand_of
from kubesched_plugins._dynamic_resources.allocation.problem import Grouping, Need, Option, Pick, Problem
from kubesched_plugins._dynamic_resources.allocation.results import allocation
from kubesched_plugins._dynamic_resources.allocation.search import (
    MAX_DEVICES_PER_CLAIM,
    ConstraintError,
    SelectorError,
    solve,
)
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError
from kubesched_plugins._dynamic_resources.devices.fit_cache import KnownFits
from kubesched_plugins._dynamic_resources.devices.node_devices import Amounts, NodeDevices, Usage
from kubesched_plugins._dynamic_resources.devices.selection import qualified
from kubesched_plugins._dynamic_resources.objects import Allocation, Attribute, Constraint, ResourceClaim
from kubesched_plugins._dynamic_resources.shared import SMALL_PROBLEM, Interned, SharedState, Solution
from kubesched_plugins._dynamic_resources.work import TimeBudget, Work, digest, members, run_if_quick

NO_SOLUTION, INVALID_POOL = -1, -2
"""The outcomes for a node that does not fit. For one that does, the outcome is its score."""
MAX_SUBREQUESTS = 8
_MAX_REFRESHED = 32


class Allocator:
    """For one attempt. Raises UnschedulableError if a class is missing, and ClaimError for other faults."""

    def __init__(
        self, shared: SharedState, claims: Sequence[ResourceClaim], limit: float | TimeBudget
    ) -> None:
        """`limit` is in seconds, or the budget of another allocator in the same attempt."""
        self._shared, self._features, self.claims = shared, shared.features, claims
        self._classes = classes_for(claims, shared.classes)
        self._demand = demand = demand_of(claims, self._classes, self._features)
        self._key = digest(msgspec.msgpack.encode(demand))
        self._size = max(SMALL_PROBLEM, len(demand.constraints) + sum(len(it) for _, it in demand.requests))
        self._begun: set[tuple[Interned[Problem], Usage]] = set()
        self.budget = (
            limit if isinstance(limit, TimeBudget) else TimeBudget(limit, self._key, shared.timeouts)
        )
        self.requests = demand.requests

    def known_fits(self, nodes: Nodes) -> KnownFits:
        """The cached outcomes, after updating those that are quick to compute."""
        fit_cache = self._shared.inventory.fit_cache
        cached = fit_cache.known_fits(self._key, nodes)
        if cached.known.all():
            return cached
        # Usually only the few nodes that got a pod since this demand's last attempt are unknown.
        changed = (nodes[position].node for position in cached.latest_unknown(_MAX_REFRESHED))
        run_if_quick(self._refresh(changed), None)
        return fit_cache.known_fits(self._key, nodes)

    async def outcome(self, node: Node) -> int:
        """Raises TimeoutError."""
        return await self.budget.run(self._check_node(node))

    async def allocate(self, node: Node, preferred: Sequence[str] = ()) -> list[Allocation] | None:
        """An allocation for each claim, from early `preferred` devices if it can. Raises TimeoutError."""
        reachable, solution = await self.budget.run(self._solve(node))
        if solution is None:
            return None
        if preferred:
            solution = run_if_quick(self._prefer(reachable, preferred, solution), solution)
        picks = defaultdict(list)
        for pick in solution:
            picks[self._demand.requests[pick.need][0]].append(pick)
        return [
            allocation(claim, picks[number], self._demand, reachable, self._classes, self._features)
            for number, claim in enumerate(self.claims)
        ]

    def _prefer(
        self, reachable: NodeDevices, preferred: Sequence[str], first: tuple[Pick, ...]
    ) -> Work[tuple[Pick, ...]]:
        """Hide the named devices, and show them one by one until the claims are served as in `first`."""
        numbers = {owner.name_of(device): number for number, (owner, device) in enumerate(reachable)}
        order = [1 << numbers[name] for name in dict.fromkeys(preferred) if name in numbers]
        if (problem := reachable.problems.get(self._key)) is None:
            return first
        hidden, usage, served = sum(order), reachable.usage, [pick[:2] for pick in first]
        for device in order:
            hidden ^= device
            with suppress(SelectorError, ConstraintError):
                solution = yield from solve(problem.value, usage._replace(in_use=usage.in_use | hidden))
                if solution and [pick[:2] for pick in solution] == served:
                    return solution
        return first

    def _refresh(self, nodes: Iterable[Node]) -> Work[None]:
        for node in nodes:
            with suppress(ClaimError, TimeoutError):  # Reported only if Filter reaches this node.
                yield from self._check_node(node)

    def _check_node(self, node: Node) -> Work[int]:
        inventory = self._shared.inventory
        fit_cache = inventory.fit_cache
        entry = fit_cache.entry(node, empty=inventory.devices_on(node).empty)
        reachable, solution = yield from self._solve(node)
        if solution is not None:
            served = {pick.need: pick.option for pick in solution}
            ranks = (option for need, option in served.items() if self.requests[need][1][0].is_subrequest)
            outcome = sum(max(MAX_SUBREQUESTS - rank, 0) for rank in ranks)
        else:
            outcome = INVALID_POOL if reachable.invalid and self._features.version >= (1, 35) else NO_SOLUTION
        fit_cache.record(self._key, entry, outcome)
        return outcome

    async def problem(self, node: Node) -> tuple[Problem, NodeDevices]:
        """The node's candidate devices for each of `requests`. Raises TimeoutError."""
        reachable = self._shared.inventory.devices_on(node)
        known = reachable.problems.get(self._key)
        return known.value if known else await self.budget.run(self._build_problem(reachable)), reachable

    def _solve(self, node: Node) -> Work[tuple[NodeDevices, Solution]]:
        shared = self._shared
        reachable = shared.inventory.devices_on(node)
        size = self._size + len(reachable.limits)
        try:
            problem = reachable.problems.get(self._key)
            if problem is None:
                new = yield from self._build_problem(reachable)
                problem = shared.problems.get(new) or shared.problems.put(new, Interned(new), size)
                reachable.problems.put(self._key, problem, self._size)
            key = problem, reachable.usage
            if key not in shared.solutions:
                if self.budget.expired and key in self._begun:  # It timed out on an identical node.
                    raise TimeoutError
                self._begun.add(key)
                shared.solutions.put(key, (yield from solve(problem.value, key[1])), size)
            return reachable, shared.solutions[key]
        except SelectorError as error:
            raise ClaimError((yield from self._selector_error(reachable, error.pick))) from None
        except ConstraintError as error:
            device = _name(reachable, error.pick)
            reason = f"cannot add device {device} because a claim constraint would not be satisfied"
            raise self._error(error.pick.need, error.pick.option, reason) from None

    def _build_problem(self, reachable: NodeDevices) -> Work[Problem]:
        needs, least = [], [0] * len(self.claims)
        for index, (claim, alternatives) in enumerate(self._demand.requests):
            options = []
            for number, alternative in enumerate(alternatives):
                option = yield from self._option(alternative, reachable)
                if option.exactly is None:
                    self._check_all(index, number, option, reachable)
                options.append(option)
            yield None
            needs.append(Need(claim, tuple(options)))
            least[claim] += min(each.size for each in options)
        for each, count in zip(self.claims, least, strict=True):
            if count > MAX_DEVICES_PER_CLAIM:
                raise ClaimError(
                    f"claim {each.key}: number of requested devices {count}"
                    f" exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
                )
        constraints = []
        for constraint in self._demand.constraints:
            constraints.append(_grouping(constraint, reachable))
            yield None
        devices = reachable.unusable, reachable.shareable, reachable.draws
        return Problem(tuple(needs), tuple(constraints), *devices, self._features.version)

    def _option(self, alternative: Alternative, reachable: NodeDevices) -> Work[Option]:
        # In 1.34 an invalid pool is an error if the other pools do not suffice: one last, failing device.
        failing = bool(reachable.invalid and self._features.version < (1, 35)) << reachable.size
        spec, matching, tainted, too_small = alternative.spec, 0, 0, 0
        costs: list[Amounts] = [()] * reachable.size if reachable.shareable else []
        for number, (state, offset) in enumerate(reachable.slices, 1):
            if number % 16 == 0:  # Cached selections take no steps of their own.
                yield None
            selection = yield from self._shared.selectors.select(alternative.expressions, state)
            selected = selection.matching & ~(reachable.elsewhere >> offset)
            matching |= selected << offset
            failing |= selection.failing << offset
            if selected and self._features.taints:
                for _, devices in (yield from self._shared.taints.untolerated(state, spec.tolerations)):
                    tainted |= (devices & selected) << offset
            for position in members(selected if alternative.capacity else selected & state.shareable):
                amounts = charges(state.slice.spec.devices[position], alternative.capacity)
                if isinstance(amounts, str):
                    too_small |= 1 << offset + position
                elif limits := state.capacities.get(position):
                    numbers = map(reachable.limits.__getitem__, limits)
                    costs[offset + position] = tuple(zip(numbers, amounts, strict=True))
        sets = matching & ~too_small, failing, tainted, too_small, tuple(costs)
        return Option(alternative.exactly, spec.admin_access, alternative.constraints, *sets)

    def _check_all(self, need: int, number: int, option: Option, reachable: NodeDevices) -> None:
        """A request for all devices needs complete, valid pools and no selector errors."""
        if pool := reachable.incomplete or (reachable.invalid and reachable.invalid[0]):
            state = "being updated" if reachable.incomplete else "invalid"
            reason = f"asks for all devices, but resource pool {'/'.join(pool)} is currently {state}"
            raise self._error(need, number, reason)
        if option.failing:
            raise SelectorError(Pick(need, number, (option.failing & -option.failing).bit_length() - 1))

    def _error(self, need: int, option: int, reason: str) -> ClaimError:
        claim, alternatives = self._demand.requests[need]
        return ClaimError(
            f"claim {self.claims[claim].key}, request {alternatives[option].short_name}: {reason}"
        )

    def _selector_error(self, reachable: NodeDevices, pick: Pick) -> Work[str]:
        if reachable.invalid and pick.device == reachable.size:
            (_, pool), fault = reachable.invalid
            return f"pool {pool} is invalid: {fault}"
        number, alternatives = self._demand.requests[pick.need]
        claim, (_, spec, expressions, _) = self.claims[number], alternatives[pick.option]
        owner, device = reachable[pick.device]
        index, error = yield from self._shared.selectors.first_error(expressions, owner.spec.driver, device)
        where = f"on device {_name(reachable, pick)}, in the expression: {expressions[index]}"
        if (own := index - (len(expressions) - len(spec.selectors))) >= 0:
            return f"claim {claim.key}: selector #{own}: {error} ({where})"
        return f"class {spec.device_class_name}: selector #{index}: {error} (for claim {claim.key}, {where})"


def _grouping(constraint: Constraint, reachable: NodeDevices) -> Grouping:
    domain, _, name = (constraint.match_attribute or constraint.distinct_attribute).rpartition("/")
    groups: defaultdict[Attribute | None, int] = defaultdict(int)
    for number, (resource_slice, device) in enumerate(reachable):
        groups[qualified(device.attributes, resource_slice.spec.driver, domain, name)] |= 1 << number
    # A device is in no group if it lacks the attribute, or that is of an unknown type.
    known = (devices for value, devices in groups.items() if value not in (None, Attribute()))
    return Grouping(tuple(known), distinct=not constraint.match_attribute)


def _name(reachable: NodeDevices, pick: Pick) -> str:
    resource_slice, device = reachable[pick.device]
    return resource_slice.name_of(device)
