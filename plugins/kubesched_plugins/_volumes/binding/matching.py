"""How each node would serve a pod's claims: with bound volumes, free volumes, or provisioning."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from kubesched import BoolArray, Handle, Nodes, Rejection, Status
from kubesched.objects import Selector
from kubesched_plugins._volumes.binding.inventory import Inventory, Picks
from kubesched_plugins._volumes.binding.node_affinity import alternatives, reaching, within
from kubesched_plugins._volumes.shared.kinds import (
    ClaimKey,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)

NO_VOLUME = Status.unresolvable("node(s) didn't find available persistent volumes to bind")
_OUT_OF_REACH = Status.unresolvable("node(s) didn't match PersistentVolume's node affinity")
_NO_SPACE = Status.unresolvable("node(s) did not have enough free storage")
_VOLUME_GONE = Status.unresolvable(
    "node(s) unavailable due to one or more pvc(s) bound to non-existent pv(s)"
)


@dataclass(frozen=True, slots=True)
class VolumeFilter:
    """What a claim asks of a free volume, besides class and size. Equal across replicas."""

    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str
    selector: Selector

    @staticmethod
    def of(claim: PersistentVolumeClaim) -> "VolumeFilter":
        spec = claim.spec
        selector = Selector.compile(spec.selector) if spec.selector else Selector()
        return VolumeFilter(spec.access_modes, spec.volume_mode, spec.volume_attributes_class_name, selector)

    def __call__(self, volume: PersistentVolume) -> bool:
        spec = volume.spec
        return (
            self.access_modes <= spec.access_modes
            and self.volume_mode == spec.volume_mode
            and self.attributes_class == spec.volume_attributes_class_name
            and self.selector.matches(volume.metadata.labels)
        )


def suits(volume: PersistentVolume, claim: PersistentVolumeClaim) -> bool:
    """Whether the claim can be bound to the volume, ignoring node affinity."""
    if volume.class_name != claim.class_name or volume.size < claim.size or volume.terminating:
        return False
    if volume.is_for(claim):  # Pre-binding overrides the selector and the access modes.
        return replace(VolumeFilter.of(claim), access_modes=frozenset(), selector=Selector())(volume)
    return volume.free and VolumeFilter.of(claim)(volume)


@dataclass(slots=True)
class ClaimMatch:
    """How each node would serve one unbound claim."""

    claim: PersistentVolumeClaim
    volumes: Picks
    """The existing volume for each node. A node without one needs provisioning."""
    pools: Picks | None = None
    """The capacity to provision from, if the driver publishes it."""


@dataclass(frozen=True, slots=True)
class VolumeMatches:
    """The result of matching a pod's claims on every node. It does not depend on the nodes' pods."""

    rejections: Sequence[Rejection]
    unbound: Sequence[ClaimMatch]


class Matcher:
    def __init__(self, handle: Handle) -> None:
        self._volumes, self._classes = handle.store(PersistentVolume), handle.store(StorageClass)
        self._drivers, self._csi_nodes = handle.store(CSIDriver), handle.store(CSINode)
        self._capacities = handle.store(CSIStorageCapacity)
        self._free: Inventory[PersistentVolume] = Inventory()
        self._pools: Inventory[CSIStorageCapacity] = Inventory()
        handle.observe(PersistentVolume, self._volume_changed)
        handle.observe(CSIStorageCapacity, self._capacity_changed)

    def delayed_class(self, claim: PersistentVolumeClaim) -> StorageClass | None:
        """The claim's class, if the claim is unbound and the class is WaitForFirstConsumer."""
        found = None if claim.spec.volume_name else self._classes.get(claim.class_name)
        return found if found and found.waits_for_consumer else None

    def has_source(self, claim: PersistentVolumeClaim) -> bool:
        """For an unbound claim: False if there is surely no node on which it could get a volume."""
        found = self.delayed_class(claim)
        return found is not None and bool(
            found.provisions or self._free.offers(found.name) or self._prebound(claim)
        )

    def labels_for(self, claim: PersistentVolumeClaim) -> Iterator[str]:
        """The labels of a node that bear on whether an unbound claim can get a volume there."""
        yield from self._free.labels(claim.class_name)
        yield from self._pools.labels(claim.class_name)
        found = self.delayed_class(claim)
        for term in found.allowed_topologies if found else ():
            yield from (label.key for label in term.match_label_expressions)
        for volume in self._prebound(claim):
            for selector in alternatives(volume.spec.node_affinity.required):
                yield from (each.key for each in selector.requirements)

    def evaluate(self, claims: Sequence[PersistentVolumeClaim], nodes: Nodes) -> VolumeMatches:
        """Each claim must be bound, or have a `delayed_class`."""
        out_of_reach, gone = self._check_bound([claim for claim in claims if claim.bound], nodes)
        unbound = self._match([claim for claim in claims if not claim.bound], nodes)
        no_volume, no_space = self._check_provisioning(unbound, nodes)
        masks = {_OUT_OF_REACH: out_of_reach, NO_VOLUME: no_volume, _NO_SPACE: no_space, _VOLUME_GONE: gone}
        return VolumeMatches(
            [Rejection(mask, why, True) for why, mask in masks.items() if mask.any()], unbound
        )

    def _check_bound(
        self, claims: Sequence[PersistentVolumeClaim], nodes: Nodes
    ) -> tuple[BoolArray, BoolArray]:
        """Two masks: the nodes that fail a volume's affinity, and the rest if a volume is missing."""
        within_reach = np.ones(len(nodes), bool)
        for claim in claims:
            volume = self._volumes.get(claim.spec.volume_name)
            if volume is None:
                return ~within_reach, within_reach
            within_reach &= reaching(volume, nodes, self._csi_nodes)
        return ~within_reach, np.zeros(len(nodes), bool)

    def _match(self, claims: Sequence[PersistentVolumeClaim], nodes: Nodes) -> list[ClaimMatch]:
        """From the smallest claim up, each takes the smallest volume that is left on the node."""
        unbound = [
            ClaimMatch(each, Picks.none(len(nodes))) for each in claims if each.selected_node is not None
        ]
        for claim in sorted((each for each in claims if each.selected_node is None), key=lambda c: c.size):
            if volume := next((each for each in self._prebound(claim) if suits(each, claim)), None):
                picks = Picks.one(volume, volume.size, within(volume.spec.node_affinity.required, nodes))
            else:
                taken = [each.volumes for each in unbound if each.claim.class_name == claim.class_name]
                picks = self._free.smallest(
                    nodes, claim.class_name, claim.size, VolumeFilter.of(claim), taken
                )
            unbound.append(ClaimMatch(claim, picks))
        return unbound

    def _check_provisioning(self, unbound: Sequence[ClaimMatch], nodes: Nodes) -> tuple[BoolArray, BoolArray]:
        """The nodes where a missing volume cannot be made, and those that only lack the space for it.

        The first claim that fails on a node gives the reason.
        """
        no_volume, no_space = np.zeros((2, len(nodes)), bool)
        for match in unbound:
            if (selected := match.claim.selected_node) is not None:
                no_volume |= ~nodes.named([selected])
        for match in unbound:
            claim, storage_class = match.claim, self.delayed_class(match.claim)
            assert storage_class
            needed = ~(match.volumes.found | no_volume | no_space)
            if not storage_class.provisions:
                no_volume |= needed
                continue
            if topology := storage_class.topology:
                no_volume |= needed & ~nodes.matches(topology)
            if self._publishes_capacity(storage_class):
                match.pools = self._pools.smallest(nodes, storage_class.name, claim.size)
                no_space |= needed & ~no_volume & ~match.pools.found
        return no_volume, no_space

    def _prebound(self, claim: PersistentVolumeClaim) -> Collection[PersistentVolume]:
        return self._volumes.lookup(_by_claim, (claim.namespace, claim.name))

    def _publishes_capacity(self, storage_class: StorageClass) -> bool:
        driver = self._drivers.get(storage_class.provisioner)
        return driver is not None and driver.spec.storage_capacity and self._capacities.served

    def _volume_changed(self, old: PersistentVolume | None, new: PersistentVolume | None) -> None:
        if old:
            self._free.discard(old)
        if new and new.free:
            self._free.add(new, new.class_name, new.size, alternatives(new.spec.node_affinity.required))

    def _capacity_changed(self, old: CSIStorageCapacity | None, new: CSIStorageCapacity | None) -> None:
        if old:
            self._pools.discard(old)
        if new and (largest := new.largest_volume) is not None:
            self._pools.add(new, new.storage_class_name, largest, [Selector.compile(new.node_topology)])


def _by_claim(volume: PersistentVolume) -> list[ClaimKey]:
    ref = volume.spec.claim_ref
    return [(ref.namespace, ref.name)] if ref else []
