"""What the API server would add to an object on its way in."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Literal

from kubesched.objects import Manifest, Object, Resources, Struct, Toleration
from kubesched.objects._object import Int32
from kubesched.simulation._manifests import Source
from kubesched.simulation._pod_admission import admit_pod
from kubesched.simulation._storage_admission import admit_storage


class _PriorityClass(Object, frozen=True):
    value: Int32 = 0
    global_default: bool = False
    preemption_policy: Literal["PreemptLowerPriority", "Never"] = "PreemptLowerPriority"


class _Overhead(Struct, frozen=True):
    pod_fixed: Resources | None = None


class _Scheduling(Struct, frozen=True):
    node_selector: dict[str, str] = {}
    tolerations: tuple[Toleration, ...] = ()


class _RuntimeClass(Object, frozen=True):
    overhead: _Overhead | None = None
    scheduling: _Scheduling | None = None


class _Limit(Struct, frozen=True):
    min: Resources | None = None
    max: Resources | None = None
    default: Resources | None = None
    default_request: Resources | None = None


class _Limits(Struct, frozen=True):
    limits: tuple[_Limit, ...] = ()


class _LimitRange(Object, frozen=True):
    spec: _Limits | None = None


# Nothing watches these. Unchecked, their mistakes would be blamed on the pods that they are copied into.
_CONSULTED: dict[str, type[Object]] = {
    "PriorityClass": _PriorityClass,
    "RuntimeClass": _RuntimeClass,
    "LimitRange": _LimitRange,
}


class Admission:
    """Defaults objects in place. Some defaults come from other objects, such as a PriorityClass."""

    def __init__(self) -> None:
        self._by_kind: defaultdict[str, list[Manifest]] = defaultdict(list)

    def learn(self, sources: Iterable[Source]) -> None:
        for source in sources:
            if source.kind in _CONSULTED:
                with source.blamed():
                    _CONSULTED[source.kind].from_manifest(source.manifest)
            self._by_kind[source.kind].append(source.manifest)

    def admit(self, manifest: Manifest) -> None:
        match manifest["kind"]:
            case "Pod":
                admit_pod(manifest, self._by_kind)
            case "PersistentVolume" | "PersistentVolumeClaim" | "StorageClass" | "CSIDriver":
                admit_storage(manifest, self._by_kind)
            case "Node":
                status = manifest.setdefault("status", {})
                status.setdefault("allocatable", status.get("capacity", {}))
            case "Namespace":
                metadata = manifest["metadata"]
                metadata.setdefault("labels", {})["kubernetes.io/metadata.name"] = metadata["name"]
            case "ReplicationController":
                spec = manifest.setdefault("spec", {})
                spec["selector"] = spec.get("selector") or spec.get("template", {}).get("metadata", {}).get(
                    "labels", {}
                )
