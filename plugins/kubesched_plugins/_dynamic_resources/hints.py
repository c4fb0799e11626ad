"""The changes that could help a pod that DynamicResources rejected."""

from collections.abc import Collection, Iterable, Iterator
from itertools import chain

from kubesched import Change, Node, Pod, Store, WakeOn
from kubesched_plugins._dynamic_resources.allocator import Catalog
from kubesched_plugins._dynamic_resources.claims import (
    ClaimError,
    UnschedulableError,
    claims_of,
    has_room_for,
    may_deallocate,
    uses,
)
from kubesched_plugins._dynamic_resources.demand import classes_for, demand_of
from kubesched_plugins._dynamic_resources.inventory import Shelf
from kubesched_plugins._dynamic_resources.objects import (
    DeviceClass,
    ResourceClaim,
    ResourceSlice,
    devices_held,
)
from kubesched_plugins._dynamic_resources.work import Work, if_easy


class Hints:
    def __init__(self, catalog: Catalog, claims: Store[ResourceClaim]) -> None:
        self._catalog, self._inventory, self._claims = catalog, catalog.inventory, claims

    def __iter__(self) -> Iterator[WakeOn]:
        yield WakeOn(ResourceClaim, Change.ANY, self._claim_changed)
        yield WakeOn(ResourceSlice, Change.ANY, self._slice_changed)
        yield WakeOn(DeviceClass, Change.ADD | Change.UPDATE, self._class_changed)
        yield WakeOn(Node, Change.ADD | Change.LABELS, self._node_changed)

    def _claim_changed(self, pod: Pod, old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
        if old and old.in_flight and old.is_reserved_for(pod):
            return False  # Its own allocation, released.
        if new and uses(pod, new) and (old is None or _eased(pod, old, new)):
            return True
        freed = devices_held(old) - devices_held(new)
        shelves = (
            shelf for pool in {pool for pool, _ in freed} for shelf in self._inventory.shelves_of(pool)
        )
        return bool(freed) and self._wants_any(pod, shelves, {name for _, name in freed})

    def _slice_changed(self, pod: Pod, old: ResourceSlice | None, new: ResourceSlice | None) -> bool:
        if old and new and old.spec == new.spec:
            return False
        # The whole pool counts, since a slice's coming or going decides which generation is in force.
        # So do devices that went: a request for all of them may have been waiting for just those.
        pools = {each.pool for each in (old, new) if each}
        shelves = (shelf for pool in pools for shelf in self._inventory.shelves_of(pool))
        return self._wants_any(pod, chain(shelves, map(Shelf, [old] if old else [])))

    def _class_changed(self, pod: Pod, old: DeviceClass | None, new: DeviceClass) -> bool:
        return (old is None or old.spec.selectors != new.spec.selectors) and any(
            spec.device_class_name == new.name
            for claim in self._usable_claims(pod)
            if claim.status.allocation is None
            for request in claim.spec.devices.requests
            for _, spec in request.alternatives()
        )

    def _node_changed(self, pod: Pod, old: Node | None, new: Node) -> bool:
        claims = self._usable_claims(pod)
        for claim in claims:
            allocation = claim.status.allocation
            if allocation and allocation.reaches(new) and not (old and allocation.reaches(old)):
                return True
        if not claims:
            return False
        before = {each.name: each for each in self._inventory.slices_for(old)} if old else {}
        after = {each.name: each for each in self._inventory.slices_for(new)}
        pools = {each.pool for name, each in (before | after).items() if (name in before) != (name in after)}
        # A new node is also the first chance to find that an unused allocation is in the wrong place.
        if old is None and any(not each.spec.devices.requests or _is_movable(pod, each) for each in claims):
            return True
        return self._wants_any(pod, (shelf for pool in pools for shelf in self._inventory.shelves_of(pool)))

    def _usable_claims(self, pod: Pod) -> list[ResourceClaim]:
        """None at all while one is missing: until it comes, no other change can help."""
        try:
            return claims_of(pod, self._claims)
        except UnschedulableError:
            return []

    def _wants_any(self, pod: Pod, shelves: Iterable[Shelf], names: Collection[str] | None = None) -> bool:
        """Whether a request of the pod selects a device on these shelves, or one with these names."""
        claims = [each for each in self._usable_claims(pod) if each.status.allocation is None]
        try:
            demand = demand_of(claims, classes_for(claims, self._catalog.classes))
        except (UnschedulableError, ClaimError):
            return False
        wishes = {each.expressions for _, alternatives in demand.requests for each in alternatives}

        def look() -> Work[bool]:
            for shelf in shelves if wishes else ():
                devices = enumerate(shelf.slice.spec.devices)
                among = -1 if names is None else sum(1 << n for n, each in devices if each.name in names)
                for expressions in wishes:
                    matching, failing = yield from self._catalog.selectors.select(expressions, shelf)
                    if (matching | failing) & among:
                        return True
            return False

        return if_easy(look(), otherwise=True)


def _eased(pod: Pod, old: ResourceClaim, new: ResourceClaim) -> bool:
    """For one of the pod's own claims."""
    return (
        old.uid != new.uid
        or old.controller != new.controller
        or old.status.allocation != new.status.allocation
        or has_room_for(pod, new) > has_room_for(pod, old)
        or may_deallocate(pod, new) > may_deallocate(pod, old)
    )


def _is_movable(pod: Pod, claim: ResourceClaim) -> bool:
    return claim.status.allocation is not None and may_deallocate(pod, claim)
