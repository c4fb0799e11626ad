"""The changes that could help a pod that VolumeBinding rejected."""

from collections.abc import Hashable, Iterable, Set

from kubesched import Change, Handle, Node, Pod, Status, WakeOn
from kubesched_plugins._volumes.binding.matching import Matcher, suits
from kubesched_plugins._volumes.binding.node_affinity import reaches
from kubesched_plugins._volumes.shared.claims import existing_claims, usable_claims, uses
from kubesched_plugins._volumes.shared.kinds import (
    ClaimKey,
    CSIDriver,
    CSINode,
    CSIStorageCapacity,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)
from kubesched_plugins._volumes.shared.migration import in_tree
from kubesched_plugins._volumes.shared.topics import by_claim, changed_claim, claims_naming

_WRITTEN = Change.ADD | Change.UPDATE


class BindingHints:
    def __init__(self, handle: Handle, matcher: Matcher) -> None:
        self._claims, self._volumes = handle.store(PersistentVolumeClaim), handle.store(PersistentVolume)
        self._csi_nodes, self._matcher = handle.store(CSINode), matcher

    def events(self) -> list[WakeOn]:
        return [
            WakeOn(PersistentVolumeClaim, _WRITTEN, self._claim, by_claim(changed_claim)),
            WakeOn(PersistentVolume, Change.ANY, self._volume, by_claim(self._affected_claims)),
            WakeOn(StorageClass, _WRITTEN, self._storage_class),
            WakeOn(Node, Change.ADD | Change.LABELS, self._node),
            WakeOn(CSINode, Change.ANY, self._csi_node, by_claim(_if_migrated)),
            WakeOn(CSIDriver, Change.UPDATE | Change.DELETE, self._driver),
            WakeOn(CSIStorageCapacity, _WRITTEN, self._capacity, by_claim(self._claims_for_capacity)),
        ]

    def _claim(self, pod: Pod, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
        return uses(pod, new) and (old is None or _relevant_fields(old) != _relevant_fields(new))

    def _volume(self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume | None) -> bool:
        changed = old is None or new is None or (old.spec, old.labels) != (new.spec, new.labels)
        for claim in existing_claims(pod, self._claims):
            if claim.spec.volume_name:
                if changed and new and new.name == claim.spec.volume_name:
                    return True
                continue
            suited = old is not None and suits(old, claim)
            if new and suits(new, claim):
                if changed or not suited:
                    return True
            elif old and suited and old.is_for(claim):  # The claim may now use other volumes.
                return True
        return False

    def _affected_claims(
        self, topics: object, old: PersistentVolume | None, new: PersistentVolume | None
    ) -> list[ClaimKey]:
        """The claims that refer to the volume, are in its claimRef, or could bind it."""
        named = [(ref.namespace, ref.name) for each in (old, new) if each and (ref := each.spec.claim_ref)]
        seeking = self._unbound_claims(new.class_name) if new and new.free else ()
        return [*claims_naming(self._claims, new), *named, *seeking]

    def _storage_class(self, pod: Pod, old: StorageClass | None, new: StorageClass) -> bool:
        changed = old is None or old.allowed_topologies != new.allowed_topologies or old.uid != new.uid
        return changed and any(each.name == new.name for _, each in self._delayed(pod))

    def _node(self, pod: Pod, old: Node | None, new: Node) -> bool:
        claims = usable_claims(pod, self._claims)
        if isinstance(claims, Status) or not all(self._may_serve(new, claim) for claim in claims):
            return False
        return old is None or any(self._may_differ(old, new, claim) for claim in claims)

    def _csi_node(self, pod: Pod, old: CSINode | None, new: CSINode | None) -> bool:
        volumes = (self._volumes.get(claim.spec.volume_name) for claim in existing_claims(pod, self._claims))
        plugins = (in_tree(volume.spec) for volume in volumes if volume)
        return any(each.plugin in _migrations(old, new) for each in plugins if each)

    def _driver(self, pod: Pod, old: CSIDriver, new: CSIDriver | None) -> bool:
        stopped = old.spec.storage_capacity and not (new and new.spec.storage_capacity)
        return stopped and any(each.provisioner == old.name for _, each in self._delayed(pod))

    def _capacity(self, pod: Pod, old: CSIStorageCapacity | None, new: CSIStorageCapacity) -> bool:
        same_nodes = old if old and old.node_topology == new.node_topology else None
        return any(_holds(new, claim) and not _holds(same_nodes, claim) for claim, _ in self._delayed(pod))

    def _claims_for_capacity(self, topics: object, old: object, new: CSIStorageCapacity) -> list[ClaimKey]:
        return self._unbound_claims(new.storage_class_name)

    def _unbound_claims(self, class_name: str) -> list[ClaimKey]:
        return [(each.namespace, each.name) for each in self._claims.lookup(_unbound_by_class, class_name)]

    def _may_serve(self, node: Node, claim: PersistentVolumeClaim) -> bool:
        """Exact for a bound claim. Looking for a free volume is left to the next attempt."""
        if claim.bound:
            volume = self._volumes.get(claim.spec.volume_name)
            return volume is not None and reaches(volume, node, self._csi_nodes)
        return self._matcher.has_source(claim) and claim.selected_node in (None, node.name)

    def _may_differ(self, old: Node, new: Node, claim: PersistentVolumeClaim) -> bool:
        """Whether relabelling the node may have changed its ability to serve the claim."""
        if claim.bound:
            return not self._may_serve(old, claim)
        return any(old.labels.get(key) != new.labels.get(key) for key in self._matcher.labels_for(claim))

    def _delayed(self, pod: Pod) -> list[tuple[PersistentVolumeClaim, StorageClass]]:
        claims = existing_claims(pod, self._claims)
        return [(claim, found) for claim in claims if (found := self._matcher.delayed_class(claim))]


def _unbound_by_class(claim: PersistentVolumeClaim) -> list[str]:
    return [] if claim.spec.volume_name else [claim.class_name]


def _migrations(old: CSINode | None, new: CSINode | None) -> set[str]:
    """The in-tree plugins that the node has started or stopped migrating to CSI."""
    before, after = (set(filter(None, each.migrated_plugins if each else ())) for each in (old, new))
    return before ^ after


def _if_migrated(topics: Set[Hashable], old: CSINode | None, new: CSINode | None) -> Iterable[Hashable]:
    return topics if _migrations(old, new) else ()


def _relevant_fields(claim: PersistentVolumeClaim) -> tuple[object, ...]:
    return (
        claim.uid,
        claim.spec,
        claim.status,
        claim.class_name,
        claim.bound,
        claim.selected_node,
        claim.controller,
    )


def _holds(pool: CSIStorageCapacity | None, claim: PersistentVolumeClaim) -> bool:
    if pool is None or pool.storage_class_name != claim.class_name:
        return False
    largest = pool.largest_volume
    return largest is not None and largest >= claim.size
