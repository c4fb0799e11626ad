"""Values of Kubernetes' own types: quantities, versions, addresses, networks, URLs and formats.

The interpreter takes no types from Python, so such a value is passed as bytes: a marker, its type's name and
its canonical text. That also makes `!=` and `in` work.
"""

from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from typing import Any, NamedTuple, NoReturn

_MARKER = b"\x01kubernetes "


class Overload(NamedTuple):
    signature: str
    """Such as `bytes.add(int)` for a method, or `quantity(string)` for a function."""
    call: Callable[..., Any]
    namespaced: bool = False
    """What comes before the dot is part of a function's name, as in `ip.isCanonical(string)`."""


class UnsupportedError(Exception):
    """kube-scheduler can evaluate this, but the result here could differ."""

    def __init__(self, what: str) -> None:
        super().__init__(f"kubesched does not support {what}")


def unsupported(what: str) -> Callable[[], NoReturn]:
    def refuse() -> NoReturn:
        raise UnsupportedError(what)

    return refuse


def passable(value: Any) -> Any:
    """The value, if the interpreter can take it from Python. It would cut a string short at a NUL."""
    if isinstance(value, str) and "\0" in value:
        raise UnsupportedError("a NUL character in this string")
    if isinstance(value, datetime | timedelta):
        raise UnsupportedError("timestamps and durations in sum, transformMap or transformMapEntry")
    if isinstance(value, list | tuple | dict):
        for each in value.items() if isinstance(value, dict) else value:
            passable(each)
    return value


def pack(kind: str, value: object) -> bytes:
    return _MARKER + f"{kind} {value}".encode()


def kind_of(value: bytes) -> str:
    return value[len(_MARKER) :].partition(b" ")[0].decode() if value.startswith(_MARKER) else "bytes"


def unpack(kind: str, value: bytes) -> str:
    if kind_of(value) != kind:
        raise ValueError(f"no such overload: expected {kind}, not {kind_of(value)}")
    return value[len(_MARKER) + len(kind) + 1 :].decode()


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


def overloads() -> Iterator[Overload]:
    def real_bytes(value: bytes) -> bytes:
        if (kind := kind_of(value)) != "bytes":
            raise ValueError(f"no such overload for a value of type {kind}")
        return value

    def text(value: bytes) -> str | bytes:
        return unpack(kind, value) if (kind := kind_of(value)) in ("ip", "cidr") else real_bytes(value)

    def equals(value: bytes, others: list[bytes]) -> bool:
        """`others` is empty if the other value is not bytes."""
        kind = kind_of(value)
        if kind not in ("bytes", "type") and [kind] != [kind_of(each) for each in others]:
            raise ValueError(f"no such overload: == between a {kind} and another type")
        return [value] == others

    yield Overload("_bytes(bytes)", real_bytes)
    yield Overload("_text(bytes)", text)
    yield Overload("_equals(bytes,list)", equals)
    yield Overload("_typeName(bytes)", lambda value: pack("type", kind_of(value)))
    yield Overload("_isCustom(bytes)", lambda value: kind_of(value) != "bytes")
