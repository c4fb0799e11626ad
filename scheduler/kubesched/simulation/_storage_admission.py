"""The API server's defaults for storage objects."""

from collections.abc import Mapping, Sequence

from kubesched.objects import Manifest


def admit_storage(manifest: Manifest, others: Mapping[str, Sequence[Manifest]]) -> None:
    if manifest["kind"] == "StorageClass":
        manifest.setdefault("volumeBindingMode", "Immediate")
