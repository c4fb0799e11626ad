"""The extension points of DynamicResources."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from msgspec.structs import replace
from pydantic import Field

from kubesched import (
    ApiError,
    Code,
    CycleState,
    Demand,
    DevicePreference,
    Duration,
    IntArray,
    Nodes,
    Objection,
    Plan,
    Plugin,
    Pod,
    Rejections,
    Settings,
    Status,
    Verdicts,
    WakeOn,
)
from kubesched_plugins._dynamic_resources.allocation.bounds import node_demands
from kubesched_plugins._dynamic_resources.attempt import ELSEWHERE, NO_DEVICES, Attempt
from kubesched_plugins._dynamic_resources.claims.binding_conditions import BindingConditions
from kubesched_plugins._dynamic_resources.claims.lookup import (
    ClaimError,
    UnschedulableError,
    claim_keys,
    claims_of,
    may_deallocate,
)
from kubesched_plugins._dynamic_resources.claims.reservations import ClaimReservations
from kubesched_plugins._dynamic_resources.claims.writes import deallocate, delete
from kubesched_plugins._dynamic_resources.extended.claim import ExtendedClaim, created_for
from kubesched_plugins._dynamic_resources.extended.resources import ServedByDevices
from kubesched_plugins._dynamic_resources.extended.writes import ExtendedClaimWriter
from kubesched_plugins._dynamic_resources.hints import Hints
from kubesched_plugins._dynamic_resources.objections.causes import objections
from kubesched_plugins._dynamic_resources.objects import (
    ClaimStatus,
    Consumer,
    DeviceClass,
    ResourceClaim,
    ResourceSlice,
)
from kubesched_plugins._dynamic_resources.shared import SharedState
from kubesched_plugins._dynamic_resources.view import DeviceView
from kubesched_plugins._shared.scores import scaled_to_highest

_BINDING_TIMEOUT = 600.0
_DEALLOCATED = Status(Code.SUCCESS, ("deallocation of ResourceClaim completed",))
_DELETED = Status(Code.SUCCESS, ("deletion of ResourceClaim completed",))


@dataclass(slots=True)
class _Reserved:
    claims: list[ResourceClaim]
    extended: ExtendedClaim | None
    """With its allocation. Once PreBind has created it, it is among the `claims` too."""
    created: ResourceClaim | None = None
    written: list[ResourceClaim] = field(default_factory=list)
    """The claims that PreBind has started to write."""


class DynamicResources(Plugin):
    class Args(Settings):
        filter_timeout: Duration = Field(10.0, ge=0)
        binding_timeout: Duration | None = Field(None, ge=1)

    args: Args
    timeout = None  # The search has filterTimeout, the wait bindingTimeout, and each write its own limit.
    watches = (ResourceClaim, ResourceSlice, DeviceClass)

    def setup(self) -> None:
        handle = self.handle
        self._claims = handle.store(ResourceClaim)
        self._shared = shared = handle.shared(SharedState)
        shared.set_up(handle)
        handle.provide_devices(DeviceView(shared))
        self._reservations = ClaimReservations(handle)
        features, seconds = shared.features, self.args.binding_timeout or _BINDING_TIMEOUT
        self._since_135 = features.version >= (1, 35)
        self._conditions = (
            BindingConditions(handle, shared.changes, seconds) if features.binding_conditions else None
        )
        self._writer = ExtendedClaimWriter(handle, shared.changes) if features.extended_resources else None

    def stop(self) -> None:
        self._shared.selectors.subprocess.close()

    def wake_on(self) -> Iterable[WakeOn]:
        return Hints(self._shared)

    def pre_enqueue(self, pod: Pod) -> Status | None:
        # Without the API the pod goes on to PreFilter, whose reason reaches its condition and an Event.
        if pod.spec.resource_claims and not self._unserved():
            try:
                self._shared.users.add(pod, claims_of(pod, self._claims))
            except UnschedulableError as reason:
                return Status.unresolvable(str(reason))
        return None

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        classes = self._shared.extended.wanted_by(pod)
        if not pod.spec.resource_claims and not classes:
            return Status.skip()
        if classes:
            state.write(ServedByDevices(classes, self._shared.counts, self._shared.features.version))
        self._shared.inventory.trim(len(nodes))
        attempt = self._look_up(pod, classes)
        if isinstance(attempt, Status):
            return attempt
        state.write(attempt)
        return None if attempt.allocated or attempt.pending or classes else Status.skip()

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        return state.read(Attempt).rejections(nodes)

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        return node_demands(pod, self._shared) if pod.spec.resource_claims else ()

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> list[Objection]:
        attempt = state.get(Attempt)  # Without one, PreFilter's reason names the claim.
        return await objections(attempt, nodes, self._shared) if attempt else []

    def post_filter(self, state: CycleState, pod: Pod, verdicts: Verdicts) -> Plan | None:
        """Give up one allocation that nobody uses, so that it can be made anew where the pod fits."""
        if (attempt := state.get(Attempt)) is None:
            return None
        if attempt.leftovers:
            return Plan(
                writes=[partial(delete, self.handle, it) for it in attempt.leftovers], status=_DELETED
            )
        if unused := [each for each in attempt.blocking.values() if may_deallocate(pod, each)]:
            claim = self.handle.random.choice(unused)
            return Plan(writes=[partial(deallocate, self.handle, claim)], status=_DEALLOCATED)
        return None

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        return None if self._scored(state) else Status.skip()

    async def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        attempt = self._scored(state)
        return await attempt.scores(nodes) if attempt else np.zeros(len(nodes), np.int64)

    def normalize_score(self, state: CycleState, pod: Pod, scores: IntArray) -> IntArray:
        return scaled_to_highest(scores)

    async def reserve_tentatively(
        self, state: CycleState, pod: Pod, node_name: str
    ) -> Status | Callable[[], object] | None:
        # The transaction undoes what is assumed in the store of claims.
        own = CycleState()
        if preference := state.get(DevicePreference):
            own.write(preference)
        status = await self.reserve(own, pod, node_name)
        reserved = own.get(_Reserved)
        return partial(self._shared.unwritten.put, pod, None) if reserved and reserved.extended else status

    def release_tentatively(self, pod: Pod) -> Callable[[], object] | None:
        named = (self._claims.get(name, namespace) for namespace, name in claim_keys(pod) if name)
        for claim in filter(None, (*named, *(created_for(pod, self._claims) if self._writer else ()))):
            self._reservations.release_tentatively(pod, claim)
        return self._shared.unwritten.put(pod, None) if self._writer else None

    async def reserve(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        classes = self._shared.extended.wanted_by(pod)
        if not pod.spec.resource_claims and not classes:
            return None
        # Look the claims up again, because other gang members may have been reserved since Filter ran.
        attempt, node = self._look_up(pod, classes), self.handle.node(node_name)
        if isinstance(attempt, Status):
            return attempt
        if node is None or attempt.unavailable_on(node.node):
            return ELSEWHERE
        preference = state.get(DevicePreference)
        preferred = await preference.order(node) if preference else ()
        try:
            allocator, extended = attempt.wanted_on(node.node)
            allocations = await allocator.allocate(node.node, preferred) if allocator else []
        except (TimeoutError, ClaimError) as error:
            return attempt.status_of(error, node_name)
        if allocations is None:
            return NO_DEVICES
        if extended:
            status = ClaimStatus(allocations.pop(), (Consumer("pods", pod.name, pod.uid),))
            extended = extended._replace(claim=replace(extended.claim, status=status))
            self._shared.unwritten.put(pod, extended.claim)
        wanted = [
            *zip(attempt.pending, allocations, strict=True),
            *((it, None) for it, _ in attempt.allocated),
        ]
        state.write(_Reserved([self._reservations.hold(pod, *each) for each in wanted], extended))
        return None

    async def unreserve(self, state: CycleState, pod: Pod, node_name: str) -> None:
        if (reserved := state.get(_Reserved)) is None:
            return
        task = asyncio.current_task()
        stopping = task and task.cancelling()  # On shutdown, do not wait for the API server.
        try:
            while reserved.written and not stopping:
                await self._reservations.withdraw(pod, reserved.written.pop())
            if reserved.created and self._writer and not stopping:
                await self._writer.discard(reserved.created)
        finally:
            self._shared.unwritten.abandon(pod)
            for claim in reserved.claims:
                self._reservations.release(pod, claim)

    def pre_bind_preflight(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        reserved = state.get(_Reserved)
        has_work = (reserved.claims or reserved.extended) if reserved else pod.spec.resource_claims
        return None if has_work else Status.skip()

    async def pre_bind(self, state: CycleState, pod: Pod, node_name: str) -> Status | None:
        reserved = state.read(_Reserved) if pod.spec.resource_claims else state.get(_Reserved)
        try:
            if reserved:
                await self._write(pod, reserved)
            if reserved and self._conditions:
                await self._conditions.wait(pod, node_name, reserved.claims)
        except ClaimError as error:
            return Status.error(str(error))
        return None

    async def _write(self, pod: Pod, reserved: _Reserved) -> None:
        extended, writer = reserved.extended, self._writer
        if extended and writer:
            reserved.created = await writer.create(extended)
            stored = await writer.watched(reserved.created)
            reserved.claims.append(self._reservations.hold(pod, stored, extended.claim.status.allocation))
            self._shared.unwritten.put(pod, None)
        for claim in reserved.claims:
            reserved.written.append(claim)
            try:
                await self._reservations.write(pod, claim)
            except ApiError as error:
                raise ClaimError(f"add reservation to claim {claim.key}: {error}") from error
        if extended and writer and reserved.created:
            await writer.record(pod, reserved.created, extended)

    def _scored(self, state: CycleState) -> Attempt | None:
        attempt = state.get(Attempt) if self._since_135 else None
        return attempt if attempt and attempt.has_subrequests else None

    def _unserved(self) -> str | None:
        return next((kind.plural for kind in self.watches if not self.handle.store(kind).served), None)

    def _look_up(self, pod: Pod, classes: dict[str, DeviceClass]) -> Attempt | Status:
        if missing := self._unserved():
            return Status.unresolvable(
                f"the API server does not serve {missing} of {ResourceClaim.api_version}"
            )
        try:
            return Attempt(self._shared, pod, classes, self._conditions, self.args.filter_timeout)
        except UnschedulableError as reason:
            return Status.unresolvable(str(reason))
        except ClaimError as error:
            return Status.error(str(error))
