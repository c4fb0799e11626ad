"""What the volume plugins tell `explain`: which claim, and which volume."""

from collections.abc import Iterator

import numpy as np

from kubesched import Handle, NodeInfo, Nodes, Objection, Pod, Status, Store
from kubesched_plugins._objections.wording import alternatives, counted, size, some
from kubesched_plugins._volumes.binding.matching import NO_VOLUME, Matcher
from kubesched_plugins._volumes.limits.attachments import Attachments, PodVolumes, as_migrated
from kubesched_plugins._volumes.shared.claims import claim_name, existing_claims, usable_claims
from kubesched_plugins._volumes.shared.kinds import (
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
)


def unusable_claims(pod: Pod, claims: Store[PersistentVolumeClaim]) -> Iterator[Objection]:
    seen = set[object]()
    for volume in pod.spec.volumes:
        name = claim_name(pod, volume)
        if name is None or (name, volume.ephemeral) in seen:
            continue
        seen.add((name, volume.ephemeral))
        problem = usable_claims(pod.with_spec(volumes=(volume,)), claims)
        if isinstance(problem, Status):
            missing = volume.ephemeral is None and claims.get(name, pod.namespace) is None
            yield Objection(
                f"claim {name} does not exist in namespace {pod.namespace}" if missing else problem.message,
                code="claim-unusable",
            )


def claim_problems(pod: Pod, handle: Handle) -> Iterator[Objection]:
    """Problems that affect every node. Plugins share this wording so that `explain` merges them."""
    claims = handle.store(PersistentVolumeClaim)
    yield from unusable_claims(pod, claims)
    for claim in existing_claims(pod, claims):
        if claim.status.phase != "Lost" and (problem := _claim_problem(claim, handle)):
            yield Objection(f"claim {claim.name} {problem}", code="claim-unbound")


def _claim_problem(claim: PersistentVolumeClaim, handle: Handle) -> str | None:
    if name := claim.spec.volume_name:
        if handle.store(PersistentVolume).get(name) is None:
            return f"names volume {name}, which does not exist"
        return None if claim.bound else f"names volume {name}, but is not bound to it yet"
    if not claim.class_name:
        return "has no StorageClass, and no volume has been bound to it"
    storage_class = handle.store(StorageClass).get(claim.class_name)
    if storage_class is None:
        return f"is not bound, and its StorageClass {claim.class_name} does not exist"
    if storage_class.waits_for_consumer:
        return None
    who = storage_class.provisioner if storage_class.provisions else "the volume controller"
    return f"is not bound, and StorageClass {claim.class_name} is Immediate: it waits for {who}"


def binding_objections(pod: Pod, nodes: Nodes, handle: Handle, matcher: Matcher) -> Iterator[Objection]:
    yield from claim_problems(pod, handle)
    claims = {each.name: each for each in existing_claims(pod, handle.store(PersistentVolumeClaim))}
    usable = [each for each in claims.values() if not _claim_problem(each, handle)]
    known = np.full(len(nodes), len(usable) < len(claims))
    for claim in usable:
        for everywhere, status, _ in matcher.evaluate([claim], nodes.cluster).rejections:
            known |= (mask := nodes.take(everywhere))
            lack = _why_unavailable(claim, handle, of_space=status != NO_VOLUME)
            code = "volume-elsewhere" if claim.spec.volume_name else "no-volume"
            yield Objection(f"claim {claim.name} {lack}", mask=mask, code=code)
    if len(usable) > 1 and not isinstance(usable_claims(pod, handle.store(PersistentVolumeClaim)), Status):
        yield Objection(
            f"there are too few free volumes for all of the claims {some(claims)}",
            mask=~known,
            code="no-volume",
        )


def _why_unavailable(claim: PersistentVolumeClaim, handle: Handle, *, of_space: bool) -> str:
    if volume := handle.store(PersistentVolume).get(claim.spec.volume_name):
        reach = volume.spec.node_affinity.required
        where = alternatives(reach.terms) if reach else "another zone"
        return f"is bound to volume {volume.name}, which needs {where}"
    storage_class = handle.store(StorageClass).get(claim.class_name)
    assert storage_class
    needs = f"needs {size(claim.size)} of class {storage_class.name}"
    if of_space:
        return f"{needs}; {storage_class.provisioner} reports too little capacity there"
    if claim.selected_node is not None:
        return f"is being provisioned for node {claim.selected_node}"
    if storage_class.provisions and storage_class.topology:
        return f"{needs}, which is provisioned only for {alternatives(storage_class.topology.terms)}"
    return f"{needs}; no free volume there suits it, and the class provisions none"


def limit_objections(pod: Pod, nodes: Nodes, handle: Handle, attachments: Attachments) -> Iterator[Objection]:
    wanted = attachments.of_pod(pod)

    def admits(node: NodeInfo, own: PodVolumes) -> bool:
        return (
            attachments.usage(node.name, node.pods).admits(own)
            if node.added
            else attachments.admits(node.name, own)
        )

    for driver in sorted({each.driver for each in as_migrated(wanted)}):
        own = {each for each in wanted if any(it.driver == driver for it in as_migrated({each}))}
        needs = PodVolumes(own)
        full = np.array([not admits(node, needs) for node in nodes])
        node = nodes[int(full.argmax())]
        if full.any() and (csi_node := handle.store(CSINode).get(node.name)):
            limit = csi_node.limits[driver]
            attached = limit - attachments.usage(node.name, node.pods).room[driver]
            subject = "it" if len(nodes) == 1 else f"{node.name}, for one,"
            found = f"{subject} has {attached} of {limit} attached"
            yield Objection(
                f"needs {counted(len(own), 'volume')} of {driver}; {found}", mask=full, code="volume-limit"
            )
