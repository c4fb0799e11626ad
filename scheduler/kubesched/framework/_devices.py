"""The devices of dynamic resource allocation, as any plugin sees them."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

import numpy as np

from kubesched.framework._nodes import IntArray, NodeInfo, Nodes
from kubesched.objects import Pod


@dataclass(frozen=True, slots=True)
class DeviceRequest:
    """One request of a pod's claim. Of alternatives it is the first, and "all devices" counts as one."""

    device_class: str
    count: int = 1
    capacity: Mapping[str, float] = field(default_factory=dict)
    """How much of each device it asks for, in whole units such as bytes."""
    allocated: bool = False
    """Whether the claim has its devices already."""


class DeviceState(Protocol):
    """One device, as it was when `Devices.on` returned it."""

    @property
    def name(self) -> str:
        """`driver/pool/device`."""

    @property
    def reserved(self) -> bool:
        """Whether a claim holds it, or a share of it. That includes claims of pods that are not bound yet."""

    @property
    def available(self) -> bool:
        """False if it is held whole, is tainted, or is a partition that overlaps a reserved one."""

    @property
    def capacity(self) -> Mapping[str, float]:
        """What claims can share of it. Empty if it is only allocated whole."""

    @property
    def remaining(self) -> Mapping[str, float]:
        """What is left of each `capacity`."""

    def charge(self, request: DeviceRequest) -> Mapping[str, float] | None:
        """What the request would take of each `capacity`, after defaults and rounding. None if too much."""


class Devices(Protocol):
    def on(self, node: NodeInfo, device_class: str | None = None) -> Sequence[DeviceState]:
        """The node's own devices, or those of a class. Devices that several nodes reach are left out."""

    def generations(self, nodes: Nodes) -> IntArray:
        """For each node, a number that is its own, and changes whenever the answer of `on` may have."""

    def requests(self, pod: Pod) -> Sequence[DeviceRequest]:
        """Those of the pod's claims that exist, and its extended resources that a class serves."""


@dataclass(frozen=True, slots=True)
class DevicePreference:
    """Written to the cycle state in PreFilter, it chooses among the devices of the pod's node.

    `order(node)` names devices, best first. They are allocated from as short a start of that list as serves
    the claims. Devices that it does not name stay eligible. It never changes whether the pod fits.
    """

    order: Callable[[NodeInfo], Awaitable[Sequence[str]]]


class NoDevices:
    """Implements `Devices` while no plugin allocates any."""

    def on(self, node: NodeInfo, device_class: str | None = None) -> Sequence[DeviceState]:
        return ()

    def generations(self, nodes: Nodes) -> IntArray:
        return np.zeros(len(nodes), np.int64)

    def requests(self, pod: Pod) -> Sequence[DeviceRequest]:
        return ()
