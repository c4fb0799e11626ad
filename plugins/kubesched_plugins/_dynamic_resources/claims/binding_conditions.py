"""Waiting in PreBind until drivers report that the allocated devices are ready."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import UTC

from prometheus_client import Counter, Histogram

from kubesched import Handle, Pod
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError
from kubesched_plugins._dynamic_resources.claims.tracking import ClaimChanges
from kubesched_plugins._dynamic_resources.objects import DeviceCondition, ResourceClaim, Result

_LABELS = ("profile", "driver", "status")


class BindingConditions:
    def __init__(self, handle: Handle, changes: ClaimChanges, timeout: float) -> None:
        self._handle, self._changes, self._timeout = handle, changes, timeout
        self._store = handle.store(ResourceClaim)
        self._allocations = handle.metric(
            Counter,
            "scheduler_dra_bindingconditions_allocations",
            "Allocated devices with binding conditions, by how the wait for them ended.",
            labelnames=_LABELS,
        )
        self._durations = handle.metric(
            Histogram,
            "scheduler_dra_bindingconditions_wait_duration_seconds",
            "How long PreBind waited for binding conditions.",
            labelnames=_LABELS,
            buckets=[0.1 * 2**power for power in range(14)],
        )

    def problem(self, claim: ResourceClaim) -> tuple[str, str] | None:
        """If the claim's devices will not become ready: the metrics' `status`, and a message."""
        for result, true in _conditions(claim):
            for name in result.binding_failure_conditions:
                if failed := true.get(name):
                    details = f"reason={failed.reason}, message={json.dumps(failed.message)}"
                    return "failure", f"device binding failed: claim={claim.name}, {details}"
        if not _is_ready(claim) and self._seconds_left(claim) <= 0:
            return "timeout", f"device binding timeout: claim={claim.name}"
        return None

    async def wait(self, pod: Pod, node_name: str, claims: Sequence[ResourceClaim]) -> None:
        """Raises ClaimError."""
        claims = [each for each in claims if any(result.binding_conditions for result in each.results)]
        if not claims:
            return
        note = f"waiting for binding conditions for device on node {node_name}"
        self._handle.record_event(pod, "BindingConditionsPending", note)
        clock = asyncio.get_running_loop().time
        began = clock()
        status, message = await self._outcome(pod, claims)
        for result in (each for claim in claims for each in claim.results if each.binding_conditions):
            labels = self._handle.profile, result.driver, status
            self._allocations.labels(*labels).inc()
            self._durations.labels(*labels).observe(clock() - began)
        if message:
            raise ClaimError(message)

    async def _outcome(self, pod: Pod, claims: Sequence[ResourceClaim]) -> tuple[str, str]:
        clock = asyncio.get_running_loop().time
        deadline = clock() + self._timeout
        while True:
            waiting = []
            for claim in claims:
                current = self._store.get(claim.name, claim.namespace)
                if current is None or not current.results or not current.is_reserved_for(pod):
                    return "error", f"claim {claim.key} got deallocated in the meantime"
                if problem := self.problem(current):
                    return problem
                if not _is_ready(current):
                    waiting.append(current)
            if not waiting:
                return "success", ""
            if (seconds := min(deadline - clock(), *map(self._seconds_left, waiting))) <= 0:
                return "timeout", f"device binding timeout: claim={waiting[0].name}"
            with suppress(TimeoutError):
                async with asyncio.timeout(seconds + 0.001):  # Timers may fire a little early.
                    await self._changes.next(claims)

    def _seconds_left(self, claim: ResourceClaim) -> float:
        since = claim.status.allocation.allocation_timestamp if claim.status.allocation else None
        if since is None:
            return self._timeout
        return (
            self._timeout - (self._handle.now() - since.replace(tzinfo=since.tzinfo or UTC)).total_seconds()
        )


def _is_ready(claim: ResourceClaim) -> bool:
    return all(true.keys() >= set(result.binding_conditions) for result, true in _conditions(claim))


def _conditions(claim: ResourceClaim) -> Iterator[tuple[Result, dict[str, DeviceCondition]]]:
    """Each result that has binding conditions, with its conditions that are true."""
    for result in claim.results:
        if result.binding_conditions:
            device = result.driver, result.pool, result.device
            reported = (
                condition
                for each in claim.status.devices
                if (each.driver, each.pool, each.device) == device and each.share_id in ("", result.share_id)
                for condition in each.conditions or ()
            )
            yield result, {each.type: each for each in reported if each.status == "True"}
