"""A claim's way from Reserve to the API server, or back.

    hold ─> write                          the claim is allocated, and reserved for the pod
      │       └─ fails ─> withdraw ─┐
      └─────────────────────────────┴─> release

An allocation in flight is held in the store of claims, which all profiles share, with the pods that rely on
it as its `reservedFor`. So its devices count as in use, and pods that share the claim go where it is. The
first of them to reach PreBind writes it, and the reply takes the place of what was held.
"""

import asyncio
import json
import logging
from weakref import WeakValueDictionary

import msgspec
from msgspec.structs import replace

from kubesched import ApiError, Handle, Pod
from kubesched.objects import Manifest
from kubesched_plugins._dynamic_resources.claims import ClaimError
from kubesched_plugins._dynamic_resources.objects import Allocation, ClaimStatus, Consumer, ResourceClaim

logger = logging.getLogger(__name__)

FINALIZER = "resource.kubernetes.io/delete-protection"
_CONFLICT = 409
_ATTEMPTS = 6
_MAX_DELAY = 5.0


class Reservations:
    """Statuses are written by merge patch. A strategic one would reorder a driver's opaque parameters, and
    the API server, which compares their bytes, would refuse it as a change to the allocation.
    """

    def __init__(self, handle: Handle) -> None:
        self._api, self._store = handle.api, handle.store(ResourceClaim)
        # Pods that share a claim write in turn, each on the last one's reply, and so do not conflict.
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()

    def hold(self, pod: Pod, claim: ResourceClaim, allocation: Allocation | None) -> ResourceClaim:
        """Rely on a new allocation, or on the claim's own. Gives the claim as the pod counts on it."""
        if allocation is not None:
            claim = replace(claim, in_flight=True, status=ClaimStatus(allocation, (_consumer(pod),)))
            self._store.assume(claim, hold=True)
        elif (shown := self._shown(claim)) and shown.in_flight and not shown.is_reserved_for(pod):
            self._hold_for(shown, (*shown.status.reserved_for, _consumer(pod)))
        return claim

    def release(self, pod: Pod, claim: ResourceClaim) -> None:
        if held := self._held_for(pod, claim):
            if others := _without(pod, held):
                self._hold_for(held, others)
            else:
                self._store.restore(held)

    async def write(self, pod: Pod, claim: ResourceClaim) -> None:
        """Raises ClaimError or ApiError."""
        async with self._locks.setdefault(claim.uid, asyncio.Lock()):
            current = self._shown(claim) or claim
            for attempt in range(1, _ATTEMPTS + 1):
                try:
                    self._learn(pod, await self._write(pod, claim, current))
                    return
                except ApiError as error:
                    if error.status != _CONFLICT or attempt == _ATTEMPTS:
                        raise
                current = await self._api.get(ResourceClaim, claim.name, claim.namespace)

    async def withdraw(self, pod: Pod, claim: ResourceClaim) -> None:
        """After `write` has begun: take the pod out of `reservedFor`. An allocation stays.

        The write may have been stored though its reply was lost, so this goes on until the API server has
        said what the claim holds. Until then its devices are not free.
        """
        delay = 0.1
        while self._shown(claim):
            try:
                # Unlike a read, an empty patch waits for our earlier writes to the claim.
                current = await self._api.patch(claim, {}, subresource="status")
                self._learn(pod, current)
                if current.is_reserved_for(pod):
                    self._learn(pod, await self._set_status(current, reservedFor=_without(pod, current)))
                return
            except ApiError as error:
                if 400 <= error.status < 500 and error.status not in (_CONFLICT, 429):
                    level = logging.DEBUG if error.status == 404 else logging.WARNING
                    logger.log(level, "Cannot remove %s from claim %s: %s", pod.key, claim.key, error)
                    return
            await asyncio.sleep(delay)
            delay = min(2 * delay, _MAX_DELAY)

    async def deallocate(self, claim: ResourceClaim) -> None:
        """Fails if the claim has changed since it was judged unused."""
        await self._set_status(claim, allocation=None, reservedFor=None, devices=None)

    async def _write(self, pod: Pod, claim: ResourceClaim, current: ResourceClaim) -> ResourceClaim:
        if current.uid != claim.uid or current.terminating:
            raise ClaimError(f"claim {claim.key} got deleted in the meantime")
        if current.in_flight or current.status.allocation is None:
            if not self._held_for(pod, claim):  # Its devices may be someone else's by now.
                raise ClaimError(f"claim {claim.key} got deallocated in the meantime")
            current = await self._protect(current)
            return await self._set_status(
                current, allocation=claim.status.allocation, reservedFor=[_consumer(pod)]
            )
        if current.status.allocation != claim.status.allocation:
            raise ClaimError(f"claim {claim.key} got allocated elsewhere in the meantime")
        if current.is_reserved_for(pod):
            return current
        return await self._set_status(current, reservedFor=[*current.status.reserved_for, _consumer(pod)])

    async def _protect(self, claim: ResourceClaim) -> ResourceClaim:
        """Add the finalizer, by which the claim's controller knows to deallocate it."""
        if FINALIZER in claim.metadata.finalizers:
            return claim
        metadata = {**_unchanged(claim), "finalizers": [*claim.metadata.finalizers, FINALIZER]}
        try:
            return await self._api.patch(claim, {"metadata": metadata})
        except ApiError as error:
            if error.status != 422 or not claim.spec.devices.config:
                raise
        # The server compares opaque parameters byte by byte, yet sends them without their spaces, so to it
        # the patch changed the spec. Spell them as the usual source of spaces does: Python's clients.
        manifest = claim.manifest()
        manifest["metadata"] |= metadata
        for config in manifest["spec"]["devices"]["config"]:
            config["opaque"]["parameters"] = msgspec.Raw(json.dumps(config["opaque"]["parameters"]))
        return await self._api.update(claim, manifest)

    async def _set_status(self, claim: ResourceClaim, **fields: object) -> ResourceClaim:
        # Sorted keys are a fixed point of every kind of patch, so others can go on patching the status.
        patch = {"metadata": _unchanged(claim), "status": msgspec.to_builtins(fields, order="sorted")}
        return await self._api.patch(claim, patch, subresource="status")

    def _learn(self, pod: Pod, reply: ResourceClaim) -> None:
        """Show an allocation that the watch may not have brought yet, but never over another pod's hold."""
        shown = self._shown(reply)
        if not shown or not reply.status.allocation or (shown.in_flight and not shown.is_reserved_for(pod)):
            return
        if shown.in_flight and shown.status.allocation != reply.status.allocation:
            self._store.restore(shown)  # So that the queue hears of the devices that were held.
        self._store.assume(reply)

    def _shown(self, claim: ResourceClaim) -> ResourceClaim | None:
        shown = self._store.get(claim.name, claim.namespace)
        return shown if shown and shown.uid == claim.uid else None

    def _held_for(self, pod: Pod, claim: ResourceClaim) -> ResourceClaim | None:
        shown = self._shown(claim)
        return shown if shown and shown.in_flight and shown.is_reserved_for(pod) else None

    def _hold_for(self, held: ResourceClaim, consumers: tuple[Consumer, ...]) -> None:
        self._store.assume(replace(held, status=ClaimStatus(held.status.allocation, consumers)), hold=True)


def _consumer(pod: Pod) -> Consumer:
    return Consumer("pods", pod.name, pod.uid)


def _without(pod: Pod, claim: ResourceClaim) -> tuple[Consumer, ...]:
    return tuple(each for each in claim.status.reserved_for if each.uid != pod.uid)


def _unchanged(claim: ResourceClaim) -> Manifest:
    """Metadata that makes a write fail with a conflict if the claim has changed."""
    return {"resourceVersion": claim.metadata.resource_version}
