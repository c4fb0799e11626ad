"""Creating the claim for a pod's extended resources in PreBind, and deleting it if the pod is not bound."""

import asyncio
import logging

from prometheus_client import Counter

from kubesched import ApiError, Handle, Pod
from kubesched_plugins._dynamic_resources.claims.lookup import ClaimError
from kubesched_plugins._dynamic_resources.claims.tracking import ClaimChanges
from kubesched_plugins._dynamic_resources.claims.writes import delete
from kubesched_plugins._dynamic_resources.extended.claim import ExtendedClaim
from kubesched_plugins._dynamic_resources.objects import ResourceClaim

logger = logging.getLogger(__name__)

_WATCH_SECONDS = 120


class ExtendedClaimWriter:
    def __init__(self, handle: Handle, changes: ClaimChanges) -> None:
        self._handle, self._changes, self._store = handle, changes, handle.store(ResourceClaim)
        self._creates = handle.metric(
            Counter,
            "scheduler_resourceclaim_creates",
            "Requests to create a ResourceClaim for a pod's extended resources.",
            labelnames=("status",),
        )

    async def create(self, extended: ExtendedClaim) -> ResourceClaim:
        """Raises ClaimError."""
        manifest = extended.claim.manifest()
        del manifest["metadata"]["name"]
        try:
            created = await self._handle.api.create(ResourceClaim, manifest)
        except ApiError as error:
            self._creates.labels("failure").inc()
            raise ClaimError(f"create claim for extended resources: {error}") from None
        self._creates.labels("success").inc()
        return created

    async def watched(self, created: ResourceClaim) -> ResourceClaim:
        """The claim once the store has it, after which it is reserved like any other. Raises ClaimError."""
        try:
            async with asyncio.timeout(_WATCH_SECONDS):
                while (stored := self._store.get(created.name, created.namespace)) is None:
                    await self._changes.next([created])
        except TimeoutError:
            raise ClaimError(f"claim {created.key} was created, but no watch has reported it") from None
        return stored

    async def record(self, pod: Pod, created: ResourceClaim, extended: ExtendedClaim) -> None:
        """Tell the kubelet, through the pod's status. Raises ClaimError."""
        status = {"resourceClaimName": created.name, "requestMappings": extended.mappings}
        try:
            await self._handle.api.patch(
                pod, {"status": {"extendedResourceClaimStatus": status}}, subresource="status"
            )
        except ApiError as error:
            raise ClaimError(f"update pod {pod.key} ExtendedResourceClaimStatus: {error}") from None

    async def discard(self, created: ResourceClaim) -> None:
        try:
            await delete(self._handle, created)
        except ApiError as error:
            logger.warning(
                "Cannot delete claim %s, which the next attempt will retry: %s", created.key, error
            )
