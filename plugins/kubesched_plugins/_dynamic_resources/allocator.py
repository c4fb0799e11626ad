"""Allocating some claims on a node.

Little is worked out twice. A node's stock and a demand make a puzzle, which stays until the node's slices
change. A puzzle and the devices in use make a solution, which every alike node shares. Whether
there is one is kept in the roster, for all nodes at once.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

import msgspec

from kubesched import Handle, Node, Nodes
from kubesched_plugins._dynamic_resources.claims import ClaimError
from kubesched_plugins._dynamic_resources.demand import (
    Alternative,
    allocation,
    classes_for,
    demand_of,
)
from kubesched_plugins._dynamic_resources.inventory import Inventory, Stock
from kubesched_plugins._dynamic_resources.objects import (
    Allocation,
    Attribute,
    Constraint,
    DeviceClass,
    ResourceClaim,
)
from kubesched_plugins._dynamic_resources.roster import Answers
from kubesched_plugins._dynamic_resources.search import (
    MAX_DEVICES_PER_CLAIM,
    ConstraintError,
    Grouping,
    Need,
    Option,
    Pick,
    Puzzle,
    SelectorError,
    solve,
)
from kubesched_plugins._dynamic_resources.selectors import Selectors, qualified
from kubesched_plugins._dynamic_resources.work import Memo, Pace, Work, digest, if_easy

T = TypeVar("T")
_Solution: TypeAlias = tuple[Pick, ...] | None
_CAUGHT_UP = 32
_SMALL_PUZZLE = 16
"""Caches count a puzzle by its alternatives and constraints, but as no fewer than this."""


@dataclass(frozen=True, slots=True, eq=False)
class _Interned(Generic[T]):
    """Stands for all values equal to this one. It is hashed by identity, at no cost."""

    value: T


class Catalog:
    """What one scheduler knows about devices, from pod to pod."""

    def __init__(self, handle: Handle) -> None:
        self.classes = handle.store(DeviceClass)
        self.inventory = Inventory(handle)
        self.selectors = Selectors()
        self.timeouts: Memo[bytes, float] = Memo(4096)
        self.puzzles: Memo[Puzzle, _Interned[Puzzle]] = Memo(4096 * _SMALL_PUZZLE)
        self.solutions: Memo[tuple[_Interned[Puzzle], int], _Solution] = Memo(32768 * _SMALL_PUZZLE)


class Allocator:
    """For one attempt. Raises UnschedulableError if a class is missing, and ClaimError for other faults."""

    def __init__(self, catalog: Catalog, claims: Sequence[ResourceClaim], timeout: float) -> None:
        self._catalog, self._claims = catalog, claims
        self._classes = classes_for(claims, catalog.classes)
        self._demand = demand = demand_of(claims, self._classes)
        self._key = digest(msgspec.msgpack.encode(demand))
        self._size = max(_SMALL_PUZZLE, len(demand.constraints) + sum(len(it) for _, it in demand.requests))
        self._begun: set[tuple[_Interned[Puzzle], int]] = set()
        self.pace = Pace(timeout, self._key, catalog.timeouts)
        self.requests = demand.requests

    def answers(self, nodes: Nodes) -> Answers:
        """What `fits` would say, wherever that takes next to no work."""
        roster = self._catalog.inventory.roster
        answers = roster.answers(self._key, nodes)
        if answers.known.all():
            return answers
        # As a rule these are the few nodes that have got a pod since this demand was last seen.
        if_easy(self._catch_up(nodes[position].node for position in answers.latest_unknown(_CAUGHT_UP)), None)
        return roster.answers(self._key, nodes)

    async def fits(self, node: Node) -> bool:
        """Raises TimeoutError."""
        return await self.pace.run(self._judge(node))

    async def allocate(self, node: Node) -> list[Allocation] | None:
        """An allocation for each claim. Raises TimeoutError."""
        stock, solution = await self.pace.run(self._solve(node))
        if solution is None:
            return None
        picks = defaultdict(list)
        for pick in solution:
            picks[self._demand.requests[pick.need][0]].append(pick)
        return [
            allocation(claim, picks[number], self._demand, stock, self._classes)
            for number, claim in enumerate(self._claims)
        ]

    def _catch_up(self, nodes: Iterable[Node]) -> Work[None]:
        for node in nodes:
            with suppress(ClaimError, TimeoutError):  # It counts only if the search for a node gets there.
                yield from self._judge(node)

    def _judge(self, node: Node) -> Work[bool]:
        inventory = self._catalog.inventory
        roster = inventory.roster
        entry = roster.entry(node, bare=inventory.stock(node).bare)
        _, solution = yield from self._solve(node)
        roster.record(self._key, entry, solution is not None)
        return solution is not None

    async def puzzle(self, node: Node) -> tuple[Puzzle, Stock]:
        """What the node has for each of `requests`. Raises TimeoutError."""
        stock = self._catalog.inventory.stock(node)
        known = stock.puzzles.get(self._key)
        return known.value if known else await self.pace.run(self._pose(stock)), stock

    def _solve(self, node: Node) -> Work[tuple[Stock, _Solution]]:
        catalog = self._catalog
        stock = catalog.inventory.stock(node)
        try:
            puzzle = stock.puzzles.get(self._key)
            if puzzle is None:
                posed = yield from self._pose(stock)
                puzzle = catalog.puzzles.get(posed) or catalog.puzzles.keep(
                    posed, _Interned(posed), self._size
                )
                stock.puzzles.keep(self._key, puzzle, self._size)
            key = puzzle, stock.in_use
            if key not in catalog.solutions:
                if self.pace.expired and key in self._begun:  # It timed out on an identical node.
                    raise TimeoutError
                self._begun.add(key)
                catalog.solutions.keep(key, (yield from solve(puzzle.value, key[1])), self._size)
            return stock, catalog.solutions[key]
        except SelectorError as error:
            raise ClaimError((yield from self._selector_error(stock, error.pick))) from None
        except ConstraintError as error:
            device = _name(stock, error.pick)
            problem = f"cannot add device {device} because a claim constraint would not be satisfied"
            raise self._error(error.pick.need, error.pick.option, problem) from None

    def _pose(self, stock: Stock) -> Work[Puzzle]:
        needs, least = [], [0] * len(self._claims)
        for index, (claim, alternatives) in enumerate(self._demand.requests):
            options = []
            for number, alternative in enumerate(alternatives):
                option = yield from self._option(alternative, stock)
                if option.exactly is None:
                    self._check_all(index, number, option, stock)
                options.append(option)
            yield None
            needs.append(Need(claim, tuple(options)))
            least[claim] += min(each.size for each in options)
        for each, count in zip(self._claims, least, strict=True):
            if count > MAX_DEVICES_PER_CLAIM:
                raise ClaimError(
                    f"claim {each.key}: number of requested devices {count}"
                    f" exceeds the claim limit of {MAX_DEVICES_PER_CLAIM}"
                )
        constraints = []
        for constraint in self._demand.constraints:
            constraints.append(_grouping(constraint, stock))
            yield None
        unusable = sum(shelf.unusable << offset for shelf, offset in stock.shelves)
        return Puzzle(tuple(needs), tuple(constraints), unusable)

    def _option(self, alternative: Alternative, stock: Stock) -> Work[Option]:
        # An invalid pool counts as one failing device after all others: an error only if it is needed.
        matching, failing = 0, bool(stock.invalid) << stock.size
        for number, (shelf, offset) in enumerate(stock.shelves, 1):
            if number % 16 == 0:  # Cached selections take no steps of their own.
                yield None
            selection = yield from self._catalog.selectors.select(alternative.expressions, shelf)
            matching |= selection.matching << offset
            failing |= selection.failing << offset
        admin_access = alternative.spec.admin_access
        return Option(alternative.exactly, admin_access, alternative.constraints, matching, failing)

    def _check_all(self, need: int, number: int, option: Option, stock: Stock) -> None:
        """To take all devices, one has to know them all."""
        if pool := stock.incomplete or (stock.invalid and stock.invalid[0]):
            state = "being updated" if stock.incomplete else "invalid"
            problem = f"asks for all devices, but resource pool {'/'.join(pool)} is currently {state}"
            raise self._error(need, number, problem)
        if option.failing:
            raise SelectorError(Pick(need, number, (option.failing & -option.failing).bit_length() - 1))

    def _error(self, need: int, option: int, problem: str) -> ClaimError:
        claim, alternatives = self._demand.requests[need]
        return ClaimError(
            f"claim {self._claims[claim].key}, request {alternatives[option].short_name}: {problem}"
        )

    def _selector_error(self, stock: Stock, pick: Pick) -> Work[str]:
        if stock.invalid and pick.device == stock.size:
            (_, pool), name = stock.invalid
            return f"pool {pool} is invalid: duplicate device name {name}"
        number, alternatives = self._demand.requests[pick.need]
        claim, (_, spec, expressions, _) = self._claims[number], alternatives[pick.option]
        resource_slice, device = stock[pick.device]
        index, error = yield from self._catalog.selectors.first_error(
            expressions, resource_slice.spec.driver, device
        )
        where = f"on device {_name(stock, pick)}, in the expression: {expressions[index]}"
        if (own := index - (len(expressions) - len(spec.selectors))) >= 0:
            return f"claim {claim.key}: selector #{own}: {error} ({where})"
        return f"class {spec.device_class_name}: selector #{index}: {error} (for claim {claim.key}, {where})"


def _grouping(constraint: Constraint, stock: Stock) -> Grouping:
    domain, _, name = (constraint.match_attribute or constraint.distinct_attribute).rpartition("/")
    groups: defaultdict[Attribute | None, int] = defaultdict(int)
    for number, (resource_slice, device) in enumerate(stock):
        groups[qualified(device.attributes, resource_slice.spec.driver, domain, name)] |= 1 << number
    # A device is in no group if it lacks the attribute, or that is of an unknown type.
    known = (devices for value, devices in groups.items() if value not in (None, Attribute()))
    return Grouping(tuple(known), distinct=not constraint.match_attribute)


def _name(stock: Stock, pick: Pick) -> str:
    resource_slice, device = stock[pick.device]
    return "/".join((*resource_slice.pool, device.name))
