"""The kinds of `resource.k8s.io/v1`, with the API server's defaults."""

from collections.abc import Iterator
from datetime import datetime
from typing import Annotated, TypeAlias

from msgspec import Meta, field

from kubesched.objects import Manifest, NodeSelector, Object, Struct
from kubesched_plugins._dynamic_resources.amounts import Quantity, amount, check

API_VERSION = "resource.k8s.io/v1"

PoolId: TypeAlias = tuple[str, str]
"""A driver, and its name for the pool."""


class Attribute(Struct, frozen=True):
    """One field is set. Attributes are equal if both their types and their values are."""

    string: str | None = None
    version: str | None = None
    integer: int | None = field(default=None, name="int")
    boolean: bool | None = field(default=None, name="bool")


class ValidRange(Struct, frozen=True):
    min: Quantity = 0
    max: Quantity | None = None
    step: Quantity | None = None

    def __post_init__(self) -> None:
        check(self.min, self.max, self.step)


class RequestPolicy(Struct, frozen=True):
    default: Quantity | None = None
    valid_values: tuple[Quantity, ...] = ()
    valid_range: ValidRange | None = None

    def __post_init__(self) -> None:
        check(self.default, *self.valid_values)


class Capacity(Struct, frozen=True, omit_defaults=True):
    value: Quantity
    request_policy: RequestPolicy | None = None


class Counter(Struct, frozen=True):
    value: Quantity

    def __post_init__(self) -> None:
        amount(self.value)


class CounterSet(Struct, frozen=True):
    name: str
    counters: dict[str, Counter] = {}


class CounterConsumption(Struct, frozen=True):
    counter_set: str
    counters: dict[str, Counter] = {}
    compatibility_groups: tuple[str, ...] = ()


class DeviceTaint(Struct, frozen=True):
    key: str
    effect: str
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' * bool(self.value)}{self.value}:{self.effect}"


class DeviceToleration(Struct, frozen=True, omit_defaults=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""
    toleration_seconds: int | None = None


class Device(Struct, frozen=True, omit_defaults=True):
    name: str
    attributes: dict[str, Attribute] = {}
    capacity: dict[str, Capacity] = {}
    allow_multiple_allocations: bool = False
    consumes_counters: tuple[CounterConsumption, ...] = ()
    taints: tuple[DeviceTaint, ...] = ()
    binds_to_node: bool = False
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    # One of these three is set if the slice has `perDeviceNodeSelection`.
    node_name: str = ""
    node_selector: NodeSelector | None = None
    all_nodes: bool = False
    # These belong to alpha features that are not implemented. They are read only to be warned of.
    node_allocatable_resources: Manifest | None = None
    node_allocatable_resource_mappings: Manifest | None = None

    def __post_init__(self) -> None:
        if self.allow_multiple_allocations:
            check(*(each.value for each in self.capacity.values()))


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
    per_device_node_selection: bool = False
    devices: tuple[Device, ...] = ()
    shared_counters: tuple[CounterSet, ...] = ()


class ResourceSlice(Object, frozen=True, kw_only=True):
    api_version = API_VERSION
    kind = "ResourceSlice"
    plural = "resourceslices"
    namespaced = False

    spec: SliceSpec

    @property
    def pool(self) -> PoolId:
        return self.spec.driver, self.spec.pool.name

    def name_of(self, device: Device) -> str:
        return "/".join((*self.pool, device.name))

    def reach_of(self, device: Device) -> Device | SliceSpec:
        """The part that says which nodes can use the device."""
        return device if self.spec.per_device_node_selection else self.spec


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
    extended_resource_name: str = ""


class DeviceClass(Object, frozen=True):
    api_version = API_VERSION
    kind = "DeviceClass"
    plural = "deviceclasses"
    namespaced = False

    spec: ClassSpec = ClassSpec()


class TaintSelector(Struct, frozen=True):
    driver: str = ""
    pool: str = ""
    device: str = ""
    # Only 1.34 has these two.
    device_class_name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()


class TaintRuleSpec(Struct, frozen=True):
    taint: DeviceTaint
    device_selector: TaintSelector | None = None


class DeviceTaintRule(Object, frozen=True, kw_only=True):
    api_version = API_VERSION
    fallback_versions = ("resource.k8s.io/v1beta2", "resource.k8s.io/v1alpha3")
    kind = "DeviceTaintRule"
    plural = "devicetaintrules"
    namespaced = False

    spec: TaintRuleSpec


class CapacityRequests(Struct, frozen=True):
    requests: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check(*self.requests.values())


class ExactRequest(Struct, frozen=True):
    """A request's `exactly`, or one of its subrequests, which has a name."""

    device_class_name: str
    name: str = ""
    selectors: tuple[DeviceSelector, ...] = ()
    allocation_mode: str = "ExactCount"
    count: Annotated[int, Meta(ge=0)] = 1
    admin_access: bool = False
    capacity: CapacityRequests | None = None
    tolerations: tuple[DeviceToleration, ...] = ()
    derived_attributes: tuple[Struct, ...] = ()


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
    tolerations: tuple[DeviceToleration, ...] = ()
    binding_conditions: tuple[str, ...] = ()
    binding_failure_conditions: tuple[str, ...] = ()
    share_id: str = field(default="", name="shareID")
    consumed_capacity: dict[str, Quantity] = {}

    def __post_init__(self) -> None:
        check(*self.consumed_capacity.values())


class AllocatedDevices(Struct, frozen=True, omit_defaults=True):
    results: tuple[Result, ...] = ()
    config: tuple[Config, ...] = ()


class Allocation(Struct, frozen=True, omit_defaults=True):
    devices: AllocatedDevices = AllocatedDevices()
    node_selector: NodeSelector | None = None
    allocation_timestamp: datetime | None = None


class Consumer(Struct, frozen=True, omit_defaults=True):
    resource: str
    name: str
    uid: str = ""
    api_group: str = ""


class DeviceCondition(Struct, frozen=True):
    type: str
    status: str
    reason: str = ""
    message: str = ""


class DeviceStatus(Struct, frozen=True):
    """What a driver reports about an allocated device."""

    driver: str
    pool: str
    device: str
    share_id: str = field(default="", name="shareID")
    conditions: tuple[DeviceCondition, ...] | None = None


class ClaimStatus(Struct, frozen=True, omit_defaults=True):
    allocation: Allocation | None = None
    reserved_for: tuple[Consumer, ...] = ()
    devices: tuple[DeviceStatus, ...] = ()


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

    @property
    def results(self) -> tuple[Result, ...]:
        return self.status.allocation.devices.results if self.status.allocation else ()
