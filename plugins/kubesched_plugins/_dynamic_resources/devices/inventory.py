"""The devices that each node can reach, and which of them are in use. Kept up to date by observing stores."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import groupby

from kubesched import Handle, Node
from kubesched_plugins._dynamic_resources.devices.fit_cache import FitCache
from kubesched_plugins._dynamic_resources.devices.holdings import Holdings
from kubesched_plugins._dynamic_resources.devices.node_devices import Amounts, NodeDevices
from kubesched_plugins._dynamic_resources.devices.node_matcher import NodeMatcher
from kubesched_plugins._dynamic_resources.devices.pools import PoolState, SliceState
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import (
    Allocation,
    Device,
    PoolId,
    ResourceClaim,
    ResourceSlice,
    SliceSpec,
)
from kubesched_plugins._dynamic_resources.work import BoundedCache, bits

_MANY_NODES = ""


class DeviceInventory:
    """Indexes a node or a pool on first use, so a cluster whose pods have no claims pays little."""

    def __init__(self, handle: Handle) -> None:
        self._slices = handle.store(ResourceSlice)
        self.holdings = Holdings()
        self._matcher = NodeMatcher()
        self._draws: BoundedCache[tuple[Amounts, ...], tuple[Amounts, ...]] = BoundedCache(1 << 16)
        self.fit_cache, self.earlier_changes = FitCache(), 0
        """How many changes the fit caches before this one counted."""
        self.reset(Features.of(handle))
        handle.observe(ResourceSlice, self._slice_changed)
        handle.observe(ResourceClaim, self.claim_changed)

    def reset(self, features: Features) -> None:
        self.earlier_changes += self.fit_cache.changes
        self.features, self.fit_cache = features, FitCache()
        self._by_node: dict[str, NodeDevices] = {}
        self._by_pool: dict[PoolId, PoolState] = {}
        self._by_slice: dict[str, SliceState] = {}

    def devices_on(self, node: Node) -> NodeDevices:
        reachable = self._by_node.get(node.name)
        if reachable is None or (reachable.node is not node and reachable.node.labels != node.labels):
            reachable = self._by_node[node.name] = self._gather(node)
        reachable.node = node
        return reachable

    def slices_for(self, node: Node) -> list[ResourceSlice]:
        named = self._slices.lookup(_node_keys, node.name)
        own = [each for each in named if each.spec.node_name or self.features.partitions]
        return own + [
            each for each in self._slices.lookup(_node_keys, _MANY_NODES) if self._reaches(each, node)
        ]

    def slices_of(self, pool: PoolId) -> Collection[SliceState]:
        return self._pool(pool).slices.values() if self._slices.lookup(_pool_key, pool) else ()

    def trim(self, nodes: int) -> None:
        """Forget nodes that are gone, once they are many."""
        if max(len(self._by_node), len(self.fit_cache)) > 2 * nodes:
            self.reset(self.features)

    def available_on(self, allocation: Allocation, node: Node) -> bool:
        return allocation.node_selector is None or self._matcher.matches(allocation.node_selector, node)

    def claim_changed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> None:
        by_pool = defaultdict(list)
        for pool, device in self.holdings.replace(old, new):
            by_pool[pool].append(device)
        for pool, devices in by_pool.items():
            if state := self._by_pool.get(pool):
                self.fit_cache.invalidate(state.count(devices, self.holdings))

    def forget_pools(self, driver: str, name: str) -> None:
        """Have the nodes that reach these pools judged anew. An empty argument stands for any."""
        for pool, state in self._by_pool.items():
            if driver in ("", pool[0]) and name in ("", pool[1]):
                self._forget_nodes(state.node_names)

    def _forget_nodes(self, names: Collection[str]) -> None:
        self.fit_cache.invalidate(names)
        for name in names:
            self._by_node.pop(name, None)

    def _selects(self, reach: SliceSpec | Device, node: Node) -> bool:
        if reach.node_selector is not None:
            return self._matcher.matches(reach.node_selector, node)
        return reach.all_nodes or reach.node_name == node.name

    def _reaches(self, resource_slice: ResourceSlice, node: Node) -> bool:
        spec = resource_slice.spec
        if spec.per_device_node_selection:
            return self.features.partitions and any(self._selects(each, node) for each in spec.devices)
        return self._selects(spec, node)

    def _gather(self, node: Node) -> NodeDevices:
        reachable, usable = NodeDevices(node), []
        ordered = sorted(self.slices_for(node), key=lambda each: (each.pool, each.name))
        for name, group in groupby(ordered, lambda each: each.pool):
            pool = self._pool(name)
            pool.node_names.add(node.name)
            slices = reachable.usable(pool, [pool.slices[each.name] for each in group], self.features)
            slow = any(state.has_binding_conditions for state in slices)
            usable += [(slow, state, pool) for state in slices]
        # Before 1.36 the order of pools is not defined. Then the node's own devices go first, which leaves
        # the others to nodes that have none.
        by_name = self.features.version >= (1, 36)
        usable.sort(key=lambda each: (each[0], by_name or not each[1].slice.spec.node_name))
        for _, state, pool in usable:
            own_selection = state.slice.spec.devices if state.slice.spec.per_device_node_selection else ()
            reachable.add(state, pool, bits(not self._selects(each, node) for each in own_selection))
        draws = reachable.draws  # Nodes of one kind share a copy.
        reachable.draws = self._draws.get(draws) or self._draws.put(draws, draws, len(draws))
        return reachable

    def _pool(self, pool: PoolId) -> PoolState:
        if pool not in self._by_pool:
            slices = map(self._state_of, self._slices.lookup(_pool_key, pool))
            self._by_pool[pool] = PoolState(slices, self.features, self.holdings)
        return self._by_pool[pool]

    def _state_of(self, resource_slice: ResourceSlice) -> SliceState:
        if resource_slice.name not in self._by_slice:
            self._by_slice[resource_slice.name] = SliceState(resource_slice, self.features)
        return self._by_slice[resource_slice.name]

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old and new and old.spec == new.spec:
            return
        for each in filter(None, (old, new)):
            self._by_slice.pop(each.name, None)
            if pool := self._by_pool.pop(each.pool, None):
                self._forget_nodes(pool.node_names)
            names = list(_node_keys(each))
            if names == [_MANY_NODES]:
                names = [name for name, known in self._by_node.items() if self._reaches(each, known.node)]
            self._forget_nodes(names)


def _node_keys(resource_slice: ResourceSlice) -> Iterable[str]:
    spec = resource_slice.spec
    names = {each.node_name for each in spec.devices} if spec.per_device_node_selection else {spec.node_name}
    return (_MANY_NODES,) if _MANY_NODES in names else names


def _pool_key(resource_slice: ResourceSlice) -> tuple[PoolId]:
    return (resource_slice.pool,)
