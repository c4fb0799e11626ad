"""Reading objects out of users' files."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import msgspec

from kubesched.config._documents import read_documents, read_stream
from kubesched.config._errors import InputError
from kubesched.objects import Manifest, Object
from kubesched.objects._object import without_nulls
from kubesched.simulation.input._source import Packed
from kubesched.simulation.input._source import Source as Source

logger = logging.getLogger(__name__)
_STDIN, _STDIN_NAME = "-", "standard input"
_GIVEN = "the objects"
_SUFFIXES = (".yaml", ".yml", ".json")


def read_manifests(names: Iterable[str]) -> list[Source]:
    """Every object in these files and folders, with lists unpacked. `-` is standard input."""
    sources = []
    for name in dict.fromkeys(names):
        # Empty input usually means that `helm template` or the like failed. That must not pass.
        if not (documents := list(_documents(name))):
            raise InputError(f"{_STDIN_NAME if name == _STDIN else name}: empty")
        sources += [each for document in documents for each in _unpack(*document) if _is_installed(each)]
    return _named(sources)


def _documents(name: str) -> Iterator[tuple[Path | str, Any, str]]:
    """Yields the file, the document, and its position for error messages."""
    files: Iterable[tuple[Path | str, list[Any]]]
    if name == _STDIN:
        files = [(_STDIN_NAME, read_stream(_STDIN_NAME, sys.stdin.buffer, Packed.of) if sys.stdin else [])]
    elif os.path.isdir(name):  # noqa: PTH112 (never raises)
        files = _folder(Path(name))
    else:
        files = [(Path(name), read_documents(Path(name), Packed.of))]
    for path, documents in files:
        for number, document in enumerate(documents, 1):
            yield path, document, f" (document {number})" * (len(documents) > 1)


def _folder(folder: Path) -> Iterator[tuple[Path, list[Any]]]:
    """Support bundles keep other files beside the objects."""
    for path in _files_in(folder):
        documents = read_documents(path, Packed.of)
        if documents and not any(map(_has_type, documents)):
            logger.warning("%s: passed over, since it has neither an apiVersion nor a kind", path)
        else:
            yield path, documents


def _has_type(document: Any) -> bool:
    """Objects in a bare list count too: passing over those would change the answer."""
    if isinstance(document, Packed):
        return bool(document.api_version or document.kind)
    if isinstance(document, dict):
        return "apiVersion" in document or "kind" in document or _has_type(document.get("items"))
    return isinstance(document, list) and any(
        isinstance(each, Packed)
        or (isinstance(each, dict) and not each.keys().isdisjoint(("apiVersion", "metadata")))
        for each in document
    )


def _files_in(folder: Path) -> list[Path]:
    def refuse(error: OSError) -> None:
        raise InputError(f"{error.filename}: {error.strerror}")

    files = []
    for parent, folders, names in os.walk(folder, onerror=refuse):
        folders[:] = [name for name in folders if not name.startswith(".")]
        files += [Path(parent, name) for name in names if name.lower().endswith(_SUFFIXES) and name[0] != "."]
    if not files:
        raise InputError(f"{folder}: no file in this folder ends in {', '.join(_SUFFIXES)}")
    return sorted(files)


def _is_installed(source: Source) -> bool:
    """False for Helm's test, delete and rollback hooks, which `helm template` prints too."""
    annotations = None if source.dumped else source.metadata.get("annotations")
    hooks = annotations.get("helm.sh/hook") if isinstance(annotations, dict) else None
    return not isinstance(hooks, str) or "install" in hooks or "upgrade" in hooks


def given_manifests(manifests: Iterable[Mapping[str, Any] | Object]) -> list[Source]:
    """Copies of objects that a program made."""
    return _named(source for manifest in manifests for source in _unpack(_GIVEN, _plain(manifest)))


def one_manifest(manifest: Mapping[str, Any] | Object) -> Source:
    sources = given_manifests([manifest])
    if len(sources) != 1:
        raise InputError(f"expected the manifest of one object, not of {len(sources)}")
    return sources[0]


def _plain(manifest: object) -> Any:
    """Operators' frameworks pass mappings of their own, and PyYAML reads timestamps as datetimes."""

    def as_dict(value: object) -> dict[Any, Any]:
        if not isinstance(value, Mapping):
            raise InputError(f"{_GIVEN}: a manifest cannot hold a {type(value).__name__}")
        return dict(value)

    try:
        return (
            manifest.manifest()
            if isinstance(manifest, Object)
            else msgspec.to_builtins(manifest, enc_hook=as_dict)
        )
    except RecursionError:
        raise InputError(f"{_GIVEN}: a manifest holds itself, or is nested too deeply") from None


def _named(unpacked: Iterable[Source]) -> list[Source]:
    sources = list(unpacked)
    for number, source in enumerate(sources):
        if not source.metadata.get("name"):
            source.manifest["metadata"]["name"] = f"{source.metadata['generateName']}{number}"
    return sources


def _unpack(path: Path | str, document: Any, where: str = "") -> Iterator[Source]:
    version = kind = None
    if isinstance(document, Packed):
        version, kind = document.api_version, document.kind
    elif isinstance(document, dict):
        version, kind = document.get("apiVersion"), document.get("kind")
    if not (isinstance(version, str) and isinstance(kind, str)):
        raise InputError(
            f"{path}: a document is not a Kubernetes object: it needs an apiVersion and a kind{where}"
        )
    if ".config.k8s.io/" in version:  # A tool's configuration, such as a Kustomization.
        return
    if isinstance(document, Packed):
        yield Source(path, document)
    elif kind.endswith("List") and isinstance(items := document.get("items") or [], list):
        for index, item in enumerate(items):
            typed = item if kind == "List" else _typed(item, version, kind.removesuffix("List"))
            yield from _unpack(path, typed, f"{where} (items[{index}])")
    else:
        yield Source(path, _checked(path, document, where))


def _typed(item: Any, version: str, kind: str) -> Any:
    """The API's own lists, such as PodList, leave the type out of their items."""
    if isinstance(item, Packed):
        return item._replace(api_version=item.api_version or version, kind=item.kind or kind)
    return {"apiVersion": version, "kind": kind, **item} if isinstance(item, dict) else item


def _checked(path: Path | str, document: Manifest, where: str) -> Manifest:
    # This also copies it: admission must not change aliased values.
    manifest: Manifest = without_nulls(document)
    for items in (each for each in manifest.values() if isinstance(each, list)):  # It was no List after all.
        items[:] = [msgspec.json.decode(each.data) if isinstance(each, Packed) else each for each in items]
    kind, metadata = manifest["kind"], manifest.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(
        metadata.get("name") or metadata.get("generateName"), str
    ):
        raise InputError(f"{path}: a {kind} has no metadata.name{where}")
    if not isinstance(metadata.get("namespace", ""), str):
        raise InputError(f"{path}: a {kind} has a metadata.namespace that is not text{where}")
    return manifest
