"""The changes that could help a pod that DynamicResources rejected."""

import asyncio
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Set
from typing import Any, TypeAlias

from kubesched import Change, Node, Pod, Topics, WakeOn
from kubesched_plugins._dynamic_resources.allocation.demand import classes_for, demand_of
from kubesched_plugins._dynamic_resources.claims.lookup import (
    ClaimError,
    UnschedulableError,
    claim_keys,
    claims_of,
    has_room_for,
    may_deallocate,
    uses,
)
from kubesched_plugins._dynamic_resources.devices.holdings import released
from kubesched_plugins._dynamic_resources.devices.pools import SliceState
from kubesched_plugins._dynamic_resources.devices.selection import Selectors
from kubesched_plugins._dynamic_resources.extended.claim import owner_uid
from kubesched_plugins._dynamic_resources.extended.resources import expressions_of, resources_of
from kubesched_plugins._dynamic_resources.objects import (
    DeviceClass,
    DeviceTaintRule,
    PoolId,
    ResourceClaim,
    ResourceSlice,
)
from kubesched_plugins._dynamic_resources.shared import SharedState
from kubesched_plugins._dynamic_resources.work import BoundedCache, Work, bits, run_if_quick

_SelectorSets: TypeAlias = frozenset[tuple[str, ...]]
"""For each way to serve a request, the expressions that a device must meet."""
_Devices: TypeAlias = tuple[SliceState, int]
_ANY_DEVICE = -1
_SECONDS_PER_TURN = 0.05
_CACHED_SECONDS = 0.0001
"""Quicker answers are not counted, so that thousands of ordinary pods still get exact ones."""


class _ChangedDevices:
    """The devices that one event affects. Results are cached, since many waiting pods ask the same."""

    def __init__(self, selectors: Selectors, slices: Iterable[_Devices]) -> None:
        self._selectors, self.slices = selectors, list(slices)
        self._answers: dict[_SelectorSets, bool] = {}

    def any_selected(self, selectors: _SelectorSets) -> bool:
        """Whether any request selects one of the devices. True also if finding out would take long."""
        if selectors not in self._answers:
            self._answers[selectors] = run_if_quick(self._select(selectors), otherwise=True)
        return self._answers[selectors]

    def _select(self, selectors: _SelectorSets) -> Work[bool]:
        for expressions in selectors:
            for state, among in self.slices:
                matching, failing = yield from self._selectors.select(expressions, state)
                if (matching | failing) & among:
                    return True
            yield None
        return False


class Hints:
    def __init__(self, shared: SharedState) -> None:
        self._shared, self._inventory, self._claims = shared, shared.inventory, shared.claims
        self._by_claim: BoundedCache[Hashable, _SelectorSets] = BoundedCache(16 << 20)  # In characters.
        self._spent = 0.0
        """CPU seconds, in this turn of the event loop."""
        self._last: tuple[object, object, _ChangedDevices] | None = None

    def __iter__(self) -> Iterator[WakeOn]:
        yield WakeOn(ResourceClaim, Change.ANY, self._claim_changed, Topics(_topics, _affected_topics))
        yield WakeOn(ResourceSlice, Change.ANY, self._slice_changed)
        yield WakeOn(DeviceClass, Change.ANY, self._class_changed)
        yield WakeOn(Node, Change.ADD | Change.LABELS, self._node_changed)
        if self._shared.features.taint_rules:
            yield WakeOn(DeviceTaintRule, Change.UPDATE | Change.DELETE, self._rule_changed)
        if self._shared.features.extended_resources:
            yield WakeOn(Node, Change.ADD | Change.RESOURCES, self._device_plugin_came)
            yield WakeOn(Pod, Change.DELETE, self._pod_left, Topics(lambda pod: [None], self._if_abandoned))

    def _claim_changed(self, pod: Pod, old: ResourceClaim | None, new: ResourceClaim | None) -> bool:
        if old and not new and pod.uid in owner_uid(old):
            return True  # What an earlier attempt left is gone.
        if old and old.in_flight and old.is_reserved_for(pod):
            return False  # The pod's own failed attempt released this allocation.
        if new and uses(pod, new) and (old is None or _may_help(pod, old, new)):
            return True
        return self._wants(pod, self._changed_devices(self._freed, old, new))

    def _slice_changed(self, pod: Pod, old: ResourceSlice | None, new: ResourceSlice | None) -> bool:
        return self._wants(pod, self._changed_devices(self._republished, old, new))

    def _rule_changed(self, pod: Pod, old: DeviceTaintRule, new: DeviceTaintRule | None) -> bool:
        if new and new.spec == old.spec:
            return False
        selector = old.spec.device_selector
        if selector and selector.driver and selector.pool:
            pool = selector.driver, selector.pool
            return self._wants(pod, self._changed_devices(lambda *_: self._whole_pools([pool]), old, new))
        return self._allocates(pod)

    def _device_plugin_came(self, pod: Pod, old: Node | None, new: Node) -> bool:
        return any(
            new.status.allocatable[name] and not (old and old.status.allocatable[name])
            for name in self._shared.extended.wanted_by(pod)
        )

    def _if_abandoned(self, topics: Set[Hashable], old: Pod, new: None) -> Iterable[Hashable]:
        return topics if old.uid in self._shared.unwritten.abandoned else ()

    def _pod_left(self, pod: Pod, old: Pod, new: None) -> bool:
        claim = self._shared.unwritten.abandoned.get(old.uid)
        return old.uid != pod.uid and self._wants(pod, self._changed_devices(self._freed, claim, None))

    def _class_changed(self, pod: Pod, old: DeviceClass | None, new: DeviceClass | None) -> bool:
        if old and new and old.spec == new.spec:
            return False
        for each in filter(None, (old, new)):
            served = (
                resources_of(each, self._shared.features) if self._shared.features.extended_resources else ()
            )
            if any(pod.requests[name] for name in served) or self._shared.taints.uses_class(each.name):
                return True
        if new is None or (old and old.spec.selectors == new.spec.selectors):
            return False
        return any(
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
        # A new node also helps a claim without requests, or one that could be deallocated and moved there.
        if old is None and any(not each.spec.devices.requests or _is_movable(pod, each) for each in claims):
            return True
        return self._wants(pod, self._changed_devices(self._reached, old, new))

    def _freed(self, old: ResourceClaim | None, new: ResourceClaim | None) -> Iterator[_Devices]:
        freed = released(old, new)
        for pool in {pool for pool, _ in freed}:
            slices = self._inventory.slices_of(pool)
            among = {it: bits((pool, each.name) in freed for each in it.slice.spec.devices) for it in slices}
            # A partition gives back counters that the pool's other partitions may have lacked.
            counters = any(devices & state.partitions for state, devices in among.items())
            yield from ((it, devices | (it.partitions if counters else 0)) for it, devices in among.items())

    def _republished(self, old: ResourceSlice | None, new: ResourceSlice | None) -> Iterator[_Devices]:
        if old and new and old.spec == new.spec:
            return
        # The whole pool counts, since adding or deleting a slice can change its newest generation.
        yield from self._whole_pools({each.pool for each in (old, new) if each})
        if old:  # Removed devices count too: one that was in use may have blocked a request for all devices.
            yield SliceState(old, self._shared.features), _ANY_DEVICE

    def _reached(self, old: Node | None, new: Node) -> Iterator[_Devices]:
        before = {each.name: each for each in self._inventory.slices_for(old)} if old else {}
        after = {each.name: each for each in self._inventory.slices_for(new)}
        return self._whole_pools(
            {
                each.pool
                for name, each in (before | after).items()
                if (name in before) != (name in after) or each.spec.per_device_node_selection
            }
        )

    def _whole_pools(self, pools: Iterable[PoolId]) -> Iterator[_Devices]:
        return ((state, _ANY_DEVICE) for pool in pools for state in self._inventory.slices_of(pool))

    def _changed_devices(
        self, find: Callable[[Any, Any], Iterable[_Devices]], old: object, new: object
    ) -> _ChangedDevices:
        if self._last is None or self._last[0] is not old or self._last[1] is not new:
            self._last = old, new, _ChangedDevices(self._shared.selectors, find(old, new))
        return self._last[2]

    def _usable_claims(self, pod: Pod) -> list[ResourceClaim]:
        """Empty while any claim is missing, because until then no other change can help."""
        try:
            return claims_of(pod, self._claims)
        except UnschedulableError:
            return []

    def _allocates(self, pod: Pod) -> bool:
        pending = any(not each.status.allocation for each in self._usable_claims(pod))
        return pending or bool(self._shared.extended.wanted_by(pod))

    def _wants(self, pod: Pod, changed: _ChangedDevices) -> bool:
        """Whether a request of the pod selects one of the devices."""
        if not changed.slices:
            return False
        if self._spent > _SECONDS_PER_TURN:
            return True  # A needless attempt is cheaper than a stalled event loop.
        began = time.thread_time()
        try:
            selectors = [
                self._selectors_of(each) for each in self._usable_claims(pod) if not each.status.allocation
            ]
            if classes := self._shared.extended.wanted_by(pod):
                selectors.append(frozenset(map(expressions_of, classes.values())))
            return any(
                time.thread_time() - began > _SECONDS_PER_TURN or changed.any_selected(each)
                for each in selectors
            )
        except (UnschedulableError, ClaimError):
            return False
        finally:
            self._charge(time.thread_time() - began)

    def _charge(self, seconds: float) -> None:
        if seconds > _CACHED_SECONDS:
            if not self._spent:
                asyncio.get_running_loop().call_soon(setattr, self, "_spent", 0.0)
            self._spent += seconds

    def _selectors_of(self, claim: ResourceClaim) -> _SelectorSets:
        classes = self._shared.classes
        key = claim.uid, claim.metadata.resource_version, classes.version
        if (selectors := self._by_claim.get(key)) is None:
            requests = demand_of([claim], classes_for([claim], classes), self._shared.features).requests
            selectors = frozenset(each.expressions for _, ways in requests for each in ways)
            self._by_claim.put(key, selectors, 512 + sum(len(text) for each in selectors for text in each))
        return selectors


def _topics(pod: Pod) -> list[Hashable]:
    return [*claim_keys(pod), pod.uid]


def _affected_topics(
    topics: Set[Hashable], old: ResourceClaim | None, new: ResourceClaim | None
) -> Iterable[Hashable]:
    """A change that frees devices concerns every waiting pod. Others concern only the claim's users."""
    if released(old, new):
        return topics
    return [(new.namespace, new.name)] if new else owner_uid(old) if old else ()


def _may_help(pod: Pod, old: ResourceClaim, new: ResourceClaim) -> bool:
    """Whether a change to one of the pod's own claims could let the pod be scheduled."""
    return (
        old.uid != new.uid
        or old.controller != new.controller
        or old.status.allocation != new.status.allocation
        or old.status.devices != new.status.devices
        or has_room_for(pod, new) > has_room_for(pod, old)
        or may_deallocate(pod, new) > may_deallocate(pod, old)
    )


def _is_movable(pod: Pod, claim: ResourceClaim) -> bool:
    return claim.status.allocation is not None and may_deallocate(pod, claim)
