"""Writes have connections of their own, which must honour a kubeconfig's TLS settings as lists do."""

import json
from contextlib import asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import RawTestServer
from cryptography import x509

from kubesched import ApiError
from kubesched.cluster._seam import Request
from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.http._credentials import load_credentials
from kubesched.objects import Pod
from tests.support.certificates import Identity


async def write(server):
    await server.send(Request("create", Pod, "default", "web", "binding", {}))


async def read(server):
    await server.list(Pod)


@pytest.fixture(params=[write, read])
def call(request, tmp_path):
    """Makes one request with these fields of a kubeconfig's cluster and user."""

    async def call(url, cluster, user=()):
        (path := tmp_path / "kubeconfig").write_text(
            json.dumps(
                {
                    "clusters": [{"name": "c", "cluster": {"server": url, **cluster}}],
                    "users": [{"name": "u", "user": {"token": "secret", **dict(user)}}],
                    "contexts": [{"name": "x", "context": {"cluster": "c", "user": "u"}}],
                    "current-context": "x",
                },
                default=str,
            )
        )
        server = ApiServer(await load_credentials(str(path)))
        try:
            await request.param(server)
        finally:
            await server.close()

    return call


@pytest.fixture
def authority(tmp_path):
    return Identity(tmp_path, "authority")


@asynccontextmanager
async def serving(context):
    """Gives the URL, and the client's certificate for each request that arrived."""
    clients = []

    async def handle(request):
        clients.append(request.transport.get_extra_info("peercert"))
        return web.json_response({"metadata": {"resourceVersion": "1"}, "items": []})

    server = RawTestServer(handle, host="127.0.0.1")
    await server.start_server(ssl=context)
    try:
        yield f"https://127.0.0.1:{server.port}", clients
    finally:
        await server.close()


async def test_a_stranger_never_sees_the_token(call, tmp_path, authority):
    impostor = Identity(tmp_path, "server", Identity(tmp_path, "stranger"))
    async with serving(impostor.serving()) as (url, clients):
        for cluster in ({"certificate-authority": authority.cert_file}, {}):
            with pytest.raises(ApiError, match="CERTIFICATE_VERIFY_FAILED"):
                await call(url, cluster)
        assert clients == []
        await call(url, {"insecure-skip-tls-verify": True})
        assert clients == [None]


async def test_tls_server_name_stands_in_for_the_host(call, tmp_path, authority):
    server = Identity(tmp_path, "server", authority, x509.DNSName("api.example"))
    trust = {"certificate-authority": authority.cert_file}
    async with serving(server.serving()) as (url, clients):
        with pytest.raises(ApiError, match="mismatch"):
            await call(url, trust)
        await call(url, {**trust, "tls-server-name": "api.example"})
    assert clients == [None]


async def test_a_client_certificate_is_presented(call, tmp_path, authority):
    server, client = (Identity(tmp_path, name, authority) for name in ("server", "client"))
    async with serving(server.serving(clients=authority)) as (url, clients):
        user = {"client-certificate": client.cert_file, "client-key": client.key_file}
        await call(url, {"certificate-authority": authority.cert_file}, user)
    assert [each["subject"] for each in clients] == [((("commonName", "client"),),)]
