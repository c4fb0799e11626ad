"""The kinds of `resource.k8s.io/v1`, with the API server's defaults."""

from collections.abc import Iterator
from typing import Annotated, TypeAlias

from msgspec import Meta, field

from kubesched.objects import Manifest, NodeSelector, Object, Struct

API_VERSION = "resource.k8s.io/v1"

PoolId: TypeAlias = tuple[str, str]
"""A driver, and its name for the pool."""


class Attribute(Struct, frozen=True):
    """One field is set. Attributes are equal if both their types and their values are."""

    string: str | None = None
    version: str | None = None
    integer: int | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")


class Capacity(Struct, frozen=True):
    value: str | int | float


class Device(Struct, frozen=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    allow_multiple_allocations: bool = False
    """Selectors see it, but the device is not shared."""
    # These belong to feature gates that are off. They are read so that such devices are not allocated.
    consumes_counters: tuple[Struct, ...] = ()
    binding_conditions: tuple[str, ...] = ()


class Pool(Struct, frozen=True):
    name: str
    resource_slice_count: int
    generation: int = 0


class SliceSpec(Struct, frozen=True):
    driver: str
    pool: Pool
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    devices: tuple[Device, ...] = ()


class ResourceSlice(Object, frozen=True, kw_only=True):
    api_version = API_VERSION
    kind = "ResourceSlice"
    plural = "resourceslices"
    namespaced = False

    spec: SliceSpec

    @property
    def pool(self) -> PoolId:
        return self.spec.driver, self.spec.pool.name


class Cel(Struct, frozen=True):
    expression: str


class DeviceSelector(Struct, frozen=True):
    cel: Cel | None = None


class Config(Struct, frozen=True, omit_defaults=True):
    """Parameters for a driver: in a class, in a claim, or copied from there into an allocation."""

    source: str = ""
    requests: tuple[str, ...] = ()
    opaque: Manifest | None = None


class ClassSpec(Struct, frozen=True):
    selectors: tuple[DeviceSelector, ...] = ()
    config: tuple[Config, ...] = ()


class DeviceClass(Object, frozen=True):
    api_version = API_VERSION
    kind = "DeviceClass"
    plural = "deviceclasses"
    namespaced = False

    spec: ClassSpec = ClassSpec()


class ExactRequest(Struct, frozen=True):
    """A request's `exactly`, or one of its subrequests, which has a name."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Annotated[int, Meta(ge=0)] = 1
    admin_access: bool = False
    capacity: Struct | None = None


class Request(Struct, frozen=True):
    name: str
    exactly: ExactRequest | None = None
    first_available: tuple[ExactRequest, ...] = ()

    def alternatives(self) -> Iterator[tuple[str, ExactRequest]]:
        """The ways to serve it, best first, under the names that an allocation gives them."""
        if self.exactly:
            yield self.name, self.exactly
        for each in self.first_available:
            yield f"{self.name}/{each.name}", each


class Constraint(Struct, frozen=True):
    requests: tuple[str, ...] = ()
    match_attribute: str = ""
    distinct_attribute: str = ""


class DeviceClaim(Struct, frozen=True):
    requests: tuple[Request, ...] = ()
    constraints: tuple[Constraint, ...] = ()
    config: tuple[Config, ...] = ()


class ClaimSpec(Struct, frozen=True):
    devices: DeviceClaim = DeviceClaim()


class Result(Struct, frozen=True, omit_defaults=True):
    request: str
    driver: str
    pool: str
    device: str
    admin_access: bool = False


class AllocatedDevices(Struct, frozen=True, omit_defaults=True):
    results: tuple[Result, ...] = ()
    config: tuple[Config, ...] = ()


class Allocation(Struct, frozen=True, omit_defaults=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None


class Consumer(Struct, frozen=True, omit_defaults=True):
    resource: str
    name: str
    uid: str = ""
    api_group: str = ""


class ClaimStatus(Struct, frozen=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()


class ResourceClaim(Object, frozen=True):
    api_version = API_VERSION
    kind = "ResourceClaim"
    plural = "resourceclaims"

    spec: ClaimSpec = ClaimSpec()
    status: ClaimStatus = ClaimStatus()
    in_flight: bool = field(default=False, name="kubesched:inFlight")
    """Its status comes from Reserve, and is not written yet."""

    def is_reserved_for(self, pod: Object) -> bool:
        return any(each.uid == pod.uid for each in self.status.reserved_for)


def devices_held(claim: ResourceClaim | None) -> set[tuple[PoolId, str]]:
    """The devices that nobody else may have. Admin access does not reserve a device."""
    allocation = claim.status.allocation if claim else None
    results = allocation.devices.results if allocation else ()
    return {((each.driver, each.pool), each.device) for each in results if not each.admin_access}
