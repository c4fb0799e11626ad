"""Reading objects out of users' files."""

import logging
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kubesched.config._documents import read_documents, read_stream
from kubesched.config._errors import InputError
from kubesched.objects import Manifest
from kubesched.objects._object import without_nulls
from kubesched.simulation._problems import label

logger = logging.getLogger(__name__)
_STDIN, _STDIN_NAME = "-", "standard input"
_GIVEN = "the objects"
_SUFFIXES = (".yaml", ".yml", ".json")


@dataclass(frozen=True, slots=True)
class Source:
    """An object, and the file that it came from."""

    path: Path | str
    manifest: Manifest

    @property
    def api_version(self) -> str:
        return str(self.manifest["apiVersion"])

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @property
    def name(self) -> str:
        return str(self.manifest["metadata"]["name"])

    @property
    def namespace(self) -> str:
        return str(self.manifest["metadata"].get("namespace", ""))

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name

    @property
    def label(self) -> str:
        return label(*self.key)

    @property
    def dumped(self) -> bool:
        """Whether it was exported from a cluster, as by `kubectl get -o yaml`."""
        return "uid" in self.manifest["metadata"] and "resourceVersion" in self.manifest["metadata"]

    def copy(self) -> "Source":
        return Source(self.path, without_nulls(self.manifest))

    @contextmanager
    def naming_errors(self, within: str = "") -> Iterator[None]:
        """Turn an exception caused by a malformed object into an InputError that names the object.

        `within` is prefixed to field paths, for code that handles only part of the object.
        """
        try:
            yield
        except InputError:
            raise
        except (ValueError, msgspec.MsgspecError) as error:
            problem = str(error).replace("`$.", f"`{within}")
            raise self.error(within + problem if problem.startswith("spec.") else problem) from None
        except KeyError as error:
            raise self.error(f"the field {error} is missing") from None
        except (TypeError, AttributeError) as error:
            raise self.error(f"a field has the wrong type ({error})") from None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {self.kind} {self.manifest['metadata']['name']}: {problem}")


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
        files = [(_STDIN_NAME, read_stream(_STDIN_NAME, sys.stdin.buffer) if sys.stdin else [])]
    elif os.path.isdir(name):  # noqa: PTH112 (never raises)
        files = _folder(Path(name))
    else:
        files = [(Path(name), read_documents(Path(name)))]
    for path, documents in files:
        for number, document in enumerate(documents, 1):
            yield path, document, f" (document {number})" * (len(documents) > 1)


def _folder(folder: Path) -> Iterator[tuple[Path, list[Any]]]:
    """Support bundles keep other files beside the objects."""
    for path in _files_in(folder):
        documents = read_documents(path)
        if documents and not any(map(_has_type, documents)):
            logger.warning("%s: passed over, since it has neither an apiVersion nor a kind", path)
        else:
            yield path, documents


def _has_type(document: Any) -> bool:
    """Objects in a bare list count too: passing over those would change the answer."""
    if isinstance(document, dict):
        return "apiVersion" in document or "kind" in document or _has_type(document.get("items"))
    return isinstance(document, list) and any(
        isinstance(each, dict) and not each.keys().isdisjoint(("apiVersion", "metadata")) for each in document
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
    annotations = source.manifest["metadata"].get("annotations")
    hooks = annotations.get("helm.sh/hook") if isinstance(annotations, dict) else None
    return source.dumped or not isinstance(hooks, str) or "install" in hooks or "upgrade" in hooks


def given_manifests(manifests: Iterable[Mapping[str, Any]]) -> list[Source]:
    """Copies of objects that a program made."""
    return _named(source for manifest in manifests for source in _unpack(_GIVEN, _plain(manifest)))


def one_manifest(manifest: Mapping[str, Any]) -> Source:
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

    return msgspec.to_builtins(manifest, enc_hook=as_dict)


def _named(unpacked: Iterable[Source]) -> list[Source]:
    sources = list(unpacked)
    for number, source in enumerate(sources):
        metadata = source.manifest["metadata"]
        metadata["name"] = metadata.get("name") or f"{metadata['generateName']}{number}"
    return sources


def _unpack(path: Path | str, document: Any, where: str = "") -> Iterator[Source]:
    if not isinstance(document, dict) or not all(
        isinstance(document.get(key), str) for key in ("apiVersion", "kind")
    ):
        raise InputError(
            f"{path}: a document is not a Kubernetes object: it needs an apiVersion and a kind{where}"
        )
    kind = document["kind"]
    if ".config.k8s.io/" in document["apiVersion"]:  # A tool's configuration, such as a Kustomization.
        return
    if kind.endswith("List") and isinstance(document.get("items") or [], list):
        # The API's own lists, such as PodList, leave the type out of their items.
        implied = (
            {"apiVersion": document["apiVersion"], "kind": kind.removesuffix("List")}
            if kind != "List"
            else {}
        )
        for index, item in enumerate(document.get("items") or ()):
            yield from _unpack(
                path, {**implied, **item} if isinstance(item, dict) else item, f"{where} (items[{index}])"
            )
        return
    manifest = without_nulls(document)  # This also copies it: admission must not change aliased values.
    metadata = manifest.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(
        metadata.get("name") or metadata.get("generateName"), str
    ):
        raise InputError(f"{path}: a {kind} has no metadata.name{where}")
    if not isinstance(metadata.get("namespace", ""), str):
        raise InputError(f"{path}: a {kind} has a metadata.namespace that is not text{where}")
    yield Source(path, manifest)
