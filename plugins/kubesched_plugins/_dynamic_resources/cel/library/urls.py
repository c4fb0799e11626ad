"""URLs. Kubernetes accepts and splits them as Go's `net/url` does, which is stricter than `urllib`."""

import ipaddress
import json
import re
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, unquote_plus, unquote_to_bytes

from kubesched_plugins._dynamic_resources.cel.library.values import (
    Overload,
    UnsupportedError,
    pack,
    succeeds,
    unpack,
)

_URL = re.compile(r"(?:([A-Za-z][A-Za-z0-9+.-]*):)?([^?]*)(?:\?(.*))?")
_HOST_AND_PORT = re.compile(r"(\[.*\]|[^\[].*?|)(?::([0-9]*))?")
_CONTROL = re.compile(r"[\x00-\x1f\x7f]")
_BAD_ESCAPE = re.compile(r"%(?![0-9A-Fa-f]{2}).{0,2}")
_BAD_IN_HOST = re.compile(r"[ #/?@\\^`{|}]")
_USER = re.compile(r"[\w.:~!$&'()*+,;=%@-]*", re.ASCII)
_ESCAPED = re.compile(r"[\w?.~!$&'()*+,;=:@\[\]%/-]*", re.ASCII)


class _Url(NamedTuple):
    scheme: str
    host: str
    path: str
    query: str


def overloads() -> Iterator[Overload]:
    def url(text: str) -> bytes:
        parse_request_uri(text)
        rest, _, fragment = text.partition("#")
        _check_escapes(fragment)
        scheme, _, path, _ = _split(rest, in_request=False)
        # Equal URLs must be equal bytes, so the scheme, the path and the fragment are normalized.
        start, mark, query = rest[len(scheme) :].partition("?")
        fragment = fragment and "#" + _escaped(fragment, also_safe="?!()*")
        return pack("url", scheme + start.removesuffix(path) + _escaped(path) + mark + query + fragment)

    def parts(value: bytes) -> _Url:
        return _split(unpack("url", value).partition("#")[0], in_request=False)

    def host_and_port(value: bytes) -> tuple[str, str]:
        match = _HOST_AND_PORT.fullmatch(parts(value).host)
        assert match
        return match[1][1:-1] if match[1].startswith("[") else match[1], match[2] or ""

    def query(value: bytes) -> dict[str, list[str]]:
        values: dict[str, list[str]] = {}
        for pair in parts(value).query.split("&"):
            if pair and ";" not in pair and not _BAD_ESCAPE.search(pair):  # Go drops the others.
                key, _, item = (unquote_plus(each, errors="strict") for each in pair.partition("="))
                values.setdefault(key, []).append(item)
        return values

    yield Overload("url(string)", url)
    yield Overload("isURL(string)", succeeds(parse_request_uri))
    yield Overload("bytes.getScheme()", lambda value: parts(value).scheme)
    yield Overload("bytes.getHost()", lambda value: parts(value).host)
    yield Overload("bytes.getHostname()", lambda value: host_and_port(value)[0])
    yield Overload("bytes.getPort()", lambda value: host_and_port(value)[1])
    yield Overload("bytes.getEscapedPath()", lambda value: parts(value).path)
    yield Overload("bytes.getQuery()", query)


def parse_request_uri(text: str) -> None:
    """Raises ValueError, in Go's words, unless the text is an absolute URL or an absolute path."""
    try:
        _split(text, in_request=True)
    except ValueError as error:
        raise ValueError(f"parse {_quoted(text)}: {error}") from None


def _split(text: str, *, in_request: bool) -> _Url:
    if _CONTROL.search(text):
        raise ValueError("net/url: invalid control character in URL")
    if not text or text.startswith(":"):
        raise ValueError("missing protocol scheme" if text else "empty url")
    scheme, path, query = _URL.findall(text)[0]
    host = ""
    if not path.startswith("/") and text != "*":
        if not scheme:
            raise ValueError("invalid URI for request")
        path = ""  # Such as mailto:someone.
    elif path.startswith("//") and (scheme or not (in_request or path.startswith("///"))):
        authority, slash, rest = path[2:].partition("/")
        user, _, host = authority.rpartition("@")
        host, path = _host(host), slash + rest
        if not _USER.fullmatch(user):
            raise ValueError("net/url: invalid userinfo")
        _check_escapes(user)
    _check_escapes(path)
    return _Url(scheme.lower(), host, path, query)


def _host(host: str) -> str:
    if "%" in host or "[" in host[1:]:
        _check_escapes(host)
        raise UnsupportedError("a URL with % or an inner [ in its host")
    if host.startswith("["):
        address, bracket, port = host[1:].rpartition("]")
        if not bracket:
            raise ValueError("missing ']' in host")
        if not succeeds(ipaddress.IPv6Address)(address):
            raise ValueError("invalid IP-literal")
    else:
        port = host[host.rindex(":") :] if ":" in host else ""
    if not re.fullmatch("(:[0-9]*)?", port):
        raise ValueError(f"invalid port {_quoted(port)} after host")
    if bad := _BAD_IN_HOST.search(host):
        raise ValueError(f"invalid character {_quoted(bad[0])} in host name")
    return host


def _escaped(text: str, also_safe: str = "") -> str:
    """Text that is validly escaped stays as it is."""
    return text if _ESCAPED.fullmatch(text) else quote(unquote_to_bytes(text), safe="$&+,/:;=@" + also_safe)


def _check_escapes(text: str) -> None:
    if bad := _BAD_ESCAPE.search(text):
        raise ValueError(f"invalid URL escape {_quoted(bad[0])}")


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)
