"""The claim that the scheduler makes for a pod's extended resources."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from kubesched import Pod, Store
from kubesched.objects import Container, Manifest
from kubesched_plugins._dynamic_resources.claims.writes import FINALIZER
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import DeviceClass, ResourceClaim

_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"
UNNAMED = "<extended-resources>"
"""Its name until it is created, which no real claim can have."""


class ExtendedClaim(NamedTuple):
    claim: ResourceClaim
    mappings: list[Manifest]
    """For the pod's status: which requests each container gets its devices from."""


class _Request(NamedTuple):
    name: str
    devices: int


def extended_claim(pod: Pod, classes: Mapping[str, DeviceClass], features: Features) -> ExtendedClaim:
    """`classes` has the resources that devices serve on the node at hand."""
    requests, mappings = {}, []
    for resource, device_class in classes.items():
        for container, request in _requests(pod, resource, reuse=features.version >= (1, 35)):
            exactly = {"deviceClassName": device_class.name, "allocationMode": "ExactCount"}
            requests[request.name] = {"name": request.name, "exactly": {**exactly, "count": request.devices}}
            mappings.append(
                {"containerName": container.name, "resourceName": resource, "requestName": request.name}
            )
    owner = {"apiVersion": "v1", "kind": "Pod", "name": pod.name, "uid": pod.uid, "controller": True}
    metadata = {
        "name": UNNAMED,
        "generateName": f"{pod.name}-extended-resources-",
        "namespace": pod.namespace,
        "annotations": {_ANNOTATION: "true"},
        "ownerReferences": [owner],
        "finalizers": [FINALIZER],
    }
    spec = {"devices": {"requests": [requests[name] for name in sorted(requests)]}}
    return ExtendedClaim(ResourceClaim.from_manifest({"metadata": metadata, "spec": spec}), mappings)


def created_for(pod: Pod, store: Store[ResourceClaim]) -> list[ResourceClaim]:
    return list(store.lookup(owner_uid, pod.uid))


def is_complete(pod: Pod, claim: ResourceClaim) -> bool:
    """Whether an earlier attempt, perhaps another scheduler's, has done everything but bind the pod."""
    status = pod.manifest().get("status", {}).get("extendedResourceClaimStatus") or {}
    named = status.get("resourceClaimName") == claim.name
    return named and claim.is_reserved_for(pod) and not claim.terminating


def owner_uid(claim: ResourceClaim) -> list[str]:
    """The UID of the pod, if this is such a claim."""
    owner = claim.controller if claim.annotations.get(_ANNOTATION) == "true" else None
    return [owner.uid] if owner else []


def _requests(pod: Pod, resource: str, *, reuse: bool) -> Iterator[tuple[Container, _Request]]:
    """Each container with each request that it uses.

    With `reuse`, a plain init container borrows the devices of the containers that start after it has ended.
    What the init containers need beyond those is one request, since they run one at a time.
    """
    inits = pod.spec.init_containers
    lasting: dict[int, tuple[Container, _Request]] = {}
    passing: dict[int, tuple[Container, _Request]] = {}
    for index, container in enumerate(inits + pod.spec.containers):
        if (devices := container.resources.requests[resource]) > 0:
            place = sorted(container.resources.requests).index(resource)
            ends = reuse and index < len(inits) and not container.is_sidecar
            request = _Request(f"container-{index}-request-{place}", devices)
            (passing if ends else lasting)[index] = container, request
    yield from lasting.values()
    borrowed: dict[int, list[_Request]] = {}
    extra: dict[int, _Request] = {}
    for index, (_, (name, missing)) in passing.items():
        borrowed[index] = []
        for later, (_, request) in lasting.items():
            if later > index and missing > 0:
                borrowed[index].append(request)
                missing -= request.devices
        if missing > 0:
            extra[index] = _Request(name, missing)
    for index, (container, _) in passing.items():
        yield from ((container, request) for request in borrowed[index])
        if index in extra:
            yield container, max(extra.values(), key=lambda each: each.devices)
