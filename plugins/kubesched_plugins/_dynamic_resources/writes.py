"""Changes to a claim. Each fails with a conflict if the claim is no longer the given version.

A claim's spec and allocation are immutable, and the API server compares the opaque parameters in them byte by
byte. Hence the care here: a strategic patch would reorder those, and a merge patch would drop their nulls.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from kubesched import ApiError, Handle
from kubesched.objects import Manifest
from kubesched_plugins._dynamic_resources.objects import ClaimStatus, Consumer, ResourceClaim

_FINALIZER = "resource.kubernetes.io/delete-protection"
_INVALID = 422
_COMPACT = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
_SPELLINGS: Sequence[Callable[[object], str]] = (json.dumps, _COMPACT)
_GO_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


async def add_finalizer(handle: Handle, claim: ResourceClaim) -> ResourceClaim:
    """By it, the claim's controller knows to deallocate the claim."""
    if _FINALIZER in claim.metadata.finalizers:
        return claim
    metadata = {**_version(claim), "finalizers": [*claim.metadata.finalizers, _FINALIZER]}
    # The server shows parameters, and patches them, as Go would spell them. If the claim's author spelled
    # them otherwise, that counts as a change to the spec: then try as Python does, and as JavaScript does.
    spellings = [*_SPELLINGS] if claim.spec.devices.config else []
    request = handle.api.patch(claim, {"metadata": metadata})
    while True:
        try:
            return await request
        except ApiError as error:
            if error.status != _INVALID or not spellings:
                raise
        manifest, spell = claim.manifest(), spellings.pop(0)
        manifest["metadata"] |= metadata
        for opaque in _opaque(manifest["spec"]):
            opaque["parameters"] = msgspec.Raw(spell(opaque["parameters"]))
        request = handle.api.update(claim, manifest)


async def set_status(handle: Handle, claim: ResourceClaim, status: ClaimStatus) -> ResourceClaim:
    """Parameters are spelled as Go would, so that every kind of patch by anyone leaves them as they are."""
    written = msgspec.to_builtins(status, order="sorted")
    for opaque in _opaque(written["allocation"]):
        opaque["parameters"] = msgspec.Raw(_COMPACT(opaque["parameters"]).translate(_GO_ESCAPES))
    return await handle.api.update(claim, {**claim.manifest(), "status": written}, subresource="status")


async def set_consumers(handle: Handle, claim: ResourceClaim, consumers: Sequence[Consumer]) -> ResourceClaim:
    return await _patch_status(handle, claim, {"reservedFor": msgspec.to_builtins(consumers)})


async def deallocate(handle: Handle, claim: ResourceClaim) -> ResourceClaim:
    return await _patch_status(handle, claim, {"allocation": None, "reservedFor": None, "devices": None})


async def _patch_status(handle: Handle, claim: ResourceClaim, status: Manifest) -> ResourceClaim:
    return await handle.api.patch(
        claim, {"metadata": _version(claim), "status": status}, subresource="status"
    )


def _version(claim: ResourceClaim) -> Manifest:
    return {"resourceVersion": claim.metadata.resource_version}


def _opaque(part: Manifest) -> list[Manifest]:
    """In a spec or an allocation."""
    configs = part.get("devices", {}).get("config", ())
    return [each["opaque"] for each in configs if "parameters" in each.get("opaque", ())]
