"""Reading objects out of users' files."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from kubesched.config._documents import read_documents
from kubesched.config._errors import InputError
from kubesched.objects import Manifest
from kubesched.objects._object import without_nulls


@dataclass(frozen=True, slots=True)
class Source:
    """An object, and the file that it came from."""

    path: Path
    manifest: Manifest

    @property
    def kind(self) -> str:
        return str(self.manifest["kind"])

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Turn what a malformed object makes the code inside trip over into a message that names it."""
        try:
            yield
        except (ValueError, msgspec.MsgspecError) as error:
            raise self.error(str(error).replace("`$.", "`")) from None
        except KeyError as error:
            raise self.error(f"the field {error} is missing") from None
        except (TypeError, AttributeError) as error:
            raise self.error(f"a field has the wrong type ({error})") from None

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.path}: {self.kind} {self.manifest['metadata']['name']}: {problem}")


def read_manifests(paths: Iterable[Path]) -> list[Source]:
    """Every object in the files, with lists unpacked."""
    return _named(
        source for path in paths for document in read_documents(path) for source in _unpack(path, document)
    )


def given_manifests(manifests: Iterable[Manifest]) -> list[Source]:
    """Copies of objects that a program made."""
    return _named(source for manifest in manifests for source in _unpack(Path("the objects"), manifest))


def _named(unpacked: Iterable[Source]) -> list[Source]:
    sources = list(unpacked)
    for number, source in enumerate(sources):
        metadata = source.manifest["metadata"]
        metadata["name"] = metadata.get("name") or f"{metadata['generateName']}{number}"
    return sources


def _unpack(path: Path, document: Any) -> Iterator[Source]:
    if not isinstance(document, dict) or not all(
        isinstance(document.get(key), str) for key in ("apiVersion", "kind")
    ):
        raise InputError(f"{path}: a document is not a Kubernetes object: it needs an apiVersion and a kind")
    kind = document["kind"]
    if kind.endswith("List") and isinstance(document.get("items") or [], list):
        # The API's own lists, such as PodList, leave the type out of their items.
        implied = (
            {"apiVersion": document["apiVersion"], "kind": kind.removesuffix("List")}
            if kind != "List"
            else {}
        )
        for item in document.get("items") or ():
            yield from _unpack(path, {**implied, **item} if isinstance(item, dict) else item)
        return
    manifest = without_nulls(document)  # Also a copy: YAML's aliases share what admission will change.
    metadata = manifest.get("metadata")
    if not isinstance(metadata, dict) or not isinstance(
        metadata.get("name") or metadata.get("generateName"), str
    ):
        raise InputError(f"{path}: a {kind} has no metadata.name")
    if not isinstance(metadata.get("namespace", ""), str):
        raise InputError(f"{path}: a {kind} has a metadata.namespace that is not text")
    yield Source(path, manifest)
