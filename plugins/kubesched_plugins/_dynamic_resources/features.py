"""Which rules are in force, and warnings about objects that need others."""

import logging
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from kubesched import Handle
from kubesched_plugins._dynamic_resources.objects import DeviceClass, ResourceClaim, ResourceSlice

logger = logging.getLogger(__name__)

_GATES = {
    "taints": "DRADeviceTaints",
    "partitions": "DRAPartitionableDevices",
    "capacity": "DRAConsumableCapacity",
    "binding_conditions": "DRADeviceBindingConditions",
    "extended_resources": "DRAExtendedResource",
}
_UNSUPPORTED_GATES = {
    "node_allocatable": "DRANodeAllocatableResources",
    "derived": "DRADerivedAttributes",
    "compatibility": "DRADeviceCompatibilityGroups",
}
_Gated: TypeAlias = ResourceSlice | ResourceClaim | DeviceClass


class Features(NamedTuple):
    version: tuple[int, int]
    taints: bool
    partitions: bool
    capacity: bool
    binding_conditions: bool
    extended_resources: bool
    taint_rules: bool

    @staticmethod
    def of(handle: Handle) -> "Features":
        version = handle.kubernetes_version
        gates = {feature: handle.feature_enabled(gate) for feature, gate in _GATES.items()}
        # Taint rules got a gate of their own in 1.35.
        rules = gates["taints"] and (version < (1, 35) or handle.feature_enabled("DRADeviceTaintRules"))
        return Features(version, taint_rules=rules, **gates)


class GateWarnings:
    """One warning for each gate that is off, which names the first object to use one of its fields."""

    def __init__(self, features: Features) -> None:
        self._unwarned = {feature for feature in _GATES if not getattr(features, feature)}
        self._unwarned.update(_UNSUPPORTED_GATES)

    def check(self, obj: _Gated) -> None:
        for feature, subject, field, effect in _uses(obj):
            if feature in self._unwarned:
                self._unwarned.remove(feature)
                logger.warning(
                    "%s %s%s uses %s, but the feature gate %s is off: %s. Other such objects are not listed",
                    *(obj.kind, obj.key, subject, field, (_GATES | _UNSUPPORTED_GATES)[feature], effect),
                )


def _uses(obj: _Gated) -> Iterator[tuple[str, str, str, str]]:
    """Each use of a gated field: its feature, the part of the object, the field, and what happens instead."""
    if isinstance(obj, DeviceClass):
        if obj.spec.extended_resource_name:
            yield "extended_resources", "", "extendedResourceName", "its devices do not serve that resource"
    elif isinstance(obj, ResourceClaim):
        for request in obj.spec.devices.requests:
            for name, spec in request.alternatives():
                if spec.tolerations:
                    yield "taints", f", request {name},", "tolerations", "taints are ignored"
                if spec.capacity:
                    yield "capacity", f", request {name},", "capacity", "the claim is not allocated"
                if spec.derived_attributes:
                    yield "derived", f", request {name},", "derivedAttributes", "no device has them"
        if any(each.distinct_attribute for each in obj.spec.devices.constraints):
            yield "capacity", "", "distinctAttribute", "it is honoured all the same"
    else:
        if obj.spec.per_device_node_selection:
            yield "partitions", "", "perDeviceNodeSelection", "its devices are not allocated"
        for device in obj.spec.devices:
            subject = f", device {device.name},"
            if device.taints:
                yield "taints", subject, "taints", "they are ignored"
            if device.consumes_counters:
                yield "partitions", subject, "consumesCounters", "it is not allocated"
            if any(each.compatibility_groups for each in device.consumes_counters):
                yield "compatibility", subject, "compatibilityGroups", "they are ignored"
            if device.allow_multiple_allocations:
                yield "capacity", subject, "allowMultipleAllocations", "it goes to one claim"
            if device.binding_conditions:
                yield "binding_conditions", subject, "bindingConditions", "it is not allocated"
            if device.node_allocatable_resources or device.node_allocatable_resource_mappings:
                yield "node_allocatable", subject, "the node's allocatable resources", "they are not counted"
            if device.binds_to_node:
                yield "binding_conditions", subject, "bindsToNode", "that is ignored"
