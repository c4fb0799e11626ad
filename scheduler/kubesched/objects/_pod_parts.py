"""A pod's spec and status."""

from datetime import datetime
from typing import Literal

from msgspec import field

from kubesched.objects._affinity import Affinity, TopologySpreadConstraint
from kubesched.objects._node import Condition, Toleration
from kubesched.objects._object import Int32, Manifest, Struct
from kubesched.objects._quantity import Resources, no_resources


class ResourceRequirements(Struct, frozen=True):
    requests: Resources = field(default_factory=no_resources)
    limits: Resources = field(default_factory=no_resources)


class ContainerPort(Struct, frozen=True):
    host_port: int = 0
    host_ip: str = field(default="", name="hostIP")
    protocol: str = "TCP"


class RestartRule(Struct, frozen=True):
    action: str = ""


class VolumeMount(Struct, frozen=True):
    bind_mount_options: tuple[str, ...] = ()


class Container(Struct, frozen=True):
    name: str = ""
    image: str = ""
    resources: ResourceRequirements = field(default_factory=ResourceRequirements)
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    volume_mounts: tuple[VolumeMount, ...] = ()

    @property
    def is_sidecar(self) -> bool:
        """For an init container: whether it keeps running beside the others."""
        return self.restart_policy == "Always"


class ClaimVolumeSource(Struct, frozen=True):
    claim_name: str
    read_only: bool = False


class ImageVolumeSource(Struct, frozen=True):
    reference: str = ""


class Volume(Struct, frozen=True):
    """The sources that bear on scheduling. Inline disks are rare, so they stay plain dictionaries."""

    name: str
    persistent_volume_claim: ClaimVolumeSource | None = None
    ephemeral: Struct | None = None
    aws_elastic_block_store: Manifest | None = None
    azure_disk: Manifest | None = None
    azure_file: Manifest | None = None
    cinder: Manifest | None = None
    gce_persistent_disk: Manifest | None = None
    iscsi: Manifest | None = None
    portworx_volume: Manifest | None = None
    rbd: Manifest | None = None
    vsphere_volume: Manifest | None = None
    image: ImageVolumeSource | None = None


class PodResourceClaim(Struct, frozen=True):
    name: str
    resource_claim_name: str | None = None
    resource_claim_template_name: str | None = None


class SchedulingGate(Struct, frozen=True):
    name: str


class SchedulingGroup(Struct, frozen=True):
    pod_group_name: str = ""


class WorkloadReference(Struct, frozen=True):
    name: str = ""
    pod_group: str = ""
    pod_group_replica_key: str = ""


class PodSpec(Struct, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: Resources = field(default_factory=no_resources)
    scheduler_name: str = "default-scheduler"
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    scheduling_group: SchedulingGroup | None = None
    priority: Int32 = 0
    priority_class_name: str = ""
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"
    node_name: str = ""
    node_selector: dict[str, str] = {}
    affinity: Affinity = Affinity()
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[TopologySpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    resource_claims: tuple[PodResourceClaim, ...] = ()
    host_network: bool = False
    host_users: bool = True
    workload_ref: WorkloadReference | None = None


class ContainerStatus(Struct, frozen=True):
    name: str = ""
    resources: ResourceRequirements | None = None
    allocated_resources: Resources = field(default_factory=no_resources)


class PodStatus(Struct, frozen=True):
    phase: str = "Pending"
    nominated_node_name: str = ""
    start_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resource_claim_statuses: tuple[PodResourceClaim, ...] = ()
    resources: ResourceRequirements | None = None
    allocated_resources: Resources | None = None
