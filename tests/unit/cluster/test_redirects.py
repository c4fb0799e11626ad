"""Redirects, and proxies that refuse."""

import ssl

import pytest
from aiohttp import web

from kubesched import ApiError
from kubesched.cluster._seam import Request
from kubesched.cluster.http._connect import connect
from kubesched.objects import Pod
from tests.support.certificates import Identity
from tests.support.kubeconfigs import document, serving, write

BIND = Request("create", Pod, "default", "web", "binding", {"a": 1})
GET = Request("get", Pod, "default", "web")


class Site:
    def __init__(self, folder):
        self.folder, self.authority, self.arrived = folder, Identity(folder, "authority"), []
        self.tls = Identity(folder, "server", self.authority).serving(clients=self.authority)
        self.tls.verify_mode = ssl.CERT_OPTIONAL

    def redirecting(self, status=None, location=None):
        async def handle(request):
            if request.path != "/there":
                return web.Response(status=status, headers={"Location": location})
            certified = bool(request.transport.get_extra_info("peercert"))
            token = request.headers.get("Authorization")
            self.arrived.append((request.method, await request.read(), token, certified))
            return web.json_response({"metadata": {}})

        return serving(handle, self.tls)

    def client(self, url, **cluster):
        me = Identity(self.folder, "client", self.authority)
        user = {"token": "secret", "client-certificate": me.cert_file, "client-key": me.key_file}
        cluster |= {"server": url, "certificate-authority": self.authority.cert_file}
        return connect(write(self.folder / "config", document(cluster, user)))


@pytest.fixture
def site(tmp_path):
    return Site(tmp_path)


@pytest.mark.parametrize("status", [301, 302, 303, 307, 308])
async def test_on_the_same_server_a_read_follows_and_a_write_only_as_itself(site, status):
    async with site.redirecting(status, "/there") as url, site.client(url) as server:
        await server.list(Pod)
        await server.send(GET)
        assert site.arrived == [("GET", b"", "Bearer secret", True)] * 2
        if status >= 307:
            await server.send(BIND)
            assert site.arrived[2:] == [("POST", b'{"a":1}', "Bearer secret", True)]
        else:
            with pytest.raises(ApiError, match="a write follows only"):
                await server.send(BIND)
            assert site.arrived[2:] == []


async def test_another_server_gets_no_token_no_certificate_and_no_write(site):
    async with (
        site.redirecting() as other,
        site.redirecting(307, f"{other}/there") as url,
        site.client(url) as server,
    ):
        await server.list(Pod)
        await server.send(GET)
        with pytest.raises(ApiError, match=f"redirected to {other}"):
            await server.send(BIND)
    assert site.arrived == [("GET", b"", None, False)] * 2


async def test_the_guard_is_asked_before_a_redirected_write(site):
    verdicts = [ApiError(412, "the Lease is lost"), None, None]

    def guard():
        if refusal := verdicts.pop():
            raise refusal

    async with site.redirecting(307, "/there") as url, site.client(url) as server:
        with pytest.raises(ApiError, match="Lease"):
            await server.send(BIND, guard)
    assert site.arrived == []


@pytest.mark.parametrize(
    ("location", "message"),
    [("/again", "after 10 redirects"), ("ftp://127.0.0.1/", "not HTTP"), ("https://[", "cannot follow")],
)
async def test_a_redirect_that_leads_nowhere_is_an_error(site, location, message):
    async with site.redirecting(307, location) as url, site.client(url) as server:
        for attempt in (server.list(Pod), server.send(BIND)):
            with pytest.raises(ApiError, match=message):
                await attempt


@pytest.mark.parametrize(("scheme", "message"), [("http", "proxy answered 407"), ("socks5", "SOCKS proxy")])
async def test_a_proxy_that_refuses_is_named_without_its_password(site, scheme, message):
    async def refuse(request):
        return web.Response(status=407)

    async with site.redirecting() as url, serving(refuse) as proxy:
        proxy = proxy.replace("http://", f"{scheme}://me:hunter2@")
        async with site.client(url, **{"proxy-url": proxy}) as server:
            with pytest.raises(ApiError, match=message) as caught:
                await server.send(BIND)
    assert "hunter2" not in str(caught.value)
