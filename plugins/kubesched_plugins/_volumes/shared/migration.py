"""CSI migration: translating in-tree volumes for the drivers that replace their plugins."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from msgspec.structs import replace

from kubesched.objects import NodeSelector, NodeSelectorTerm, Requirement, Volume
from kubesched_plugins._volumes.shared.kinds import PersistentVolume, VolumeSpec

ZONE, BETA_ZONE = "topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone"
REGION, BETA_REGION = "topology.kubernetes.io/region", "failure-domain.beta.kubernetes.io/region"
ZONE_SEPARATOR = "__"


class InTree(NamedTuple):
    plugin: str
    source: str
    """The attribute of a pod's volume, and of a PersistentVolume's spec."""
    id_field: str
    driver: str
    zone_label: str = ""
    """What the driver calls the zone, if it has a label of its own."""


_EBS = InTree(
    "kubernetes.io/aws-ebs", "aws_elastic_block_store", "volumeID",
    "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone",
)  # fmt: skip
_GCE = InTree(
    "kubernetes.io/gce-pd", "gce_persistent_disk", "pdName", "pd.csi.storage.gke.io", "topology.gke.io/zone"
)
_CINDER = InTree(
    "kubernetes.io/cinder", "cinder", "volumeID",
    "cinder.csi.openstack.org", "topology.cinder.csi.openstack.org/zone",
)  # fmt: skip
_AZURE = InTree("kubernetes.io/azure-disk", "azure_disk", "diskURI", "disk.csi.azure.com")
PORTWORX = InTree("kubernetes.io/portworx-volume", "portworx_volume", "volumeID", "pxd.portworx.com")
PLUGINS: Mapping[str, InTree] = {each.plugin: each for each in (_EBS, _GCE, _CINDER, _AZURE, PORTWORX)}

_EBS_URL = re.compile(r"^aws://[^/]*/+|/+$")


def in_tree(source: Volume | VolumeSpec) -> InTree | None:
    if source.aws_elastic_block_store:
        return _EBS
    if source.gce_persistent_disk:
        return _GCE
    if source.cinder:
        return _CINDER
    if source.azure_disk:
        return _AZURE
    return PORTWORX if source.portworx_volume else None


def volume_handle(plugin: InTree, source: Volume | VolumeSpec, labels: Mapping[str, str]) -> str:
    """The driver's name for the volume. `labels` are the PersistentVolume's, if there is one."""
    name = str(getattr(source, plugin.source).get(plugin.id_field, ""))
    if plugin is _EBS:
        return _EBS_URL.sub("", name)
    if plugin is _GCE:
        zone, *more = (labels.get(BETA_ZONE) or labels.get(ZONE) or "UNSPECIFIED").split(ZONE_SEPARATOR)
        location = f"regions/{zone.rpartition('-')[0]}" if more else f"zones/{zone}"
        return f"projects/UNSPECIFIED/{location}/disks/{name}"
    return name


def migrated_affinity(volume: PersistentVolume, zone_label: str) -> NodeSelector | None:
    """The volume's node affinity in the driver's labels. The zone defaults to the volume's zone label."""
    required = volume.spec.node_affinity.required
    terms = [term.match_expressions for term in required.terms] if required else []
    keys = {requirement.key for term in terms for requirement in term}
    zone = next((key for among in (keys, volume.labels) for key in (ZONE, BETA_ZONE) if key in among), None)
    if zone is None:
        return required
    if zone not in keys:
        zones = tuple(filter(None, volume.labels[zone].split(ZONE_SEPARATOR)))
        if zones:
            terms = [(*term, Requirement(zone, "In", zones)) for term in terms or [()]]
    renamed = {zone: zone_label} | ({BETA_REGION: REGION} if zone == BETA_ZONE else {})
    terms = [tuple([replace(each, key=renamed.get(each.key, each.key)) for each in term]) for term in terms]
    return NodeSelector(tuple(map(NodeSelectorTerm, terms))) if terms else None
