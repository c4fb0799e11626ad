"""The devices that each node can reach, and which of them are in use. Kept up to date by observing stores."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from kubesched import Handle, Node
from kubesched_plugins._dynamic_resources.devices.fit_cache import FitCache
from kubesched_plugins._dynamic_resources.devices.node_matcher import NodeMatcher
from kubesched_plugins._dynamic_resources.objects import (
    Allocation,
    Device,
    PoolId,
    ResourceClaim,
    ResourceSlice,
    devices_held,
)
from kubesched_plugins._dynamic_resources.work import BoundedCache

_MANY_NODES = ""


class SliceState:
    """One version of a slice, with sets of its devices. Bit `n` stands for its `n`th device."""

    __slots__ = ("in_use", "node_names", "selectable", "selections", "slice", "unusable")

    def __init__(self, resource_slice: ResourceSlice) -> None:
        self.slice = resource_slice
        devices = resource_slice.spec.devices
        # With the gates off, kube-scheduler hides devices with binding conditions, and refuses partitions.
        self.selectable = bits(not each.binding_conditions for each in devices)
        self.unusable = bits(bool(each.consumes_counters) for each in devices)
        self.in_use = 0
        self.selections: BoundedCache[bytes, tuple[int, int]] = BoundedCache(64)
        """By the digest of an expression."""
        self.node_names: set[str] = set()
        """The nodes that reach this slice, or once did."""


@dataclass(slots=True, eq=False)
class NodeDevices:
    """The slices that one node reaches. Devices are numbered across them, from each slice's offset."""

    node: Node
    slices: list[tuple[SliceState, int]] = field(default_factory=list)
    size: int = 0
    incomplete: PoolId | None = None
    """A pool that lacks some of its slices. The slices that it has are still used."""
    invalid: tuple[PoolId, str] | None = None
    """A pool that was left out, with the device name that it repeats."""
    problems: BoundedCache[Any, Any] = field(default_factory=lambda: BoundedCache(256))
    """The allocator's search problems for these devices, by demand."""

    @property
    def empty(self) -> bool:
        return not (self.slices or self.incomplete or self.invalid)

    @property
    def in_use(self) -> int:
        devices = 0
        for state, offset in self.slices:
            devices |= state.in_use << offset
        return devices

    def __iter__(self) -> Iterator[tuple[ResourceSlice, Device]]:
        return ((state.slice, device) for state, _ in self.slices for device in state.slice.spec.devices)

    def __getitem__(self, number: int) -> tuple[ResourceSlice, Device]:
        state, offset = next(each for each in reversed(self.slices) if each[1] <= number)
        return state.slice, state.slice.spec.devices[number - offset]


class DeviceInventory:
    """Indexes a node or a slice on first use, so a cluster whose pods have no claims pays little."""

    def __init__(self, handle: Handle) -> None:
        self._slices = handle.store(ResourceSlice)
        self.fit_cache = FitCache()
        self._by_node: dict[str, NodeDevices] = {}
        self._by_pool: dict[PoolId, dict[str, SliceState]] = {}
        self._holders: Counter[tuple[PoolId, str]] = Counter()
        self._matcher = NodeMatcher()
        handle.observe(ResourceSlice, self._slice_changed)
        handle.observe(ResourceClaim, self._claim_changed)

    def devices_on(self, node: Node) -> NodeDevices:
        reachable = self._by_node.get(node.name)
        if reachable is None or (reachable.node is not node and reachable.node.labels != node.labels):
            reachable = self._by_node[node.name] = self._gather(node)
        reachable.node = node
        return reachable

    def slices_for(self, node: Node) -> list[ResourceSlice]:
        shared = (each for each in self._slices.lookup(_node_key, _MANY_NODES) if self._reaches(each, node))
        return [*self._slices.lookup(_node_key, node.name), *shared]

    def slices_of(self, pool: PoolId) -> Iterator[SliceState]:
        return map(self._state_of, self._slices.lookup(_pool_key, pool))

    def trim(self, nodes: int) -> None:
        """Forget nodes that are gone, once they are many."""
        if max(len(self._by_node), len(self.fit_cache)) > 2 * nodes:
            self.fit_cache, self._by_node, self._by_pool = FitCache(), {}, {}

    def available_on(self, allocation: Allocation, node: Node) -> bool:
        return allocation.node_selector is None or self._matcher.matches(allocation.node_selector, node)

    def _reaches(self, shared: ResourceSlice, node: Node) -> bool:
        selector = shared.spec.node_selector
        return shared.spec.all_nodes or (selector is not None and self._matcher.matches(selector, node))

    def _nodes_reached(self, shared: ResourceSlice) -> list[str]:
        return [name for name, reachable in self._by_node.items() if self._reaches(shared, reachable.node)]

    def _gather(self, node: Node) -> NodeDevices:
        """Of each pool, only the newest generation among the slices that reach the node counts."""
        reachable, pools = NodeDevices(node), []
        ordered = sorted(self.slices_for(node), key=lambda each: (each.pool, each.name))
        for pool, group in groupby(ordered, lambda each: each.pool):
            slices = list(group)
            newest = max(each.spec.pool.generation for each in slices)
            slices = [each for each in slices if each.spec.pool.generation == newest]
            if len(slices) != slices[0].spec.pool.resource_slice_count:
                reachable.incomplete = pool
            names = Counter(device.name for each in slices for device in each.spec.devices)
            if repeated := [name for name, count in names.items() if count > 1]:
                reachable.invalid = pool, repeated[0]
            else:
                pools += slices
        # The node's own devices go first, which leaves the others to nodes that have none.
        for each in sorted(pools, key=lambda each: not each.spec.node_name):
            state = self._state_of(each)
            state.node_names.add(node.name)
            reachable.slices.append((state, reachable.size))
            reachable.size += len(each.spec.devices)
        return reachable

    def _state_of(self, resource_slice: ResourceSlice) -> SliceState:
        slices = self._by_pool.setdefault(resource_slice.pool, {})
        if resource_slice.name not in slices:
            slices[resource_slice.name] = state = SliceState(resource_slice)
            self._count(state)
        return slices[resource_slice.name]

    def _count(self, state: SliceState) -> None:
        pool = state.slice.pool
        state.in_use = bits((pool, each.name) in self._holders for each in state.slice.spec.devices)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old and new and old.spec == new.spec:
            return
        if old and (slices := self._by_pool.get(old.pool)):
            slices.pop(old.name, None)
            if not slices:
                del self._by_pool[old.pool]
        for each in filter(None, (old, new)):
            names = [each.spec.node_name] if each.spec.node_name else self._nodes_reached(each)
            self.fit_cache.invalidate(names)
            for name in names:
                self._by_node.pop(name, None)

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
            for state in self._by_pool.get(pool, {}).values():
                self._count(state)
                self.fit_cache.invalidate(state.node_names)


def bits(flags: Iterable[bool]) -> int:
    return sum(1 << position for position, flag in enumerate(flags) if flag)


def _node_key(resource_slice: ResourceSlice) -> tuple[str]:
    return (resource_slice.spec.node_name or _MANY_NODES,)


def _pool_key(resource_slice: ResourceSlice) -> tuple[PoolId]:
    return (resource_slice.pool,)
