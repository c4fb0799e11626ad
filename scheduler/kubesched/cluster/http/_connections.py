"""Kept-alive HTTP/1.1 connections to one server, for small requests.

A pod takes two requests. Through aiohttp's client they cost more CPU than deciding where the pod goes.
"""

import asyncio
import ssl
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, cast

import httptools
from yarl import URL

_IDLE_SECONDS = 15  # Load balancers drop idle connections silently.


class Call(NamedTuple):
    method: str
    target: str
    """The path and query, encoded."""
    seconds: float
    body: bytes | None = None
    content_type: str = "application/json"
    guard: Callable[[], None] | None = None
    """Called at the last moment: connecting can take long, and a process can be frozen meanwhile."""
    uncompressed: bool = False


class Reply(NamedTuple):
    status: int
    body: bytes
    retry_after: str = ""
    location: str = ""


class Connections:
    """One for each concurrent request. A failure is an OSError, and nothing is sent twice."""

    def __init__(self, url: URL, headers: Sequence[tuple[str, str]]) -> None:
        self._loop = asyncio.get_running_loop()
        self._address = url.raw_host or "", url.port or 0
        self._secure = url.scheme == "https"
        self._prefix = url.raw_path.rstrip("/")
        fixed = [("Host", url.host_port_subcomponent), *headers]
        self._headers = "".join(f"{name}: {value}\r\n" for name, value in fixed)
        self._idle: deque[_Connection] = deque()  # The longest idle first.
        self._open: set[_Connection] = set()

    async def exchange(self, call: Call, authorization: str, tls: ssl.SSLContext) -> Reply:
        message, deadline = self._message(call, authorization), self._loop.time() + call.seconds
        connection = self._reused(tls) or await self._connect(tls, deadline)
        try:
            if call.guard:
                call.guard()
            return await connection.send(message, deadline)
        finally:
            if connection.ready:
                connection.idle_since = self._loop.time()
                self._idle.append(connection)
            else:
                connection.abort()

    async def close(self) -> None:
        self._idle.clear()
        for connection in list(self._open):
            connection.abort()
        while self._open:  # noqa: ASYNC110 (a transport closes its socket within a few turns)
            await asyncio.sleep(0)

    def _message(self, call: Call, authorization: str) -> bytes:
        head = f"{call.method} {self._prefix}{call.target} HTTP/1.1\r\n{self._headers}"
        if authorization:
            head += f"Authorization: {authorization}\r\n"
        if call.body is not None:
            head += f"Content-Type: {call.content_type}\r\nContent-Length: {len(call.body)}\r\n"
        return f"{head}\r\n".encode() + (call.body or b"")

    def _reused(self, tls: ssl.SSLContext) -> "_Connection | None":
        idle, stale = self._idle, self._loop.time() - _IDLE_SECONDS
        while idle and idle[0].idle_since < stale:
            idle.popleft().abort()
        while idle:
            if (connection := idle.pop()).ready and connection.tls is tls:
                return connection
            connection.abort()  # It is closed, or was authenticated with an old certificate.
        return None

    async def _connect(self, tls: ssl.SSLContext, deadline: float) -> "_Connection":
        async with asyncio.timeout_at(deadline):
            _, connection = await self._loop.create_connection(
                lambda: _Connection(self._open, tls), *self._address, ssl=tls if self._secure else None
            )
        return connection


class _Connection(asyncio.Protocol):
    """Carries one request at a time. The `on_` methods are the parser's callbacks."""

    def __init__(self, registry: set["_Connection"], tls: ssl.SSLContext) -> None:
        self.tls = tls
        self.ready = False
        """Whether it is open, and no reply is outstanding."""
        self.idle_since = 0.0
        self._loop, self._registry = asyncio.get_running_loop(), registry
        self._parser = httptools.HttpResponseParser(self)
        self._reply: asyncio.Future[Reply] | None = None
        self._headers: dict[bytes, bytes] = {}
        self._chunks: list[bytes] = []

    async def send(self, message: bytes, deadline: float) -> Reply:
        if not self.ready:
            raise ConnectionResetError("the server closed the connection")
        self.ready, self._reply = False, self._loop.create_future()
        timer = self._loop.call_at(deadline, self._fail, TimeoutError())
        try:
            self._transport.write(message)
            return await self._reply
        finally:
            timer.cancel()

    def abort(self) -> None:
        self.ready = False
        if self in self._registry:
            self._transport.abort()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport, self.ready = cast(asyncio.Transport, transport), True
        self._registry.add(self)

    def data_received(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            self._fail(ConnectionError(f"garbled reply: {error}"))

    def eof_received(self) -> None:
        if self._chunks and self._headers.keys().isdisjoint((b"content-length", b"transfer-encoding")):
            self.on_message_complete()  # Such a reply ends with its connection.
        self.ready = False

    def connection_lost(self, error: Exception | None) -> None:
        self._registry.discard(self)
        # The parser refers back to us. That cycle would hold 300 kB of TLS buffers until a full collection.
        del self._parser, self._transport
        self._fail(ConnectionResetError(str(error or "the server closed the connection")))

    def on_message_begin(self) -> None:
        if self._reply is None or self._reply.done():  # Such as a proxy's 408. It answers no later request.
            self.abort()

    def on_header(self, name: bytes, value: bytes) -> None:
        self._headers[name.lower()] = value

    def on_body(self, chunk: bytes) -> None:
        self._chunks.append(chunk)

    def on_message_complete(self) -> None:
        status, retry_after = self._parser.get_status_code(), self._headers.get(b"retry-after", b"")
        if status >= 200 and self._reply and not self._reply.done():
            self.ready = self._parser.should_keep_alive()
            location = self._headers.get(b"location", b"").decode("latin-1")
            body = b"".join(self._chunks)
            self._reply.set_result(Reply(status, body, retry_after.decode("latin-1"), location))
        self._headers.clear()
        self._chunks.clear()

    def _fail(self, error: OSError) -> None:
        self.abort()
        if self._reply and not self._reply.done():
            self._reply.set_exception(error)
