"""Listening on a port."""

import asyncio
import logging
import os
import socket
import ssl
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, closing

from aiohttp import web
from aiohttp.http import HttpProcessingError
from aiohttp.typedefs import Middleware

from kubesched.config._errors import InputError

logger = logging.getLogger(__name__)
# A malformed request is its sender's problem, and aiohttp's account of it would quote headers, tokens too.
logger.addFilter(lambda record: not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError)))

_MAX_HEADER_BYTES = 1 << 16  # An OIDC token that lists many groups outgrows aiohttp's 8 kB.
_IDLE_SECONDS = 32.0  # For a connection to send a complete request, be it the first or a later one.
_HANDSHAKE_SECONDS = 10.0
_TLS_CLOSE_SECONDS = 5.0  # A silent client does not answer our close_notify either.
_SHUTDOWN_SECONDS = 0.25  # A profile that is being taken must not hold up the exit.


@asynccontextmanager
async def listening(
    routes: Iterable[web.AbstractRouteDef],
    address: str,
    port: int,
    *,
    tls: ssl.SSLContext | None = None,
    middlewares: Iterable[Middleware] = (),
    share_port: bool = False,
) -> AsyncIterator[int]:
    """Yields the port, which the system chooses if it is given as 0."""
    app = web.Application(middlewares=middlewares)
    app.add_routes(routes)
    app.on_response_prepare.append(_add_headers)
    runner = web.AppRunner(
        app,
        logger=logger,
        access_log=None,
        handler_cancellation=True,  # A profile or a comparison ends when its caller leaves.
        max_field_size=_MAX_HEADER_BYTES,
        keepalive_timeout=_IDLE_SECONDS,
        shutdown_timeout=_SHUTDOWN_SECONDS,
    )
    await runner.setup()
    try:
        assert runner.server
        # aiohttp's sites have no setting for the timeouts of TLS.
        server = await asyncio.get_running_loop().create_server(
            runner.server,
            sock=_bind(address, port, share_port),
            backlog=128,
            ssl=tls,
            ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None,
            ssl_shutdown_timeout=_TLS_CLOSE_SECONDS if tls else None,
        )
        with closing(server):
            host, port = server.sockets[0].getsockname()[:2]
            host = f"[{host}]" if ":" in host else host
            logger.info("Serving on %s://%s:%d", "https" if tls else "http", host, port)
            yield port
    finally:
        await runner.cleanup()


def _bind(address: str, port: int, share_port: bool) -> socket.socket:
    try:
        # As in Go, an unspecified address of either family stands for both.
        if address in ("", "0.0.0.0", "::"):
            both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if both else socket.AF_INET
            return socket.create_server(("", port), family=family, dualstack_ipv6=both, reuse_port=share_port)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        return socket.create_server((address, port), family=family, reuse_port=share_port)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error
        raise InputError(f"cannot listen on port {port} of {address or 'every address'}: {why}") from None


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Cache-Control"] = "no-cache, private"
    response.headers["X-Content-Type-Options"] = "nosniff"  # Answers quote users' text.
    response.headers["Server"] = "kubesched"
