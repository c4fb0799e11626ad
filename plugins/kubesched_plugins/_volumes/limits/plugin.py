"""NodeVolumeLimits: a node attaches no more of a CSI driver's volumes than its CSINode allows."""

from collections.abc import Callable, Collection, Hashable, Iterable, Set
from dataclasses import dataclass
from itertools import chain

import numpy as np

from kubesched import (
    BoolArray,
    Change,
    CycleState,
    Node,
    NodeInfo,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    Topics,
    WakeOn,
)
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._volumes.limits.attachments import Attachments, PodVolumes, as_migrated
from kubesched_plugins._volumes.limits.drivers import RequiredDrivers
from kubesched_plugins._volumes.objections import limit_objections, unusable_claims
from kubesched_plugins._volumes.shared.claims import (
    SKIP,
    claim_name,
    existing_claims,
    ownership_error,
    retargeted,
    uses,
)
from kubesched_plugins._volumes.shared.kinds import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
)
from kubesched_plugins._volumes.shared.migration import PORTWORX
from kubesched_plugins._volumes.shared.topics import (
    INLINE,
    by_claim,
    by_claims,
    changed_claim,
    claims_naming,
    storage_topics,
)
from kubesched_plugins._volumes.shared.users import uses_storage

_FULL = Status.unschedulable("node(s) exceed max volume count")


@dataclass(frozen=True, slots=True)
class _Wanted:
    volumes: PodVolumes
    full: BoolArray
    """For every node of the cluster, ignoring simulated changes."""
    is_added: Callable[[Pod], bool]
    objection: Status | None
    without_driver: list[tuple[BoolArray, Status]]


class NodeVolumeLimits(Plugin):
    watches = (PersistentVolumeClaim, PersistentVolume, StorageClass, CSINode, VolumeAttachment)

    def setup(self) -> None:
        self._claims = self.handle.store(PersistentVolumeClaim)
        self._attachments = self.handle.shared(Attachments)
        scaling = self.handle.feature_enabled("VolumeLimitScaling")
        self._required = RequiredDrivers(self.handle, self._attachments) if scaling else None

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if uses_storage(pod) else SKIP

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        wanted = state.get(_Wanted)
        if wanted is None:
            wanted = self._wanted(pod, nodes.cluster)
            state.write(wanted)
        if wanted.objection:
            return [Rejection(np.ones(len(nodes), bool), wanted.objection)]
        full = nodes.take(wanted.full)
        if wanted.volumes and nodes.hypothetical:
            # Recount only where the result can change: a pod was added, or a full node's pods differ.
            unsure = (nodes.delta(wanted.is_added) > 0) | (full & (nodes.delta(uses_storage) != 0))
            full = full.copy()
            for position in np.flatnonzero(unsure).tolist():
                node = nodes[position]
                full[position] = not self._attachments.usage(node.name, node.pods).admits(wanted.volumes)
        without_driver = (Rejection(nodes.take(mask), status) for mask, status in wanted.without_driver)
        return [*without_driver, Rejection(full, _FULL)]

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        if self._objection(pod):
            return await first_few(unusable_claims(pod, self._claims), "claims")
        missing = (
            Objection(why, mask=nodes.take(mask), code="volume-driver-missing")
            for mask, why in self._missing(pod, nodes.cluster)
        )
        limits = limit_objections(pod, nodes, self.handle, self._attachments)
        return await first_few(chain(missing, limits), "drivers")

    def wake_on(self) -> Iterable[WakeOn]:
        return [
            WakeOn(Node, Change.ADD, lambda pod, old, new: self._fits(pod, [new.name])),
            WakeOn(Pod, Change.DELETE, self._pod_deleted, Topics(_one_topic, _if_it_had_storage)),
            WakeOn(Pod, Change.ADD, self._pod_added, by_claims(self._shared_volume_topics)),
            WakeOn(CSINode, Change.UPDATE | Change.DELETE, self._limit_changed),
            WakeOn(VolumeAttachment, Change.DELETE, self._detached),
            WakeOn(PersistentVolumeClaim, Change.ANY, self._claim_changed, by_claim(self._touched_by_claim)),
            WakeOn(PersistentVolume, Change.ANY, self._volume_changed, by_claim(self._touched_by_volume)),
            WakeOn(StorageClass, Change.DELETE, self._class_deleted),
            *(self._required.wake_on() if self._required else ()),
        ]

    def _wanted(self, pod: Pod, cluster: Nodes) -> _Wanted:
        def is_added(other: Pod) -> bool:
            node = self.handle.node(other.node_name) if uses_storage(other) else None
            return node is not None and other.uid not in node.memo(_uids)

        volumes = PodVolumes(self._attachments.of_pod(pod))
        full = cluster.named(self._attachments.full_nodes(volumes))
        without_driver = [(mask, Status.unschedulable(why)) for mask, why in self._missing(pod, cluster)]
        return _Wanted(volumes, full, is_added, self._objection(pod), without_driver)

    def _missing(self, pod: Pod, cluster: Nodes) -> Iterable[tuple[BoolArray, str]]:
        return self._required.missing(pod, cluster) if self._required else ()

    def _objection(self, pod: Pod) -> Status | None:
        for volume in pod.spec.volumes:
            if (name := claim_name(pod, volume)) is None:
                continue
            if (claim := self._claims.get(name, pod.namespace)) is None:
                return Status.unresolvable(
                    f'looking up PVC {pod.namespace}/{name}: persistentvolumeclaim "{name}" not found'
                )
            if error := ownership_error(pod, volume, claim):
                return Status.error(error)
        return None

    def _fits(self, pod: Pod, node_names: Collection[str]) -> bool:
        needs = PodVolumes(self._attachments.of_pod(pod)) if node_names else None
        return needs is not None and any(self._attachments.admits(name, needs) for name in node_names)

    def _drivers(self, pod: Pod) -> set[str]:
        return {each.driver for each in as_migrated(self._attachments.of_pod(pod))}

    def _pod_deleted(self, pod: Pod, old: Pod, new: None) -> bool:
        # Even if the node is still full: the pod may now be able to preempt the rest.
        return uses_storage(old) and not self._drivers(old).isdisjoint(self._drivers(pod))

    def _pod_added(self, pod: Pod, old: None, new: Pod) -> bool:
        """A volume that another pod has attached to a node needs no further slot there."""
        of_pod = self._attachments.of_pod
        return uses_storage(new) and not as_migrated(of_pod(new)).isdisjoint(as_migrated(of_pod(pod)))

    def _shared_volume_topics(self, old: None, new: Pod) -> list[Hashable]:
        if not uses_storage(new):
            return []
        return [
            INLINE,
            *storage_topics(new),
            *claims_naming(self._claims, *self._attachments.volumes_like(new)),
        ]

    def _limit_changed(self, pod: Pod, old: CSINode, new: CSINode | None) -> bool:
        before, after = old.limits, new.limits if new else {}
        limited = self._drivers(pod).intersection(before)
        if new and PORTWORX.driver in limited and old.migrated_plugins != new.migrated_plugins:
            return True
        return any(driver not in after or after[driver] > before[driver] for driver in limited)

    def _detached(self, pod: Pod, old: VolumeAttachment, new: None) -> bool:
        return old.spec.attacher in self._drivers(pod)

    def _claim_changed(
        self, pod: Pod, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> bool:
        if new and uses(pod, new):
            return retargeted(old, new)
        return old is not None and self._fits(pod, self._attachments.nodes_of_claim(old, new))

    def _touched_by_claim(
        self, topics: Set[Hashable], old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> Iterable[Hashable]:
        return (
            topics if old and self._attachments.nodes_of_claim(old, new) else changed_claim(topics, old, new)
        )

    def _touched_by_volume(
        self, topics: Set[Hashable], old: PersistentVolume | None, new: PersistentVolume | None
    ) -> Iterable[Hashable]:
        return (
            topics if self._attachments.nodes_of_volume(old, new) else claims_naming(self._claims, old, new)
        )

    def _volume_changed(self, pod: Pod, old: PersistentVolume | None, new: PersistentVolume | None) -> bool:
        name = next(each.name for each in (old, new) if each)
        if any(claim.spec.volume_name == name for claim in existing_claims(pod, self._claims)):
            return old is None or new is None or old.labels != new.labels
        return self._fits(pod, self._attachments.nodes_of_volume(old, new))

    def _class_deleted(self, pod: Pod, old: StorageClass, new: None) -> bool:
        """The class's unbound claims no longer count towards any limit, whichever pod uses them."""
        own = any(claim.class_name == old.name for claim in existing_claims(pod, self._claims))
        return own or self._fits(pod, self._attachments.nodes_of_class(old, None))


def _one_topic(pod: Pod) -> list[None]:
    return [None]


def _if_it_had_storage(topics: Set[Hashable], old: Pod, new: None) -> Iterable[Hashable]:
    return topics if uses_storage(old) else ()


def _uids(node: NodeInfo) -> set[str]:
    return {pod.uid for pod in node.pods}
