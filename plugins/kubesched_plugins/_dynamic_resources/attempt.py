"""What one attempt knows of a pod's claims, and the verdict and the score that it gives each node."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, IntArray, Node, NodeInfo, Nodes, Pod, Rejection, Status
from kubesched_plugins._dynamic_resources.allocation.allocator import (
    INVALID_POOL,
    MAX_SUBREQUESTS,
    NO_SOLUTION,
    Allocator,
)
from kubesched_plugins._dynamic_resources.claims.binding_conditions import BindingConditions
from kubesched_plugins._dynamic_resources.claims.lookup import (
    ClaimError,
    UnschedulableError,
    claims_of,
    has_room_for,
    may_deallocate,
)
from kubesched_plugins._dynamic_resources.extended.claim import (
    ExtendedClaim,
    created_for,
    extended_claim,
    is_complete,
)
from kubesched_plugins._dynamic_resources.extended.resources import ServedByDevices
from kubesched_plugins._dynamic_resources.objects import DeviceClass, ResourceClaim
from kubesched_plugins._dynamic_resources.shared import SharedState
from kubesched_plugins._dynamic_resources.work import TimeBudget

# All unresolvable: a device is held by a claim, so preempting a pod does not free it.
NO_DEVICES = Status.unresolvable("cannot allocate all claims")
ELSEWHERE = Status.unresolvable("resourceclaim not available on the node")
_LEFTOVER = Status.unresolvable("cannot schedule extended resource claim")
_REJECTIONS = {
    NO_SOLUTION: NO_DEVICES,
    INVALID_POOL: Status.unresolvable("invalid resource pools were encountered"),
}


class Wanted(NamedTuple):
    """What there is to allocate on some nodes. Those with a device plugin need no claim for its resource."""

    allocator: Allocator | None
    extended: ExtendedClaim | None


class Attempt:
    """Raises UnschedulableError or ClaimError."""

    def __init__(
        self,
        shared: SharedState,
        pod: Pod,
        classes: Mapping[str, DeviceClass],
        conditions: BindingConditions | None,
        timeout: float,
    ) -> None:
        """`classes` serve the pod's extended resources."""
        claims = claims_of(pod, shared.claims)
        self.leftovers = created_for(pod, shared.claims) if classes else []
        """Claims for extended resources from an earlier attempt, which have to be deleted first."""
        if len(self.leftovers) == 1 and is_complete(pod, self.leftovers[0]):
            claims.append(self.leftovers.pop())
            classes = {}
        self._shared, self._pod, self._classes = shared, pod, classes
        self._served = ServedByDevices(classes, shared.counts, shared.features.version)
        if not all(has_room_for(pod, claim) for claim in claims):
            raise UnschedulableError("resourceclaim in use")
        self.pending = [each for each in claims if each.status.allocation is None]
        self.allocated = [(each, each.status.allocation) for each in claims if each.status.allocation]
        problems = ((each, conditions.problem(each)) for each, _ in self.allocated) if conditions else ()
        self.failed = {claim.uid: problem[1] for claim, problem in problems if problem}
        """By UID, why an allocated claim's devices will not become ready."""
        self.blocking: dict[str, ResourceClaim] = {}
        """Filled by Filter: the allocated claims that were the only reason to reject some node."""
        self._limit: float | TimeBudget = timeout
        self._wanted: dict[tuple[str, ...], Wanted] = {}
        self._wanted_with(())
        if self.pending and shared.taints.forbidden:
            raise UnschedulableError(shared.taints.forbidden)

    @property
    def has_subrequests(self) -> bool:
        claims = (*self.pending, *(claim for claim, _ in self.allocated))
        return any(request.first_available for claim in claims for request in claim.spec.devices.requests)

    def wanted_on(self, node: Node) -> Wanted:
        return self._wanted_with(tuple(name for name in self._classes if self._served.on_node(name, node)))

    def groups(self, nodes: Nodes) -> Iterator[tuple[BoolArray, Allocator]]:
        """The nodes on which something is to be allocated, grouped by what that is."""
        left = np.ones(len(nodes), bool)
        served = self._served.masks(nodes)
        while left.any():
            first, mask = left.argmax(), left.copy()
            for each in served.values():
                mask &= each == each[first]
            left &= ~mask
            if allocator := self._wanted_with(tuple(it for it in served if served[it][first])).allocator:
                yield mask, allocator

    def rejections(self, nodes: Nodes) -> Iterator[Rejection]:
        unknown, elsewhere = np.zeros(len(nodes), bool), np.full(len(nodes), bool(self.failed))
        if self.leftovers:
            yield Rejection(~unknown, _LEFTOVER)
            return
        for mask, allocator in self.groups(nodes):
            if forbidden := self._shared.taints.forbidden:
                yield Rejection(mask, Status.unresolvable(forbidden))
                continue
            known, outcomes, _ = allocator.known_fits(nodes)
            unknown |= mask & ~known
            known &= mask
            for outcome, status in _REJECTIONS.items():
                yield Rejection(known & (outcomes == outcome), status)
        for _, allocation in self.allocated:
            if allocation.node_selector:
                elsewhere |= ~nodes.matches(allocation.node_selector)
        if any(may_deallocate(self._pod, claim) for claim, _ in self.allocated):
            unknown |= elsewhere  # `check` records the blocking claims for PostFilter.
        yield Rejection(elsewhere & ~unknown, ELSEWHERE)
        yield Rejection(unknown, self.check)

    async def check(self, node: NodeInfo) -> Status | None:
        try:
            allocator = self.wanted_on(node.node).allocator
            if allocator and (outcome := await allocator.outcome(node.node)) < 0:
                return _REJECTIONS[outcome]
        except (TimeoutError, ClaimError) as error:
            return self.status_of(error, node.name)
        unavailable = self.unavailable_on(node.node)
        self.blocking.update((claim.uid, claim) for claim in unavailable)
        return ELSEWHERE if unavailable else None

    def unavailable_on(self, node: Node) -> list[ResourceClaim]:
        available = self._shared.inventory.available_on
        return [
            it
            for it, allocation in self.allocated
            if it.uid in self.failed or not available(allocation, node)
        ]

    def status_of(self, error: TimeoutError | ClaimError, node_name: str) -> Status:
        if isinstance(error, ClaimError):
            return Status.error(str(error))
        if self._shared.features.version >= (1, 36):
            return Status.error(f"node {node_name}: timed out trying to allocate devices")
        return Status.unresolvable("timed out trying to allocate devices")

    async def scores(self, nodes: Nodes) -> IntArray:
        """Higher for earlier subrequests. A pod with nothing to allocate scores 0."""
        scores, earlier = np.zeros(len(nodes), np.int64), sum(_score(claim) for claim, _ in self.allocated)
        for mask, allocator in self.groups(nodes):
            known, outcomes, _ = allocator.known_fits(nodes)
            for position in np.flatnonzero(mask & ~known).tolist():  # Devices were released since Filter.
                try:
                    outcomes[position] = await allocator.outcome(nodes[position].node)
                except (TimeoutError, ClaimError):
                    outcomes[position] = 0
            scores[mask] = earlier + np.maximum(outcomes[mask], 0)
        return scores

    def _wanted_with(self, resources: tuple[str, ...]) -> Wanted:
        if resources not in self._wanted:
            classes = {name: self._classes[name] for name in resources}
            extended = extended_claim(self._pod, classes, self._shared.features) if classes else None
            if extended and not extended.mappings:  # Only the pod's overhead asks for them.
                extended = None
            claims = [*self.pending, extended.claim] if extended else self.pending
            if allocator := Allocator(self._shared, claims, self._limit) if claims else None:
                self._limit = allocator.budget
            self._wanted[resources] = Wanted(allocator, extended)
        return self._wanted[resources]


def _score(claim: ResourceClaim) -> int:
    served = {each.request for each in claim.results}
    return sum(
        max(MAX_SUBREQUESTS - rank, 0)
        for request in claim.spec.devices.requests
        for rank, each in enumerate(request.first_available)
        if f"{request.name}/{each.name}" in served
    )
