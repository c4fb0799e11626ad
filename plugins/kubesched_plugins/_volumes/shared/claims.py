"""The claims that a pod's volumes stand for."""

from collections.abc import Iterator

from kubesched import Pod, Status, Store
from kubesched.objects import Volume
from kubesched_plugins._volumes.shared.kinds import ClaimKey, PersistentVolumeClaim

SKIP = Status.skip()


def claim_name(pod: Pod, volume: Volume) -> str | None:
    """The claim that the volume names, or that is generated for it if it is ephemeral."""
    if volume.persistent_volume_claim is not None:
        return volume.persistent_volume_claim.claim_name
    return None if volume.ephemeral is None else f"{pod.name}-{volume.name}"


def claim_keys(pod: Pod) -> list[ClaimKey]:
    return [(pod.namespace, name) for volume in pod.spec.volumes if (name := claim_name(pod, volume))]


def by_volume(claim: PersistentVolumeClaim) -> list[str]:
    return [claim.spec.volume_name] if claim.spec.volume_name else []


def named_claims(pod: Pod) -> list[str]:
    """The names of the pod's distinct claims, except those of ephemeral volumes."""
    names = [source.claim_name for each in pod.spec.volumes if (source := each.persistent_volume_claim)]
    return list(dict.fromkeys(names))


def uses(pod: Pod, claim: PersistentVolumeClaim) -> bool:
    return claim.namespace == pod.namespace and any(
        claim_name(pod, volume) == claim.name for volume in pod.spec.volumes
    )


def existing_claims(pod: Pod, store: Store[PersistentVolumeClaim]) -> list[PersistentVolumeClaim]:
    names = filter(None, (claim_name(pod, volume) for volume in pod.spec.volumes))
    return [claim for name in dict.fromkeys(names) if (claim := store.get(name, pod.namespace))]


def lookup_claims(pod: Pod, store: Store[PersistentVolumeClaim]) -> Iterator[PersistentVolumeClaim]:
    """Those of `named_claims` that exist."""
    return filter(None, (store.get(name, pod.namespace) for name in named_claims(pod)))


def retargeted(old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
    """Whether the claim is new, or has got a volume or a class."""
    return old is None or (old.spec.volume_name, old.class_name) != (new.spec.volume_name, new.class_name)


def not_found(resource: str, name: str) -> Status:
    return Status.unresolvable(f'{resource} "{name}" not found')


def ownership_error(pod: Pod, volume: Volume, claim: PersistentVolumeClaim) -> str | None:
    """An error message if the claim has the name of the pod's ephemeral volume but another owner."""
    if volume.ephemeral is None or (claim.controller and claim.controller.uid == pod.uid):
        return None
    return f"PVC {claim.key} was not created for pod {pod.key} (pod is not owner)"


def usable_claims(pod: Pod, store: Store[PersistentVolumeClaim]) -> list[PersistentVolumeClaim] | Status:
    """The pod's distinct claims, or why one of them cannot be used."""
    claims = {}
    for volume in pod.spec.volumes:
        if (name := claim_name(pod, volume)) is None:
            continue
        claim = store.get(name, pod.namespace)
        if claim is None and volume.ephemeral is None:
            return not_found("persistentvolumeclaim", name)
        subject = f'persistentvolumeclaim "{name}"'
        if claim is None:
            return Status.unresolvable(f"waiting for ephemeral volume controller to create the {subject}")
        if claim.status.phase == "Lost":
            return Status.unresolvable(
                f'{subject} bound to non-existent persistentvolume "{claim.spec.volume_name}"'
            )
        if claim.terminating:
            return Status.unresolvable(f"{subject} is being deleted")
        if error := ownership_error(pod, volume, claim):
            return Status.unresolvable(error)
        claims[name] = claim
    return list(claims.values())
