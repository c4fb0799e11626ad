"""The allocation to write in a claim's status, once its devices are picked."""

from collections.abc import Iterator, Mapping, Sequence
from uuid import uuid4

from kubesched.objects import NodeSelector, NodeSelectorTerm, Requirement
from kubesched_plugins._dynamic_resources.allocation.capacity import charges
from kubesched_plugins._dynamic_resources.allocation.demand import Alternative, Demand
from kubesched_plugins._dynamic_resources.allocation.problem import Pick
from kubesched_plugins._dynamic_resources.amounts import Quantity, as_quantity
from kubesched_plugins._dynamic_resources.devices.node_devices import NodeDevices
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import (
    AllocatedDevices,
    Allocation,
    Config,
    Device,
    DeviceClass,
    ResourceClaim,
    ResourceSlice,
    Result,
)


def allocation(
    claim: ResourceClaim,
    picks: Sequence[Pick],
    demand: Demand,
    reachable: NodeDevices,
    classes: Mapping[str, DeviceClass],
    features: Features,
) -> Allocation:
    results, devices = [], [reachable[pick.device] for pick in picks]
    chosen: dict[int, Alternative] = {}
    for (need, option, _), (resource_slice, device) in zip(picks, devices, strict=True):
        each = demand.requests[need][1][option]
        chosen.setdefault(need, each)
        results.append(_result(each, resource_slice, device, features))
    config = _config(claim, list(chosen.values()), classes)
    selector = _node_selector(devices, reachable.node.name, features)
    return Allocation(AllocatedDevices(tuple(results), tuple(config)), selector)


def _result(request: Alternative, owner: ResourceSlice, device: Device, features: Features) -> Result:
    shared = features.capacity and device.allow_multiple_allocations
    consumed: dict[str, Quantity] = {}
    if shared:
        amounts = charges(device, request.capacity)
        assert not isinstance(amounts, str)
        consumed.update(zip(device.capacity, map(as_quantity, amounts), strict=True))
    return Result(
        request.name,
        *owner.pool,
        device.name,
        request.spec.admin_access,
        # Without them in the result, the eviction controller would remove the pod.
        tolerations=request.spec.tolerations if features.version >= (1, 35) else (),
        binding_conditions=device.binding_conditions,
        binding_failure_conditions=device.binding_failure_conditions if features.binding_conditions else (),
        share_id=str(uuid4()) if shared else "",
        consumed_capacity=consumed,
    )


def _config(
    claim: ResourceClaim, chosen: Sequence[Alternative], classes: Mapping[str, DeviceClass]
) -> Iterator[Config]:
    for name in dict.fromkeys(each.spec.device_class_name for each in chosen):
        requests = tuple(each.name for each in chosen if each.spec.device_class_name == name)
        yield from (Config("FromClass", requests, each.opaque) for each in classes[name].spec.config)
    for config in claim.spec.devices.config:
        if not config.requests or any(each.is_among(config.requests) for each in chosen):
            yield Config("FromClaim", config.requests, config.opaque)


def _node_selector(
    devices: Sequence[tuple[ResourceSlice, Device]], node_name: str, features: Features
) -> NodeSelector | None:
    """Selects the nodes that reach all these devices. Each device's selector has at most one term."""
    reaches = [owner.reach_of(device) for owner, device in devices]
    binds = features.binding_conditions and any(device.binds_to_node for _, device in devices)
    if binds or any(each.node_name for each in reaches):
        name = Requirement("metadata.name", "In", (node_name,))
        return NodeSelector((NodeSelectorTerm(match_fields=(name,)),))
    terms = [term for each in reaches if each.node_selector for term in each.node_selector.terms]
    expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(expressions), tuple(fields)),)) if terms else None
