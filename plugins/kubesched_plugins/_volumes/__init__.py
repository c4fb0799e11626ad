"""The four plugins about storage, and the kinds that they watch."""

from kubesched_plugins._volumes.binding.plugin import VolumeBinding
from kubesched_plugins._volumes.limits.plugin import NodeVolumeLimits
from kubesched_plugins._volumes.restrictions import VolumeRestrictions
from kubesched_plugins._volumes.zone import VolumeZone

__all__ = ["NodeVolumeLimits", "VolumeBinding", "VolumeRestrictions", "VolumeZone"]
