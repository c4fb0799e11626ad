"""DynamicResources: devices for a pod's ResourceClaims, on `resource.k8s.io/v1`.

Start reading at `plugin`. Throughout, a set of devices is an integer with one bit for each device.
"""

from kubesched_plugins._dynamic_resources.extended.resources import (
    ExtendedResources,
    ServedByDevices,
    scored_columns,
)
from kubesched_plugins._dynamic_resources.objects import DeviceClass
from kubesched_plugins._dynamic_resources.plugin import DynamicResources

__all__ = ["DeviceClass", "DynamicResources", "ExtendedResources", "ServedByDevices", "scored_columns"]
