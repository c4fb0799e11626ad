"""The seam on a real API server."""

import random
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import aiohttp
import msgspec
from kubernetes_asyncio.client.rest import RESTClientObject
from yarl import URL

from kubesched.cluster._credentials import Credentials
from kubesched.cluster._seam import Page, Request, WatchEvent
from kubesched.config._errors import InputError
from kubesched.framework._handle import ApiError
from kubesched.objects import Object, Pod, Struct

_PAGE_SIZE = 500
_METHODS = {"get": "GET", "create": "POST", "update": "PUT", "patch": "PATCH", "delete": "DELETE"}
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# The server gives a request up before we do, so that none takes effect after we have stopped waiting.
_SERVER_TIMEOUT = "timeout=10s"
_SEND_TIMEOUT = aiohttp.ClientTimeout(total=15)
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)
# A quiet kind gets no bookmarks. So the server is asked to end each watch soon: a longer silence is a fault.
_WATCH_SECONDS = (30, 45)
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=55)
_NETWORK = (aiohttp.ClientError, OSError, TimeoutError)


class _ListMeta(Struct, frozen=True):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class _List(Struct, frozen=True):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None


class _Line(Struct, frozen=True):
    type: str
    object: msgspec.Raw


class _Failure(Struct, frozen=True):
    code: int = 500
    message: str = ""


_LIST, _LINE = msgspec.json.Decoder(_List), msgspec.json.Decoder(_Line)


class ApiServer:
    """Implements `Cluster` on kubernetes-asyncio's credentials and transport.

    Its generated methods and its Watch are passed over: they decode slowly, and neither time out nor relist.
    """

    def __init__(
        self, credentials: Credentials, on_reply: Callable[[str, str, int], None] | None = None
    ) -> None:
        self._credentials = credentials
        self._on_reply = on_reply
        configuration = credentials.configuration
        self.host = configuration.host or ""
        try:
            # An unbounded pool, so that no watch waits behind writes. The dispatchers bound those.
            self._rest: Any = RESTClientObject(configuration, maxsize=0)
        except OSError as error:
            raise InputError(f"cannot load the kubeconfig's certificates: {error}") from None
        self._options = {
            "proxy": configuration.proxy or _environment_proxy(self.host),
            "proxy_headers": configuration.proxy_headers,
            "server_hostname": configuration.tls_server_name,
            "allow_redirects": False,
        }

    async def close(self) -> None:
        await self._rest.close()

    async def reach(self) -> str:
        """The server's version. Raises InputError unless it answers."""
        try:
            return str(msgspec.json.decode(await self._fetch("GET", "/version", _SEND_TIMEOUT))["gitVersion"])
        except (ApiError, ValueError, KeyError, TypeError) as error:
            why = error if isinstance(error, ApiError) else "the answer is not a Kubernetes API server's"
            raise InputError(f"cannot reach the API server at {self.host}: {why}") from None

    async def list(self, kind: type[Object], token: str = "") -> Page:
        target = _collection(kind, {"limit": _PAGE_SIZE, **({"continue": token} if token else {})})
        try:
            page = _LIST.decode(await self._fetch("GET", target, _LIST_TIMEOUT))
        except msgspec.DecodeError as error:
            raise ApiError(0, f"garbled list: {error}") from None
        except ApiError as error:
            # Authorization comes first, and an older cluster's roles do not cover APIs that it lacks.
            if error.status == 403 and not await self._serves(kind):
                raise ApiError(404, f"{kind.plural} of {kind.api_version} are not served") from None
            raise
        return Page([*map(bytes, page.items or ())], page.metadata.resource_version, page.metadata.token)

    async def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        target = _collection(
            kind, {**query, "timeoutSeconds": random.SystemRandom().randint(*_WATCH_SECONDS)}
        )
        try:
            async with await self._open("GET", target, _WATCH_TIMEOUT) as response:
                yield ()  # It is open.
                rest = b""
                while chunk := await response.content.read(1 << 17):
                    *lines, rest = (rest + chunk).split(b"\n")
                    events = [WatchEvent(line.type, bytes(line.object)) for line in map(_LINE.decode, lines)]
                    if events and events[-1].type == "ERROR":  # The server's last word on a stream.
                        yield events[:-1]
                        failure = msgspec.json.decode(events[-1].data, type=_Failure)
                        raise ApiError(failure.code, failure.message)
                    yield events
        except (*_NETWORK, msgspec.DecodeError) as error:
            raise _unanswered(error) from None

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        target = _path(request.kind, request.namespace, request.name, request.subresource)
        patch = f"{request.patch_type}-patch+" if request.verb == "patch" else ""
        body = None
        if request.body is not None:
            body = _Body(msgspec.json.encode(request.body), content_type=f"application/{patch}json")
            body.guard = guard
        if guard:
            guard()  # Also now, to spare the connection.
        try:
            return await self._fetch(
                _METHODS[request.verb], f"{target}?{_SERVER_TIMEOUT}", _SEND_TIMEOUT, body
            )
        except ApiError:
            if body and body.refusal:  # aiohttp reports it as a broken connection.
                raise body.refusal from None
            raise

    async def _serves(self, kind: type[Object]) -> bool:
        try:
            return f'"{kind.plural}"'.encode() in await self._fetch(
                "GET", _path(kind).rpartition("/")[0], _SEND_TIMEOUT
            )
        except ApiError as error:
            return error.status != 404

    async def _fetch(
        self, method: str, target: str, timeout: aiohttp.ClientTimeout, body: "_Body | None" = None
    ) -> bytes:
        try:
            async with await self._open(method, target, timeout, body) as response:
                return await response.read()
        except _NETWORK as error:
            raise _unanswered(error) from None

    async def _open(
        self, method: str, target: str, timeout: aiohttp.ClientTimeout, body: "_Body | None" = None
    ) -> aiohttp.ClientResponse:
        url, refused = URL(self.host + target, encoded=True), None
        while True:
            headers = {"Accept": "application/json", "User-Agent": "kubesched"}
            if authorization := await self._credentials.authorization():
                headers["Authorization"] = authorization
            if refused and refused[0] == authorization:
                raise refused[1]
            status = 0
            try:
                response: aiohttp.ClientResponse = await self._rest.pool_manager.request(
                    method, url, data=body, headers=headers, timeout=timeout, **self._options
                )
                status = response.status
            finally:
                if self._on_reply:
                    self._on_reply(url.authority.rpartition("@")[2], method, status)
            if status < 300:
                return response
            async with response:
                error = _refusal(status, await response.read(), response.headers)
            if status != 401 or refused:
                raise error
            refused = authorization, error
            await self._credentials.refused()


class _Body(aiohttp.BytesPayload):
    """Asks its guard at the last moment: connecting can take long, and a process can be frozen meanwhile."""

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


def _path(kind: type[Object], namespace: str = "", name: str = "", subresource: str = "") -> str:
    root = "/apis" if "/" in kind.api_version else "/api"
    parts = (*(("namespaces", namespace) if namespace else ()), kind.plural, name, subresource)
    return "/".join((root, kind.api_version, *[quote(part, safe="") for part in parts if part]))


def _collection(kind: type[Object], query: Mapping[str, object]) -> str:
    return f"{_path(kind)}?{urlencode({**query, 'fieldSelector': _UNFINISHED} if kind is Pod else query)}"


def _environment_proxy(host: str) -> str | None:
    """As kubectl does, honour HTTPS_PROXY and NO_PROXY, and never proxy loopback."""
    url = urlsplit(host)
    name = url.hostname or ""
    local = name in ("localhost", "::1") or name.startswith("127.")
    return None if local or proxy_bypass(name) else getproxies().get(url.scheme)


def _refusal(status: int, data: bytes, headers: Mapping[str, str]) -> ApiError:
    try:
        message = msgspec.json.decode(data, type=_Failure).message
    except msgspec.DecodeError:
        message = " ".join(data[:200].decode(errors="replace").split())
    wait = headers.get("Retry-After", "")
    return ApiError(
        status, message or f"HTTP {status}", retry_after=float(wait) if wait.isdecimal() else None
    )


def _unanswered(error: Exception) -> ApiError:
    return ApiError(
        0, "no answer in time" if isinstance(error, TimeoutError) else str(error) or type(error).__name__
    )
