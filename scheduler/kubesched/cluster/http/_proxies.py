"""Which proxy a request goes through, by Go's rules. urllib's know neither CIDRs nor wildcards."""

import os
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from yarl import URL

SOCKS = ("socks5", "socks5h")


class Proxies:
    def __init__(self, proxy_url: str = "") -> None:
        self._fixed = proxy_url
        self._by_scheme = {"http": _variable("HTTP_PROXY"), "https": _variable("HTTPS_PROXY")}
        self._exceptions = [each.strip().lower() for each in _variable("NO_PROXY").split(",") if each.strip()]

    def choose(self, url: URL) -> URL | None:
        """Raises ValueError if the proxy's address is malformed."""
        if self._fixed:
            return _parse(self._fixed, "proxy-url")
        proxy, host = self._by_scheme.get(url.scheme), url.raw_host or ""
        if not proxy or host == "localhost" or ((address := _address(host)) and address.is_loopback):
            return None
        if any(_matches(entry, host, url.port) for entry in self._exceptions):
            return None
        return _parse(proxy, f"{url.scheme.upper()}_PROXY")


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")


def _parse(proxy: str, setting: str) -> URL:
    with suppress(ValueError):
        url = URL(proxy if "://" in proxy else f"http://{proxy}")
        if url.scheme in ("http", "https", *SOCKS) and url.raw_host:
            return url
    # The value is left out, since it may hold a password.
    raise ValueError(f"{setting} must be a URL that starts with http://, https:// or socks5://")


def _matches(entry: str, host: str, port: int | None) -> bool:
    """Whether an entry of NO_PROXY covers the host."""
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ip_network(entry, strict=False)
        return False
    if ":" in entry and not _address(entry):
        entry, _, only_port = entry.rpartition(":")
        if only_port and only_port != str(port):
            return False
    if address:
        return address == _address(entry.strip("[]"))
    with suppress(UnicodeError):
        entry = ".".join(label.encode("idna").decode() for label in entry.split("."))
    if entry.startswith((".", "*.")):  # Subdomains only.
        return host.endswith(entry.removeprefix("*"))
    return bool(entry) and (host == entry or host.endswith(f".{entry}"))


def _address(host: str) -> IPv4Address | IPv6Address | None:
    try:
        address = ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address
