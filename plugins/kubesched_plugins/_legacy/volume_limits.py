"""How many disks of one in-tree cloud plugin a node can attach. NodeVolumeLimits counts CSI volumes."""

import os
import re
from collections.abc import Hashable, Iterable, Iterator
from typing import ClassVar

from kubesched import Change, CycleState, Node, NodeInfo, Nodes, Plugin, Pod, Status, WakeOn
from kubesched.objects import Volume
from kubesched_plugins._volumes.shared.claims import claim_name
from kubesched_plugins._volumes.shared.kinds import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeSpec,
)

_FULL = Status.unschedulable("node(s) exceed max volume count")
_NITRO = re.compile(r"^[cmr]5|t3|z1d")


class _Wanted(dict[str, set[Hashable]]):
    """The pod's own disks, by cloud."""


class _DiskLimits(Plugin):
    watches = (PersistentVolumeClaim, PersistentVolume, StorageClass, CSINode)

    cloud: ClassVar[str]
    """The suffix of both the in-tree plugin's name and the allocatable resource's name."""
    source: ClassVar[str]
    id_field: ClassVar[str]
    default_limit: ClassVar[int]

    def setup(self) -> None:
        self._provisioner = f"kubernetes.io/{self.cloud}"
        self._resource = f"attachable-volumes-{self.cloud}"
        override = os.environ.get("KUBE_MAX_PD_VOLS", "")
        self._override = int(override) if override.isdecimal() else 0

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._wanted(state, pod) else Status.skip()

    def filter(self, state: CycleState, pod: Pod, node: NodeInfo) -> Status | None:
        disks = self._wanted(state, pod)
        csi = self.handle.store(CSINode).get(node.name)
        if not disks or (csi and self._provisioner in csi.migrated_plugins):
            return None
        others = {disk for other in node.memo(_pods_with_volumes) for disk in self._disks(other)}
        limit = node.allocatable.get(self._resource, self._override or self._limit(node))
        return _FULL if len(disks) + len(others - disks) > limit else None

    def wake_on(self) -> Iterable[WakeOn]:
        return [
            WakeOn(Node, Change.ADD | Change.RESOURCES | Change.LABELS),
            WakeOn(Pod, Change.DELETE, lambda _, old, new: bool(old.spec.volumes)),
            WakeOn(CSINode, Change.ADD | Change.UPDATE),
            WakeOn(PersistentVolumeClaim),
        ]

    def _wanted(self, state: CycleState, pod: Pod) -> set[Hashable]:
        wanted = state.get(_Wanted)
        if wanted is None:
            state.write(wanted := _Wanted())
        if self.cloud not in wanted:
            wanted[self.cloud] = set(self._disks(pod))
        return wanted[self.cloud]

    def _limit(self, node: NodeInfo) -> int:
        return self.default_limit

    def _disks(self, pod: Pod) -> Iterator[Hashable]:
        for volume in pod.spec.volumes:
            if (name := claim_name(pod, volume)) is not None:
                yield from self._claimed(name, pod.namespace)
            else:
                yield from self._disk(volume)

    def _claimed(self, name: str, namespace: str) -> Iterator[Hashable]:
        """A claim without a volume counts as a disk if its class would provision one."""
        store = self.handle.store
        if claim := store(PersistentVolumeClaim).get(name, namespace):
            if volume := store(PersistentVolume).get(claim.spec.volume_name):
                yield from self._disk(volume.spec)
            elif (
                storage := store(StorageClass).get(claim.spec.storage_class_name)
            ) and storage.provisioner == self._provisioner:
                yield namespace, name

    def _disk(self, volume: Volume | VolumeSpec) -> Iterator[Hashable]:
        if source := getattr(volume, self.source):
            yield str(source.get(self.id_field))


def _pods_with_volumes(node: NodeInfo) -> list[Pod]:
    return [pod for pod in node.pods if pod.spec.volumes]


class EBSLimits(_DiskLimits):
    cloud, source, id_field, default_limit = "aws-ebs", "aws_elastic_block_store", "volumeID", 39

    def _limit(self, node: NodeInfo) -> int:
        labels = node.labels
        instance = labels.get("node.kubernetes.io/instance-type") or labels.get(
            "beta.kubernetes.io/instance-type", ""
        )
        return 25 if _NITRO.search(instance) else self.default_limit


class GCEPDLimits(_DiskLimits):
    cloud, source, id_field, default_limit = "gce-pd", "gce_persistent_disk", "pdName", 16


class AzureDiskLimits(_DiskLimits):
    cloud, source, id_field, default_limit = "azure-disk", "azure_disk", "diskName", 16


class CinderLimits(_DiskLimits):
    cloud, source, id_field, default_limit = "cinder", "cinder", "volumeID", 256
