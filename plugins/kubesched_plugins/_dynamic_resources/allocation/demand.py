"""What a pod's unallocated claims ask for, and the allocation to write once devices are picked."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from kubesched import Store
from kubesched.objects import NodeSelector, NodeSelectorTerm, Requirement
from kubesched_plugins._dynamic_resources.allocation.search import Pick
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError, UnschedulableError
from kubesched_plugins._dynamic_resources.devices.inventory import NodeDevices
from kubesched_plugins._dynamic_resources.objects import (
    AllocatedDevices,
    Allocation,
    Config,
    Constraint,
    DeviceClass,
    ExactRequest,
    ResourceClaim,
    ResourceSlice,
    Result,
)


class Alternative(NamedTuple):
    """One way to serve a request."""

    name: str
    """`request`, or `request/subrequest`."""
    spec: ExactRequest
    expressions: tuple[str, ...]
    """The class's selectors, followed by the request's."""
    constraints: tuple[int, ...]

    @property
    def short_name(self) -> str:
        return self.name.rpartition("/")[2]

    @property
    def exactly(self) -> int | None:
        return None if self.spec.allocation_mode == "All" else self.spec.count or 1

    def is_among(self, names: Sequence[str]) -> bool:
        """Naming a request includes its subrequests. An empty list includes every request."""
        return not names or self.name in names or self.name.partition("/")[0] in names


class Demand(NamedTuple):
    """The requests and constraints of some claims. Claims made from one template have equal demands."""

    requests: tuple[tuple[int, tuple[Alternative, ...]], ...]
    """Each with the number of its claim."""
    constraints: tuple[Constraint, ...]


def classes_for(claims: Sequence[ResourceClaim], store: Store[DeviceClass]) -> dict[str, DeviceClass]:
    classes = {}
    for claim in claims:
        for request in claim.spec.devices.requests:
            if not request.exactly and not request.first_available:
                raise UnschedulableError(
                    f"resource claim {claim.key}, request {request.name}: unknown request type"
                )
            for name, spec in request.alternatives():
                if not (found := store.get(spec.device_class_name)):
                    raise UnschedulableError(
                        f"request {name}: device class {spec.device_class_name} does not exist"
                    )
                classes[found.name] = found
    return classes


def demand_of(claims: Sequence[ResourceClaim], classes: Mapping[str, DeviceClass]) -> Demand:
    """Raises ClaimError for an unsupported field, since ignoring it could allocate the wrong device."""
    requests = []
    all_constraints: list[Constraint] = []
    for number, claim in enumerate(claims):
        constraints, first = claim.spec.devices.constraints, len(all_constraints)
        for index, constraint in enumerate(constraints):
            if not constraint.match_attribute and not constraint.distinct_attribute:
                raise ClaimError(
                    f"claim {claim.key}, constraint #{index}: empty constraint (unsupported constraint type?)"
                )
        all_constraints += constraints
        for request in claim.spec.devices.requests:
            alternatives = []
            for name, spec in request.alternatives():
                each = Alternative(name, spec, _expressions(claim, request.name, spec, classes), ())
                bound = (first + i for i, it in enumerate(constraints) if each.is_among(it.requests))
                alternatives.append(each._replace(constraints=tuple(bound)))
            if [each.exactly for each in alternatives[:2]] == [None, None]:
                # If both ask for all devices, kube-scheduler 1.34 uses the first's selectors for both.
                alternatives[1] = alternatives[1]._replace(expressions=alternatives[0].expressions)
            requests.append((number, tuple(alternatives)))
    return Demand(tuple(requests), tuple(all_constraints))


def _expressions(
    claim: ResourceClaim, name: str, spec: ExactRequest, classes: Mapping[str, DeviceClass]
) -> tuple[str, ...]:
    selectors = classes[spec.device_class_name].spec.selectors + spec.selectors
    if spec.capacity is not None:
        problem = "has capacity requests, but the DRAConsumableCapacity feature is disabled"
    elif spec.allocation_mode not in ("", "ExactCount", "All"):
        problem = f"unsupported count mode {spec.allocation_mode}"
    elif not all(each.cel for each in selectors):
        problem = "CEL expression empty (unsupported selector type?)"
    else:
        return tuple(each.cel.expression for each in selectors if each.cel)
    raise ClaimError(f"claim {claim.key}, request {name}: {problem}")


def allocation(
    claim: ResourceClaim,
    picks: Sequence[Pick],
    demand: Demand,
    reachable: NodeDevices,
    classes: Mapping[str, DeviceClass],
) -> Allocation:
    """What to write in a claim's status, given its own picks."""
    results, slices = [], []
    chosen: dict[int, Alternative] = {}
    for need, option, number in picks:
        each = demand.requests[need][1][option]
        chosen.setdefault(need, each)
        resource_slice, device = reachable[number]
        slices.append(resource_slice)
        results.append(Result(each.name, *resource_slice.pool, device.name, each.spec.admin_access))
    config = _config(claim, list(chosen.values()), classes)
    return Allocation(AllocatedDevices(tuple(results), tuple(config)), _node_selector(slices))


def _config(
    claim: ResourceClaim, chosen: Sequence[Alternative], classes: Mapping[str, DeviceClass]
) -> Iterator[Config]:
    for name in dict.fromkeys(each.spec.device_class_name for each in chosen):
        requests = tuple(each.name for each in chosen if each.spec.device_class_name == name)
        yield from (Config("FromClass", requests, each.opaque) for each in classes[name].spec.config)
    for config in claim.spec.devices.config:
        if not config.requests or any(each.is_among(config.requests) for each in chosen):
            yield Config("FromClaim", config.requests, config.opaque)


def _node_selector(slices: Sequence[ResourceSlice]) -> NodeSelector | None:
    """Selects the nodes that reach all these slices. A slice's own selector has at most one term."""
    for each in slices:
        if each.spec.node_name:
            name = Requirement("metadata.name", "In", (each.spec.node_name,))
            return NodeSelector((NodeSelectorTerm(match_fields=(name,)),))
    terms = [term for each in slices if each.spec.node_selector for term in each.spec.node_selector.terms]
    expressions = dict.fromkeys(each for term in terms for each in term.match_expressions)
    fields = dict.fromkeys(each for term in terms for each in term.match_fields)
    return NodeSelector((NodeSelectorTerm(tuple(expressions), tuple(fields)),)) if terms else None
