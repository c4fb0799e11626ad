"""A stand-in for the volume controller and the provisioners, without which PreBind would wait in vain."""

import asyncio

import msgspec

from kubesched.cluster._memory import MemoryCluster, merge
from kubesched.objects import Manifest, Node, Object

_SELECTED_NODE = "volume.kubernetes.io/selected-node"
_BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
_BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
_IN_TREE_SOURCES = {
    "kubernetes.io/aws-ebs": ("awsElasticBlockStore", "volumeID"),
    "kubernetes.io/azure-disk": ("azureDisk", "diskURI"),
    "kubernetes.io/cinder": ("cinder", "volumeID"),
    "kubernetes.io/gce-pd": ("gcePersistentDisk", "pdName"),
    "kubernetes.io/portworx-volume": ("portworxVolume", "volumeID"),
}


class _Volume(Object, frozen=True):
    api_version, kind = "v1", "PersistentVolume"


class _Claim(Object, frozen=True):
    api_version, kind = "v1", "PersistentVolumeClaim"


class _StorageClass(Object, frozen=True):
    api_version, kind = "storage.k8s.io/v1", "StorageClass"


class _CSINode(Object, frozen=True):
    api_version, kind = "storage.k8s.io/v1", "CSINode"


class VolumeController:
    """It finishes what the scheduler begins from now on, at once and without fail. The rest it leaves."""

    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster, self._since = cluster, str(cluster.version)

    async def run(self) -> None:
        await asyncio.gather(self._follow(_Volume), self._follow(_Claim))

    async def _follow(self, kind: type[Object]) -> None:
        react = self._bind if kind is _Volume else self._provision
        async for events in self._cluster.watch(kind, self._since):
            for event in events:
                if event.type != "DELETED":
                    react(msgspec.json.decode(event.data))

    def _bind(self, volume: Manifest) -> None:
        reference = volume["spec"].get("claimRef", {})
        claim = self._cluster.get(_Claim, reference.get("name", ""), reference.get("namespace", ""))
        if claim and claim["metadata"]["uid"] == reference.get("uid") and not claim["spec"].get("volumeName"):
            bound = {"status": {"phase": "Bound"}}
            completed = {
                "metadata": {"annotations": {_BIND_COMPLETED: "yes"}},
                "spec": {"volumeName": volume["metadata"]["name"]},
            }
            self._cluster.put(merge(volume, bound))
            self._cluster.put(merge(claim, completed | bound))

    def _provision(self, claim: Manifest) -> None:
        metadata, spec = claim["metadata"], claim["spec"]
        annotations, name = metadata.get("annotations", {}), f"pvc-{metadata['uid']}"
        class_name = annotations.get(_BETA_CLASS, spec.get("storageClassName", ""))
        storage_class = self._cluster.get(_StorageClass, class_name)
        if not storage_class or _SELECTED_NODE not in annotations or spec.get("volumeName"):
            return
        provisioner = storage_class["provisioner"]
        source: Manifest = {"csi": {"driver": provisioner, "volumeHandle": name}}
        if provisioner in _IN_TREE_SOURCES:
            field, key = _IN_TREE_SOURCES[provisioner]
            source = {field: {key: name}}
        volume = {
            "storageClassName": class_name,
            "capacity": spec.get("resources", {}).get("requests", {}),
            "claimRef": {key: metadata[key] for key in ("namespace", "name", "uid")},
            **self._affinity(annotations[_SELECTED_NODE], provisioner),
            **source,
        }
        self._cluster.put(
            {"apiVersion": "v1", "kind": _Volume.kind, "metadata": {"name": name}, "spec": volume}
        )

    def _affinity(self, node_name: str, driver: str) -> Manifest:
        """The volume is where the node is, in the terms of the driver's `topologyKeys`."""
        node, csi_node = (self._cluster.get(kind, node_name) or {} for kind in (Node, _CSINode))
        labels = node.get("metadata", {}).get("labels", {})
        requirements = [
            {"key": key, "operator": "In", "values": [labels[key]]}
            for each in csi_node.get("spec", {}).get("drivers", ())
            if each["name"] == driver
            for key in each.get("topologyKeys", ())
            if key in labels
        ]
        terms = [{"matchExpressions": requirements}]
        return {"nodeAffinity": {"required": {"nodeSelectorTerms": terms}}} if requirements else {}
