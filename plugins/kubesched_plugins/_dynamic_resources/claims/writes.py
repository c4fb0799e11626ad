"""Changes to a claim. Each fails with a conflict if the claim is no longer the given version.

A claim's spec and allocation are immutable, and the API server compares the opaque parameters in them byte by
byte. A strategic patch would reorder those and a merge patch would drop their nulls, so some writes are PUTs.
"""

import json
from collections.abc import Callable, Sequence
from functools import partial

import msgspec

from kubesched import ApiError, Handle
from kubesched.objects import Manifest
from kubesched_plugins._dynamic_resources.objects import ClaimStatus, Consumer, ResourceClaim

FINALIZER = "resource.kubernetes.io/delete-protection"
_NOT_FOUND, _INVALID = 404, 422
_COMPACT = partial(json.dumps, separators=(",", ":"), ensure_ascii=False)
_ENCODERS: Sequence[Callable[[object], str]] = (json.dumps, _COMPACT)
_GO_ESCAPES = {ord(each): f"\\u{ord(each):04x}" for each in "<>&\u2028\u2029"}


async def add_finalizer(handle: Handle, claim: ResourceClaim) -> ResourceClaim:
    """The finalizer tells the claim's controller to deallocate the claim after use."""
    if FINALIZER in claim.metadata.finalizers:
        return claim
    metadata = {**_version(claim), "finalizers": [*claim.metadata.finalizers, FINALIZER]}
    # A patch re-encodes the parameters as Go does, and is refused as a change to the spec if the claim's
    # author encoded them otherwise. Then try a PUT with Python's JSON spacing, and one with JavaScript's.
    encoders = [*_ENCODERS] if claim.spec.devices.config else []
    request = handle.api.patch(claim, {"metadata": metadata})
    while True:
        try:
            return await request
        except ApiError as error:
            if error.status != _INVALID or not encoders:
                raise
        manifest, encode = claim.manifest(), encoders.pop(0)
        manifest["metadata"] |= metadata
        for opaque in _opaque(manifest["spec"]):
            opaque["parameters"] = msgspec.Raw(encode(opaque["parameters"]))
        request = handle.api.update(claim, manifest)


async def set_status(handle: Handle, claim: ResourceClaim, status: ClaimStatus) -> ResourceClaim:
    """Parameters are encoded as Go does, so that other clients' patches leave them unchanged."""
    written = msgspec.to_builtins(status, order="sorted")
    for opaque in _opaque(written["allocation"]):
        opaque["parameters"] = msgspec.Raw(_COMPACT(opaque["parameters"]).translate(_GO_ESCAPES))
    return await handle.api.update(claim, {**claim.manifest(), "status": written}, subresource="status")


async def set_consumers(handle: Handle, claim: ResourceClaim, consumers: Sequence[Consumer]) -> ResourceClaim:
    return await _patch_status(handle, claim, {"reservedFor": msgspec.to_builtins(consumers)})


async def deallocate(handle: Handle, claim: ResourceClaim) -> ResourceClaim:
    return await _patch_status(handle, claim, {"allocation": None, "reservedFor": None, "devices": None})


async def delete(handle: Handle, claim: ResourceClaim) -> None:
    """For a claim that the scheduler made, and that no pod has used."""
    try:
        if FINALIZER in claim.metadata.finalizers:
            claim = await handle.api.get(ResourceClaim, claim.name, claim.namespace)
            finalizers = [each for each in claim.metadata.finalizers if each != FINALIZER]
            await handle.api.patch(claim, {"metadata": {**_version(claim), "finalizers": finalizers}})
        await handle.api.delete(claim)
    except ApiError as error:
        if error.status != _NOT_FOUND:
            raise


async def _patch_status(handle: Handle, claim: ResourceClaim, status: Manifest) -> ResourceClaim:
    return await handle.api.patch(
        claim, {"metadata": _version(claim), "status": status}, subresource="status"
    )


def _version(claim: ResourceClaim) -> Manifest:
    return {"resourceVersion": claim.metadata.resource_version}


def _opaque(part: Manifest) -> list[Manifest]:
    """The opaque configurations in a spec or an allocation."""
    configs = part.get("devices", {}).get("config", ())
    return [each["opaque"] for each in configs if "parameters" in each.get("opaque", ())]
