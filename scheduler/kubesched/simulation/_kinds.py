"""The kinds that the simulated controllers use. Most have no fields here, and are handled as dicts."""

import msgspec

from kubesched.objects import Manifest, Metadata, Object, Resources, Struct
from kubesched.objects._pod import PodSpec

_STORAGE, _RESOURCE = "storage.k8s.io/v1", "resource.k8s.io/v1"


class Template(Struct, frozen=True):
    spec: PodSpec
    metadata: Metadata = Metadata()


class _WorkloadSpec(Struct, frozen=True):
    template: Template | None = None


class _Workload(Object, frozen=True):
    spec: _WorkloadSpec = _WorkloadSpec()


class Deployment(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "Deployment", "deployments"


class ReplicaSet(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "ReplicaSet", "replicasets"


class ReplicationController(_Workload, frozen=True):
    api_version, kind, plural = "v1", "ReplicationController", "replicationcontrollers"


class StatefulSet(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "StatefulSet", "statefulsets"


class DaemonSet(_Workload, frozen=True):
    api_version, kind, plural = "apps/v1", "DaemonSet", "daemonsets"


class Job(_Workload, frozen=True):
    api_version, kind, plural = "batch/v1", "Job", "jobs"


class PodDisruptionBudget(Object, frozen=True):
    api_version, kind, plural = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"


class PersistentVolume(Object, frozen=True):
    api_version, kind, plural, namespaced = "v1", "PersistentVolume", "persistentvolumes", False


class PersistentVolumeClaim(Object, frozen=True):
    api_version, kind, plural = "v1", "PersistentVolumeClaim", "persistentvolumeclaims"


class _Requests(Struct, frozen=True):
    requests: Resources
    limits: Resources | None = None


class _ClaimSpec(Struct, frozen=True):
    resources: _Requests
    access_modes: tuple[str, ...] = ()
    storage_class_name: str = ""


class ClaimTemplate(Object, frozen=True, kw_only=True):
    """A template for a PersistentVolumeClaim."""

    metadata: Metadata = Metadata()
    spec: _ClaimSpec


class StorageClass(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "StorageClass", "storageclasses", False


class _NodeDriver(Struct, frozen=True):
    name: str
    topology_keys: tuple[str, ...] = ()


class _NodeDrivers(Struct, frozen=True):
    drivers: tuple[_NodeDriver, ...] = ()


class CSINode(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "CSINode", "csinodes", False
    spec: _NodeDrivers = _NodeDrivers()


class CSIDriver(Object, frozen=True):
    api_version, kind, plural, namespaced = _STORAGE, "CSIDriver", "csidrivers", False


class CSIStorageCapacity(Object, frozen=True):
    api_version, kind, plural = _STORAGE, "CSIStorageCapacity", "csistoragecapacities"


class ResourceClaim(Object, frozen=True):
    api_version, kind, plural = _RESOURCE, "ResourceClaim", "resourceclaims"


class ResourceSlice(Object, frozen=True):
    api_version, kind, plural, namespaced = _RESOURCE, "ResourceSlice", "resourceslices", False


class _DeviceTemplate(Struct, frozen=True):
    spec: Manifest


class ResourceClaimTemplate(Object, frozen=True, kw_only=True):
    api_version, kind, plural = _RESOURCE, "ResourceClaimTemplate", "resourceclaimtemplates"
    spec: _DeviceTemplate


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
