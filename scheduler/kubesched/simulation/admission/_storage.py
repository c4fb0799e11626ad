"""The API server's defaults for storage objects.

Constant defaults, such as the volume mode, are in the plugins' models. These depend on other data.
"""

from collections.abc import Mapping, Sequence

from kubesched.objects import Manifest

_DEFAULT_ANNOTATIONS = (
    "storageclass.kubernetes.io/is-default-class",
    "storageclass.beta.kubernetes.io/is-default-class",
)
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"


def admit_storage(manifest: Manifest, others: Mapping[str, Sequence[Manifest]]) -> None:
    if manifest["kind"] == "PersistentVolumeClaim":
        _default_class(manifest, others["StorageClass"])
    elif manifest["kind"] == "PersistentVolume":
        # Skip the Pending phase, which the volume controller ends at once.
        claim = manifest.setdefault("spec", {}).get("claimRef", {})
        manifest.setdefault("status", {}).setdefault("phase", "Bound" if claim.get("uid") else "Available")


def _default_class(claim: Manifest, classes: Sequence[Manifest]) -> None:
    """An empty class name asks for no class. Of several defaults the newest wins, then the first by name."""
    spec = claim.setdefault("spec", {})
    if "storageClassName" in spec or BETA_CLASS in claim["metadata"].get("annotations", {}):
        return
    defaults = sorted((each["metadata"] for each in classes if _is_default(each)), key=lambda m: m["name"])
    if defaults:
        newest = max(defaults, key=lambda metadata: str(metadata.get("creationTimestamp", "")))
        spec["storageClassName"] = newest["name"]


def _is_default(storage_class: Manifest) -> bool:
    annotations = storage_class["metadata"].get("annotations", {})
    return any(annotations.get(mark) == "true" for mark in _DEFAULT_ANNOTATIONS)
