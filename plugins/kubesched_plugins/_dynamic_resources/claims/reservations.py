"""Holding an allocation from Reserve until PreBind writes it, and undoing either step.

    hold ─> write                          the claim is allocated, and reserved for the pod
      │       └─ fails ─> withdraw ─┐
      └─────────────────────────────┴─> release

An unwritten allocation is assumed in the claim store, which all profiles share. Its `reservedFor` lists the
pods that rely on it. So its devices count as in use, and pods that share the claim go to its nodes. The first
of these pods to reach PreBind writes it, and the API server's reply replaces the assumed claim.
"""

import asyncio
import logging
from weakref import WeakValueDictionary

from msgspec.structs import replace

from kubesched import ApiError, Handle, Pod
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError, is_owned_by
from kubesched_plugins._dynamic_resources.claims.writes import (
    FINALIZER,
    add_finalizer,
    set_consumers,
    set_status,
)
from kubesched_plugins._dynamic_resources.objects import Allocation, ClaimStatus, Consumer, ResourceClaim

logger = logging.getLogger(__name__)

_CONFLICT = 409
_ATTEMPTS = 6
_MAX_DELAY = 5.0


class ClaimReservations:
    def __init__(self, handle: Handle) -> None:
        self._handle, self._store = handle, handle.store(ResourceClaim)
        # Pods that share a claim write one at a time, each from the previous reply, to avoid conflicts.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def hold(self, pod: Pod, claim: ResourceClaim, allocation: Allocation | None) -> ResourceClaim:
        """Reserve a new allocation, or the claim's existing one. Returns the claim with that allocation."""
        if allocation is not None:
            claim = replace(claim, in_flight=True, status=ClaimStatus(allocation, (_consumer(pod),)))
            self._store.assume(claim, hold=True)
        elif (stored := self._stored(claim)) and stored.in_flight and not stored.is_reserved_for(pod):
            self._hold_for(stored, (*stored.status.reserved_for, _consumer(pod)))
        return claim

    def release(self, pod: Pod, claim: ResourceClaim) -> None:
        if held := self._held_for(pod, claim):
            if others := _without(pod, held):
                self._hold_for(held, others)
            else:
                self._store.restore(held)

    def release_tentatively(self, pod: Pod, claim: ResourceClaim) -> None:
        """In a transaction: show the claim as it will be once the pod is gone."""
        if not claim.is_reserved_for(pod):
            return
        others = _without(pod, claim)
        # The claim's controller deallocates only what has the finalizer. A pod's own claim goes with it.
        ends = claim.in_flight or FINALIZER in claim.metadata.finalizers or is_owned_by(pod, claim)
        status = ClaimStatus() if ends and not others else replace(claim.status, reserved_for=others)
        self._store.assume(replace(claim, status=status, in_flight=claim.in_flight and bool(others)))

    async def write(self, pod: Pod, claim: ResourceClaim) -> None:
        """Raises ClaimError or ApiError."""
        async with self._locks.setdefault(claim.uid, asyncio.Lock()):
            current = self._stored(claim) or claim
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    self._show_reply(pod, await self._write(pod, claim, current))
                    return
                except ApiError as error:
                    if error.status != _CONFLICT or attempt == _ATTEMPTS:
                        raise
                current = await self._handle.api.get(ResourceClaim, claim.name, claim.namespace)

    async def withdraw(self, pod: Pod, claim: ResourceClaim) -> None:
        """Undo a `write` that has begun: remove the pod from `reservedFor`, and keep the allocation.

        The write may have been stored though its reply was lost, so this retries until the API server returns
        the claim. Until then its devices stay in use.
        """
        delay = 0.1
        while self._stored(claim):
            try:
                # Unlike a read, an empty patch waits for our earlier writes to the claim.
                current = await self._handle.api.patch(claim, {}, subresource="status")
                self._show_reply(pod, current)
                if current.is_reserved_for(pod):
                    self._show_reply(pod, await set_consumers(self._handle, current, _without(pod, current)))
                return
            except ApiError as error:
                if 400 <= error.status < 500 and error.status not in (_CONFLICT, 429):
                    level = logging.DEBUG if error.status == 404 else logging.WARNING
                    logger.log(level, "Cannot remove %s from claim %s: %s", pod.key, claim.key, error)
                    return
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_DELAY)

    async def _write(self, pod: Pod, claim: ResourceClaim, current: ResourceClaim) -> ResourceClaim:
        if current.uid != claim.uid or current.terminating:
            raise ClaimError(f"claim {claim.key} got deleted in the meantime")
        if current.in_flight or current.status.allocation is None:
            if not self._held_for(pod, claim):  # Its devices may be someone else's by now.
                raise ClaimError(f"claim {claim.key} got deallocated in the meantime")
            protected = await add_finalizer(self._handle, current)
            allocation = claim.status.allocation
            if allocation and self._handle.feature_enabled("DRADeviceBindingConditions"):
                allocation = replace(
                    allocation, allocation_timestamp=self._handle.now().replace(microsecond=0)
                )
            return await set_status(self._handle, protected, ClaimStatus(allocation, (_consumer(pod),)))
        if not _same_devices(current, claim):
            raise ClaimError(f"claim {claim.key} got allocated elsewhere in the meantime")
        if current.is_reserved_for(pod):
            return current
        return await set_consumers(self._handle, current, (*current.status.reserved_for, _consumer(pod)))

    def _show_reply(self, pod: Pod, reply: ResourceClaim) -> None:
        """Put the reply's allocation in the store ahead of the watch, unless another pod holds the claim."""
        stored = self._stored(reply)
        held_by_others = stored and stored.in_flight and not stored.is_reserved_for(pod)
        if not stored or not reply.status.allocation or held_by_others:
            return
        if stored.in_flight and not _same_devices(stored, reply):
            self._store.restore(stored)  # This wakes the pods that wait for the devices that were held.
        self._store.assume(reply)

    def _stored(self, claim: ResourceClaim) -> ResourceClaim | None:
        stored = self._store.get(claim.name, claim.namespace)
        return stored if stored and stored.uid == claim.uid else None

    def _held_for(self, pod: Pod, claim: ResourceClaim) -> ResourceClaim | None:
        stored = self._stored(claim)
        return stored if stored and stored.in_flight and stored.is_reserved_for(pod) else None

    def _hold_for(self, held: ResourceClaim, consumers: tuple[Consumer, ...]) -> None:
        self._store.assume(replace(held, status=ClaimStatus(held.status.allocation, consumers)), hold=True)


def _consumer(pod: Pod) -> Consumer:
    return Consumer("pods", pod.name, pod.uid)


def _without(pod: Pod, claim: ResourceClaim) -> tuple[Consumer, ...]:
    return tuple(each for each in claim.status.reserved_for if each.uid != pod.uid)


def _same_devices(one: ResourceClaim, other: ResourceClaim) -> bool:
    ours, theirs = (each.status.allocation or Allocation() for each in (one, other))
    return _devices(one) == _devices(other) and ours.node_selector == theirs.node_selector


def _devices(claim: ResourceClaim) -> list[tuple[object, ...]]:
    """Not the whole results, since the API server rewrites quantities and adds defaults."""
    return [(it.request, it.driver, it.pool, it.device, it.admin_access, it.share_id) for it in claim.results]
