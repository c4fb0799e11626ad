"""What all profiles and attempts of a scheduler share."""

from dataclasses import dataclass
from typing import Generic, TypeAlias, TypeVar

from kubesched import Handle
from kubesched_plugins._dynamic_resources.allocation.problem import Pick, Problem
from kubesched_plugins._dynamic_resources.claims.tracking import ClaimChanges, ClaimUsers
from kubesched_plugins._dynamic_resources.devices.counts import DeviceCounts
from kubesched_plugins._dynamic_resources.devices.inventory import DeviceInventory
from kubesched_plugins._dynamic_resources.devices.node_devices import Usage
from kubesched_plugins._dynamic_resources.devices.selection import Selectors
from kubesched_plugins._dynamic_resources.devices.taints import Taints
from kubesched_plugins._dynamic_resources.extended.holds import UnwrittenClaims
from kubesched_plugins._dynamic_resources.extended.resources import ExtendedResources
from kubesched_plugins._dynamic_resources.features import Features, GateWarnings
from kubesched_plugins._dynamic_resources.objects import DeviceClass, ResourceClaim, ResourceSlice
from kubesched_plugins._dynamic_resources.work import BoundedCache

T = TypeVar("T")
Solution: TypeAlias = tuple[Pick, ...] | None
SMALL_PROBLEM = 16
"""Caches count a problem by its alternatives, constraints and limits, but as no fewer than this."""


@dataclass(frozen=True, slots=True, eq=False)
class Interned(Generic[T]):
    """The one shared instance of a value. As a key it is hashed by identity, which is cheap."""

    value: T


class SharedState:
    def __init__(self, handle: Handle) -> None:
        self.claims, self.classes = handle.store(ResourceClaim), handle.store(DeviceClass)
        self.inventory = DeviceInventory(handle)
        self.selectors = Selectors()
        self.taints = Taints(handle, self.inventory, self.selectors)
        self.counts = DeviceCounts(handle, self.inventory, self.selectors)
        self.extended = handle.shared(ExtendedResources)
        self.unwritten = UnwrittenClaims(self.inventory)
        self.changes, self.users = ClaimChanges(handle), ClaimUsers(handle)
        self.timeouts: BoundedCache[bytes, float] = BoundedCache(4096)
        self.problems: BoundedCache[Problem, Interned[Problem]] = BoundedCache(4096 * SMALL_PROBLEM)
        self.solutions = BoundedCache[tuple[Interned[Problem], Usage], Solution](32768 * SMALL_PROBLEM)
        self._warnings = GateWarnings(self.features)
        for kind in (ResourceSlice, ResourceClaim, DeviceClass):
            handle.observe(kind, self._check_gates)

    @property
    def features(self) -> Features:
        return self.inventory.features

    def set_up(self, handle: Handle) -> None:
        """From each plugin's `setup`. The features change when the API server is upgraded."""
        if (features := Features.of(handle)) != self.features:
            self.inventory.reset(features)
        self.taints.set_up(handle)
        self.extended.set_up(features, self.classes, self.counts)

    def _check_gates(self, old: object, new: object) -> None:
        if isinstance(new, ResourceSlice | DeviceClass) or (isinstance(new, ResourceClaim) and old is None):
            self._warnings.check(new)
