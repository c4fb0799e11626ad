"""Finding a pod's claims, and what can be wrong with them."""

from collections.abc import Iterator

from kubesched import Pod, Store
from kubesched_plugins._dynamic_resources.objects import ResourceClaim

_MAX_CONSUMERS = 256


class UnschedulableError(Exception):
    """The pod has to wait for a change to the cluster."""


class ClaimError(Exception):
    """The attempt fails, on every node. The pod backs off and is tried again."""


def claims_of(pod: Pod, store: Store[ResourceClaim]) -> list[ResourceClaim]:
    """The pod's distinct claims. Raises UnschedulableError unless all exist and may be used."""
    claims = {}
    for name, generated in _names(pod):
        if name is None:
            raise UnschedulableError(f'pod "{pod.key}": ResourceClaim not created yet')
        claim = store.get(name, pod.namespace)
        if claim is None:
            raise UnschedulableError(f'could not find ResourceClaim "{pod.namespace}/{name}"')
        if claim.terminating:
            raise UnschedulableError(f'resourceclaim "{name}" is being deleted')
        if generated and not is_owned_by(pod, claim):
            raise UnschedulableError(
                f"ResourceClaim {claim.key} was not created for pod {pod.key} (pod is not owner)"
            )
        claims[name] = claim
    return list(claims.values())


def uses(pod: Pod, claim: ResourceClaim) -> bool:
    return (claim.namespace, claim.name) in claim_keys(pod)


def claim_keys(pod: Pod) -> list[tuple[str, str | None]]:
    return [(pod.namespace, name) for name, _ in _names(pod)]


def is_owned_by(pod: Pod, claim: ResourceClaim) -> bool:
    return claim.controller is not None and claim.controller.uid == pod.uid


def has_room_for(pod: Pod, claim: ResourceClaim) -> bool:
    return len(claim.status.reserved_for) < _MAX_CONSUMERS or claim.is_reserved_for(pod)


def may_deallocate(pod: Pod, claim: ResourceClaim) -> bool:
    return all(each.uid == pod.uid for each in claim.status.reserved_for)


def _names(pod: Pod) -> Iterator[tuple[str | None, bool]]:
    """Each claim's name (None until it is generated), and whether it comes from a template."""
    generated = {each.name: each.resource_claim_name for each in pod.status.resource_claim_statuses}
    for each in pod.spec.resource_claims:
        if each.resource_claim_name:
            yield each.resource_claim_name, False
        elif each.name not in generated or generated[each.name]:  # Listed without a name: not needed.
            yield generated.get(each.name), True
