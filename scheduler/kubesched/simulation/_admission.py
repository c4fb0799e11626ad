"""What the API server would add to an object on its way in."""

from collections import defaultdict
from collections.abc import Iterable

from kubesched.objects import Manifest
from kubesched.simulation._manifests import Source
from kubesched.simulation._pod_admission import admit_pod
from kubesched.simulation._storage_admission import admit_storage


class Admission:
    """Defaults objects in place. Some defaults come from other objects, such as a PriorityClass."""

    def __init__(self) -> None:
        self._by_kind: defaultdict[str, list[Manifest]] = defaultdict(list)

    def learn(self, sources: Iterable[Source]) -> None:
        for source in sources:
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
