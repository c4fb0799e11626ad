"""The devices that each node can reach, and which of them are in use. Kept up to date by observing stores."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from kubesched import Handle, Node
from kubesched_plugins._dynamic_resources.node_matcher import NodeMatcher
from kubesched_plugins._dynamic_resources.objects import (
    Allocation,
    Device,
    PoolId,
    ResourceClaim,
    ResourceSlice,
    devices_held,
)
from kubesched_plugins._dynamic_resources.roster import Roster
from kubesched_plugins._dynamic_resources.work import Memo

_MANY_NODES = ""


class Shelf:
    """One version of a slice. Bit `n` stands for its `n`th device."""

    __slots__ = ("in_use", "readers", "selectable", "selections", "slice", "unusable")

    def __init__(self, resource_slice: ResourceSlice) -> None:
        self.slice = resource_slice
        devices = resource_slice.spec.devices
        # With their gates off, kube-scheduler does not see the first kind, and cannot take the second.
        self.selectable = bits(not each.binding_conditions for each in devices)
        self.unusable = bits(bool(each.consumes_counters) for each in devices)
        self.in_use = 0
        self.selections: Memo[bytes, tuple[int, int]] = Memo(64)
        """By the digest of an expression."""
        self.readers: set[str] = set()
        """The nodes whose stocks have it, or once had."""


@dataclass(slots=True, eq=False)
class Stock:
    """The shelves that one node reaches, end to end, each with the number of its first device."""

    node: Node
    shelves: list[tuple[Shelf, int]] = field(default_factory=list)
    size: int = 0
    incomplete: PoolId | None = None
    """A pool that lacks some of its slices. Those that it has are here."""
    invalid: tuple[PoolId, str] | None = None
    """A pool that was left out, with the device name that it repeats."""
    puzzles: Memo[Any, Any] = field(default_factory=lambda: Memo(256))
    """What the allocator made of it, by demand."""

    @property
    def bare(self) -> bool:
        return not (self.shelves or self.incomplete or self.invalid)

    @property
    def in_use(self) -> int:
        devices = 0
        for shelf, offset in self.shelves:
            devices |= shelf.in_use << offset
        return devices

    def __iter__(self) -> Iterator[tuple[ResourceSlice, Device]]:
        return ((shelf.slice, device) for shelf, _ in self.shelves for device in shelf.slice.spec.devices)

    def __getitem__(self, number: int) -> tuple[ResourceSlice, Device]:
        shelf, offset = next(each for each in reversed(self.shelves) if each[1] <= number)
        return shelf.slice, shelf.slice.spec.devices[number - offset]


class Inventory:
    """Builds stocks and shelves when first asked, so a cluster whose pods have no claims pays little."""

    def __init__(self, handle: Handle) -> None:
        self._slices = handle.store(ResourceSlice)
        self.roster = Roster()
        self._stocks: dict[str, Stock] = {}
        self._shelves: dict[PoolId, dict[str, Shelf]] = {}
        self._holders: Counter[tuple[PoolId, str]] = Counter()
        self._matcher = NodeMatcher()
        handle.observe(ResourceSlice, self._slice_changed)
        handle.observe(ResourceClaim, self._claim_changed)

    def stock(self, node: Node) -> Stock:
        stock = self._stocks.get(node.name)
        if stock is None or (stock.node is not node and stock.node.labels != node.labels):
            stock = self._stocks[node.name] = self._gather(node)
        stock.node = node
        return stock

    def slices_for(self, node: Node) -> list[ResourceSlice]:
        shared = (each for each in self._slices.lookup(_by_node, _MANY_NODES) if self._reaches(each, node))
        return [*self._slices.lookup(_by_node, node.name), *shared]

    def shelves_of(self, pool: PoolId) -> Iterator[Shelf]:
        return map(self._shelf, self._slices.lookup(_by_pool, pool))

    def trim(self, nodes: int) -> None:
        """Forget nodes that are gone, once they are many."""
        if max(len(self._stocks), len(self.roster)) > 2 * nodes:
            self.roster, self._stocks, self._shelves = Roster(), {}, {}

    def available_on(self, allocation: Allocation, node: Node) -> bool:
        return allocation.node_selector is None or self._matcher.matches(allocation.node_selector, node)

    def _reaches(self, shared: ResourceSlice, node: Node) -> bool:
        selector = shared.spec.node_selector
        return shared.spec.all_nodes or (selector is not None and self._matcher.matches(selector, node))

    def _nodes_reached(self, shared: ResourceSlice) -> list[str]:
        return [name for name, stock in self._stocks.items() if self._reaches(shared, stock.node)]

    def _gather(self, node: Node) -> Stock:
        """A pool is judged by the slices that reach the node, of the newest generation among them."""
        stock, pools = Stock(node), []
        ordered = sorted(self.slices_for(node), key=lambda each: (each.pool, each.name))
        for pool, group in groupby(ordered, lambda each: each.pool):
            slices = list(group)
            newest = max(each.spec.pool.generation for each in slices)
            slices = [each for each in slices if each.spec.pool.generation == newest]
            if len(slices) != slices[0].spec.pool.resource_slice_count:
                stock.incomplete = pool
            names = Counter(device.name for each in slices for device in each.spec.devices)
            if repeated := [name for name, count in names.items() if count > 1]:
                stock.invalid = pool, repeated[0]
            else:
                pools += slices
        # The node's own devices go first, which leaves the others to nodes that have none.
        for each in sorted(pools, key=lambda each: not each.spec.node_name):
            shelf = self._shelf(each)
            shelf.readers.add(node.name)
            stock.shelves.append((shelf, stock.size))
            stock.size += len(each.spec.devices)
        return stock

    def _shelf(self, resource_slice: ResourceSlice) -> Shelf:
        shelves = self._shelves.setdefault(resource_slice.pool, {})
        if resource_slice.name not in shelves:
            shelves[resource_slice.name] = shelf = Shelf(resource_slice)
            self._count(shelf)
        return shelves[resource_slice.name]

    def _count(self, shelf: Shelf) -> None:
        pool = shelf.slice.pool
        shelf.in_use = bits((pool, each.name) in self._holders for each in shelf.slice.spec.devices)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old and new and old.spec == new.spec:
            return
        if old and (shelves := self._shelves.get(old.pool)):
            shelves.pop(old.name, None)
            if not shelves:
                del self._shelves[old.pool]
        for each in filter(None, (old, new)):
            names = [each.spec.node_name] if each.spec.node_name else self._nodes_reached(each)
            self.roster.touch(names)
            for name in names:
                self._stocks.pop(name, None)

    def _claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        before, after = devices_held(old), devices_held(new)
        if before == after:
            return
        self._holders.update(after - before)
        for device in before - after:
            self._holders[device] -= 1
            if not self._holders[device]:
                del self._holders[device]
        for pool in {pool for pool, _ in before ^ after}:
            for shelf in self._shelves.get(pool, {}).values():
                self._count(shelf)
                self.roster.touch(shelf.readers)


def bits(flags: Iterable[bool]) -> int:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


def _by_node(resource_slice: ResourceSlice) -> tuple[str]:
    return (resource_slice.spec.node_name or _MANY_NODES,)


def _by_pool(resource_slice: ResourceSlice) -> tuple[PoolId]:
    return (resource_slice.pool,)
