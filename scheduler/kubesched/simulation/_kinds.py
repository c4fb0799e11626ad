"""The kinds that the stand-ins for Kubernetes' controllers read and write. Most are read as manifests."""

import msgspec

from kubesched.objects import Manifest, Object, Struct

_STORAGE, _RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"


class Deployment(Object, frozen=True):
    api_version, kind, plural = "apps/v1", "Deployment", "deployments"


class ReplicaSet(Object, frozen=True):
    api_version, kind, plural = "apps/v1", "ReplicaSet", "replicasets"


class ReplicationController(Object, frozen=True):
    api_version, kind, plural = "v1", "ReplicationController", "replicationcontrollers"


class StatefulSet(Object, frozen=True):
    api_version, kind, plural = "apps/v1", "StatefulSet", "statefulsets"


class DaemonSet(Object, frozen=True):
    api_version, kind, plural = "apps/v1", "DaemonSet", "daemonsets"


class Job(Object, frozen=True):
    api_version, kind, plural = "batch/v1", "Job", "jobs"


class PodDisruptionBudget(Object, frozen=True):
    api_version, kind, plural = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"


class PersistentVolume(Object, frozen=True):
    api_version, kind, plural, namespaced = "v1", "PersistentVolume", "persistentvolumes", False


class PersistentVolumeClaim(Object, frozen=True):
    api_version, kind, plural = "v1", "PersistentVolumeClaim", "persistentvolumeclaims"


class StorageClass(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "StorageClass", "storageclasses", False


class CSINode(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "CSINode", "csinodes", False


class CSIDriver(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "CSIDriver", "csidrivers", False


class CSIStorageCapacity(Object, frozen=True):
    api_version, kind, plural = _STORAGE, "CSIStorageCapacity", "csistoragecapacities"


class ResourceClaim(Object, frozen=True):
    api_version, kind, plural = _RESOURCE, "ResourceClaim", "resourceclaims"


class ResourceSlice(Object, frozen=True):
    api_version, kind, plural, namespaced = _RESOURCE, "ResourceSlice", "resourceslices", False


class _ClaimTemplate(Struct, frozen=True):
    spec: Manifest


class ResourceClaimTemplate(Object, frozen=True, kw_only=True):
    api_version, kind, plural = _RESOURCE, "ResourceClaimTemplate", "resourceclaimtemplates"
    spec: _ClaimTemplate


WORKLOADS: tuple[type[Object], ...] = (
    DaemonSet,
    Deployment,
    ReplicaSet,
    ReplicationController,
    StatefulSet,
    Job,
)


def reference_to(owner: Manifest) -> Manifest:
    """The entry of `ownerReferences` that makes this object another's controller."""
    identity = {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}


def from_template(kind: type[Object], name: str, namespace: str, template: Manifest) -> Manifest:
    """A new object, with copies of the template's labels, annotations and spec."""
    given = template.get("metadata", {})
    metadata = {key: dict(given.get(key, ())) for key in ("labels", "annotations")}
    return {
        "apiVersion": kind.api_version,
        "kind": kind.kind,
        "metadata": {"name": name, "namespace": namespace, **metadata},
        "spec": copied(template["spec"]),
    }


def copied(manifest: Manifest) -> Manifest:
    copy: Manifest = msgspec.json.decode(msgspec.json.encode(manifest))
    return copy
