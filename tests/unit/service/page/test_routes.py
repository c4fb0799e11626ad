"""The page's routes over HTTP, and the guard of `kubesched ui`."""

from contextlib import asynccontextmanager

import aiohttp

from kubesched.service._server import listening
from kubesched.service.access._loopback import LoopbackAccess
from kubesched.service.page._routes import page_routes
from kubesched.service.page._source import Source
from tests.support.builders import node, pod
from tests.support.endpoints import PAGE_DATA, served
from tests.support.rig import scheduling


@asynccontextmanager
async def guarded():
    access = LoopbackAccess()
    async with scheduling(node("private-node"), pod("private-pod", "9")) as rig:
        routes = page_routes(Source(rig.engine, context="test"), rig.cluster)
        async with (
            listening(routes, "127.0.0.1", 0, middlewares=[access.middleware()]) as port,
            aiohttp.ClientSession(f"http://127.0.0.1:{port}") as session,
        ):

            async def get(path, **headers):
                async with session.get(path, headers=headers) as reply:
                    assert not {"Set-Cookie", "Access-Control-Allow-Origin"} & {*reply.headers}
                    return reply.status, await reply.text()

            yield get, access.secret, port


async def test_data_needs_the_secret_in_a_header():
    async with guarded() as (get, secret, _):
        assert len(secret) >= 43
        assert secret != LoopbackAccess().secret
        for path in PAGE_DATA:
            assert (await get(path, Authorization=f"Bearer {secret}"))[0] == 200
            for wrong in ("", "Bearer ", f"Bearer {secret[:-1]}", "Bearer é"):
                assert (await get(path, Authorization=wrong))[0] == 401
        assert (await get(f"/debug/page.json?secret={secret}"))[0] == 401


async def test_the_document_holds_neither_data_nor_the_secret():
    async with guarded() as (get, secret, _):
        opened, shared = await get(f"/debug/page?secret={secret}"), await get("/")
    assert (opened[0], shared[0]) == (200, 401)
    assert opened[1] == shared[1]
    assert secret not in opened[1]
    assert "private-" not in opened[1]


async def test_another_host_or_origin_is_refused_even_with_the_secret():
    async with guarded() as (get, secret, port):

        async def status(path="/debug/page.json", **headers):
            return (await get(path, Authorization=f"Bearer {secret}", **headers))[0]

        assert await status(Host=f"localhost:{port}", Origin=f"http://localhost:{port}") == 200
        for host in (f"example.com:{port}", f"127.0.0.1.example.com:{port}", "127.0.0.1", "localhost:1"):
            assert await status(Host=host) == await status(f"/debug/page?secret={secret}", Host=host) == 403
        for origin in ("http://example.com", "null", "http://127.0.0.1:1", f"https://127.0.0.1:{port}"):
            assert await status(Origin=origin) == 403


async def test_bad_questions_get_plain_answers():
    async with scheduling(node("a")) as rig, served(rig.engine, rig.cluster) as endpoints:
        for path, status, text in (
            (".json?upTo=x", 400, "upTo must be"),
            ("/search.json", 400, "it needs q"),
            (f"/pod.json?pod={'x' * 513}", 400, "at most 512"),
            ("/pod.json?pod=%ff/%00", 200, '"present": null'),
            ("/node.json?node=", 200, '"present": null'),
            ("/explanation.json?pod=default/none", 404, "does not exist"),
        ):
            reply = await endpoints.get(f"/debug/page{path}")
            assert (reply.status, text in reply.text) == (status, True), reply
