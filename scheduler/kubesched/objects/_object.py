"""What every Kubernetes object has, and decoding one from JSON."""

from functools import cache
from typing import Annotated, Any, ClassVar, Self, TypeAlias, cast, dataclass_transform

import msgspec
from msgspec import field
from msgspec.structs import force_setattr

from kubesched.objects._quantity import Resources

Manifest: TypeAlias = dict[str, Any]
# Bounded, since they go into int64 columns.
Int32: TypeAlias = Annotated[int, msgspec.Meta(ge=-(1 << 31), lt=1 << 31)]
Size: TypeAlias = Annotated[int, msgspec.Meta(ge=-(1 << 62), lt=1 << 62)]
_MANAGED_FIELDS = b'"managedFields":'


@dataclass_transform(frozen_default=True, field_specifiers=(field,))
class Struct(msgspec.Struct, frozen=True, gc=False, rename="camel"):
    """Base of every part of an object: immutable, and invisible to the garbage collector.

    Fields are snake_case for camelCase keys, and keys that are not modelled are passed over.
    """


class OwnerReference(Struct, frozen=True):
    api_version: str = ""
    kind: str = ""
    name: str = ""
    uid: str = ""
    controller: bool = False


class Metadata(Struct, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    generation: int = 0
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()
    finalizers: tuple[str, ...] = ()
    creation_timestamp: str | None = None
    deletion_timestamp: str | None = None
    # Set only while decoding, which thus finds their extent without a second pass.
    _managed_fields: msgspec.Raw = field(default=cast(Any, None), name="managedFields")


class Object(Struct, frozen=True):
    """A Kubernetes object. Subclass it, setting the class variables, to watch another kind."""

    api_version: ClassVar[str]
    kind: ClassVar[str]
    plural: ClassVar[str]
    namespaced: ClassVar[bool] = True
    fallback_versions: ClassVar[tuple[str, ...]] = ()
    """API versions to use, in this order, where `api_version` is not served. The fields must fit them all."""
    field_selector: ClassVar[str] = ""
    """If set, such as to `status.phase=Succeeded`, only the objects that match are watched."""

    metadata: Metadata
    _json: Any = field(default=b"{}", name="kubesched:json")

    @classmethod
    def from_json(cls, data: bytes) -> Self:
        """Decode an object. Raises ValueError, naming the field, if it is malformed."""
        try:
            decoded: Self = _decoder(cls).decode(data)
        except msgspec.ValidationError:
            # Go writes null for some empty lists and maps, and reads null as absent.
            decoded = _decoder(cls).decode(msgspec.json.encode(without_nulls(msgspec.json.decode(data))))
        if managed := decoded.metadata._managed_fields:
            force_setattr(decoded.metadata, "_managed_fields", None)
            data = _without_managed_fields(data, managed)
        force_setattr(decoded, "_json", data)
        return decoded

    @classmethod
    def from_manifest(cls, manifest: Manifest) -> Self:
        return cls.from_json(msgspec.json.encode(manifest))

    def manifest(self) -> Manifest:
        """A fresh copy of the whole object, with the fields that are not modelled, less `managedFields`."""
        manifest = {"apiVersion": self.api_version, "kind": self.kind, **msgspec.json.decode(self._json)}
        manifest.get("metadata", {}).pop("managedFields", None)
        return manifest

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def uid(self) -> str:
        return self.metadata.uid

    @property
    def labels(self) -> dict[str, str]:
        return self.metadata.labels

    @property
    def annotations(self) -> dict[str, str]:
        return self.metadata.annotations

    @property
    def key(self) -> str:
        """`namespace/name`, or the name alone for a cluster-scoped object."""
        metadata = self.metadata
        return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name

    @property
    def terminating(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.metadata.owner_references:
            if owner.controller:
                return owner
        return None

    def __repr__(self) -> str:
        return f"<{self.kind} {self.key}>"


class Namespace(Object, frozen=True):
    api_version = "v1"
    kind = "Namespace"
    plural = "namespaces"
    namespaced = False


def api_versions(kind: type[Object]) -> tuple[str, ...]:
    """In order of preference."""
    return kind.api_version, *kind.fallback_versions


def api_version_of(obj: Object) -> str:
    """The version in which the object was read."""
    return obj.manifest()["apiVersion"] if obj.fallback_versions else obj.api_version


def describe_kind(kind: type[Object]) -> str:
    return f"{kind.plural} of {' or '.join(api_versions(kind))}"


def without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: without_nulls(item) for key, item in value.items() if item is not None}
    return [without_nulls(item) for item in value] if isinstance(value, list) else value


def _without_managed_fields(data: bytes, managed: msgspec.Raw) -> bytes:
    """They are often half of an object's bytes, and of no use to a scheduler."""
    start = (found := data.find(_MANAGED_FIELDS)) + len(_MANAGED_FIELDS)
    if found < 0 or not data.startswith(managed, start):
        return data  # Such as with white space. `manifest` drops them then.
    whole = memoryview(data)
    return b"".join((whole[:start], b"null", whole[start + len(managed) :]))


def _decode_custom(kind: type, value: object) -> object:
    if kind is not Resources:
        raise NotImplementedError
    if not isinstance(value, dict):
        raise TypeError("Expected a map of resource names to quantities")
    return Resources.parse(value)


@cache
def _decoder(kind: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(kind, dec_hook=_decode_custom)
