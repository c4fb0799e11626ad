"""The functions that Kubernetes adds to CEL.

The interpreter takes no types from Python, so a quantity, version, address or network is passed as bytes: its
type's name and its canonical text. That also makes `==` and `in` work.
"""

import ipaddress
import math
import re
from collections.abc import Callable, Iterator
from fractions import Fraction
from typing import Any, NamedTuple

from kubesched.objects import parse_quantity

_NANO = 10**9
_NUMBER = r"(?:0|[1-9][0-9]*)"
_IDENTIFIER = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_IDENTIFIER}(?:\.{_IDENTIFIER})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_LOOSE_VERSION = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")


class Overload(NamedTuple):
    signature: str
    """Such as `bytes.add(int)` for a method, or `quantity(string)` for a function."""
    call: Callable[..., Any]


def quantity(text: str | float) -> bytes:
    if str(text) != str(text).strip():
        raise ValueError(f"{text!r} is not a quantity")
    value = parse_quantity(text) * _NANO
    return _pack("quantity", math.ceil(value) if value > 0 else math.floor(value))


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := _LOOSE_VERSION.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version such as 1.2.0")
    return _pack("semver", match[1])  # Build metadata has no bearing on order or equality.


def overloads() -> Iterator[Overload]:
    yield Overload("bytes.compareTo(bytes)", _compare)
    yield Overload("bytes.isGreaterThan(bytes)", lambda one, other: _compare(one, other) > 0)
    yield Overload("bytes.isLessThan(bytes)", lambda one, other: _compare(one, other) < 0)
    for library in (_quantities, _versions, _lists, _networks):
        yield from library()


def _quantities() -> Iterator[Overload]:
    def plus(sign: int) -> Callable[[bytes, bytes | int], bytes]:
        def add(one: bytes, other: bytes | int) -> bytes:
            amount = other * _NANO if isinstance(other, int) else _nanos(other)
            return _pack("quantity", _nanos(one) + sign * amount)

        return add

    def integer(value: bytes) -> int:
        whole, rest = divmod(_nanos(value), _NANO)
        if rest or not -(1 << 63) <= whole < 1 << 63:
            raise ValueError("cannot convert value to integer")
        return whole

    yield Overload("quantity(string)", quantity)
    yield Overload("isQuantity(string)", _succeeds(quantity))
    yield Overload("sign(bytes)", lambda value: _compare(value, quantity(0)))
    yield Overload("bytes.asInteger()", integer)
    yield Overload("bytes.isInteger()", _succeeds(integer))
    yield Overload("bytes.asApproximateFloat()", lambda value: float(Fraction(_nanos(value), _NANO)))
    for operand in ("bytes", "int"):
        yield Overload(f"bytes.add({operand})", plus(1))
        yield Overload(f"bytes.sub({operand})", plus(-1))


def _versions() -> Iterator[Overload]:
    for parameters in ("string", "string,bool"):
        yield Overload(f"semver({parameters})", semver)
        yield Overload(f"isSemver({parameters})", _succeeds(semver))
    yield Overload("bytes.major()", lambda value: _precedence(value)[0])
    yield Overload("bytes.minor()", lambda value: _precedence(value)[1])
    yield Overload("bytes.patch()", lambda value: _precedence(value)[2])


def _lists() -> Iterator[Overload]:
    def positions(items: list[object], item: object) -> list[int]:
        return [index for index, each in enumerate(items) if each == item] or [-1]

    yield Overload("list.isSorted()", lambda items: items == sorted(items))
    yield Overload("list.sum()", sum)
    yield Overload("list.min()", min)
    yield Overload("list.max()", max)
    yield Overload("list.indexOf(dyn)", lambda items, item: positions(items, item)[0])
    yield Overload("list.lastIndexOf(dyn)", lambda items, item: positions(items, item)[-1])


def _networks() -> Iterator[Overload]:
    def ip(text: str) -> bytes:
        parsed = ipaddress.ip_address(text)
        if "%" in text or getattr(parsed, "ipv4_mapped", None):
            raise ValueError(f"{text!r} has a zone, or is an IPv4-mapped IPv6 address")
        return _pack("ip", parsed)

    def cidr(text: str) -> bytes:
        host, _, length = text.partition("/")
        return _pack("cidr", ipaddress.ip_interface(f"{address(host)}/{int(length)}"))

    def address(value: bytes | str) -> Any:
        return ipaddress.ip_address(_unpack("ip", ip(value) if isinstance(value, str) else value))

    def interface(value: bytes | str) -> Any:
        return ipaddress.ip_interface(_unpack("cidr", cidr(value) if isinstance(value, str) else value))

    def contains(outer: bytes, inner: bytes | str) -> bool:
        wide, narrow = interface(outer).network, interface(inner).network
        return bool(wide.version == narrow.version and narrow.subnet_of(wide))

    def link_local_multicast(value: bytes) -> bool:
        packed = address(value).packed
        return bool(
            packed[:3] == b"\xe0\0\0" if len(packed) == 4 else packed[0] == 255 and packed[1] % 16 == 2
        )

    def global_unicast(value: bytes) -> bool:
        it = address(value)
        special = it.is_unspecified or it.is_loopback or it.is_multicast or it.is_link_local
        return not special and str(it) != "255.255.255.255"

    yield Overload("ip(string)", ip)
    yield Overload("isIP(string)", _succeeds(ip))
    yield Overload("cidr(string)", cidr)
    yield Overload("isCIDR(string)", _succeeds(cidr))
    yield Overload("bytes.family()", lambda value: address(value).version)
    yield Overload("bytes.isUnspecified()", lambda value: address(value).is_unspecified)
    yield Overload("bytes.isLoopback()", lambda value: address(value).is_loopback)
    yield Overload("bytes.isLinkLocalUnicast()", lambda value: address(value).is_link_local)
    yield Overload("bytes.isLinkLocalMulticast()", link_local_multicast)
    yield Overload("bytes.isGlobalUnicast()", global_unicast)
    yield Overload("bytes.ip()", lambda value: _pack("ip", interface(value).ip))
    yield Overload("bytes.masked()", lambda value: _pack("cidr", interface(value).network))
    yield Overload("bytes.prefixLength()", lambda value: interface(value).network.prefixlen)
    for operand in ("bytes", "string"):
        yield Overload(f"bytes.containsIP({operand})", lambda net, it: address(it) in interface(net).network)
        yield Overload(f"bytes.containsCIDR({operand})", contains)


def _pack(kind: str, value: object) -> bytes:
    return f"{kind} {value}".encode()


def _unpack(kind: str, value: bytes) -> str:
    actual, _, text = value.decode().partition(" ")
    if actual != kind:
        raise ValueError(f"no such overload: expected {kind}, not {actual}")
    return text


def _nanos(value: bytes) -> int:
    return int(_unpack("quantity", value))


def _precedence(value: bytes) -> tuple[Any, ...]:
    """A release follows its pre-releases. Among their identifiers, numbers come before words."""
    core, _, pre_release = _unpack("semver", value).partition("-")
    parts = [(0, int(each)) if each.isdecimal() else (1, each) for each in pre_release.split(".")]
    return *map(int, core.split(".")), not pre_release, parts


def _compare(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = _precedence if one.startswith(b"semver") else _nanos
    left, right = key(one), key(other)
    return int(left > right) - int(left < right)


def _succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check
