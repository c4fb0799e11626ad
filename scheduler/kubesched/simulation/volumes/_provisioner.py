"""A stand-in for all storage drivers, which provisions volumes with a plausible topology."""

from collections import Counter, defaultdict
from functools import cached_property

import msgspec

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.objects import LabelSelector, Manifest, Node, Resources, Selector
from kubesched.simulation._kinds import CSIDriver, CSINode, CSIStorageCapacity, PersistentVolume

ZONE = "topology.kubernetes.io/zone"
HOSTNAME = "kubernetes.io/hostname"
_NO_PROVISIONER = "kubernetes.io/no-provisioner"
_NODE_LOCAL = ("rancher.io/local-path", "openebs.io/local", "microk8s.io/hostpath")
_IN_TREE_SOURCES = {
    "kubernetes.io/aws-ebs": ("awsElasticBlockStore", "volumeID"),
    "kubernetes.io/azure-disk": ("azureDisk", "diskURI"),
    "kubernetes.io/cinder": ("cinder", "volumeID"),
    "kubernetes.io/gce-pd": ("gcePersistentDisk", "pdName"),
    "kubernetes.io/portworx-volume": ("portworxVolume", "volumeID"),
}


def size_of(claim: Manifest) -> int:
    return Resources.parse(claim["spec"].get("resources", {}).get("requests", {}))["storage"]


def provisions(storage_class: Manifest) -> bool:
    return storage_class.get("provisioner", "") not in ("", _NO_PROVISIONER)


class Provisioner:
    def __init__(self, cluster: MemoryCluster) -> None:
        self._cluster = cluster
        self._topologies: dict[str, list[dict[str, str]]] = {}
        self._turns: Counter[str] = Counter()

    def provision(self, claim: Manifest, storage_class: Manifest, node_name: str = "") -> Manifest | None:
        """A volume for the claim that the node, if given, can access. None if capacity is lacking."""
        metadata, spec, driver = claim["metadata"], claim["spec"], storage_class["provisioner"]
        if node := self._cluster.get(Node, node_name):
            if not self._take_capacity(storage_class, node, size_of(claim)):
                return None
            shared = not {"ReadWriteMany", "ReadOnlyMany"}.isdisjoint(spec.get("accessModes", ()))
            topology = self._topology(storage_class, node, guess=not shared)
        else:
            topology = self._next_topology(storage_class)
        name = f"pvc-{metadata['uid']}"
        volume: Manifest = {
            **{key: spec[key] for key in ("accessModes", "volumeMode") if key in spec},
            "storageClassName": storage_class["metadata"]["name"],
            "capacity": spec.get("resources", {}).get("requests", {}),
        }
        if driver in _IN_TREE_SOURCES:
            field, key = _IN_TREE_SOURCES[driver]
            volume[field] = {key: name}
        else:
            volume["csi"] = {"driver": driver, "volumeHandle": name}
        if topology:
            requirements = [
                {"key": key, "operator": "In", "values": [value]} for key, value in topology.items()
            ]
            volume["nodeAffinity"] = {"required": {"nodeSelectorTerms": [{"matchExpressions": requirements}]}}
        return {"apiVersion": "v1", "kind": PersistentVolume.kind, "metadata": {"name": name}, "spec": volume}

    def _topology(self, storage_class: Manifest, node: Manifest, *, guess: bool = False) -> dict[str, str]:
        """The node's labels for the driver's topology keys.

        If neither the CSINode nor the class names keys, `guess` assumes a zonal or node-local disk.
        """
        driver, labels = storage_class["provisioner"], node["metadata"].get("labels", {})
        csi_node = self._cluster.get(CSINode, node["metadata"]["name"])
        drivers = CSINode.from_manifest(csi_node).spec.drivers if csi_node else ()
        if installed := [each for each in drivers if each.name == driver]:
            keys = [*installed[0].topology_keys]
        else:
            keys = [key for term in _allowed(storage_class) for key in term]
            if guess and not keys:
                keys = [HOSTNAME if driver in _NODE_LOCAL else ZONE]
        return {key: labels[key] for key in keys if key in labels}

    def _next_topology(self, storage_class: Manifest) -> dict[str, str]:
        """For immediate binding: round-robin over the allowed topologies that have nodes."""
        name = storage_class["metadata"]["name"]
        if name not in self._topologies:
            terms = _allowed(storage_class) or [{}]
            topologies = {
                tuple(self._topology(storage_class, node).items())
                for node in self._cluster.all(Node)
                for term in terms
                if all(node["metadata"].get("labels", {}).get(key) in term[key] for key in term)
            }
            nodeless = {key: values[0] for key, values in terms[0].items() if values}
            self._topologies[name] = [dict(topology) for topology in sorted(topologies) if topology] or [
                nodeless
            ]
        self._turns[name] += 1
        return self._topologies[name][(self._turns[name] - 1) % len(self._topologies[name])]

    def _take_capacity(self, storage_class: Manifest, node: Manifest, size: int) -> bool:
        """Subtract the size from the driver's CSIStorageCapacity, if it publishes any. False if too large."""
        driver = self._cluster.get(CSIDriver, storage_class["provisioner"]) or {}
        if not driver.get("spec", {}).get("storageCapacity"):
            return True
        for topology, pool in self._pools[storage_class["metadata"]["name"]]:
            if topology.matches(node["metadata"].get("labels", {})):
                if "capacity" not in pool:
                    return True
                amounts = Resources.parse(
                    {key: pool[key] for key in ("capacity", "maximumVolumeSize") if key in pool}
                )
                if min(amounts.values()) >= size:
                    pool |= {key: str(min(each, amounts["capacity"] - size)) for key, each in amounts.items()}
                    self._cluster.put(pool)
                    return True
        return False

    @cached_property
    def _pools(self) -> defaultdict[str, list[tuple[Selector, Manifest]]]:
        pools = defaultdict(list)
        for pool in self._cluster.all(CSIStorageCapacity):
            topology = Selector.compile(msgspec.convert(pool.get("nodeTopology"), LabelSelector | None))
            pools[pool.get("storageClassName", "")].append((topology, pool))
        return pools


def _allowed(storage_class: Manifest) -> list[dict[str, list[str]]]:
    return [
        {each["key"]: each.get("values", []) for each in term.get("matchLabelExpressions", ())}
        for term in storage_class.get("allowedTopologies", ())
    ]
