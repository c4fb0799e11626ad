"""The transport against a scripted HTTP server, both directly and through a proxy setting."""

import asyncio
import gc
import re
import weakref
from contextlib import asynccontextmanager

import pytest
from kubernetes_asyncio.client import Configuration

from kubesched import ApiError
from kubesched.cluster._seam import Request
from kubesched.cluster.http import _api_server, _connections
from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.http._credentials import client_credentials, load_credentials
from kubesched.config._errors import InputError
from kubesched.objects import Pod

OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n{}"
CLOSE, HANG = object(), object()
BIND = Request("create", Pod, "default", "web", "binding", {"a": 1})
both_ways = pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxied"])


@asynccontextmanager
async def answering(*scripts, proxied=False, prefix="", token=None):
    """Each request gets the next script: pieces of a reply, CLOSE or HANG. Gives the client, and a log."""
    scripts, seen, handlers = list(scripts), [], []

    async def handle(reader, writer):
        handlers.append(asyncio.current_task())
        number = len(handlers)
        try:
            while head := await reader.readuntil(b"\r\n\r\n"):
                length = re.search(rb"Content-Length: (\d+)", head)
                seen.append(
                    (number, head.decode(), await reader.readexactly(int(length[1]) if length else 0))
                )
                for piece in scripts.pop(0):
                    if piece is CLOSE:
                        return
                    if piece is HANG:
                        await reader.read()
                    else:
                        writer.write(piece)
                        await asyncio.sleep(0.005)
        except (asyncio.IncompleteReadError, ConnectionError):
            pass
        finally:
            writer.close()

    async with await asyncio.start_server(handle, "127.0.0.1", 0) as listener:
        address = f"http://127.0.0.1:{listener.sockets[0].getsockname()[1]}"
        configuration = Configuration(address + prefix, api_key={"BearerToken": token})
        configuration.proxy = address if proxied else None
        server = ApiServer(await client_credentials(configuration))
        try:
            yield server, seen
        finally:
            await server.close()
        await asyncio.gather(*handlers)  # They end only if the client has closed every connection.


@both_ways
async def test_what_is_sent(proxied):
    async with answering([OK], [OK], proxied=proxied, prefix="/k8s/one", token="Bearer abc\n") as (
        server,
        seen,
    ):
        await server.send(BIND)
        await server.send(Request("patch", Pod, "a b", "x/../y?", "status", {}, "strategic-merge"))
    (first, head, body), (second, patch, _) = seen
    assert first == second
    assert re.match(
        r"POST \S*/k8s/one/api/v1/namespaces/default/pods/web/binding\?timeout=10s HTTP/1.1", head
    )
    assert {"Authorization: Bearer abc", "Accept: application/json"} < set(head.splitlines())
    assert re.search(r"^Host: 127.0.0.1:\d+\r$", head, re.MULTILINE)
    assert body == b'{"a":1}'
    assert "/namespaces/a%20b/pods/x%2F..%2Fy%3F/status?" in patch
    assert "Content-Type: application/strategic-merge-patch+json" in patch


@both_ways
@pytest.mark.parametrize(
    ("script", "reused"),
    [
        ([OK[:5], OK[5:25], OK[25:-1], OK[-1:]], True),
        (
            [b"HTTP/1.1 201 Created\r\nTransfer-Encoding: chunked\r\n\r\n1\r\n{\r\n", b"1\r\n}\r\n0\r\n\r\n"],
            True,
        ),
        ([b"HTTP/1.1 103 Early Hints\r\n\r\n", OK], True),
        ([b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: 2\r\n\r\n{}"], False),
        ([b"HTTP/1.0 200 OK\r\n\r\n{", b"}", CLOSE], False),
        ([OK, CLOSE], False),
    ],
    ids=["in pieces", "chunked", "interim", "last", "unframed", "closed while idle"],
)
async def test_replies_are_read_in_every_framing(script, reused, proxied):
    async with answering(script, [OK], proxied=proxied) as (server, seen):
        assert await server.send(BIND) == b"{}"
        await asyncio.sleep(0.03)
        assert await server.send(BIND) == b"{}"
    assert (seen[0][0] == seen[1][0]) == reused


@both_ways
@pytest.mark.parametrize(
    "script", [[CLOSE], [OK[:-1], CLOSE], [b"nonsense\r\n\r\n"], [HANG], [OK[:-1], HANG]]
)
async def test_a_broken_reply_is_an_error_and_nothing_is_sent_again(script, proxied, monkeypatch):
    async with answering(script, [OK], proxied=proxied) as (server, seen):
        with monkeypatch.context() as patch, pytest.raises(ApiError) as caught:  # noqa: PT012
            patch.setattr(_api_server, "_SEND_SECONDS", 0.2)
            await server.send(BIND)
        assert caught.value.status == 0
        assert await server.send(BIND) == b"{}"
    assert [number for number, _, _ in seen] == [1, 2]


async def test_a_reply_never_reaches_a_later_request():
    late = b"HTTP/1.1 408 Request Timeout\r\nContent-Length: 0\r\n\r\n"
    async with answering([OK, late], [HANG], [OK]) as (server, seen):
        await server.send(BIND)
        await asyncio.sleep(0.03)
        abandoned = asyncio.create_task(server.send(BIND))
        while len(seen) < 2:  # noqa: ASYNC110
            await asyncio.sleep(0.001)
        abandoned.cancel()
        assert await server.send(BIND) == b"{}"
    assert [number for number, _, _ in seen] == [1, 2, 3]


async def test_a_connection_that_was_idle_for_long_is_not_trusted(monkeypatch):
    monkeypatch.setattr(_connections, "_IDLE_SECONDS", -1)
    async with answering([OK], [OK]) as (server, seen):
        await server.send(BIND)
        await server.send(BIND)
    assert [number for number, _, _ in seen] == [1, 2]


@both_ways
async def test_a_refusal_keeps_its_message_and_delay(proxied):
    reply = b'HTTP/1.1 429 Too Many\r\nretry-after: 7\r\nContent-Length: 18\r\n\r\n{"message":"slow"}'
    async with answering([reply], proxied=proxied) as (server, _):
        with pytest.raises(ApiError, match="slow") as caught:
            await server.send(BIND)
    assert (caught.value.status, caught.value.retry_after) == (429, 7)


@both_ways
async def test_the_guard_is_asked_again_once_connected(proxied):
    verdicts = [ApiError(412, "the Lease is lost"), None]

    def guard():
        if refusal := verdicts.pop():
            raise refusal

    async with answering([OK], proxied=proxied) as (server, seen):
        with pytest.raises(ApiError, match="Lease"):
            await server.send(BIND, guard)
    assert not seen


async def test_a_closed_connection_is_freed_without_the_garbage_collector():
    gc.disable()
    try:
        async with answering([OK]) as (server, _):
            await server.send(BIND)
            (connection,) = map(weakref.ref, server._rest._transport._connections._open)
        assert connection() is None
    finally:
        gc.enable()


async def test_a_token_cannot_add_headers():
    async with answering([OK], token="Bearer a\r\nImpersonate-User: admin") as (server, seen):
        with pytest.raises(ApiError, match="control character"):
            await server.send(BIND)
    assert not seen


async def test_an_address_that_is_no_url_is_named():
    with pytest.raises(InputError, match="not a URL"):
        ApiServer(await load_credentials(master="https://127.0.0.1:port"))


def whole(body):
    return [b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % len(body), body]


@pytest.mark.parametrize("size", [7, 60, 1000])
async def test_a_watch_gives_whole_lines_wherever_its_chunks_end(size):
    objects = [b'{"metadata":{"name":"%d"}}' % index for index in range(4)]
    forms = (
        b'{"type":"MODIFIED","object":%b}\n',
        b'{"type":"MODIFIED","object":%b}\r\n',
        b'{"object":%b,"type":"MODIFIED"}\n',
        b'{"type":"MODIFIED","object":%b}',  # The stream was cut before the end of its line.
    )
    head, body = whole(b"".join(form % each for form, each in zip(forms, objects, strict=True)))
    async with answering([head, *(body[at : at + size] for at in range(0, len(body), size))]) as (server, _):
        events = [each async for batch in server.watch(Pod, "1") for each in batch]
    assert events == [("MODIFIED", each) for each in objects[:3]]


async def test_an_event_without_a_version_while_catching_up_means_listing_again():
    present = whole(b'{"metadata":{"resourceVersion":"9"}}')
    async with answering(present, present, whole(b'{"type":"BOOKMARK","object":{}}\n')) as (server, _):
        with pytest.raises(ApiError) as raised:
            _ = [batch async for batch in server.missed(Pod, "1")]
    assert raised.value.status == 410


@pytest.mark.parametrize(("round_trip", "compressed"), [(0, True), (0.001, False), (0.05, True)])
async def test_only_a_server_that_is_known_to_be_near_is_asked_not_to_compress(round_trip, compressed):
    async with answering(whole(b'{"metadata":{}}')) as (server, seen):
        server._rest.round_trip = round_trip
        await server.list(Pod)
    assert ("gzip" in seen[0][1]) == compressed
