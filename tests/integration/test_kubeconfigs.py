"""Each kubeconfig is put to the real kubectl and to kubesched, and the API server says who called."""

import argparse
import json
import os
from pathlib import Path

import aiohttp
import pytest
import yaml
from aiohttp import web

from kubesched import ApiError
from kubesched.cli._flags import add_input_flags
from kubesched.cli._offline import read_input
from kubesched.cluster.auth import _rotation
from kubesched.cluster.http._connect import connect
from kubesched.cluster.kubeconfig import _context
from kubesched.config._errors import InputError
from kubesched.objects import Namespace
from tests.support.certificates import Identity
from tests.support.kubeconfigs import EXEC_V1, document, inline, jwt, serving, tunnel
from tests.support.whoami import ALICE, BOB, ID_TOKEN, REFUSED, Lab, many_users, whoami


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with many_users(tmp_path_factory.mktemp("site")) as site:
        yield site


@pytest.fixture
def lab(site, tmp_path, monkeypatch):
    return Lab(site, tmp_path, monkeypatch)


def only(config, *keys):
    return {key: config[key] for key in keys}


def relative(lab, name, content):
    """A path that is right only from the first kubeconfig's folder."""
    lab.file(f"0/{name}", content)
    return name


def oidc(**config):
    usual = {"client-id": "kubectl", "idp-issuer-url": "unused", "id-token": ID_TOKEN}
    return {"auth-provider": {"name": "oidc", "config": usual | config}}


FILES = {
    "the first current-context": ("alice", lambda x: [x.config(), x.config(BOB, "b")]),
    "an empty current-context": ("bob", lambda x: [x.config() | {"current-context": ""}, x.config(BOB, "b")]),
    "the first entry of a name": ("alice", lambda x: [x.config(), x.config(BOB, server=x.nowhere)]),
    "entries are not blended": ("alice", lambda x: [x.config(), x.config({**BOB, "as": "dave"})]),
    "empty and missing files": ("alice", lambda x: ["", None, "# nothing\n", "{}", x.config()]),
    "null lists": ("alice", lambda x: ["clusters: null\nusers:\ncurrent-context:\n", x.config()]),
    "a context of a later file": (
        "bob",
        lambda x: [{"current-context": "b"}, x.config(), x.config(BOB, "b")],
    ),
    "paths are relative to their own file": (
        "bob",
        lambda x: [
            only(x.config({"tokenFile": relative(x, "token", "bob-token\n")}), "users"),
            x.config(),
        ],
    ),
    "UTF-16": ("alice", lambda x: [json.dumps(x.config(), default=str).encode("utf-16")]),
    "JSON with tabs": ("alice", lambda x: [json.dumps(x.config(), default=str, indent="\t")]),
    "a second document": ("alice", lambda x: [json.dumps(x.config(), default=str) + "\n---\nusers: []\n"]),
    "a name like a date": (
        "alice",
        lambda x: [
            json.dumps(x.config(), default=str).replace('"main"', "2024-01-02").replace("{", "#\n{", 1)
        ],
    ),
    "unknown fields": ("alice", lambda x: [x.config({**ALICE, "colour": 1}, colour=[]) | {"colour": 2}]),
    "a broken file": (REFUSED, lambda x: [x.config(), "users: [\n"]),
    "an unknown current-context": (REFUSED, lambda x: [{"current-context": "gone"}, x.config()]),
    "no current-context": (REFUSED, lambda x: [x.config() | {"current-context": ""}]),
    "a context without its cluster": (REFUSED, lambda x: [x.config() | {"clusters": []}]),
}
USERS = {
    "a token": ("alice", lambda x: ALICE),
    "a wrong token": (REFUSED, lambda x: {"token": "wrong"}),
    "tokenFile before token": ("bob", lambda x: {**ALICE, "tokenFile": x.file("token", "bob-token")}),
    "token if tokenFile is missing": ("alice", lambda x: {**ALICE, "tokenFile": "missing"}),
    "a missing tokenFile": (REFUSED, lambda x: {"tokenFile": "missing"}),
    "a certificate in files": ("carol", lambda x: x.pair),
    "a certificate inline": (
        "carol",
        lambda x: {f"{key}-data": inline(each) for key, each in x.pair.items()},
    ),
    "a relative certificate and an inline key": (
        "carol",
        lambda x: {
            "client-certificate": relative(x, "carol.crt", x.carol.cert_file.read_text()),
            "client-key-data": inline(x.carol.key_file),
        },
    ),
    "another's key": (REFUSED, lambda x: {**x.pair, "client-key": x.root.key_file}),
    "empty fields": ("alice", lambda x: {**ALICE, "client-key-data": "", "exec": None, "as": ""}),
    "as": ("dave", lambda x: {**ALICE, "as": "dave"}),
    "as and its kin": (
        "dävé",
        lambda x: {
            **x.pair,
            "as": "dävé",
            "as-uid": "7",
            "as-groups": ["one", "two, three"],
            "as-user-extra": {"example.com/50% scope": ["a", "b"]},
        },
    ),
    "as-groups without as": (REFUSED, lambda x: {**ALICE, "as-groups": ["one"]}),
    "oidc": ("olivia", lambda x: oidc()),
    "a token before oidc": ("alice", lambda x: oidc() | ALICE),
    "oidc, expired for good": (REFUSED, lambda x: oidc(**{"id-token": jwt(exp=1)})),
    "an unknown provider": (REFUSED, lambda x: {"auth-provider": {"name": "azure"}}),
    "a plugin": ("alice", lambda x: x.plugin().user()),
    "a v1beta1 plugin": ("alice", lambda x: x.plugin(f"{EXEC_V1}beta1").user(interactiveMode=None)),
    "a relative plugin": ("alice", lambda x: x.plugin().user(command="./bin/login", args=None, env=None)),
    "a plugin in PATH": (
        "alice",
        lambda x: x.setenv("PATH", str(x.folder / "0/bin"), os.pathsep) or x.plugin().user(command="login"),
    ),
    "a plugin's args and env": (
        "alice",
        lambda x: x.plugin(script='[ "$1/$WHO" = "a b/me" ] || exit 1').user(
            args=["a b"], env=[{"name": "WHO", "value": "me"}]
        ),
    ),
    "a plugin's certificate": (
        "carol",
        lambda x: x.plugin(
            clientCertificateData=x.carol.cert_file.read_text(), clientKeyData=x.carol.key_file.read_text()
        ).user(),
    ),
    "a plugin's expired token": (
        "alice",
        lambda x: x.plugin(**ALICE, expirationTimestamp="2001-01-01T00:00:00.123456789+02:00").user(),
    ),
    "a token before a plugin": ("bob", lambda x: x.plugin().user() | BOB),
    "a certificate before a plugin": ("carol", lambda x: x.plugin(script="exit 1").user() | x.pair),
    "a plugin that fails": (REFUSED, lambda x: x.plugin(script="exit 1").user()),
    "a plugin of another version": (REFUSED, lambda x: x.plugin().user(apiVersion=f"{EXEC_V1}beta1")),
    "a plugin that needs a terminal": (REFUSED, lambda x: x.plugin().user(interactiveMode="Always")),
}
CLUSTERS = {
    "a trailing slash": ("alice", lambda x: {"server": f"{x.plane.url}/"}),
    "no compression": ("alice", lambda x: {"disable_compression": True}),
    "an inline authority": (
        "alice",
        lambda x: {"certificate_authority": "", "certificate_authority_data": inline(x.root.cert_file)},
    ),
    "a relative bundle with comments": (
        "alice",
        lambda x: {
            "certificate_authority": relative(
                x, "ca.crt", f"# Zürich\n{x.carol.cert_file.read_text()}\n{x.root.cert_file.read_text()}"
            )
        },
    ),
    "an intermediate as the authority": (
        "alice",
        lambda x: {"certificate_authority": x.middle.cert_file, "tls_server_name": "below-middle"},
    ),
    "the server's own certificate": ("alice", lambda x: {"certificate_authority": x.main.cert_file}),
    "a key of 1,024 bits": ("alice", lambda x: {"tls_server_name": "small-key"}),
    "the system's authorities": (
        "alice",
        lambda x: x.setenv("SSL_CERT_FILE", str(x.root.cert_file)) or {"certificate_authority": ""},
    ),
    "no verification": ("alice", lambda x: {"certificate_authority": "", "insecure_skip_tls_verify": True}),
    "no authority": (REFUSED, lambda x: {"certificate_authority": ""}),
    "another authority": (REFUSED, lambda x: {"certificate_authority": x.middle.cert_file}),
    "another name": (REFUSED, lambda x: {"tls_server_name": "stranger"}),
    "only a common name": (REFUSED, lambda x: {"tls_server_name": "common-name-only"}),
    "an unknown kind of proxy": (REFUSED, lambda x: {"proxy_url": x.nowhere.replace("https", "ftp")}),
}


@pytest.mark.parametrize("case", FILES)
async def test_files(lab, case):
    expected, files = FILES[case]
    lab.use(*files(lab))
    assert await lab.both() == expected


@pytest.mark.parametrize("case", USERS)
async def test_users(lab, case):
    expected, user = USERS[case]
    lab.use(lab.config(user(lab)))
    assert await lab.both() == expected


@pytest.mark.parametrize("case", CLUSTERS)
async def test_clusters(lab, case):
    expected, cluster = CLUSTERS[case]
    lab.use(lab.config(**cluster(lab)))
    assert await lab.both() == expected


async def test_flags_come_before_the_variable_and_that_before_the_home_folder(lab):
    lab.file(".kube/config", lab.config(lab.pair))
    assert await lab.both() == "carol"
    lab.use(lab.config(), lab.config(BOB, "b"))
    assert await lab.both() == "alice"
    named = lab.file("a:b", lab.config(oidc()))
    for flag, ours, expected in (
        ("--context=b", {"context": "b"}, "bob"),
        (f"--kubeconfig={named}", {"path": named}, "olivia"),
    ):
        assert (theirs := await lab.ask_kubectl(flag)) == await lab.ask_kubesched(**ours)
        assert theirs["username"] == expected


async def test_explain_in_a_pod_prefers_the_home_folder_to_the_service_account(lab, monkeypatch):
    monkeypatch.setattr(_context, "_SERVICE_ACCOUNT", Path(lab.file("account/token", "pod")).parent)
    lab.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    lab.setenv("KUBERNETES_SERVICE_PORT", lab.nowhere.rpartition(":")[2])
    lab.file(".kube/config", document(lab.cluster, ALICE, namespace="shop"))
    add_input_flags(parser := argparse.ArgumentParser())
    monkeypatch.setattr("kubesched.cli._offline.configure_logging", lambda level: None)
    async with read_input(parser.parse_args([])) as given:
        assert given.namespace == "shop"


@pytest.mark.parametrize("provide", [True, False])
async def test_a_plugin_is_asked_the_same(lab, provide):
    plugin = lab.plugin()
    extension = {"name": "client.authentication.k8s.io/exec", "extension": {"audience": [1, None], "a": None}}
    cluster = {"tls_server_name": "api.localhost", "disable_compression": True, "extensions": [extension]}
    lab.use(lab.config(plugin.user(provideClusterInfo=provide), **cluster))
    assert await lab.both() == "alice"
    theirs, ours = plugin.asked()
    assert ours == theirs
    assert ("cluster" in ours["spec"]) == provide


@pytest.mark.parametrize("setting", ["proxy-url", "HTTPS_PROXY"])
@pytest.mark.parametrize("scheme", ["socks5", "http", "https"])
@pytest.mark.parametrize("login", ["", "me:p%40ss@"])
async def test_proxies(lab, setting, scheme, login):
    async with tunnel(lab.plane.port, lab.main.serving() if scheme == "https" else None) as (address, seen):
        cluster = {"server": f"https://api.localhost:{lab.plane.port}"}
        if setting == "proxy-url":
            cluster["proxy_url"] = f"{scheme}://{login}{address}"
            lab.setenv("NO_PROXY", "*")
        else:
            lab.setenv(setting, f"{scheme}://{login}{address}")
            lab.setenv("NO_PROXY", "api.localhost:1, .api.localhost, pi.localhost, 10.0.0.0/8")
        lab.use(lab.config({**lab.pair, "as": "dave", "as-groups": ["one", "two"]}, **cluster))
        assert await lab.both() == "dave"
    assert len(seen) >= 2
    assert set(seen) == {("api.localhost", login and "me:p@ss")}


async def test_a_server_name_holds_through_socks(lab):
    async with tunnel(lab.plane.port) as (address, _):
        for name, expected in (("small-key", "alice"), ("stranger", REFUSED)):
            lab.use(lab.config(proxy_url=f"socks5://{address}", tls_server_name=name))
            assert await lab.both() == expected


@pytest.mark.parametrize(
    ("server", "expected"),
    [
        ("https://{}/k8s/one", "alice"),
        ("https://{}/moved/", "alice"),
        ("http://{}/k8s/one", "bob"),
        ("{}", "bob"),
        ("http://me:secret@{}/k8s/one", "olivia"),
    ],
)
async def test_behind_a_gateway(lab, server, expected):
    """The gateway lends bob's token to a caller without one, as `kubectl proxy` does."""
    known = {None: "Bearer bob-token", "Basic bWU6c2VjcmV0": f"Bearer {ID_TOKEN}"}

    async def relay(request):
        if request.path.startswith("/moved"):
            return web.Response(
                status=307, headers={"Location": request.raw_path.replace("moved", "k8s/one")}
            )
        given = request.headers.get("Authorization")
        async with aiohttp.request(
            request.method,
            lab.plane.url + request.raw_path.removeprefix("/k8s/one"),
            data=await request.read(),
            headers={"Authorization": known.get(given, given), "Content-Type": request.content_type},
            ssl=lab.plane.ssl_context(),
        ) as reply:
            return web.Response(status=reply.status, body=await reply.read(), content_type="application/json")

    async with serving(relay, lab.main.serving() if server.startswith("https") else None) as url:
        lab.use(lab.config(server=server.format(url.partition("//")[2])))
        assert await lab.both() == expected


async def test_an_oidc_token_is_refreshed_and_each_leaves_the_other_logged_in(lab):
    spent = []

    async def issuer(request):
        if request.method == "GET":
            return web.json_response({"token_endpoint": str(request.url.with_path("/token"))})
        form = await request.post()
        if form.get("client_secret") != "secret" or form["refresh_token"] != f"r{len(spent)}":
            return web.json_response({"error": "invalid_grant"}, status=400)
        spent.append(form["refresh_token"])
        return web.json_response(
            {"access_token": "-", "id_token": ID_TOKEN, "refresh_token": f"r{len(spent)}"}
        )

    async with serving(issuer, lab.main.serving()) as url:
        settings = {"idp-issuer-url": url, "client-secret": "secret", "refresh-token": "r0"}
        lab.use(lab.config(oidc(**settings, **{"idp-certificate-authority": lab.root.cert_file})))
        for ask in (lab.ask_kubectl, lab.ask_kubesched, lab.ask_kubectl):
            saved = yaml.safe_load((lab.folder / "0/config").read_text())
            saved["users"][0]["user"]["auth-provider"]["config"]["id-token"] = jwt(exp=1)
            lab.use(saved)
            assert (await ask())["username"] == "olivia"
    assert spent == ["r0", "r1", "r2"]


@pytest.mark.parametrize("source", ["files", "inline", "plugin"])
@pytest.mark.parametrize("proxied", [False, True], ids=["direct", "proxied"])
async def test_a_refused_certificate_is_replaced_on_every_connection(lab, source, proxied, monkeypatch):
    def install(identity):
        certificate, key = identity.cert_file.read_text(), identity.key_file.read_text()
        users = {
            "files": {"client-certificate": lab.file("crt", certificate), "client-key": lab.file("key", key)},
            "inline": {
                "client-certificate-data": inline(identity.cert_file),
                "client-key-data": inline(identity.key_file),
            },
            "plugin": lab.plugin(clientCertificateData=certificate, clientKeyData=key).user(),
        }
        lab.use(lab.config(users[source], proxy_url=f"socks5://{address}" if proxied else ""))

    monkeypatch.setattr(_rotation, "_RETRY_SECONDS", 0)
    async with tunnel(lab.plane.port) as (address, _):
        install(Identity(lab.folder, "carol", Identity(lab.folder, "retired-authority")))
        async with connect() as server:
            for attempt in (server.reach(), server.list(Namespace)):
                with pytest.raises((InputError, ApiError), match="Unauthorized"):
                    await attempt
            install(lab.carol)
            assert (await whoami(server))["username"] == "carol"
