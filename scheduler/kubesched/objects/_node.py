"""Nodes, their taints, and the tolerations that answer them."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import field
from msgspec.structs import force_setattr

from kubesched.objects._object import Object, Size, Struct
from kubesched.objects._quantity import Resources, no_resources
from kubesched.objects._selectors import Requirement

_DECIMAL = re.compile(r"0|-?[1-9][0-9]*")


class Taint(Struct, frozen=True):
    key: str
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]
    value: str = ""


class Toleration(Struct, frozen=True):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint, *, compare: bool = False) -> bool:
        """`Gt` and `Lt` tolerate nothing without `compare`, the gate TaintTolerationComparisonOperators."""
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            numbers = all(map(_DECIMAL.fullmatch, (self.value, taint.value)))
            return (
                compare
                and numbers
                and Requirement("", "Gt" if self.operator == "Gt" else "Lt", (self.value,)).accepts(
                    taint.value
                )
            )
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class NodeSpec(Struct, frozen=True):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Condition(Struct, frozen=True):
    """A condition without its heartbeat, so that a heartbeat is not a change."""

    type: str
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: str | None = None


class ContainerImage(Struct, frozen=True):
    names: tuple[str, ...] = ()
    size_bytes: Size = 0


class NodeStatus(Struct, frozen=True):
    allocatable: Resources = field(default_factory=no_resources)
    conditions: tuple[Condition, ...] = ()
    images: tuple[ContainerImage, ...] = ()


class Node(Object, frozen=True):
    api_version = "v1"
    kind = "Node"
    plural = "nodes"
    namespaced = False

    spec: NodeSpec = NodeSpec()
    status: NodeStatus = field(default_factory=NodeStatus)
    _image_sizes: Any = field(default=None, name="kubesched:imageSizes")

    @property
    def image_sizes(self) -> Mapping[str, int]:
        """The size of each image that the node has, under each of its names."""
        if self._image_sizes is None:
            images = self.status.images
            force_setattr(
                self, "_image_sizes", {name: image.size_bytes for image in images for name in image.names}
            )
        sizes: Mapping[str, int] = self._image_sizes
        return sizes
