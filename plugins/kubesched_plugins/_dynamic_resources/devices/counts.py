"""How many devices some selectors accept on each node, for scores and for bounds on gangs."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from kubesched import Handle, IntArray, Node, Nodes, Pod
from kubesched_plugins._dynamic_resources.devices.holdings import WHOLE_DEVICE
from kubesched_plugins._dynamic_resources.devices.inventory import DeviceInventory
from kubesched_plugins._dynamic_resources.devices.selection import Selectors
from kubesched_plugins._dynamic_resources.work import Work, digest, run_if_quick

_ANY_NUMBER = 1 << 31
_SECONDS = 0.05
_BITS = 15
_MOST = (1 << _BITS) - 1


class _Count(NamedTuple):
    """Packed into one integer for the fit cache. `_MOST` stands for that many or more."""

    total: int
    allocated: int
    free: int
    remote: int
    """Held devices that are not the node's own, so that a pod on another node may be the holder."""

    def packed(self) -> int:
        return sum(min(value, _MOST) << _BITS * place for place, value in enumerate(self))


class DeviceCounts:
    def __init__(self, handle: Handle, inventory: DeviceInventory, selectors: Selectors) -> None:
        self._inventory, self._selectors, self._nominated_node = inventory, selectors, handle.nominated_node

    def allocated(self, expressions: Sequence[str], nodes: Nodes) -> tuple[IntArray, IntArray]:
        """How many devices each node has, and how many are allocated. For nodes that passed Filter."""
        total, allocated, _, _ = self._counts(expressions, nodes, np.inf, lambda node: _Count(0, 0, 0, 0))
        return total, allocated

    def at_most_free(self, expressions: Sequence[str], nodes: Nodes) -> IntArray:
        """An upper bound on how many more devices or shares each node can give."""
        total, _, free, remote = self._counts(expressions, nodes, _SECONDS, self._without_selectors)
        if nodes.hypothetical:
            freed = -nodes.delta(self._devices_of) // WHOLE_DEVICE
            free = np.maximum(free, np.minimum(free + remote + freed, total))
        return np.where(free >= _MOST, _ANY_NUMBER, free)

    def unallocated(self, expressions: Sequence[str], nodes: Nodes) -> IntArray:
        """How many devices of each node nobody has, or has a share of."""
        total, allocated, _, _ = self._counts(expressions, nodes, _SECONDS, self._without_selectors)
        return total - allocated

    def _devices_of(self, pod: Pod) -> int:
        held = self._inventory.holdings.by_pod.get(pod.uid, 0)
        return held if held and not self._nominated_node(pod) else 0

    def _counts(
        self, expressions: Sequence[str], nodes: Nodes, seconds: float, estimate: Callable[[Node], _Count]
    ) -> list[IntArray]:
        """A column for each field of `_Count`. What is not quick to find out is estimated."""
        key, fit_cache = (_Count, digest("\0".join(expressions).encode())), self._inventory.fit_cache
        known, packed, _ = fit_cache.known_fits(key, nodes)
        deadline = time.thread_time() + seconds
        for position in np.flatnonzero(~known).tolist():
            node, count = nodes[position].node, None
            if time.thread_time() < deadline:
                count = run_if_quick(self._count(expressions, node), None)
            packed[position] = (count or estimate(node)).packed()
            if count:
                entry = fit_cache.entry(node, empty=self._inventory.devices_on(node).empty)
                fit_cache.record(key, entry, packed[position])
        return [packed >> _BITS * place & _MOST for place in range(len(_Count._fields))]

    def _count(self, expressions: Sequence[str], node: Node) -> Work[_Count | None]:
        reachable, matching, remote = self._inventory.devices_on(node), 0, 0
        for state, offset in reachable.slices:
            selected = (yield from self._selectors.select(expressions, state)).matching << offset
            matching |= selected
            remote |= 0 if state.slice.spec.node_name else selected
        matching &= ~reachable.elsewhere
        in_use, shared, _, _ = reachable.usage
        free = _MOST if matching & reachable.shareable else (matching & ~in_use).bit_count()
        allocated = matching & (in_use | shared)
        return _Count(matching.bit_count(), allocated.bit_count(), free, (allocated & remote).bit_count())

    def _without_selectors(self, node: Node) -> _Count:
        devices = [device for each in self._inventory.slices_for(node) for device in each.spec.devices]
        shareable = any(each.allow_multiple_allocations for each in devices)
        return _Count(len(devices), 0, _MOST if shareable else len(devices), 0)
