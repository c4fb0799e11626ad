"""The extension points of DynamicResources."""

import asyncio
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from pydantic import Field

from kubesched import (
    ApiError,
    Code,
    CycleState,
    Duration,
    NodeInfo,
    Nodes,
    Objection,
    Plan,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    Verdicts,
    WakeOn,
)
from kubesched_plugins._dynamic_resources.allocation.allocator import Allocator, SharedState
from kubesched_plugins._dynamic_resources.claims.lookup import (
    ClaimError,
    UnschedulableError,
    claims_of,
    has_room_for,
    may_deallocate,
)
from kubesched_plugins._dynamic_resources.claims.reservations import ClaimReservations
from kubesched_plugins._dynamic_resources.claims.writes import deallocate
from kubesched_plugins._dynamic_resources.devices.inventory import DeviceInventory
from kubesched_plugins._dynamic_resources.hints import Hints
from kubesched_plugins._dynamic_resources.objections import out_of_reach, shortages
from kubesched_plugins._dynamic_resources.objects import Allocation, DeviceClass, ResourceClaim, ResourceSlice

# All unresolvable: a device is held by a claim, so preempting a pod does not free it.
_NO_DEVICES = Status.unresolvable("cannot allocate all claims")
_ELSEWHERE = Status.unresolvable("resourceclaim not available on the node")
_TIMED_OUT = Status.unresolvable("timed out trying to allocate devices")
_DEALLOCATED = Status(Code.SUCCESS, ("deallocation of ResourceClaim completed",))


@dataclass(frozen=True, slots=True, eq=False)
class _Claims:
    inventory: DeviceInventory
    allocated: list[tuple[ResourceClaim, Allocation]]
    pending: list[ResourceClaim]
    allocator: Allocator | None
    """For the pending claims, if there are any."""
    blocking: dict[str, ResourceClaim] = field(default_factory=dict)
    """Filled by Filter: the allocated claims that were the only reason to reject some node."""

    async def check(self, node: NodeInfo) -> Status | None:
        try:
            if self.allocator and not await self.allocator.fits(node.node):
                return _NO_DEVICES
        except TimeoutError:
            return _TIMED_OUT
        except ClaimError as error:
            return Status.error(str(error))
        status = None
        for claim, allocation in self.allocated:
            if not self.inventory.available_on(allocation, node.node):
                self.blocking[claim.uid], status = claim, _ELSEWHERE
        return status


@dataclass(frozen=True, slots=True)
class _Reserved:
    claims: list[ResourceClaim]
    written: list[ResourceClaim] = field(default_factory=list)
    """The claims that PreBind has started to write."""


class DynamicResources(Plugin):
    class Args(Settings):
        filter_timeout: Duration = Field(10.0, ge=0)

    args: Args
    timeout = None  # The search has filterTimeout, and each write its own limit.
    watches = (ResourceClaim, ResourceSlice, DeviceClass)

    def setup(self) -> None:
        self._claims = self.handle.store(ResourceClaim)
        self._shared = self.handle.shared(SharedState)
        self._reservations = ClaimReservations(self.handle)

    def stop(self) -> None:
        self._shared.selectors.subprocess.close()

    def wake_on(self) -> Iterable[WakeOn]:
        return Hints(self._shared, self._claims)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        # Without the API the pod goes on to PreFilter, whose reason reaches its condition and an Event.
        if pod.spec.resource_claims and not self._unserved():
            try:
                claims_of(pod, self._claims)
            except UnschedulableError as reason:
                return Status.unresolvable(str(reason))
        return None

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if not pod.spec.resource_claims:
            return Status.skip()
        self._shared.inventory.trim(len(nodes))
        claims = self._look_up(pod)
        if isinstance(claims, Status):
            return claims
        state.write(claims)
        return None if claims.allocated or claims.pending else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        claims = state.read(_Claims)
        settled = np.ones(len(nodes), bool)
        if claims.allocator:
            settled, fits, _ = claims.allocator.known_fits(nodes)
            yield Rejection(settled & ~fits, _NO_DEVICES)
        elsewhere = np.zeros(len(nodes), bool)
        for _, allocation in claims.allocated:
            if allocation.node_selector:
                elsewhere |= ~nodes.matches(allocation.node_selector)
        if any(may_deallocate(pod, claim) for claim, _ in claims.allocated):
            settled = settled & ~elsewhere  # `check` records the blocking claims for PostFilter.
        yield Rejection(settled & elsewhere, _ELSEWHERE)
        yield Rejection(~settled, claims.check)

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> list[Objection]:
        if (claims := state.get(_Claims)) is None:
            return []  # PreFilter's reason names the claim.
        short = (
            await shortages(nodes, claims.allocator, claims.pending, self._claims) if claims.allocator else []
        )
        return [*short, *out_of_reach(nodes, claims.allocated)]

    def post_filter(self, state: CycleState, pod: Pod, verdicts: Verdicts) -> Plan | None:
        """Give up one allocation that nobody uses, so that it can be made anew where the pod fits."""
        claims = state.get(_Claims)
        unused = [each for each in claims.blocking.values() if may_deallocate(pod, each)] if claims else []
        if not unused:
            return None
        claim = self.handle.random.choice(unused)
        return Plan(writes=[partial(deallocate, self.handle, claim)], status=_DEALLOCATED)

    async def reserve_tentatively(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        return await self.reserve(CycleState(), pod, node_name)  # It changes only the store of claims.

    async def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if not pod.spec.resource_claims:
            return None
        # Look the claims up again, because other gang members may have been reserved since Filter ran.
        claims, node = self._look_up(pod), self.handle.node(node_name)
        if isinstance(claims, Status):
            return claims
        available = self._shared.inventory.available_on
        if node is None or not all(available(allocation, node.node) for _, allocation in claims.allocated):
            return _ELSEWHERE
        try:
            allocations = await claims.allocator.allocate(node.node) if claims.allocator else []
        except TimeoutError:
            return _TIMED_OUT
        except ClaimError as error:
            return Status.error(str(error))
        if allocations is None:
            return _NO_DEVICES
        wanted = [
            *zip(claims.pending, allocations, strict=True),
            *((each, None) for each, _ in claims.allocated),
        ]
        state.write(_Reserved([self._reservations.hold(pod, *each) for each in wanted]))
        return None

    async def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if (reserved := state.get(_Reserved)) is None:
            return
        task = asyncio.current_task()
        stopping = task and task.cancelling()  # On shutdown, do not wait for the API server.
        try:
            while reserved.written and not stopping:
                await self._reservations.withdraw(pod, reserved.written.pop())
        finally:
            for claim in reserved.claims:
                self._reservations.release(pod, claim)

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        if not pod.spec.resource_claims:
            return None
        reserved = state.read(_Reserved)
        for claim in reserved.claims:
            reserved.written.append(claim)
            try:
                await self._reservations.write(pod, claim)
            except ClaimError as error:
                return Status.error(str(error))
            except ApiError as error:
                return Status.error(f"add reservation to claim {claim.key}: {error}")
        return None

    def _unserved(self) -> str | None:
        return next((kind.plural for kind in self.watches if not self.handle.store(kind).served), None)

    def _look_up(self, pod: Pod) -> _Claims | Status:
        if missing := self._unserved():
            return Status.unresolvable(
                f"the API server does not serve {missing} of {ResourceClaim.api_version}"
            )
        try:
            claims = claims_of(pod, self._claims)
            if not all(has_room_for(pod, claim) for claim in claims):
                return Status.unresolvable("resourceclaim in use")
            pending = [each for each in claims if each.status.allocation is None]
            allocated = [(each, each.status.allocation) for each in claims if each.status.allocation]
            allocator = Allocator(self._shared, pending, self.args.filter_timeout) if pending else None
        except UnschedulableError as reason:
            return Status.unresolvable(str(reason))
        except ClaimError as error:
            return Status.error(str(error))
        return _Claims(self._shared.inventory, allocated, pending, allocator)
