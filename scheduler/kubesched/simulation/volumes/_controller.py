"""A stand-in for the PersistentVolume controller, which completes the bindings that PreBind waits for."""

import asyncio
from collections.abc import Callable, Coroutine
from functools import cached_property
from typing import Any

import msgspec

from kubesched.cluster.memory._cluster import MemoryCluster, merge
from kubesched.objects import LabelSelector, Manifest, Object, Resources, Selector
from kubesched.simulation._kinds import PersistentVolume, PersistentVolumeClaim, StorageClass
from kubesched.simulation.admission._storage import BETA_CLASS
from kubesched.simulation.volumes._provisioner import Provisioner, provisions, size_of

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"


class VolumeController:
    """`run` completes the bindings that the scheduler starts. Other claims are bound only by `offer`."""

    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._provisioner = Provisioner(cluster)

    def run(self) -> Coroutine[Any, Any, None]:
        """Sees every change from this call on, even if the returned coroutine starts later."""
        since = str(self._cluster.version)

        async def follow() -> None:
            await asyncio.gather(
                *(self._follow(kind, since) for kind in (PersistentVolume, PersistentVolumeClaim))
            )

        return follow()

    def offer(self, claim: Manifest) -> str:
        """Bind a new claim unless it waits for its first consumer. Returns the obstacle, or ""."""
        spec, class_name = claim["spec"], _class_of(claim)
        if _BIND_COMPLETED in claim["metadata"].get("annotations", {}):
            return ""
        if name := spec.get("volumeName"):
            volume = self._cluster.get(PersistentVolume, name)
            if not volume or ("claimRef" in volume["spec"] and not _is_for(volume, claim)):
                return f"the PersistentVolume {name} is {'taken' if volume else 'not in the input'}"
            self._bind(volume, claim)
            return ""
        storage_class = self._cluster.get(StorageClass, class_name) or {}
        waits = storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"
        volume = self._match(claim, reserved_only=waits)
        if not volume and not waits and provisions(storage_class):
            volume = self._provisioner.provision(claim, storage_class)
        if volume:
            self._bind(volume, claim)
        elif not class_name and "storageClassName" not in spec:
            return "no StorageClass in the input is the default"
        elif class_name and not storage_class:
            return f"the StorageClass {class_name} is not in the input"
        return ""

    async def _follow(self, kind: type[Object], since: str) -> None:
        react = self._volume_changed if kind is PersistentVolume else self._claim_changed
        async for events in self._cluster.watch(kind, since):
            for event in events:
                metadata = msgspec.json.decode(event.data)["metadata"]
                if current := self._cluster.get(kind, metadata["name"], metadata.get("namespace", "")):
                    react(current)

    def _volume_changed(self, volume: Manifest) -> None:
        reference = volume["spec"].get("claimRef", {})
        claim = self._cluster.get(
            PersistentVolumeClaim, reference.get("name", ""), reference.get("namespace", "")
        )
        if claim and claim["metadata"]["uid"] == reference.get("uid") and not claim["spec"].get("volumeName"):
            self._bind(volume, claim)

    def _claim_changed(self, claim: Manifest) -> None:
        node_name = claim["metadata"].get("annotations", {}).get(_SELECTED_NODE)
        if not node_name or claim["spec"].get("volumeName"):
            return
        if storage_class := self._cluster.get(StorageClass, _class_of(claim)):
            if volume := self._provisioner.provision(claim, storage_class, node_name):
                self._bind(volume, claim)
            else:  # Removing the annotation makes the scheduler choose another node.
                self._cluster.put(merge(claim, {"metadata": {"annotations": {_SELECTED_NODE: None}}}))

    def _bind(self, volume: Manifest, claim: Manifest) -> None:
        bound = {"status": {"phase": "Bound"}}
        reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
        completed = {
            "metadata": {"annotations": {_BIND_COMPLETED: "yes"}},
            "spec": {"volumeName": volume["metadata"]["name"]},
        }
        self._cluster.put(merge(volume, {"spec": {"claimRef": reference}} | bound))
        self._cluster.put(merge(claim, completed | bound))

    def _match(self, claim: Manifest, *, reserved_only: bool) -> Manifest | None:
        """A volume that is pre-bound to the claim, or else the smallest suitable one."""
        reserved = [each for each in self._available if _is_for(each, claim)]
        for volume in reserved or (() if reserved_only else self._available):
            if _suits(volume, claim):
                self._available.remove(volume)
                current = self._cluster.get(PersistentVolume, volume["metadata"]["name"])
                if current and current["status"]["phase"] == "Available":
                    return current
                return self._match(claim, reserved_only=reserved_only)
        return None

    @cached_property
    def _available(self) -> list[Manifest]:
        volumes = self._cluster.all(PersistentVolume)
        return sorted(
            (each for each in volumes if each.get("status", {}).get("phase") == "Available"), key=_capacity
        )


def waits_for_scheduler(claim: Manifest, storage_class: Callable[[str], Manifest | None]) -> bool:
    """Whether the claim gets no volume until a scheduler has chosen a node for one of its pods."""
    if claim["spec"].get("volumeName") or _SELECTED_NODE in claim["metadata"].get("annotations", ()):
        return False
    return (storage_class(_class_of(claim)) or {}).get("volumeBindingMode") == "WaitForFirstConsumer"


def _class_of(manifest: Manifest) -> str:
    annotations = manifest["metadata"].get("annotations", {})
    return str(annotations.get(BETA_CLASS, manifest.get("spec", {}).get("storageClassName", "")))


def _capacity(volume: Manifest) -> int:
    return Resources.parse(volume["spec"].get("capacity", {}))["storage"]


def _is_for(volume: Manifest, claim: Manifest) -> bool:
    reference = volume["spec"].get("claimRef", {})
    return all(reference.get(key) == claim["metadata"][key] for key in ("namespace", "name"))


def _suits(volume: Manifest, claim: Manifest) -> bool:
    has, wants = volume["spec"], claim["spec"]
    missing_modes = {*wants.get("accessModes", ())} - {*has.get("accessModes", ())}
    if missing_modes or _capacity(volume) < size_of(claim):
        return False
    if has.get("volumeMode", "Filesystem") != wants.get("volumeMode", "Filesystem"):
        return False
    if "claimRef" in has:
        return _is_for(volume, claim)
    selector = Selector.compile(msgspec.convert(wants.get("selector", {}), LabelSelector))
    return _class_of(volume) == _class_of(claim) and selector.matches(volume["metadata"].get("labels", {}))
