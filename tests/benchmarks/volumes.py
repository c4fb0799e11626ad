"""Pods with a zonal CSI disk each, and a stand-in for the controllers that finish binding them."""

from tests.benchmarks.cluster import node_name, replica, zone_of
from tests.support import storage
from tests.support.builders import ZONE

ATTACH_LIMIT = 16
_DONE = {"annotations": {storage.BIND_COMPLETED: "yes"}}


def fixtures(size):
    yield storage.storage_class("provisioned")
    yield storage.local_class("static")
    for number in range(size.nodes):
        yield storage.csi_node(node_name(number), {storage.DRIVER: ATTACH_LIMIT})


def bound(number):
    name = f"data-{number}"
    reference = {"namespace": "default", "name": name}
    return [
        _disk(f"disk-{number}", zone_of(number), "provisioned", claimRef=reference),
        storage.claim(name, of="provisioned", metadata=_DONE, volumeName=f"disk-{number}"),
        _user(number),
    ]


def assorted(number):
    """Of ten claims six are bound, three are provisioned for their pod, and one takes a free volume."""
    if number % 10 < 6:
        return bound(number)
    if number % 10 < 9:
        return [storage.claim(f"data-{number}", of="provisioned"), _user(number)]
    free = _disk(f"disk-{number}", zone_of(number), "static", phase="Available")
    return [free, storage.claim(f"data-{number}", of="static"), _user(number)]


def finish(changed):
    """For a volume or a claim that has changed: the volume to create, and the claim's patch, or None."""
    metadata, spec = changed["metadata"], changed["spec"]
    if changed["kind"] == "PersistentVolume" and spec["storageClassName"] == "static" and "claimRef" in spec:
        return None, _bound_to(spec["claimRef"]["name"], metadata["name"])
    selected = metadata.get("annotations", {}).get(storage.SELECTED_NODE)
    if changed["kind"] == "PersistentVolumeClaim" and selected and not spec.get("volumeName"):
        name, zone = f"pvc-{metadata['uid']}", zone_of(int(selected.rpartition("-")[2]))
        reference = {key: metadata[key] for key in ("namespace", "name", "uid")}
        return _disk(name, zone, "provisioned", claimRef=reference), _bound_to(metadata["name"], name)
    return None, None


def _bound_to(claim, volume):
    metadata = {"name": claim, "namespace": "default", **_DONE}
    return {
        "apiVersion": "v1",
        "kind": "PersistentVolumeClaim",
        "metadata": metadata,
        "spec": {"volumeName": volume},
    }


def _disk(name, zone, of, phase=None, **spec):
    reach = storage.affinity([storage.requires(ZONE, zone)])
    return storage.volume(name, of=of, phase=phase, nodeAffinity=reach, **spec)


def _user(number):
    mounted = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{number}"}}]
    return replica(f"measured-{number}", "db", volumes=mounted)
