"""The kubeconfig format. As in kubectl, unknown fields are ignored, and null is the same as absent."""

from typing import Any, Literal, TypeVar

import msgspec
import yaml
from msgspec import field

T = TypeVar("T")


class _Kebab(msgspec.Struct, frozen=True, rename="kebab"):
    pass


class _Camel(msgspec.Struct, frozen=True, rename="camel"):
    pass


class Extension(_Kebab, frozen=True):
    name: str = ""
    extension: Any = None


class ClusterEntry(_Kebab, frozen=True):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    disable_compression: bool = False
    extensions: tuple[Extension, ...] = ()


class Variable(_Camel, frozen=True):
    name: str
    value: str = ""


class Exec(_Camel, frozen=True):
    command: str
    api_version: str
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["", "Never", "IfAvailable", "Always"] = ""


class AuthProvider(_Kebab, frozen=True):
    name: str = ""
    config: dict[str, str] = {}


class UserEntry(_Kebab, frozen=True):
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    token: str = ""
    token_file: str = field(default="", name="tokenFile")
    username: str = ""
    password: str = ""
    as_user: str = field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    auth_provider: AuthProvider | None = None
    exec: Exec | None = None


class ContextEntry(_Kebab, frozen=True):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class _Named(_Kebab, frozen=True):
    """An item of `clusters`, `users` or `contexts`. Only the entries that are used get checked."""

    name: str = ""
    cluster: dict[str, Any] = {}
    user: dict[str, Any] = {}
    context: dict[str, Any] = {}


class KubeconfigFile(_Kebab, frozen=True):
    current_context: str = ""
    clusters: tuple[_Named, ...] = ()
    users: tuple[_Named, ...] = ()
    contexts: tuple[_Named, ...] = ()


class _KubeconfigLoader(yaml.CSafeLoader):
    """Leaves timestamps as text, as Go does."""


_KubeconfigLoader.add_constructor("tag:yaml.org,2002:timestamp", lambda _, node: node.value)


def parse(data: bytes) -> Any:
    """The first document of YAML or JSON. Raises ValueError, which never quotes the text: it has secrets."""
    try:
        return next(yaml.load_all(data, _KubeconfigLoader), None)
    except yaml.YAMLError as error:
        mark = getattr(error, "problem_mark", None)
        raise ValueError("invalid YAML" + (f" on line {mark.line + 1}" if mark else "")) from None


def convert(value: Any, kind: type[T]) -> T:
    """Raises ValueError, naming the field."""
    try:
        return msgspec.convert({} if value is None else _without_nulls(value), kind)
    except msgspec.ValidationError as error:
        raise ValueError(str(error)) from None
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [*map(_without_nulls, value)]
    if isinstance(value, dict):
        return {
            key: each if key == "extension" else _without_nulls(each)  # An extension is passed on as it is.
            for key, each in value.items()
            if each is not None
        }
    return value
