"""Health and metrics over HTTP."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kubesched.config._errors import InputError
from kubesched.engine._engine import Engine

_LOOPBACK = "127.0.0.1"  # Nothing here asks who is calling.


@asynccontextmanager
async def serving(engine: Engine, port: int) -> AsyncIterator[None]:
    async def healthz(request: web.Request) -> web.Response:
        return web.Response(text="ok")

    async def metrics(request: web.Request) -> web.Response:
        body = generate_latest(engine.metrics.registry)
        return web.Response(body=body, headers={"Content-Type": CONTENT_TYPE_LATEST})

    app = web.Application()
    app.add_routes([web.get("/healthz", healthz), web.get("/metrics", metrics)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, _LOOPBACK, port).start()
        except OSError as error:
            why = os.strerror(error.errno) if error.errno else error
            raise InputError(
                f"cannot listen on {_LOOPBACK}:{port}: {why}; choose another --secure-port"
            ) from None
        yield
    finally:
        await runner.cleanup()
