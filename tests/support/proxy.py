"""A proxy in front of the real API server that breaks things on request."""

import asyncio
import json
from collections import Counter

import aiohttp
from aiohttp import web

from tests.support.controlplane import free_port


def status(code):
    return {"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "message": "injected"}


class FaultyProxy:
    """An async context manager. `write_fault(request)` and `watch_fault()` choose each fault, or None.

    A write may be "throttled", "refused" or "hung" before it is forwarded, and "lost" or "misreported"
    after. The watch of pods may be "cut" in the middle of a line, "expired", "late" or "silent".
    Any request gets `intercept(request)` for an answer, unless that is None.
    """

    def __init__(self, plane, write_fault=lambda request: None, watch_fault=lambda: None):
        self.write_fault, self.watch_fault = write_fault, watch_fault
        self.intercept = lambda request: None
        self.injected = Counter()
        self.bindings = 0
        self._plane, self._port = plane, free_port()
        self.kubeconfig = plane.write_kubeconfig(f"proxy-{self._port}", {}, f"http://127.0.0.1:{self._port}")

    async def __aenter__(self):
        self._upstream = aiohttp.ClientSession(
            self._plane.url,
            headers={"Authorization": f"Bearer {self._plane.token}"},
            connector=aiohttp.TCPConnector(ssl=self._plane.ssl_context(), limit=0),
            timeout=aiohttp.ClientTimeout(),
            read_bufsize=1 << 22,
        )
        app = web.Application()
        app.router.add_route("*", "/{path:.*}", self._handle)
        self._runner = web.AppRunner(app, access_log=None, handler_cancellation=True, shutdown_timeout=0.1)
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", self._port).start()
        return self

    async def __aexit__(self, *_):
        await self._runner.cleanup()
        await self._upstream.close()

    async def _handle(self, request):
        body = await request.read()
        if (answer := self.intercept(request)) is not None:
            return answer
        fault = None if request.method == "GET" else self.write_fault(request)
        self.injected[fault] += 1
        if fault == "throttled":
            return web.json_response(status(429), status=429, headers={"Retry-After": "1"})
        if fault == "refused":
            return web.json_response(status(503), status=503)
        if fault == "hung":
            await asyncio.Event().wait()
        headers = {"Content-Type": request.headers.get("Content-Type", "application/json")}
        async with self._upstream.request(
            request.method, request.rel_url, data=body or None, headers=headers
        ) as reply:
            if "watch" in request.query and reply.ok:
                return await self._relay(request, reply)
            data = await reply.read()
        self.bindings += request.path.endswith("/binding") and reply.ok
        if fault == "lost":
            request.transport.abort()
        if fault == "misreported":
            return web.json_response(status(500), status=500)
        return web.Response(status=reply.status, body=data, content_type="application/json")

    async def _relay(self, request, reply):
        response = web.StreamResponse()
        await response.prepare(request)
        async for line in reply.content:
            fault = self.watch_fault() if request.path.endswith("/pods") else None
            self.injected[fault] += 1
            if fault == "cut":
                await response.write(line[: len(line) // 2])
                request.transport.abort()
                break
            if fault == "expired":
                await response.write(json.dumps({"type": "ERROR", "object": status(410)}).encode() + b"\n")
                break
            if fault == "silent":
                await asyncio.Event().wait()
            await asyncio.sleep(0.7 if fault == "late" else 0)
            await response.write(line)
        return response
