"""Going through a large cluster without keeping the event loop from scheduling or renewing the Lease."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import TypeVar

import msgspec
from aiohttp import web

T = TypeVar("T")
_SLICE_SECONDS = 0.001
_CHUNK_BYTES = 1 << 16


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """The items, with a turn for other tasks every millisecond. Pass a copy if they may change meanwhile."""
    began = time.perf_counter()
    for item in items:
        yield item
        if time.perf_counter() - began > _SLICE_SECONDS:
            await asyncio.sleep(0)
            began = time.perf_counter()


async def stream(request: web.Request, content_type: str, parts: Iterable[bytes]) -> web.StreamResponse:
    """Stream a response, generating its parts as the client reads them."""
    response = web.StreamResponse(headers={"Content-Type": content_type})
    if "gzip" in request.headers.get("Accept-Encoding", ""):
        response.enable_compression(web.ContentCoding.gzip)
    with suppress(ConnectionError):  # The client has disconnected.
        await response.prepare(request)
        chunk = bytearray()
        async for part in paced(parts):
            chunk += part
            if len(chunk) >= _CHUNK_BYTES:
                await response.write(bytes(chunk))
                chunk.clear()
        await response.write_eof(bytes(chunk))
    return response


async def stream_json(request: web.Request, fields: Mapping[str, object]) -> web.StreamResponse:
    """Answer with an object. A field that is an iterator becomes an array, with one item on each line."""
    return await stream(request, "application/json", _json_parts(fields))


def _json_parts(fields: Mapping[str, object]) -> Iterator[bytes]:
    encode = msgspec.json.encode
    yield b"{"
    for position, (name, value) in enumerate(fields.items()):
        yield (b",\n" if position else b"\n") + encode(name) + b": "
        if isinstance(value, Iterator):
            yield b"["
            for index, item in enumerate(value):
                yield (b",\n  " if index else b"\n  ") + encode(item)
            yield b"\n]"
        else:
            yield encode(value)
    yield b"\n}\n"
