"""`Cluster` on a real API server."""

import asyncio
import copy
import random
import re
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing
from urllib.parse import quote, urlencode

import aiohttp
import msgspec

from kubesched.cluster._seam import Page, Request, WatchEvent
from kubesched.cluster.http._connections import Call
from kubesched.cluster.http._credentials import Credentials
from kubesched.cluster.http._discovery import Release, is_served
from kubesched.cluster.http._list_body import split_items
from kubesched.cluster.http._rest import NETWORK_ERRORS, FailureStatus, RestClient, unanswered
from kubesched.config._errors import InputError
from kubesched.config._gates import Version
from kubesched.framework._handle import ApiError
from kubesched.objects import Object, Pod, Struct
from kubesched.objects._object import api_versions, describe_kind

# A list that outlasts its continue token starts again with fewer requests. 0 asks for everything at once.
_PAGE_SIZES = (500, 5000, 0)
_METHODS = {
    "get": "GET",
    "list": "GET",
    "create": "POST",
    "update": "PUT",
    "patch": "PATCH",
    "delete": "DELETE",
}
_UNFINISHED = "status.phase!=Succeeded,status.phase!=Failed"
# The server times a request out before we do, so that none takes effect after we have stopped waiting.
_SERVER_SECONDS = 10
_SEND_SECONDS = 15
_LIST_TIMEOUT = aiohttp.ClientTimeout(total=70, sock_connect=10)
# A quiet kind gets no bookmarks. So the server is asked to end each watch soon: a longer silence is a fault.
_WATCH_SECONDS = (30, 45)
_BOOKMARK_SECONDS = 3  # The server sends a bookmark two seconds before it ends a watch.
_WATCH_CHUNK = 1 << 17
_WATCH_TIMEOUT = aiohttp.ClientTimeout(connect=15, sock_read=55)
_NO_OBJECT = "kubesched/none,!kubesched/none"
_MODIFIED = b'{"type":"MODIFIED","object":'
_PLAIN_SEGMENT = re.compile(r"[a-z0-9.-]+")
# How the API server words a 404 about one object. An ingress says "404 page not found", or sends HTML.
_OWN_NOT_FOUND = re.compile(r'" not found|could not find the requested resource|^admission webhook ')


class _ListMeta(Struct, frozen=True):
    resource_version: str = ""
    token: str = msgspec.field(default="", name="continue")


class _List(Struct, frozen=True):
    metadata: _ListMeta
    items: list[msgspec.Raw] | None = None
    kind: str = ""


class _Versioned(Struct, frozen=True):
    metadata: _ListMeta = _ListMeta()


class _Line(Struct, frozen=True):
    type: str
    object: msgspec.Raw


_LIST, _LINE = msgspec.json.Decoder(_List), msgspec.json.Decoder(_Line)
_VERSIONED = msgspec.json.Decoder(_Versioned)


class ApiServer:
    """Implements `Cluster`.

    kubernetes-asyncio's generated methods and Watch decode slowly, and neither time out nor relist.
    """

    def __init__(
        self, credentials: Credentials, on_reply: Callable[[str, str, int], None] | None = None
    ) -> None:
        self._rest = RestClient(credentials, on_reply)
        self.host = self._rest.host
        self._namespace = ""
        self._expiries: dict[type[Object], int] = {}  # Of continue tokens, since the last complete list.
        self._listed: set[tuple[type[Object], str]] = set()
        self._versions: dict[type[Object], str] = {}  # The API version in which each kind last answered.

    def in_namespace(self, namespace: str) -> "ApiServer":
        """One that shares the connection, and lists namespaced kinds in this namespace only."""
        scoped = copy.copy(self)
        scoped._namespace = namespace
        return scoped

    async def close(self) -> None:
        await self._rest.close()

    def round_trip(self) -> float:
        return self._rest.round_trip

    async def version(self) -> Version | None:
        """The version that the server acts as. Raises InputError unless it answers."""
        return (await self.reach()).acts_as

    async def reach(self) -> Release:
        """Raises InputError unless the server answers."""
        first = not self._rest.round_trip
        try:
            release = msgspec.json.decode(await self._get("/version"), type=Release)
            if first:  # That request had to connect, so it does not show the round trip.
                await self._get("/version")
            return release
        except (ApiError, ValueError, msgspec.DecodeError) as error:
            why = error if isinstance(error, ApiError) else "the answer is not a Kubernetes API server's"
            raise InputError(f"cannot reach the API server at {self.host}: {why}") from None

    async def list(self, kind: type[Object], token: str = "") -> Page:
        if token:
            return await self._list(kind, self._version(kind), token)
        for api in api_versions(kind):
            try:
                return await self._list(kind, api, "")
            except ApiError as error:
                if error.status != 404:
                    raise
        raise ApiError(404, f"{describe_kind(kind)} are not served")

    def watch(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        return self._watch(kind, version, random.SystemRandom().randint(*_WATCH_SECONDS))

    async def missed(self, kind: type[Object], version: str) -> AsyncGenerator[Sequence[WatchEvent], None]:
        """A list of one object gives the present version. An event or a bookmark shows when it is reached."""
        present = await self._version_of_list(kind, {"limit": 1})
        if version == present:
            return
        # With an old etcd, the server's cache learns of later versions only from the kind's own events.
        cached = await self._version_of_list(kind, {"resourceVersion": 0, "labelSelector": _NO_OBJECT})
        seconds = _BOOKMARK_SECONDS if _has_reached(cached, present) else 1
        advancing = _has_reached(present, version)  # If not, the server was restored from a backup.
        while advancing:
            advancing = False
            async with aclosing(self._watch(kind, version, seconds)) as batches:
                async for batch in batches:
                    if not batch:
                        continue
                    yield batch
                    version = _VERSIONED.decode(batch[-1].data).metadata.resource_version
                    if _has_reached(version, present):
                        return
                    advancing |= any(each.type != "BOOKMARK" for each in batch)
        raise ApiError(410, "the watch did not reach the present version")

    async def _version_of_list(self, kind: type[Object], query: Mapping[str, object]) -> str:
        try:
            reply = await self._get(_collection(kind, self._version(kind), query))
            return _VERSIONED.decode(reply).metadata.resource_version
        except msgspec.DecodeError as error:
            raise ApiError(0, f"garbled list: {error}") from None

    async def _watch(
        self, kind: type[Object], version: str, seconds: int
    ) -> AsyncGenerator[Sequence[WatchEvent], None]:
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": version}
        api = self._version(kind)
        target = _collection(kind, api, {**query, "timeoutSeconds": seconds})
        try:
            async with await self._rest.open(target, _WATCH_TIMEOUT) as response:
                yield ()  # It is open.
                rest = b""
                while chunk := await response.content.read(_WATCH_CHUNK):
                    *lines, rest = (rest + chunk).split(b"\n")
                    events = [*map(_event, lines)]
                    if events and events[-1].type == "ERROR":  # An error is always a stream's last event.
                        yield events[:-1]
                        failure = msgspec.json.decode(events[-1].data, type=FailureStatus)
                        raise ApiError(failure.code, failure.message)
                    yield events
                    if len(chunk) == _WATCH_CHUNK:  # More is buffered, and reading that would not yield.
                        await asyncio.sleep(0)
        except (*NETWORK_ERRORS, msgspec.DecodeError) as error:
            raise unanswered(error) from None
        except ApiError as error:
            raise await self._verified(kind, api, error) from None

    async def send(self, request: Request, guard: Callable[[], None] | None = None) -> bytes:
        if guard:
            guard()  # Checked early too, to avoid connecting for nothing.
        kind, api = request.kind, self._version(request.kind)
        try:
            return await self._send(request, api, guard)
        except ApiError as error:
            if error.status != 404 or not kind.fallback_versions or '" not found' in str(error):
                raise
            served = await self._first_served(kind)
            if served is None or served == api:
                raise
        self._versions[kind] = served
        return await self._send(request, served, guard)

    def _version(self, kind: type[Object]) -> str:
        return self._versions.get(kind, kind.api_version)

    async def _first_served(self, kind: type[Object]) -> str | None:
        for api in api_versions(kind):
            if await is_served(self._get, kind.plural, api):
                return api
        return None

    async def _send(self, request: Request, api: str, guard: Callable[[], None] | None) -> bytes:
        path = _path(request.kind, api, request.namespace, request.name, request.subresource)
        body = request.body
        if request.kind.fallback_versions and body and body.get("apiVersion") in api_versions(request.kind):
            body = {**body, "apiVersion": api}
        seconds = request.timeout or _SERVER_SECONDS
        query = f"&{urlencode(request.query)}" if request.query else ""
        call = Call(
            _METHODS[request.verb],
            f"{path}?timeout={round(seconds, 3)}s{query}",
            seconds + _SEND_SECONDS - _SERVER_SECONDS,
            None if body is None else msgspec.json.encode(body),
            f"application/{request.patch_type}-patch+json" if request.verb == "patch" else "application/json",
            guard,
        )
        try:
            return await self._rest.fetch(call)
        except ApiError as error:
            if error.status != 404 or _OWN_NOT_FOUND.search(str(error)):
                raise
            raise await self._verified(request.kind, api, error) from None

    async def _get(self, path: str) -> bytes:
        return await self._rest.fetch(Call("GET", path, _SEND_SECONDS))

    async def _list(self, kind: type[Object], api: str, token: str) -> Page:
        expiries = self._expiries.get(kind, 0)
        try:
            page = await self._page(kind, api, token, _PAGE_SIZES[min(expiries, len(_PAGE_SIZES) - 1)])
        except ApiError as error:
            if error.status == 410:
                self._expiries[kind] = expiries + 1
            raise await self._verified(kind, api, error) from None
        self._listed.add((kind, api))
        self._versions[kind] = api
        if not page.token:
            self._expiries.pop(kind, None)
        return page

    async def _page(self, kind: type[Object], api: str, token: str, limit: int) -> Page:
        query = {"limit": limit, **({"continue": token} if token else {})}
        target = _collection(kind, api, query, self._namespace if kind.namespaced else "")
        try:
            async with await self._rest.open(target, _LIST_TIMEOUT) as response:
                if limit:
                    page = _LIST.decode(await response.read())
                    items = [*map(bytes, page.items or ())]
                else:
                    envelope, items = await split_items(response.content.iter_chunked(1 << 19))
                    page = _LIST.decode(envelope)
        except NETWORK_ERRORS as error:
            raise unanswered(error) from None
        except msgspec.DecodeError as error:
            raise ApiError(0, f"garbled list: {error}") from None
        if page.kind == "Status":  # It has metadata too, and would pass for an empty list.
            raise ApiError(0, "garbled list: the answer is a Status")
        if kind.fallback_versions:  # The items of a list may leave their version out.
            items = [b'{"apiVersion":"%b",%b' % (api.encode(), item[1:]) for item in items]
        return Page(items, page.metadata.resource_version, page.metadata.token)

    async def _verified(self, kind: type[Object], api: str, error: ApiError) -> ApiError:
        """The error to raise: 404 if discovery shows that the server lacks the kind, and only then."""
        # Also 403: authorization comes first, and an older cluster's roles do not cover APIs that it lacks.
        if error.status not in (403, 404):
            return error
        try:
            absent = not await is_served(self._get, kind.plural, api)
        except ApiError as failure:
            # Where discovery is forbidden, believe a 404 unless the kind is a core one or has been listed.
            optional = "/" in api and (kind, api) not in self._listed
            absent = optional and (error.status, failure.status) == (404, 403)
        if absent:
            return ApiError(404, f"{kind.plural} of {api} are not served")
        if error.status == 404:
            return ApiError(502, f"a 404 that the API server does not confirm, as from a proxy: {error}")
        return error


def _has_reached(version: str, other: str) -> bool:
    return version.isdecimal() and other.isdecimal() and int(version) >= int(other)


def _event(line: bytes) -> WatchEvent:
    """Most lines are cut, not parsed. The object is checked when it is decoded."""
    if line.startswith(_MODIFIED) and line.endswith(b"}}"):
        return WatchEvent("MODIFIED", line[len(_MODIFIED) : -1])
    parsed = _LINE.decode(line)
    return WatchEvent(parsed.type, bytes(parsed.object))


def _path(kind: type[Object], api: str, namespace: str = "", name: str = "", subresource: str = "") -> str:
    path = f"/apis/{api}" if "/" in api else f"/api/{api}"
    for part in (namespace and "namespaces", namespace, kind.plural, name, subresource):
        if part:
            path += f"/{part if _PLAIN_SEGMENT.fullmatch(part) else quote(part, safe='')}"
    return path


def _collection(kind: type[Object], api: str, query: Mapping[str, object], namespace: str = "") -> str:
    selector = _UNFINISHED if kind is Pod else kind.field_selector
    query = {**query, "fieldSelector": selector} if selector else query
    return f"{_path(kind, api, namespace)}?{urlencode(query)}"
