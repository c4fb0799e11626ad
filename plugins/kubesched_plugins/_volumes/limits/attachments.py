"""How many more volumes each node can attach.

That depends on the node's pods and on five kinds of objects. A change only marks the affected nodes as
stale. They are recounted when a pod next needs them.
"""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from kubesched import Handle, Pod
from kubesched.objects import Volume
from kubesched_plugins._volumes.shared.claims import by_volume, claim_keys, claim_name, ownership_error
from kubesched_plugins._volumes.shared.kinds import (
    ClaimKey,
    CSINode,
    PersistentVolume,
    PersistentVolumeClaim,
    StorageClass,
    VolumeAttachment,
    VolumeSpec,
)
from kubesched_plugins._volumes.shared.migration import PLUGINS, PORTWORX, InTree, in_tree, volume_handle
from kubesched_plugins._volumes.shared.users import StoragePods, Users


class Attachable(NamedTuple):
    driver: str
    """For an in-tree Portworx volume, the plugin's name: only migrated nodes count it under the driver."""
    handle: str | ClaimKey
    """The claim stands in for a volume that does not exist yet."""


class PodVolumes:
    """A pod's volumes, counted by driver once and not for every node."""

    def __init__(self, volumes: Iterable[Attachable]) -> None:
        plain = frozenset(volumes)
        self.plain, self.migrated = (
            (each, Counter(volume.driver for volume in each)) for each in (plain, as_migrated(plain))
        )

    def __bool__(self) -> bool:
        return bool(self.plain[0])


@dataclass(frozen=True, slots=True)
class NodeVolumes:
    """One node's volumes."""

    mounted: frozenset[Attachable]
    """The volumes that the node's pods use."""
    room: Mapping[str, int]
    """How many more volumes each limited driver can attach. Negative if the limit is exceeded."""
    portworx_migrated: bool = False

    def admits(self, wanted: PodVolumes) -> bool:
        volumes, counts = wanted.migrated if self.portworx_migrated else wanted.plain
        there = Counter(each.driver for each in self.mounted & volumes)
        new = ((counts[driver] - there[driver], room) for driver, room in self.room.items())
        return all(not count or count <= room for count, room in new)


class Attachments:
    def __init__(self, handle: Handle) -> None:
        self._claims, self._volumes = handle.store(PersistentVolumeClaim), handle.store(PersistentVolume)
        self._classes, self._csi_nodes = handle.store(StorageClass), handle.store(CSINode)
        self._attachments = handle.store(VolumeAttachment)
        self._claim_users = Users(handle, claim_keys)
        self._pods_by_node = Users(handle, lambda pod: [pod.node_name])
        self._usage: dict[str, NodeVolumes] = {}
        self._by_room: dict[str, dict[int, dict[str, frozenset[Attachable]]]] = {}
        """The mounted volumes, indexed by driver, then by free slots, then by node name."""
        self._stale: set[str] = set()
        handle.shared(StoragePods).observe(self._pod_changed)
        handle.observe(CSINode, self._csi_node_changed)
        handle.observe(PersistentVolumeClaim, lambda old, new: self._mark(self.nodes_of_claim(old, new)))
        handle.observe(PersistentVolume, lambda old, new: self._mark(self.nodes_of_volume(old, new)))
        handle.observe(VolumeAttachment, lambda old, new: self._mark(self.nodes_of_attachment(old, new)))
        handle.observe(StorageClass, lambda old, new: self._mark(self.nodes_of_class(old, new)))

    def of_pod(self, pod: Pod) -> set[Attachable]:
        """The pod's volumes, except those whose claim is missing or belongs to another pod."""
        found = set()
        for volume in pod.spec.volumes:
            if (name := claim_name(pod, volume)) is None:
                found.add(_migrated(volume, {}))
            elif (claim := self._claims.get(name, pod.namespace)) and not ownership_error(pod, volume, claim):
                found.add(self._of_claim(claim))
        return {each for each in found if each}

    def volumes_like(self, pod: Pod) -> list[PersistentVolume]:
        """The PersistentVolumes that refer to the same disk as one of the pod's volumes."""
        disks = as_migrated(self.of_pod(pod))
        return [volume for disk in disks for volume in self._volumes.lookup(_by_attachable, disk)]

    def full_nodes(self, wanted: PodVolumes) -> list[str]:
        """The nodes that cannot take these volumes."""
        while self._stale:
            self._recount(self._stale.pop())
        volumes, counts = wanted.migrated
        alike_everywhere = volumes == wanted.plain[0]
        return [
            name
            for driver, count in counts.items()
            for room, nodes in self._by_room.get(driver, {}).items()
            if room < count
            for name, mounted in nodes.items()
            if (alike_everywhere and mounted.isdisjoint(volumes)) or not self._usage[name].admits(wanted)
        ]

    def admits(self, node_name: str, wanted: PodVolumes) -> bool:
        if node_name in self._stale:
            self._stale.remove(node_name)
            self._recount(node_name)
        return node_name not in self._usage or self._usage[node_name].admits(wanted)

    def usage(self, node_name: str, pods: Iterable[Pod]) -> NodeVolumes:
        """What the node would have attached with these pods on it."""
        csi_node = self._csi_nodes.get(node_name)
        room = csi_node.limits if csi_node else {}
        if not csi_node or not room:
            return NodeVolumes(frozenset(), room)
        mounted = frozenset[Attachable]().union(*[self.of_pod(pod) for pod in pods if pod.spec.volumes])
        if portworx_migrated := PORTWORX.plugin in csi_node.migrated_plugins:
            mounted = as_migrated(mounted)
        # A volume stays attached for a while after its last pod has gone.
        attached = map(self._of_attachment, self._attachments.lookup(_by_node, node_name))
        for each in mounted.union(filter(None, attached)):
            if each.driver in room:
                room[each.driver] -= 1
        return NodeVolumes(mounted, room, portworx_migrated)

    # The nodes whose count a change may alter.

    def nodes_of_claim(
        self, old: PersistentVolumeClaim | None, new: PersistentVolumeClaim | None
    ) -> set[str]:
        claim = new or old
        if claim is None or (old and new and _relevant_fields(old) == _relevant_fields(new)):
            return set()
        return {pod.node_name for pod in self._claim_users.of((claim.namespace, claim.name))}

    def nodes_of_volume(self, old: PersistentVolume | None, new: PersistentVolume | None) -> set[str]:
        volume = new or old
        if volume is None or (old and new and _of_volume(old) == _of_volume(new)):
            return set()
        names = {each.spec.node_name for each in self._attachments.lookup(_by_attached_volume, volume.name)}
        claims = self._claims.lookup(by_volume, volume.name)
        return names.union(*[self.nodes_of_claim(claim, None) for claim in claims])

    def nodes_of_class(self, old: StorageClass | None, new: StorageClass | None) -> set[str]:
        storage_class = new or old
        if storage_class is None or (old and new and old.provisioner == new.provisioner):
            return set()
        claims = self._claims.lookup(_by_class, storage_class.name)
        lacking = (claim for claim in claims if self._volumes.get(claim.spec.volume_name) is None)
        return {name for claim in lacking for name in self.nodes_of_claim(claim, None)}

    def nodes_of_attachment(self, old: VolumeAttachment | None, new: VolumeAttachment | None) -> set[str]:
        same = old and new and old.spec == new.spec
        return {each.spec.node_name for each in (old, new) if each and not same}

    def _of_claim(self, claim: PersistentVolumeClaim) -> Attachable | None:
        if volume := self._volumes.get(claim.spec.volume_name):
            return _of_volume(volume)
        if (storage_class := self._classes.get(claim.class_name)) is None:
            return None
        plugin = PLUGINS.get(storage_class.provisioner)
        driver = _driver(plugin) if plugin else storage_class.provisioner
        return Attachable(driver, (claim.namespace, claim.name))

    def _of_attachment(self, attachment: VolumeAttachment) -> Attachable | None:
        volume = self._volumes.get(attachment.spec.source.persistent_volume_name)
        csi = volume.spec.csi if volume else None
        return Attachable(attachment.spec.attacher, csi.volume_handle) if csi else None

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if not (old and new and old.node_name == new.node_name):  # A pod's volumes cannot change.
            self._mark(pod.node_name for pod in (old, new) if pod)

    def _csi_node_changed(self, old: CSINode | None, new: CSINode | None) -> None:
        if new:
            self._stale.add(new.name)
        elif old:
            self._stale.discard(old.name)
            self._recount(old.name)

    def _mark(self, node_names: Iterable[str]) -> None:
        self._stale.update(name for name in node_names if name in self._usage)

    def _recount(self, name: str) -> None:
        if old := self._usage.pop(name, None):
            for driver, room in old.room.items():
                rooms = self._by_room[driver]
                del rooms[room][name]
                if not rooms[room]:
                    del rooms[room]
                if not rooms:
                    del self._by_room[driver]
        new = self.usage(name, self._pods_by_node.of(name))
        if new.room:
            self._usage[name] = new
        for driver, room in new.room.items():
            self._by_room.setdefault(driver, {}).setdefault(room, {})[name] = new.mounted


def as_migrated(volumes: Iterable[Attachable]) -> frozenset[Attachable]:
    """The volumes as counted on a node that has migrated the Portworx plugin."""
    return frozenset(
        each._replace(driver=PORTWORX.driver) if each.driver == PORTWORX.plugin else each for each in volumes
    )


def _driver(plugin: InTree) -> str:
    return plugin.plugin if plugin is PORTWORX else plugin.driver


def _of_volume(volume: PersistentVolume) -> Attachable | None:
    csi = volume.spec.csi
    return Attachable(csi.driver, csi.volume_handle) if csi else _migrated(volume.spec, volume.labels)


def _migrated(source: Volume | VolumeSpec, labels: Mapping[str, str]) -> Attachable | None:
    plugin = in_tree(source)
    return Attachable(_driver(plugin), volume_handle(plugin, source, labels)) if plugin else None


def _relevant_fields(claim: PersistentVolumeClaim) -> tuple[object, ...]:
    return claim.spec.volume_name, claim.class_name, claim.controller


def _by_node(attachment: VolumeAttachment) -> list[str]:
    return [attachment.spec.node_name]


def _by_attached_volume(attachment: VolumeAttachment) -> list[str]:
    return [attachment.spec.source.persistent_volume_name]


def _by_class(claim: PersistentVolumeClaim) -> list[str]:
    return [claim.class_name]


def _by_attachable(volume: PersistentVolume) -> frozenset[Attachable]:
    return as_migrated(filter(None, [_of_volume(volume)]))
