"""HTTP to the API server: aiohttp for streams and through proxies, and lean connections for the rest."""

import ssl
from collections.abc import Callable
from urllib.request import getproxies, proxy_bypass

import aiohttp
from kubernetes_asyncio.client import Configuration
from yarl import URL

from kubesched.cluster.http._connections import Call, Connections, Reply
from kubesched.config._errors import InputError

_HEADERS = {"Accept": "application/json", "User-Agent": "kubesched"}
_READ_BUFFER = 1 << 21


class Transport:
    def __init__(self, configuration: Configuration) -> None:
        self.host = configuration.host or ""
        try:
            url, tls = URL(self.host, encoded=True), _tls(configuration)
            self.authority = url.host_port_subcomponent or ""
        except OSError as error:
            raise InputError(f"cannot load the kubeconfig's certificates: {error}") from None
        except ValueError as error:
            raise InputError(f"the API server's address {self.host!r} is not a URL: {error}") from None
        self._proxy = configuration.proxy or _environment_proxy(url)
        self._proxy_headers, self._server_name = configuration.proxy_headers, configuration.tls_server_name
        # An unbounded pool, so that no watch waits behind writes. The dispatchers bound those.
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0, ssl=tls),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers=_HEADERS,
            read_bufsize=_READ_BUFFER,
        )
        plain = url.scheme in ("http", "https") and url.raw_host and not (self._proxy or url.raw_user)
        self._connections = Connections(url, tls, self._server_name, _HEADERS) if plain else None

    async def close(self) -> None:
        if self._connections:
            await self._connections.close()
        await self._session.close()

    async def exchange(self, call: Call, authorization: str | None) -> Reply:
        if self._connections:
            return await self._connections.exchange(call, authorization)
        body = None if call.body is None else _Body(call.body, content_type=call.content_type)
        if body:
            body.guard = call.guard
        try:
            timeout = aiohttp.ClientTimeout(total=call.seconds)
            async with await self.open(call.method, call.target, authorization, timeout, body) as response:
                return await whole(response)
        except (aiohttp.ClientError, OSError):
            if body and body.refusal:  # aiohttp reports it as a broken connection.
                raise body.refusal from None
            raise

    async def open(
        self,
        method: str,
        target: str,
        authorization: str | None,
        timeout: aiohttp.ClientTimeout,
        body: aiohttp.Payload | None = None,
    ) -> aiohttp.ClientResponse:
        return await self._session.request(
            method,
            URL(self.host + target, encoded=True),
            data=body,
            headers={"Authorization": authorization} if authorization else None,
            timeout=timeout,
            proxy=self._proxy,
            proxy_headers=self._proxy_headers,
            server_hostname=self._server_name,
            allow_redirects=False,
        )


async def whole(response: aiohttp.ClientResponse) -> Reply:
    return Reply(response.status, await response.read(), response.headers.get("Retry-After", ""))


class _Body(aiohttp.BytesPayload):
    """Asks its guard when aiohttp has a connection and is about to write."""

    guard: Callable[[], None] | None = None
    refusal: Exception | None = None

    async def write_with_length(
        self, writer: aiohttp.abc.AbstractStreamWriter, content_length: int | None
    ) -> None:
        try:
            if self.guard:
                self.guard()
        except Exception as error:
            self.refusal = error
            raise
        await super().write_with_length(writer, content_length)


def _tls(configuration: Configuration) -> ssl.SSLContext:
    context = ssl.create_default_context(cafile=configuration.ssl_ca_cert)
    if configuration.cert_file:
        context.load_cert_chain(configuration.cert_file, configuration.key_file)
    if not configuration.verify_ssl:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    if configuration.disable_strict_ssl_verification:
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context


def _environment_proxy(url: URL) -> str | None:
    """As kubectl does, honour HTTPS_PROXY and NO_PROXY, and never proxy loopback."""
    name = url.host or ""
    local = name in ("localhost", "::1") or name.startswith("127.")
    return None if local or proxy_bypass(name) else getproxies().get(url.scheme)
