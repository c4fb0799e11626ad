"""What a pod's unallocated claims ask for."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubesched import Store
from kubesched_plugins._dynamic_resources.amounts import Quantity, amount
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError, UnschedulableError
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import Constraint, DeviceClass, ExactRequest, ResourceClaim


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
    def is_subrequest(self) -> bool:
        return "/" in self.name

    @property
    def exactly(self) -> int | None:
        return None if self.spec.allocation_mode == "All" else self.spec.count or 1

    @property
    def capacity(self) -> Mapping[str, Quantity]:
        return self.spec.capacity.requests if self.spec.capacity else {}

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


def demand_of(
    claims: Sequence[ResourceClaim], classes: Mapping[str, DeviceClass], features: Features
) -> Demand:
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
                each = Alternative(name, spec, _expressions(claim, request.name, spec, classes, features), ())
                bound = (first + i for i, it in enumerate(constraints) if each.is_among(it.requests))
                alternatives.append(each._replace(constraints=tuple(bound)))
            if features.version < (1, 36) and [each.exactly for each in alternatives[:2]] == [None, None]:
                # If both ask for all devices, kube-scheduler uses the first's selectors for both.
                alternatives[1] = alternatives[1]._replace(expressions=alternatives[0].expressions)
            requests.append((number, tuple(alternatives)))
    return Demand(tuple(requests), tuple(all_constraints))


def _expressions(
    claim: ResourceClaim,
    name: str,
    spec: ExactRequest,
    classes: Mapping[str, DeviceClass],
    features: Features,
) -> tuple[str, ...]:
    selectors = classes[spec.device_class_name].spec.selectors + spec.selectors
    if spec.capacity and not features.capacity:
        problem = "has capacity requests, but the DRAConsumableCapacity feature is disabled"
    elif spec.capacity and any(amount(each) < 0 for each in spec.capacity.requests.values()):
        problem = "has a negative capacity request"
    elif spec.allocation_mode not in ("", "ExactCount", "All"):
        problem = f"unsupported count mode {spec.allocation_mode}"
    elif not all(each.cel for each in selectors):
        problem = "CEL expression empty (unsupported selector type?)"
    else:
        return tuple(each.cel.expression for each in selectors if each.cel)
    raise ClaimError(f"claim {claim.key}, request {name}: {problem}")
