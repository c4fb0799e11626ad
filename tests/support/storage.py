"""Short ways to write storage manifests."""

from tests.support.builders import HOST, manifest, pod

DRIVER = "disk.example.com"
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
MIGRATED = "storage.alpha.kubernetes.io/migrated-plugins"
STORAGE = "storage.k8s.io/v1"
IN_TREE = ("awsElasticBlockStore", "azureDisk", "cinder", "gcePersistentDisk", "portworxVolume")


def storage_class(name, provisioner=DRIVER, *, mode="WaitForFirstConsumer", **fields):
    return manifest(STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def local_class(name="local"):
    return storage_class(name, "kubernetes.io/no-provisioner")


def topologies(key, *values):
    return [{"matchLabelExpressions": [{"key": key, "values": list(values)}]}]


def requires(key, *values, operator="In"):
    return {"key": key, "operator": operator, **({"values": list(values)} if values else {})}


def affinity(*terms):
    """Each term is a list of requirements."""
    return {"required": {"nodeSelectorTerms": [{"matchExpressions": list(term)} for term in terms]}}


def volume(name, size="10Gi", *, on=None, of="local", phase="Available", metadata=None, **spec):
    source = {} if set(spec) & {*IN_TREE, "nfs"} else {"csi": {"driver": DRIVER, "volumeHandle": name}}
    spec = {
        "capacity": {"storage": size},
        "accessModes": ["ReadWriteOnce"],
        "storageClassName": of,
        **({"nodeAffinity": affinity([requires(HOST, on)])} if on else {}),
        **source,
        **spec,
    }
    status = {"status": {"phase": phase}} if phase else {}
    return manifest("v1", "PersistentVolume", name, metadata=metadata or {}, spec=spec, **status)


def claim(name, size="1Gi", *, of="local", namespace="default", metadata=None, phase=None, **spec):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec}
    if of is not None:
        spec["storageClassName"] = of
    status = {"status": {"phase": phase}} if phase else {}
    return manifest(
        "v1", "PersistentVolumeClaim", name, namespace, metadata=metadata or {}, spec=spec, **status
    )


def bound(name, *, mode="ReadWriteOnce", namespace="default", **fields):
    """A claim and, first, the volume `pv-NAME` that it is bound to."""
    reference, done = {"namespace": namespace, "name": name}, {"annotations": {BIND_COMPLETED: "yes"}}
    shared = {"of": "", "phase": "Bound", "accessModes": [mode]}
    return [
        volume(f"pv-{name}", claimRef=reference, **shared, **fields),
        claim(name, namespace=namespace, metadata=done, volumeName=f"pv-{name}", **shared),
    ]


def user(name, *sources, cpu="100m", **fields):
    """A pod with volumes `v0`, `v1` and so on. A source is a claim's name, or an inline volume."""
    volumes = [
        {"name": f"v{n}", **({"persistentVolumeClaim": {"claimName": s}} if isinstance(s, str) else s)}
        for n, s in enumerate(sources)
    ]
    return pod(name, cpu, volumes=volumes, **fields)


def ephemeral():
    return {"ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}


def owned_by(name, uid):
    owner = {"apiVersion": "v1", "kind": "Pod", "name": name, "uid": uid, "controller": True}
    return {"ownerReferences": [owner]}


def csi_node(name, limits=None, *, migrated=()):
    drivers = [
        {"name": driver, "nodeID": name, **({} if count is None else {"allocatable": {"count": count}})}
        for driver, count in (limits or {}).items()
    ]
    metadata = {"annotations": {MIGRATED: ",".join(migrated)}} if migrated else {}
    return manifest(STORAGE, "CSINode", name, metadata=metadata, spec={"drivers": drivers})


def csi_driver(name=DRIVER, *, capacity=True):
    return manifest(STORAGE, "CSIDriver", name, spec={"storageCapacity": capacity})


def pool(name, size, labels, *, of="dynamic", **fields):
    """A CSIStorageCapacity for the nodes with these labels."""
    fields |= {"capacity": size} if size else {}
    fields |= {} if labels is None else {"nodeTopology": {"matchLabels": labels}}
    return manifest(STORAGE, "CSIStorageCapacity", name, "default", storageClassName=of, **fields)


def attachment(volume_name, on, driver=DRIVER):
    spec = {"attacher": driver, "nodeName": on, "source": {"persistentVolumeName": volume_name}}
    return manifest(STORAGE, "VolumeAttachment", f"{volume_name}-{on}", spec=spec)
