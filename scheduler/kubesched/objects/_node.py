"""Nodes, their taints, and the tolerations that match them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any, Literal

from msgspec import field
from msgspec.structs import force_setattr

from kubesched.objects._object import Object, Size, Struct
from kubesched.objects._quantity import Resources, no_resources
from kubesched.objects._requirements import Requirement, integer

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
            comparison = Requirement("", "Gt" if self.operator == "Gt" else "Lt", (self.value,))
            return compare and numbers and comparison.accepts(taint.value)
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class TolerationIndex:
    """Many tolerations, indexed so that a taint is compared with few of them."""

    def __init__(self, tolerations: Iterable[Toleration]) -> None:
        self._filed: dict[tuple[str, str, str, str], Toleration] = {}
        for each in tolerations:
            operator = each.operator or "Equal"
            place = each.key, each.effect, operator, each.value if operator == "Equal" else ""
            if operator in ("Gt", "Lt"):  # Only the widest comparison matters.
                if not _DECIMAL.fullmatch(each.value) or integer(each.value) is None:
                    continue
                kept = self._filed.get(place)
                if kept and (int(kept.value) < int(each.value)) == (operator == "Gt"):
                    continue
            self._filed[place] = each
        self._keys = {each.key for each in self._filed.values()}

    def about(self, taint: Taint) -> list[Toleration]:
        return [
            found
            for key in self._keys.intersection(("", taint.key))
            for effect in ("", taint.effect)
            for test in (("Exists", ""), ("Equal", taint.value), ("Gt", ""), ("Lt", ""))
            if (found := self._filed.get((key, effect, *test)))
        ]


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
    declared_features: tuple[str, ...] = ()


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
