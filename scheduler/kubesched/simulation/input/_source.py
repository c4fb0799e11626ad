"""One of the user's objects, and the file that it came from."""

import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kubesched.config._errors import InputError
from kubesched.objects import Manifest
from kubesched.objects._object import without_nulls
from kubesched.simulation._problems import label


class Packed(NamedTuple):
    """A dumped object as compressed JSON, which takes a small part of the memory of its dicts."""

    compressed: bytes
    api_version: Any
    kind: Any
    """The items of the API's own lists have no type, and get that of their list."""
    name: str
    namespace: str

    @property
    def data(self) -> bytes:
        return zlib.decompress(self.compressed)

    @staticmethod
    def of(value: Any) -> Any:
        """Anything but a well-formed dumped object is returned as it is."""
        metadata = value.get("metadata") if type(value) is dict else None
        if type(metadata) is not dict or None in (metadata.get("uid"), metadata.get("resourceVersion")):
            return value
        name, namespace = metadata.get("name"), metadata.get("namespace", "")
        if not (name and type(name) is str and type(namespace) is str) or "items" in value:
            return value
        if any(type(item) is Packed for each in value.values() if type(each) is list for item in each):
            return value
        try:
            data = msgspec.json.encode(
                without_nulls({**value, "metadata": {**metadata, "managedFields": None}})
            )
        except UnicodeEncodeError:
            return value
        return Packed(zlib.compress(data, 1), value.get("apiVersion"), value.get("kind"), name, namespace)


class _Envelope(msgspec.Struct):
    metadata: Manifest


_ENVELOPE = msgspec.json.Decoder(_Envelope)


class Source:
    """A packed one stays packed until `manifest` is used. What looks at every source must use the rest."""

    __slots__ = ("_content", "path")

    def __init__(self, path: Path | str, manifest: Manifest | Packed) -> None:
        self.path, self._content = path, manifest

    @property
    def manifest(self) -> Manifest:
        """Changes to it stay."""
        self._content = self.read()
        return self._content

    def read(self) -> Manifest:
        """The manifest, for a short use. Changes to it may or may not stay."""
        if not isinstance(packed := self._content, Packed):
            return packed
        manifest = {"apiVersion": packed.api_version, "kind": packed.kind, **msgspec.json.decode(packed.data)}
        _set_namespace(manifest, packed.namespace)
        return manifest

    @property
    def metadata(self) -> Manifest:
        """Not to be changed. For the namespace, use `namespace`."""
        own = self._content
        return _ENVELOPE.decode(own.data).metadata if isinstance(own, Packed) else own["metadata"]

    @property
    def api_version(self) -> str:
        own = self._content
        return str(own.api_version if isinstance(own, Packed) else own["apiVersion"])

    @property
    def kind(self) -> str:
        own = self._content
        return str(own.kind if isinstance(own, Packed) else own["kind"])

    @property
    def name(self) -> str:
        own = self._content
        return own.name if isinstance(own, Packed) else str(own["metadata"]["name"])

    @property
    def namespace(self) -> str:
        own = self._content
        return own.namespace if isinstance(own, Packed) else str(own["metadata"].get("namespace", ""))

    @namespace.setter
    def namespace(self, namespace: str) -> None:
        if isinstance(self._content, Packed):
            self._content = self._content._replace(namespace=namespace)
        else:
            _set_namespace(self._content, namespace)

    @property
    def key(self) -> tuple[str, str, str]:
        return self.kind, self.namespace, self.name

    @property
    def label(self) -> str:
        return label(*self.key)

    @property
    def dumped(self) -> bool:
        """Whether it was exported from a cluster, as by `kubectl get -o yaml`."""
        own = self._content
        return isinstance(own, Packed) or ("uid" in own["metadata"] and "resourceVersion" in own["metadata"])

    def mentions(self, text: bytes) -> bool:
        """Whether its JSON has this text."""
        own = self._content
        return text in (own.data if isinstance(own, Packed) else msgspec.json.encode(own))

    def copy(self) -> "Source":
        own = self._content
        return Source(self.path, own if isinstance(own, Packed) else without_nulls(own))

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
        return InputError(f"{self.path}: {self.kind} {self.name}: {problem}")


def _set_namespace(manifest: Manifest, namespace: str) -> None:
    if namespace:
        manifest["metadata"]["namespace"] = namespace
    else:
        manifest["metadata"].pop("namespace", None)
