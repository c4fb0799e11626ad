"""Which class serves an extended resource. NodeResourcesFit reads this too, and leaves those to devices."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from kubesched import BoolArray, CycleState, Handle, IntArray, Node, Nodes, Pod, Store
from kubesched_plugins._dynamic_resources.devices.counts import DeviceCounts
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import DeviceClass

_IMPLICIT_PREFIX = "deviceclass.resource.kubernetes.io/"


class ExtendedResources:
    """For `handle.shared`. It knows no class until DynamicResources has been set up with the gate on."""

    def __init__(self, handle: Handle) -> None:
        self._sources: tuple[Features, Store[DeviceClass], DeviceCounts] | None = None
        self._version, self._known = -1, dict[str, DeviceClass]()

    def set_up(self, features: Features, classes: Store[DeviceClass], counts: DeviceCounts) -> None:
        self._sources = (features, classes, counts) if features.extended_resources else None
        self._version, self._known = -1, {}

    @property
    def classes(self) -> Mapping[str, DeviceClass]:
        """By resource. Of several classes the newest wins, and then the first by name."""
        if self._sources and self._sources[1].version != self._version:
            features, store, _ = self._sources
            ordered = sorted(store, key=lambda each: each.name, reverse=True)
            ordered.sort(key=lambda each: each.metadata.creation_timestamp or "")
            self._known = {name: each for each in ordered for name in resources_of(each, features)}
            self._version = store.version
        return self._known

    def wanted_by(self, pod: Pod) -> dict[str, DeviceClass]:
        if not (classes := self.classes):
            return {}
        return {
            name: classes[name] for name in sorted(classes.keys() & pod.requests) if pod.requests[name] > 0
        }

    def at_most_free(self, resource: str, nodes: Nodes) -> IntArray:
        assert self._sources
        return self._sources[2].at_most_free(expressions_of(self.classes[resource]), nodes)


@dataclass(frozen=True, slots=True)
class ServedByDevices:
    """In the cycle state: the pod's resources that devices serve on nodes that have none allocatable."""

    classes: Mapping[str, DeviceClass]
    counts: DeviceCounts
    version: tuple[int, int]

    def on_node(self, resource: str, node: Node) -> bool:
        """In 1.34, a node that lists the resource with an amount of 0 does not count."""
        allocatable = node.status.allocatable
        return resource not in allocatable if self.version < (1, 35) else allocatable[resource] == 0

    def masks(self, nodes: Nodes) -> dict[str, BoolArray]:
        """For each resource, the nodes on which devices serve it."""
        if self.version >= (1, 35):
            return {name: nodes.allocatable(name) == 0 for name in self.classes}
        return {
            it: nodes.derive((ServedByDevices, it), partial(self.on_node, it), np.bool_)
            for it in self.classes
        }


def scored_columns(
    state: CycleState, nodes: Nodes, resource: str, *, scoring: bool = False
) -> tuple[IntArray, IntArray]:
    """`allocatable` and `requested`, with numbers of devices in them where devices serve the resource."""
    allocatable, requested = nodes.allocatable(resource), nodes.requested(resource, scoring=scoring)
    served = state.get(ServedByDevices)
    if served and served.version >= (1, 35) and resource in served.classes:
        allocatable, requested, at = allocatable.copy(), requested.copy(), np.flatnonzero(allocatable == 0)
        expressions = expressions_of(served.classes[resource])
        allocatable[at], requested[at] = served.counts.allocated(expressions, nodes.select(at))
    return allocatable, requested


def resources_of(device_class: DeviceClass, features: Features) -> list[str]:
    implicit = _IMPLICIT_PREFIX + device_class.name if features.version >= (1, 35) else ""
    return [each for each in (device_class.spec.extended_resource_name, implicit) if each]


def expressions_of(device_class: DeviceClass) -> tuple[str, ...]:
    return tuple(each.cel.expression for each in device_class.spec.selectors if each.cel)
