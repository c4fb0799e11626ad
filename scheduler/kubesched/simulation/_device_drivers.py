"""A stand-in for device drivers, which report the binding conditions that PreBind waits for."""

from collections.abc import Callable, Coroutine
from typing import Any

import msgspec

from kubesched.cluster.memory._cluster import MemoryCluster, merge
from kubesched.objects import Manifest
from kubesched.simulation._kinds import ResourceClaim


def run_drivers(cluster: MemoryCluster, note: Callable[[str], None]) -> Coroutine[Any, Any, None]:
    """Sees every change from this call on, even if the returned coroutine starts later."""
    since = str(cluster.version)

    async def follow() -> None:
        async for events in cluster.watch(ResourceClaim, since):
            for event in (each for each in events if b'"bindingConditions"' in each.data):
                metadata = msgspec.json.decode(event.data)["metadata"]
                claim = cluster.get(ResourceClaim, metadata["name"], metadata["namespace"]) or {}
                status = claim.get("status", {})
                ready = [_ready(each) for each in results_of(claim) if each.get("bindingConditions")]
                if ready and status.get("reservedFor") and not status.get("devices"):
                    cluster.put(merge(claim, {"status": {"devices": ready}}))
                    note("Devices with binding conditions are taken to become ready at once.")

    return follow()


def results_of(claim: Manifest) -> list[Manifest]:
    allocation = (claim.get("status") or {}).get("allocation") or {}
    return (allocation.get("devices") or {}).get("results") or []


def _ready(result: Manifest) -> Manifest:
    device: Manifest = {key: result[key] for key in ("driver", "pool", "device", "shareID") if key in result}
    return {
        **device,
        "conditions": [{"type": each, "status": "True"} for each in result["bindingConditions"]],
    }
