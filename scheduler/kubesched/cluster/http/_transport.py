"""HTTP to the API server: aiohttp for streams and through proxies, and lean connections for the rest."""

import asyncio
from collections.abc import Callable

import aiohttp
from yarl import URL

from kubesched.cluster.auth._rotation import Credential
from kubesched.cluster.http._connections import Call, Connections, Reply
from kubesched.cluster.http._credentials import Credentials
from kubesched.cluster.http._proxies import SOCKS
from kubesched.framework._handle import ApiError

_HEADERS = ("Accept", "application/json"), ("User-Agent", "kubesched")
_READ_BUFFER = 1 << 21
_REDIRECTS = frozenset((301, 302, 303, 307, 308))
_MAX_REDIRECTS = 10
_NO_TIMEOUT = aiohttp.ClientTimeout()


class Transport:
    def __init__(self, credentials: Credentials) -> None:
        self._url = url = credentials.url
        self.host, self.authority = str(url).rstrip("/"), url.host_port_subcomponent or ""
        self._proxies, self._proxy_headers = credentials.proxies, credentials.proxy_headers
        self._proxy = self._proxies.choose(url)
        self._headers = [*_HEADERS, *credentials.headers]
        self._sessions: dict[URL | None, aiohttp.ClientSession] = {}  # By SOCKS proxy.
        self._connections = None if self._proxy else Connections(url, self._headers)
        self._closed = False
        self._now = asyncio.get_running_loop().time

    async def close(self) -> None:
        self._closed = True
        if self._connections:
            await self._connections.close()
        for session in self._sessions.values():
            await session.close()

    async def exchange(self, call: Call, credential: Credential) -> Reply:
        deadline, redirect = self._now() + call.seconds, None
        if self._connections:
            redirect = await self._connections.exchange(call, credential.authorization, credential.tls)
            if redirect.status not in _REDIRECTS or not redirect.location:
                return redirect
        async with (
            asyncio.timeout_at(deadline),
            await self._follow(call, credential, _NO_TIMEOUT, redirect) as response,
        ):
            return await whole(response)

    async def open(
        self, target: str, credential: Credential, timeout: aiohttp.ClientTimeout, *, plain: bool
    ) -> aiohttp.ClientResponse:
        return await self._follow(Call("GET", target, 0, uncompressed=plain), credential, timeout)

    async def _follow(
        self,
        call: Call,
        credential: Credential,
        timeout: aiohttp.ClientTimeout,
        redirect: Reply | None = None,
    ) -> aiohttp.ClientResponse:
        """Make the request, or go on from the redirect that it got, until the answer is no redirect."""
        url = URL(self.host + call.target, encoded=True)
        for _ in range(_MAX_REDIRECTS):
            if redirect:
                url = self._destination(call.method, url, redirect)
                if not self._is_ours(url):
                    credential = credential._replace(authorization="", tls=credential.anonymous_tls)
            response = await self._request(call, url, credential, timeout)
            if response.status not in _REDIRECTS or not response.headers.get("Location"):
                return response
            redirect = Reply(response.status, b"", location=response.headers["Location"])
            response.release()
        raise ApiError(0, f"stopped after {_MAX_REDIRECTS} redirects")

    def _destination(self, method: str, url: URL, redirect: Reply) -> URL:
        try:
            url = url.join(URL(redirect.location)).with_user(None)
            if url.scheme not in ("http", "https"):
                raise ValueError("it is not HTTP")
            self._proxies.choose(url)
        except ValueError as error:
            raise ApiError(redirect.status, f"cannot follow a redirect: {error}") from None
        # The other statuses ask for a GET, whose success would pass for the write's.
        # And a body can hold credentials, as a TokenReview does.
        if method != "GET" and not (redirect.status in (307, 308) and self._is_ours(url)):
            raise ApiError(
                redirect.status,
                f"redirected to {url.origin()}, but a write follows only a 307 or 308 to the same server",
            )
        return url

    def _is_ours(self, url: URL) -> bool:
        return (url.scheme, url.raw_host, url.port) == (self._url.scheme, self._url.raw_host, self._url.port)

    async def _request(
        self, call: Call, url: URL, credential: Credential, timeout: aiohttp.ClientTimeout
    ) -> aiohttp.ClientResponse:
        proxy = self._proxy if self._is_ours(url) else self._proxies.choose(url)
        socks = proxy if proxy and proxy.scheme in SOCKS else None
        body = None if call.body is None else _Body(call.body, content_type=call.content_type)
        if body:
            body.guard = call.guard
        elif call.guard:
            call.guard()
        headers = {"Authorization": credential.authorization} if credential.authorization else {}
        if call.uncompressed:
            headers["Accept-Encoding"] = "identity"
        try:
            return await self._session(socks).request(
                call.method,
                url,
                data=body,
                headers=headers,
                timeout=timeout,
                ssl=credential.tls,  # Connections are pooled by it, so a new certificate gets new ones.
                proxy=None if socks else proxy,
                proxy_headers=self._proxy_headers,
                allow_redirects=False,
            )
        except aiohttp.ClientHttpProxyError as error:  # Its text has the proxy's password.
            raise ConnectionError(f"the proxy answered {error.status} {error.message}") from None
        except _socks_errors(socks) as error:
            raise ConnectionError(f"SOCKS proxy: {error}") from None
        except (aiohttp.ClientError, OSError):
            if body and body.refusal:  # aiohttp reports it as a broken connection.
                raise body.refusal from None
            raise

    def _session(self, socks: URL | None) -> aiohttp.ClientSession:
        if self._closed:
            raise ConnectionError("the client is closed")
        if socks not in self._sessions:
            # An unbounded pool, so that no watch waits behind writes. The dispatchers bound those.
            connector = _socks_connector(socks) if socks else aiohttp.TCPConnector(limit=0)
            self._sessions[socks] = aiohttp.ClientSession(
                connector=connector,
                cookie_jar=aiohttp.DummyCookieJar(),
                headers=self._headers,
                read_bufsize=_READ_BUFFER,
            )
        return self._sessions[socks]


async def whole(response: aiohttp.ClientResponse) -> Reply:
    return Reply(response.status, await response.read(), response.headers.get("Retry-After", ""))


class _Body(aiohttp.BytesPayload):
    """A request body that calls its guard when aiohttp has a connection and is about to write."""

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


def _socks_connector(proxy: URL) -> aiohttp.TCPConnector:
    from aiohttp_socks import ProxyConnector  # Few need it, and it slows the start.

    host, port = proxy.raw_host or "", proxy.port or 1080
    return ProxyConnector(host, port, username=proxy.user, password=proxy.password, rdns=True, limit=0)


def _socks_errors(proxy: URL | None) -> tuple[type[Exception], ...]:
    if proxy is None:
        return ()
    from aiohttp_socks import ProxyConnectionError, ProxyError, ProxyTimeoutError

    return ProxyError, ProxyConnectionError, ProxyTimeoutError, asyncio.IncompleteReadError
