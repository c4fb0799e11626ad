"""The defaults that the API server would add to a new object."""

from typing import Literal

from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.objects import Manifest, Object, Resources, Struct, Toleration
from kubesched.objects._object import Int32
from kubesched.simulation._kinds import StorageClass
from kubesched.simulation.admission._pods import admit_pod
from kubesched.simulation.admission._storage import admit_storage


class _PriorityClass(Object, frozen=True):
    api_version, kind, plural, namespaced = "scheduling.k8s.io/v1", "PriorityClass", "priorityclasses", False
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class _Overhead(Struct, frozen=True):
    pod_fixed: Resources | None = None


class _Scheduling(Struct, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class _RuntimeClass(Object, frozen=True):
    api_version, kind, plural, namespaced = "node.k8s.io/v1", "RuntimeClass", "runtimeclasses", False
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None


class _Limit(Struct, frozen=True):
    max_limit_request_ratio: Resources | None = None
    min: Resources | None = None
    max: Resources | None = None
    default: Resources | None = None
    default_request: Resources | None = None


class _Limits(Struct, frozen=True):
    limits: tuple[_Limit, ...] = ()


class LimitRange(Object, frozen=True):
    api_version, kind, plural = "v1", "LimitRange", "limitranges"
    spec: _Limits | None = None


POD_DEFAULTING_KINDS: tuple[type[Object], ...] = (_PriorityClass, _RuntimeClass, LimitRange)
DEFAULTING_KINDS: tuple[type[Object], ...] = (*POD_DEFAULTING_KINDS, StorageClass)
"""The kinds that a new object's defaults come from."""


class Admission:
    """Defaults objects in place. Some defaults come from objects in the cluster, such as a PriorityClass."""

    KINDS = frozenset(kind.kind for kind in DEFAULTING_KINDS)

    def __init__(self, cluster: MemoryCluster) -> None:
        self._by_kind = {kind.kind: list(cluster.all(kind)) for kind in DEFAULTING_KINDS}

    def admit(self, manifest: Manifest, *, again: bool = False) -> None:
        """With `again`, it is modelled on an admitted object, so the classes that it names may be unknown."""
        match manifest["kind"]:
            case "Pod":
                admit_pod(manifest, self._by_kind, again=again)
            case "PersistentVolume" | "PersistentVolumeClaim":
                admit_storage(manifest, self._by_kind)
            case "Node":
                status = manifest.setdefault("status", {})
                status.setdefault("allocatable", status.get("capacity", {}))
            case "Namespace":
                metadata = manifest["metadata"]
                metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata["name"]
            case "ReplicationController":
                spec = manifest.setdefault("spec", {})
                if not spec.get("selector"):
                    spec["selector"] = spec.get("template", {}).get("metadata", {}).get("labels", {})
