"""Waiting pods are indexed by their claims, since most changes to storage concern one claim."""

from collections.abc import Callable, Hashable, Iterable, Set
from typing import Any

from kubesched import Pod, Store, Topics
from kubesched_plugins._shared.topics import MAX_TOPICS
from kubesched_plugins._volumes.shared.claims import by_volume, claim_keys
from kubesched_plugins._volumes.shared.kinds import ClaimKey, PersistentVolume, PersistentVolumeClaim
from kubesched_plugins._volumes.shared.users import is_disk

INLINE = "inline disks"
_MANY = "many claims"


def storage_topics(pod: Pod) -> list[Hashable]:
    return [*claim_keys(pod), *([INLINE] if any(map(is_disk, pod.spec.volumes)) else ())]


def by_claim(touched: Callable[[Set[Any], Any, Any], Iterable[Hashable]]) -> Topics:
    """`touched` gives the claims that a change affects."""
    return Topics(storage_topics, touched)


def by_claims(touched: Callable[[Any, Any], list[Hashable]]) -> Topics:
    """For a change that can affect many claims. If the pod has many too, its hint runs only once."""

    def of_pod(pod: Pod) -> list[Hashable]:
        own = storage_topics(pod)
        return own if len(own) <= MAX_TOPICS else [_MANY, *((_MANY, each) for each in own)]

    def of_change(topics: object, old: object, new: object) -> list[Hashable]:
        own = touched(old, new)
        return [*own, _MANY] if len(own) > MAX_TOPICS else [*own, *((_MANY, each) for each in own)]

    return Topics(of_pod, of_change)


def changed_claim(
    topics: object, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
) -> list[ClaimKey]:
    return [(each.namespace, each.name) for each in (old, new) if each]


def claims_naming(claims: Store[PersistentVolumeClaim], *volumes: PersistentVolume | None) -> list[ClaimKey]:
    found = (claim for volume in volumes if volume for claim in claims.lookup(by_volume, volume.name))
    return [(claim.namespace, claim.name) for claim in found]
