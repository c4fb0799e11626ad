"""IP addresses and CIDR networks."""

import ipaddress
import re
from collections.abc import Iterator
from typing import Any

from kubesched_plugins._dynamic_resources.cel.library.values import Overload, pack, succeeds, unpack


def overloads() -> Iterator[Overload]:
    def ip(text: str) -> bytes:
        parsed = ipaddress.ip_address(text)
        if "%" in text or getattr(parsed, "ipv4_mapped", None):
            raise ValueError(f"{text!r} has a zone, or is an IPv4-mapped IPv6 address")
        return pack("ip", parsed)

    def cidr(text: str) -> bytes:
        host, _, length = text.partition("/")
        if not re.fullmatch("0|[1-9][0-9]{0,2}", length):
            raise ValueError(f"{text!r} is not a network such as 10.0.0.0/8")
        return pack("cidr", ipaddress.ip_interface(f"{address(host)}/{length}"))

    def address(value: bytes | str) -> Any:
        return ipaddress.ip_address(unpack("ip", ip(value) if isinstance(value, str) else value))

    def interface(value: bytes | str) -> Any:
        return ipaddress.ip_interface(unpack("cidr", cidr(value) if isinstance(value, str) else value))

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
    yield Overload("isIP(string)", succeeds(ip))
    yield Overload("ip.isCanonical(string)", lambda text: unpack("ip", ip(text)) == text, namespaced=True)
    yield Overload("cidr(string)", cidr)
    yield Overload("isCIDR(string)", succeeds(cidr))
    yield Overload("bytes.family()", lambda value: address(value).version)
    yield Overload("bytes.isUnspecified()", lambda value: address(value).is_unspecified)
    yield Overload("bytes.isLoopback()", lambda value: address(value).is_loopback)
    yield Overload("bytes.isLinkLocalUnicast()", lambda value: address(value).is_link_local)
    yield Overload("bytes.isLinkLocalMulticast()", link_local_multicast)
    yield Overload("bytes.isGlobalUnicast()", global_unicast)
    yield Overload("bytes.ip()", lambda value: pack("ip", interface(value).ip))
    yield Overload("bytes.masked()", lambda value: pack("cidr", interface(value).network))
    yield Overload("bytes.prefixLength()", lambda value: interface(value).network.prefixlen)
    for operand in ("bytes", "string"):
        yield Overload(f"bytes.containsIP({operand})", lambda net, it: address(it) in interface(net).network)
        yield Overload(f"bytes.containsCIDR({operand})", contains)
