"""Opening and closing the connection to a cluster."""

import asyncio
import importlib
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from kubernetes_asyncio.client import ApiClient

    from kubesched.cluster.http._api_server import ApiServer


@asynccontextmanager
async def connect(
    kubeconfig: str = "",
    *,
    context: str | None = None,
    master: str = "",
    api_client: "ApiClient | None" = None,
    on_reply: Callable[[str, str, int], None] | None = None,
) -> AsyncIterator["ApiServer"]:
    """The API server that a kubeconfig names, or that an embedding program's client talks to."""
    # kubernetes-asyncio takes a second to import. A thread keeps that off the event loop.
    await asyncio.to_thread(importlib.import_module, "kubesched.cluster.http._api_server")
    from kubesched.cluster.http._api_server import ApiServer
    from kubesched.cluster.http._credentials import Credentials, load_credentials

    if api_client:
        credentials = Credentials(api_client.configuration)
    else:
        credentials = await load_credentials(kubeconfig, context=context, master=master)
    server = ApiServer(credentials, on_reply)
    try:
        yield server
    finally:
        await server.close()
