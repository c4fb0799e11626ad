"""Reserving and binding a pod's unbound claims.

    Reserve:  assume that the volume names its claim, or that the claim names the node to provision for
    PreBind:  write that to the API server, then wait for the volume controller or the provisioner

Each write is conditional on the version that was checked, so no scheduler can give a volume away twice.
Writes are never rolled back: the next attempt continues from them.
"""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from msgspec.structs import replace

from kubesched import ApiError, Handle
from kubesched.objects import Manifest
from kubesched_plugins._volumes.binding.matching import suits
from kubesched_plugins._volumes.binding.node_affinity import reaches
from kubesched_plugins._volumes.shared.kinds import (
    BOUND_BY_CONTROLLER,
    SELECTED_NODE,
    ClaimReference,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
)

_Written: TypeAlias = PersistentVolume | PersistentVolumeClaim
Choice: TypeAlias = tuple[PersistentVolumeClaim, PersistentVolume | None]
"""A claim with the volume to bind it to, or None to have one provisioned."""

_WRITE_ATTEMPTS = 3
_FIRST_POLL, _POLL_GROWTH, _LAST_POLL = 0.005, 1.25, 1.0


class BindingError(Exception):
    """The claims will not be bound as planned."""


def _holds(handle: Handle) -> Counter[tuple[str, str]]:
    """How many reservations rely on each assumed object, by UID and version. Pods can share a claim."""
    return Counter()


@dataclass(frozen=True, slots=True)
class _Step:
    claim: PersistentVolumeClaim
    wanted: _Written
    """The desired object: the volume with its claimRef, or the claim with its selected node."""
    patch: Manifest


class VolumeReservation:
    def __init__(self, handle: Handle, node_name: str) -> None:
        self._handle, self._holds, self._node_name = handle, handle.shared(_holds), node_name
        self._claims, self._volumes = handle.store(PersistentVolumeClaim), handle.store(PersistentVolume)
        self._steps: list[_Step] = []
        self._held: list[_Written] = []

    def assume_tentatively(self, choices: Sequence[Choice]) -> bool:
        """Like `assume`, without reference counts: the transaction rolls its assumptions back itself."""
        for claim, volume in choices:
            if (step := self._step(claim, volume)) is None:
                return False
            self._handle.store(type(step.wanted)).assume(step.wanted, hold=True)
        return True

    def assume(self, choices: Sequence[Choice]) -> bool:
        """Update the cached objects. False if another pod, such as a gang member, took one meanwhile."""
        for claim, volume in choices:
            if (step := self._step(claim, volume)) is None:
                return False
            self._steps.append(step)
            wanted = step.wanted
            if _version(wanted) in self._holds or not self._agrees(step, self._cached(wanted)):
                self._holds[_version(wanted)] += 1
                self._held.append(wanted)
                self._handle.store(type(wanted)).assume(wanted, hold=True)
        return True

    def release(self) -> None:
        """Drop the assumptions that no other pod relies on, and that have not been written."""
        while self._held:
            wanted = self._held.pop()
            version = _version(wanted)
            self._holds[version] -= 1
            if not self._holds[version]:
                del self._holds[version]
                if (cached := self._cached(wanted)) and _version(cached) == version:
                    self._handle.store(type(wanted)).restore(wanted)

    async def write(self) -> None:
        for step in self._steps:
            stored = await self._write(step)
            self._handle.store(type(stored)).assume(stored)  # The watch may be behind.
        self.release()

    async def wait(self) -> None:
        """Wait until every claim is bound. This polls the cache, not the API server."""
        delay = _FIRST_POLL
        while sum(map(self._done, self._steps)) < len(self._steps):  # Any of them may raise.
            await asyncio.sleep(delay)
            delay = min(delay * _POLL_GROWTH, _LAST_POLL)

    def _step(self, claim: PersistentVolumeClaim, volume: PersistentVolume | None) -> _Step | None:
        return self._binding(claim, volume.name) if volume else self._provisioning(claim)

    def _binding(self, claim: PersistentVolumeClaim, volume_name: str) -> _Step | None:
        volume = self._volumes.get(volume_name)
        if volume is None or not suits(volume, claim):
            return None
        reference = {
            "apiVersion": claim.api_version,
            "kind": claim.kind,
            "namespace": claim.namespace,
            "name": claim.name,
            "uid": claim.uid,
            "resourceVersion": claim.metadata.resource_version,
        }
        # The annotation lets the controller free the volume again, should the claim be bound to another.
        watched = self._volumes.watched(volume_name)
        annotations = {} if watched and watched.is_for(claim) else {BOUND_BY_CONTROLLER: "yes"}
        spec = replace(volume.spec, claim_ref=ClaimReference(claim.namespace, claim.name, claim.uid))
        patch = {"metadata": {"annotations": annotations}, "spec": {"claimRef": reference}}
        return _Step(claim, replace(volume, spec=spec), patch)

    def _provisioning(self, chosen: PersistentVolumeClaim) -> _Step | None:
        claim = self._claims.get(chosen.name, chosen.namespace)
        if claim is None or claim.selected_node not in (None, self._node_name):
            return None
        annotations = {SELECTED_NODE: self._node_name}
        metadata = replace(claim.metadata, annotations=claim.annotations | annotations)
        return _Step(claim, replace(claim, metadata=metadata), {"metadata": {"annotations": annotations}})

    async def _write(self, step: _Step) -> _Written:
        api, current = self._handle.api, step.wanted
        for _ in range(_WRITE_ATTEMPTS):
            condition = {"resourceVersion": current.metadata.resource_version}
            try:
                return await api.patch(
                    current, {**step.patch, "metadata": step.patch["metadata"] | condition}
                )
            except ApiError as error:
                if error.status != 409:
                    raise
            current = await api.get(type(current), current.name, current.namespace)
            if self._agrees(step, current):  # A pod that shares the claim has written the same.
                return current
            if not _still_applies(step, current):
                break
        raise BindingError(f'{current.kind.lower()} "{current.name}" has been changed by someone else')

    def _cached(self, obj: _Written) -> _Written | None:
        return self._handle.store(type(obj)).get(obj.name, obj.namespace)

    def _agrees(self, step: _Step, obj: _Written | None) -> bool:
        if obj is None or obj.uid != step.wanted.uid:
            return False
        if isinstance(obj, PersistentVolumeClaim):
            return obj.selected_node == self._node_name
        return obj.spec.claim_ref is not None and obj.spec.claim_ref.uid == step.claim.uid

    def _done(self, step: _Step) -> bool:
        node, wanted = self._handle.node(self._node_name), step.wanted
        if node is None:
            raise BindingError(f'node "{self._node_name}" not found')
        claim = self._claims.get(step.claim.name, step.claim.namespace)
        if claim is None or claim.uid != step.claim.uid:
            raise BindingError(f'persistentvolumeclaim "{step.claim.name}" was deleted')
        if not self._agrees(step, self._cached(wanted)):
            # A provisioner that gives up on a node removes the annotation, to ask for another.
            raise BindingError(
                f'ClaimRef got reset for pv "{wanted.name}"'
                if isinstance(wanted, PersistentVolume)
                else f'provisioning failed for PVC "{claim.name}"'
            )
        volume = self._volumes.get(claim.spec.volume_name)
        if volume and not reaches(volume, node.node, self._handle.store(CSINode)):
            raise BindingError(f'pv "{volume.name}" node affinity doesn\'t match node "{node.name}"')
        return claim.bound and volume is not None


def _version(obj: _Written) -> tuple[str, str]:
    return obj.uid, obj.metadata.resource_version


def _still_applies(step: _Step, current: _Written) -> bool:
    """Whether the step is still valid for a later version of its object."""
    wanted = step.wanted
    if current.uid != wanted.uid or current.terminating:
        return False
    if isinstance(current, PersistentVolumeClaim):
        return current.selected_node is None and not current.spec.volume_name
    assert isinstance(wanted, PersistentVolume)
    return suits(current, step.claim) and current.spec.node_affinity == wanted.spec.node_affinity
