"""Opening and closing the connection to a cluster."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

    from kubesched.cluster.http._api_server import ApiServer
    from kubesched.cluster.kubeconfig._context import Context


@asynccontextmanager
async def connect(
    kubeconfig: "str | Context" = "",
    *,
    master: str = "",
    api_client: "ApiClient | None" = None,
    on_reply: Callable[[str, str, int], None] | None = None,
) -> AsyncIterator["ApiServer"]:
    """The API server of a kubeconfig (a path, or a chosen context), or of an embedding program's client."""
    # aiohttp is slow to import. A thread keeps that off the event loop.
    await asyncio.to_thread(importlib.import_module, "kubesched.cluster.http._api_server")
    from kubesched.cluster.http._api_server import ApiServer
    from kubesched.cluster.http._credentials import client_credentials, load_credentials

    if api_client:
        credentials = await client_credentials(api_client.configuration)
    else:
        credentials = await load_credentials(kubeconfig, master=master)
    server = ApiServer(credentials, on_reply)
    try:
        yield server
    finally:
        await server.close()
