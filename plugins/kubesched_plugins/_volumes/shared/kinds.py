"""The storage objects, as far as scheduling reads them."""

from typing import TypeAlias

from msgspec import field

from kubesched.objects import (
    LabelSelector,
    Manifest,
    NodeSelector,
    NodeSelectorTerm,
    Object,
    Requirement,
    Resources,
    Struct,
)

SELECTED_NODE = "volume.kubernetes.io/selected-node"
BOUND_BY_CONTROLLER = "pv.kubernetes.io/bound-by-controller"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"
_STORAGE_V1 = "storage.k8s.io/v1"
_NOTHING = Resources.parse({})

ClaimKey: TypeAlias = tuple[str, str]
"""A claim's namespace and name."""


class _Phase(Struct, frozen=True):
    phase: str = "Pending"


class _ClaimResources(Struct, frozen=True):
    requests: Resources = field(default_factory=lambda: _NOTHING)


class ClaimSpec(Struct, frozen=True):
    access_modes: frozenset[str] = frozenset()
    resources: _ClaimResources = _ClaimResources()
    selector: LabelSelector | None = None
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    volume_name: str = ""


class PersistentVolumeClaim(Object, frozen=True):
    api_version = "v1"
    kind = "PersistentVolumeClaim"
    plural = "persistentvolumeclaims"

    spec: ClaimSpec = ClaimSpec()
    status: _Phase = _Phase()

    @property
    def class_name(self) -> str:
        return self.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return self.spec.resources.requests["storage"]

    @property
    def bound(self) -> bool:
        """Whether the volume controller has finished. Naming a volume is not enough."""
        return bool(self.spec.volume_name) and _BIND_COMPLETED in self.annotations

    @property
    def selected_node(self) -> str | None:
        """The node for which a volume is being provisioned."""
        return self.annotations.get(SELECTED_NODE)


class ClaimReference(Struct, frozen=True):
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _CSISource(Struct, frozen=True):
    driver: str
    volume_handle: str


class _VolumeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class VolumeSpec(Struct, frozen=True):
    access_modes: frozenset[str] = frozenset()
    capacity: Resources = field(default_factory=lambda: _NOTHING)
    claim_ref: ClaimReference | None = None
    node_affinity: _VolumeAffinity = _VolumeAffinity()
    storage_class_name: str = ""
    volume_attributes_class_name: str = ""
    volume_mode: str = "Filesystem"
    csi: _CSISource | None = None
    aws_elastic_block_store: Manifest | None = None
    azure_disk: Manifest | None = None
    cinder: Manifest | None = None
    gce_persistent_disk: Manifest | None = None
    portworx_volume: Manifest | None = None


class PersistentVolume(Object, frozen=True):
    api_version = "v1"
    kind = "PersistentVolume"
    plural = "persistentvolumes"
    namespaced = False

    spec: VolumeSpec = VolumeSpec()
    status: _Phase = _Phase()

    @property
    def class_name(self) -> str:
        return self.annotations.get(_BETA_CLASS, self.spec.storage_class_name)

    @property
    def size(self) -> int:
        return self.spec.capacity["storage"]

    @property
    def free(self) -> bool:
        return self.spec.claim_ref is None and self.status.phase == "Available" and not self.terminating

    def is_for(self, claim: PersistentVolumeClaim) -> bool:
        """Whether it is bound to the claim, or pre-bound to it. An administrator may leave out the UID."""
        ref = self.spec.claim_ref
        return (
            ref is not None
            and (ref.namespace, ref.name) == (claim.namespace, claim.name)
            and ref.uid in ("", claim.uid)
        )


class _TopologyLabel(Struct, frozen=True):
    key: str
    values: tuple[str, ...] = ()


class _TopologyTerm(Struct, frozen=True):
    match_label_expressions: tuple[_TopologyLabel, ...] = ()


class StorageClass(Object, frozen=True):
    api_version = _STORAGE_V1
    kind = "StorageClass"
    plural = "storageclasses"
    namespaced = False

    provisioner: str = ""
    volume_binding_mode: str = "Immediate"
    allowed_topologies: tuple[_TopologyTerm, ...] = ()

    @property
    def waits_for_consumer(self) -> bool:
        return self.volume_binding_mode == "WaitForFirstConsumer"

    @property
    def provisions(self) -> bool:
        return self.provisioner not in ("", "kubernetes.io/no-provisioner")

    @property
    def topology(self) -> NodeSelector | None:
        """The nodes for which it may provision; None for all."""
        terms = [
            tuple([Requirement(label.key, "In", label.values) for label in term.match_label_expressions])
            for term in self.allowed_topologies
        ]
        return NodeSelector(tuple(map(NodeSelectorTerm, terms))) if terms else None


class _DriverSpec(Struct, frozen=True):
    storage_capacity: bool = False
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(Object, frozen=True):
    api_version = _STORAGE_V1
    kind = "CSIDriver"
    plural = "csidrivers"
    namespaced = False

    spec: _DriverSpec = _DriverSpec()


class CSIStorageCapacity(Object, frozen=True):
    api_version = _STORAGE_V1
    kind = "CSIStorageCapacity"
    plural = "csistoragecapacities"

    storage_class_name: str = ""
    node_topology: LabelSelector | None = None
    capacity: str | float | None = None
    maximum_volume_size: str | float | None = None

    def __post_init__(self) -> None:
        # Refuse a malformed quantity while the object is decoded, not when a pod comes to need it.
        _bytes("capacity", self.capacity)
        _bytes("maximumVolumeSize", self.maximum_volume_size)

    @property
    def total(self) -> int:
        return _bytes("capacity", self.capacity) or 0

    @property
    def largest_volume(self) -> int | None:
        """None if the driver has not said."""
        return _bytes("size", self.capacity if self.maximum_volume_size is None else self.maximum_volume_size)


class _Allocatable(Struct, frozen=True):
    count: int | None = None


class _NodeDriver(Struct, frozen=True):
    name: str
    allocatable: _Allocatable = _Allocatable()


class _CSINodeSpec(Struct, frozen=True):
    drivers: tuple[_NodeDriver, ...] = ()


class CSINode(Object, frozen=True):
    api_version = _STORAGE_V1
    kind = "CSINode"
    plural = "csinodes"
    namespaced = False

    spec: _CSINodeSpec = _CSINodeSpec()

    @property
    def limits(self) -> dict[str, int]:
        """How many volumes can be attached, for each driver that has a limit."""
        return {d.name: d.allocatable.count for d in self.spec.drivers if d.allocatable.count is not None}

    @property
    def migrated_plugins(self) -> list[str]:
        """The in-tree plugins whose volumes the kubelet hands to a CSI driver."""
        return self.annotations.get(_MIGRATED_PLUGINS, "").split(",")


class _AttachmentSource(Struct, frozen=True):
    persistent_volume_name: str = ""


class _AttachmentSpec(Struct, frozen=True):
    attacher: str = ""
    node_name: str = ""
    source: _AttachmentSource = _AttachmentSource()


class VolumeAttachment(Object, frozen=True):
    api_version = _STORAGE_V1
    kind = "VolumeAttachment"
    plural = "volumeattachments"
    namespaced = False

    spec: _AttachmentSpec = _AttachmentSpec()


def _bytes(name: str, quantity: str | float | None) -> int | None:
    return None if quantity is None else Resources.parse({name: quantity})[name]
