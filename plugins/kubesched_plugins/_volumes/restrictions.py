"""VolumeRestrictions: claims that only one pod may use, and inline disks that a node cannot mount twice."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from kubesched import (
    Change,
    CycleState,
    Handle,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    WakeOn,
)
from kubesched.objects import Volume
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._objections.wording import only, removal, some
from kubesched_plugins._volumes.objections import unusable_claims
from kubesched_plugins._volumes.shared.claims import SKIP, lookup_claims, named_claims, not_found
from kubesched_plugins._volumes.shared.kinds import ClaimKey, PersistentVolumeClaim
from kubesched_plugins._volumes.shared.topics import by_claim, by_claims, changed_claim, storage_topics
from kubesched_plugins._volumes.shared.users import Users, is_disk, uses_storage

_DISK_IN_USE = Status.unschedulable("node(s) had no available disk")
_CLAIM_IN_USE = Status.unschedulable(
    "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
    "already in-use by another pod"
)

_Disk: TypeAlias = tuple[str, ...]


@dataclass(frozen=True, slots=True, eq=False)
class _Wanted:
    """What a pod cannot share."""

    disks: dict[_Disk, bool]
    """For each disk, whether the pod mounts it read-only. Read-only mounts can be shared."""
    claims: set[ClaimKey]
    claims_in_use: int

    def clashes(self, other: Pod) -> bool:
        return any(
            disk in self.disks and not (read_only and self.disks[disk])
            for disk, read_only in _disks(other).items()
        )

    def claims_held(self, other: Pod) -> int:
        return len(self.claims.intersection(_claim_keys(other))) if other.spec.volumes else 0


class VolumeRestrictions(Plugin):
    watches = (PersistentVolumeClaim,)

    def setup(self) -> None:
        self._claims = self.handle.store(PersistentVolumeClaim)
        self._disk_users, self._claim_users = self.handle.shared(_indexes)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        wanted = self._wanted(pod) if uses_storage(pod) else SKIP
        if isinstance(wanted, Status):
            return wanted
        state.write(wanted)
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        wanted = state.get(_Wanted) or self._wanted(pod)  # Older configurations enable Filter alone.
        if isinstance(wanted, Status):
            if wanted.is_rejection:
                yield Rejection(np.ones(len(nodes), bool), wanted)
            return
        if wanted.disks:
            users = {user.uid: user for disk in wanted.disks for user in self._disk_users.of(disk)}
            clashing = nodes.named({user.node_name for user in users.values() if wanted.clashes(user)})
            for position in np.flatnonzero(nodes.delta(wanted.clashes)).tolist():
                clashing[position] = any(map(wanted.clashes, nodes[position].pods))
            yield Rejection(clashing, _DISK_IN_USE)
        # The claim is taken on every node. Preemption can free it only on the node of its user.
        yield Rejection(wanted.claims_in_use + nodes.delta(wanted.claims_held) > 0, _CLAIM_IN_USE)

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        return await first_few(self._objections(pod, nodes), "claims")

    def _objections(self, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        wanted = self._wanted(pod)
        if isinstance(wanted, Status):
            yield from unusable_claims(pod, self._claims)
            return
        for key in sorted(wanted.claims):
            for user in self._claim_users.of(key):
                if self.handle.node(user.node_name):
                    text = f"claim {key[1]} is ReadWriteOncePod, and {user.key} uses it"
                    yield Objection(text, [*removal(user)], code="volume-in-use")
        clashing = np.array([any(map(wanted.clashes, node.pods)) for node in nodes])
        users = (each.key for node in only(nodes, clashing) for each in node.pods if wanted.clashes(each))
        disks = some(dict.fromkeys(disk[-1] for disk in wanted.disks))
        yield Objection(
            f"disk {disks} is mounted by {some(users, 1, of=clashing.sum())}",
            mask=clashing,
            code="volume-in-use",
        )

    def wake_on(self) -> Iterable[WakeOn]:
        return [
            WakeOn(Pod, Change.DELETE, self._user_left, by_claims(lambda old, new: storage_topics(old))),
            WakeOn(Node, Change.ADD, lambda pod, old, new: bool(_disks(pod))),
            WakeOn(Node, Change.DELETE, self._node_left),
            WakeOn(
                PersistentVolumeClaim, Change.ADD | Change.UPDATE, _claim_appeared, by_claim(changed_claim)
            ),
        ]

    def _wanted(self, pod: Pod) -> _Wanted | Status:
        claims = set()
        for name in named_claims(pod):
            claim = self._claims.get(name, pod.namespace)
            if claim is None:
                return not_found("persistentvolumeclaim", name)
            if "ReadWriteOncePod" in claim.spec.access_modes:
                claims.add((pod.namespace, name))
        in_use = sum(
            any(self.handle.node(user.node_name) for user in self._claim_users.of(key)) for key in claims
        )
        disks = _disks(pod)
        return _Wanted(disks, claims, in_use) if disks or in_use else SKIP

    def _exclusive_claims(self, pod: Pod) -> set[ClaimKey]:
        claims = lookup_claims(pod, self._claims)
        return {
            (each.namespace, each.name) for each in claims if "ReadWriteOncePod" in each.spec.access_modes
        }

    def _user_left(self, pod: Pod, old: Pod, new: None) -> bool:
        if not uses_storage(old):
            return False
        wanted = _Wanted(_disks(pod), self._exclusive_claims(pod), 0)
        return wanted.clashes(old) or wanted.claims_held(old) > 0

    def _node_left(self, pod: Pod, old: Node, new: None) -> bool:
        users = (user for key in self._exclusive_claims(pod) for user in self._claim_users.of(key))
        return any(user.node_name == old.name for user in users)


def _indexes(handle: Handle) -> tuple[Users[_Disk], Users[ClaimKey]]:
    return Users(handle, _disks), Users(handle, _claim_keys)


def _claim_appeared(pod: Pod, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim) -> bool:
    changed = old is None or old.spec.access_modes != new.spec.access_modes
    return changed and (new.namespace, new.name) in _claim_keys(pod)


def _claim_keys(pod: Pod) -> list[ClaimKey]:
    return [(pod.namespace, name) for name in named_claims(pod)]


def _disks(pod: Pod) -> dict[_Disk, bool]:
    """The pod's inline disks, and whether it only reads each."""
    disks: dict[_Disk, bool] = {}
    for volume in filter(is_disk, pod.spec.volumes):
        for parts, read_only in _mounts(volume):
            disk = tuple(map(str, parts))
            disks[disk] = bool(read_only) and disks.get(disk, True)
    return disks


def _mounts(volume: Volume) -> Iterator[tuple[tuple[object, ...], object]]:
    if source := volume.gce_persistent_disk:
        yield ("gce", source.get("pdName", "")), source.get("readOnly")
    if source := volume.aws_elastic_block_store:
        yield ("ebs", source.get("volumeID", "")), False  # Not even readers can share one.
    if source := volume.iscsi:
        yield ("iscsi", source.get("iqn", "")), source.get("readOnly")
    if source := volume.rbd:
        # Two images are the same if they have any monitor in common.
        monitors, image = source.get("monitors"), (source.get("pool") or "rbd", source.get("image", ""))
        for monitor in monitors if isinstance(monitors, list) else ():
            yield ("rbd", monitor, *image), source.get("readOnly")
