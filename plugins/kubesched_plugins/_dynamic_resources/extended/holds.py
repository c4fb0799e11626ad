"""Holding the devices of a claim that does not exist yet, and so cannot be assumed in the store."""

from collections.abc import Callable
from functools import partial

from kubesched import Pod
from kubesched_plugins._dynamic_resources.devices.inventory import DeviceInventory
from kubesched_plugins._dynamic_resources.objects import ResourceClaim
from kubesched_plugins._dynamic_resources.work import BoundedCache


class UnwrittenClaims:
    def __init__(self, inventory: DeviceInventory) -> None:
        self._inventory = inventory
        self._held: dict[str, ResourceClaim] = {}
        self.abandoned: BoundedCache[str, ResourceClaim] = BoundedCache(16384)
        """By pod UID, for hints: no event about a claim says that these devices are free again."""

    def put(self, pod: Pod, claim: ResourceClaim | None) -> Callable[[], object]:
        """Hold this claim's devices for the pod, or none. Returns a function that undoes it."""
        old = self._held.pop(pod.uid, None)
        if claim:
            self._held[pod.uid] = claim
        self._inventory.claim_changed(old, claim)
        return partial(self.put, pod, old)

    def abandon(self, pod: Pod) -> None:
        if claim := self._held.get(pod.uid):
            self.abandoned.put(pod.uid, claim)
            self.put(pod, None)
