"""The changes that could help a pod that DynamicResources rejected."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import Any, TypeAlias

from kubesched import Change, Node, Pod, Store, Topics, WakeOn
from kubesched_plugins._dynamic_resources.allocator import Catalog
from kubesched_plugins._dynamic_resources.claims import (
    ClaimError,
    UnschedulableError,
    claim_keys,
    claims_of,
    has_room_for,
    may_deallocate,
    uses,
)
from kubesched_plugins._dynamic_resources.demand import classes_for, demand_of
from kubesched_plugins._dynamic_resources.inventory import Shelf, bits
from kubesched_plugins._dynamic_resources.objects import (
    DeviceClass,
    PoolId,
    ResourceClaim,
    ResourceSlice,
    devices_held,
)
from kubesched_plugins._dynamic_resources.selectors import Selectors
from kubesched_plugins._dynamic_resources.work import Memo, Work, if_easy

_Wishes: TypeAlias = frozenset[tuple[str, ...]]
"""For each way to serve a request, the expressions that a device must meet."""
_ANY_DEVICE = -1
_SECONDS_PER_TURN = 0.05
_CACHED_SECONDS = 0.0001
"""Quicker answers are not counted, so that thousands of ordinary pods still get exact ones."""


class _Offer:
    """The devices that one change concerns. Every waiting pod asks about them, and many ask alike."""

    def __init__(self, selectors: Selectors, shelves: Iterable[tuple[Shelf, int]]) -> None:
        self._selectors, self.shelves = selectors, list(shelves)
        self._answers: dict[_Wishes, bool] = {}

    def meets(self, wishes: _Wishes) -> bool:
        """True also if that would take long to find out."""
        if wishes not in self._answers:
            self._answers[wishes] = if_easy(self._look(wishes), otherwise=True)
        return self._answers[wishes]

    def _look(self, wishes: _Wishes) -> Work[bool]:
        for expressions in wishes:
            for shelf, among in self.shelves:
                matching, failing = yield from self._selectors.select(expressions, shelf)
                if (matching | failing) & among:
                    return True
            yield None
        return False


class Hints:
    def __init__(self, catalog: Catalog, claims: Store[ResourceClaim]) -> None:
        self._catalog, self._inventory, self._claims = catalog, catalog.inventory, claims
        self._wishes: Memo[tuple[str, str, int], _Wishes] = Memo(16 << 20)  # In characters.
        self._spent = 0.0
        """CPU seconds, in this turn of the event loop."""
        self._last: tuple[object, object, _Offer] | None = None

    def __iter__(self) -> Iterator[WakeOn]:
        yield WakeOn(ResourceClaim, Change.ANY, self._claim_changed, Topics(claim_keys, _concerned))
        yield WakeOn(ResourceSlice, Change.ANY, self._slice_changed)
        yield WakeOn(DeviceClass, Change.ADD | Change.UPDATE, self._class_changed)
        yield WakeOn(Node, Change.ADD | Change.LABELS, self._node_changed)

    def _claim_changed(self, pod: Pod, old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
        if old and old.in_flight and old.is_reserved_for(pod):
            return False  # Its own allocation, released.
        if new and uses(pod, new) and (old is None or _eased(pod, old, new)):
            return True
        return self._wants(pod, self._offer(self._freed, old, new))

    def _slice_changed(self, pod: Pod, old: ResourceSlice | None, new: ResourceSlice | None) -> bool:
        return self._wants(pod, self._offer(self._republished, old, new))

    def _class_changed(self, pod: Pod, old: DeviceClass | None, new: DeviceClass) -> bool:
        return (old is None or old.spec.selectors != new.spec.selectors) and any(
            spec.device_class_name == new.name
            for claim in self._usable_claims(pod)
            if claim.status.allocation is None
            for request in claim.spec.devices.requests
            for _, spec in request.alternatives()
        )

    def _node_changed(self, pod: Pod, old: Node | None, new: Node) -> bool:
        claims, available = self._usable_claims(pod), self._inventory.available_on
        for claim in claims:
            allocation = claim.status.allocation
            if allocation and available(allocation, new) and not (old and available(allocation, old)):
                return True
        # A new node is also the first chance to find that an unused allocation is in the wrong place.
        if old is None and any(not each.spec.devices.requests or _is_movable(pod, each) for each in claims):
            return True
        return self._wants(pod, self._offer(self._reached, old, new))

    def _freed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> Iterator[tuple[Shelf, int]]:
        freed = devices_held(old) - devices_held(new)
        for pool in {pool for pool, _ in freed}:
            for shelf in self._inventory.shelves_of(pool):
                yield shelf, bits((pool, each.name) in freed for each in shelf.slice.spec.devices)

    def _republished(
        self, old: ResourceSlice | None, new: ResourceSlice | None
    ) -> Iterator[tuple[Shelf, int]]:
        if old and new and old.spec == new.spec:
            return
        # The whole pool counts, since a slice's coming or going decides which generation is in force.
        yield from self._whole({each.pool for each in (old, new) if each})
        if old:  # So do devices that went: a request for all of them may have been waiting for just those.
            yield Shelf(old), _ANY_DEVICE

    def _reached(self, old: Node | None, new: Node) -> Iterator[tuple[Shelf, int]]:
        before = {each.name: each for each in self._inventory.slices_for(old)} if old else {}
        after = {each.name: each for each in self._inventory.slices_for(new)}
        return self._whole(
            {each.pool for name, each in (before | after).items() if (name in before) != (name in after)}
        )

    def _whole(self, pools: Iterable[PoolId]) -> Iterator[tuple[Shelf, int]]:
        return ((shelf, _ANY_DEVICE) for pool in pools for shelf in self._inventory.shelves_of(pool))

    def _offer(
        self, find: Callable[[Any, Any], Iterable[tuple[Shelf, int]]], old: object, new: object
    ) -> _Offer:
        if self._last is None or self._last[0] is not old or self._last[1] is not new:
            self._last = old, new, _Offer(self._catalog.selectors, find(old, new))
        return self._last[2]

    def _usable_claims(self, pod: Pod) -> list[ResourceClaim]:
        """None at all while one is missing: until it comes, no other change can help."""
        try:
            return claims_of(pod, self._claims)
        except UnschedulableError:
            return []

    def _wants(self, pod: Pod, offer: _Offer) -> bool:
        """Whether a request of the pod selects one of the devices."""
        if not offer.shelves:
            return False
        if self._spent > _SECONDS_PER_TURN:
            return True  # A needless attempt is cheaper than a stalled event loop.
        began = time.thread_time()
        try:
            wishes = [
                self._wishes_of(each) for each in self._usable_claims(pod) if not each.status.allocation
            ]
            return any(time.thread_time() - began > _SECONDS_PER_TURN or offer.meets(each) for each in wishes)
        except (UnschedulableError, ClaimError):
            return False
        finally:
            self._charge(time.thread_time() - began)

    def _charge(self, seconds: float) -> None:
        if seconds > _CACHED_SECONDS:
            if not self._spent:
                asyncio.get_running_loop().call_soon(setattr, self, "_spent", 0.0)
            self._spent += seconds

    def _wishes_of(self, claim: ResourceClaim) -> _Wishes:
        classes = self._catalog.classes
        key = claim.uid, claim.metadata.resource_version, classes.version
        if (wishes := self._wishes.get(key)) is None:
            requests = demand_of([claim], classes_for([claim], classes)).requests
            wishes = frozenset(each.expressions for _, ways in requests for each in ways)
            self._wishes.keep(key, wishes, 512 + sum(len(text) for each in wishes for text in each))
        return wishes


def _concerned(
    topics: Set[Hashable], old: ResourceClaim | None, new: ResourceClaim | None
) -> Iterable[Hashable]:
    """A claim is its users' business alone, until it gives devices up."""
    if devices_held(old) - devices_held(new):
        return topics
    return [(new.namespace, new.name)] if new else ()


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
