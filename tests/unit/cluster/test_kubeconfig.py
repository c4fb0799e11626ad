"""What cannot be compared with one run of kubectl: life in a pod, rotation, and the wording of errors."""

import asyncio
import json
import os
import time
from contextlib import asynccontextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from aiohttp import web
from kubernetes_asyncio.client import Configuration

from kubesched.cluster.auth import _rotation, _user
from kubesched.cluster.http._credentials import client_credentials, load_credentials
from kubesched.cluster.kubeconfig import _context
from kubesched.cluster.kubeconfig._context import choose_context
from kubesched.config._errors import InputError
from tests.support.certificates import Identity
from tests.support.kubeconfigs import Plugin, document, isolate, serving, write

ONE, TWO = {"server": "https://127.0.0.1:1"}, {"server": "https://127.0.0.1:2"}  # Never connected to.


@pytest.fixture(autouse=True)
def _environment(monkeypatch, tmp_path):
    isolate(monkeypatch, tmp_path)
    monkeypatch.setattr(_rotation, "_RETRY_SECONDS", 0)


@pytest.fixture
def in_pod(monkeypatch, tmp_path):
    write(tmp_path / "account/token", "pod")
    write(tmp_path / "account/namespace", "pods-own\n")
    monkeypatch.setattr(_context, "_SERVICE_ACCOUNT", tmp_path / "account")
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "::1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", "443")
    monkeypatch.delenv("POD_NAMESPACE", raising=False)


@asynccontextmanager
async def loaded(path, user):
    credentials = await load_credentials(write(path, document(ONE, user)))
    yield credentials
    await credentials.rotating.close()


async def token(credentials):
    return (await credentials.current()).authorization.removeprefix("Bearer ")


async def after_a_401(credentials):
    await credentials.refused(await credentials.current())
    return await token(credentials)


@pytest.mark.usefixtures("in_pod")
def test_in_a_pod(tmp_path, monkeypatch, caplog):
    def chosen(**options):
        context = choose_context(**options)
        return context.server, context.namespace

    own = "https://[::1]:443", "pods-own"
    assert chosen(home_first=True) == own
    write(tmp_path / ".kube/config", document(ONE, {}))
    assert chosen() == own
    assert chosen(home_first=True) == chosen(context="main") == (ONE["server"], "pods-own")
    monkeypatch.setenv("KUBECONFIG", write(tmp_path / "named", document(TWO, {}, namespace="shop")))
    assert chosen() == (TWO["server"], "shop")
    assert not caplog.text
    write(tmp_path / "named", "")
    assert chosen() == own
    assert "service account is used" in caplog.text
    with pytest.raises(InputError, match="no such kubeconfig file"):
        choose_context(str(tmp_path / "missing"))


async def test_a_kubeconfig_can_be_a_pipe():
    reading, writing = os.pipe()
    os.write(writing, json.dumps(document(ONE, {"token": "piped"})).encode())
    os.close(writing)
    try:
        assert await after_a_401(await load_credentials(f"/dev/fd/{reading}")) == "piped"
    finally:
        os.close(reading)


async def test_use_context_changes_nothing_but_the_users_own_token_still_rotates(tmp_path):
    async with loaded(tmp_path / "config", {"token": "old"}) as credentials:
        ours, other = document(ONE, {"token": "new"}), document(TWO, {"token": "other"}, "other")
        write(
            tmp_path / "config",
            other | {key: other[key] + ours[key] for key in ("clusters", "users", "contexts")},
        )
        assert await after_a_401(credentials) == "new"


@pytest.mark.parametrize(
    "replacement",
    [
        document(TWO, {"token": "other"}),
        document(ONE | {"tls-server-name": "other"}, {"token": "other"}),
        document(ONE | {"certificate-authority-data": "b3RoZXI="}, {"token": "other"}),
        document(ONE, {"token": "other"}, "renamed"),
        document(ONE, {"token": "other", "as": "someone"}),
        document(ONE, {}) | {"users": []},
        "users: [",
    ],
)
async def test_a_token_that_may_be_for_another_cluster_is_never_taken(tmp_path, replacement, caplog):
    async with loaded(tmp_path / "config", {"token": "ours"}) as credentials:
        write(tmp_path / "config", replacement)
        assert [await after_a_401(credentials) for _ in range(2)] == ["ours"] * 2
    assert caplog.text.count("Keeping the kubeconfig as it was") == 1


@pytest.mark.parametrize("embedded", [False, True], ids=["kubeconfig", "api_client"])
async def test_certificate_files_are_taken_up_on_schedule_once_they_match(tmp_path, monkeypatch, embedded):
    async def reloaded():
        await credentials.current()
        await credentials.rotating._task
        return credentials.rotating._credential.tls

    monkeypatch.setattr(_rotation, "_RELOAD_SECONDS", 0)
    old, new = Identity(tmp_path, "old"), Identity(tmp_path, "new")
    if embedded:
        configuration = Configuration(ONE["server"])
        configuration.cert_file, configuration.key_file = str(old.cert_file), str(old.key_file)
        credentials = await client_credentials(configuration)
    else:
        user = {"client-certificate": old.cert_file, "client-key": old.key_file}
        credentials = await load_credentials(write(tmp_path / "config", document(ONE, user)))
    first = await reloaded()
    assert await reloaded() is first
    new.cert_file.replace(old.cert_file)
    assert await reloaded() is first
    new.key_file.replace(old.key_file)
    assert await reloaded() is not first


async def test_an_embedding_programs_token_is_asked_for_each_time():
    configuration, tokens = Configuration(ONE["server"]), ["second", "first"]
    configuration.api_key_prefix["BearerToken"] = "Bearer"
    configuration.refresh_api_key_hook = lambda each: each.api_key.update(BearerToken=tokens.pop())
    credentials = await client_credentials(configuration)
    assert [await token(credentials), await token(credentials)] == ["first", "second"]


async def test_a_plugin_runs_again_when_its_token_expires_and_not_before(tmp_path, monkeypatch):
    expiry = time.time() + 3600
    stamp = datetime.fromtimestamp(expiry, UTC).isoformat()
    plugin = Plugin(tmp_path / "login", token="old", expirationTimestamp=stamp)
    monkeypatch.setattr(_rotation, "_RELOAD_SECONDS", 0)
    async with loaded(tmp_path / "config", plugin.user()) as credentials:
        plugin.answer(token="new")
        await credentials.current()
        await credentials.rotating._task
        assert (await token(credentials), len(plugin.asked())) == ("old", 1)
        for module in (_rotation, _user):
            monkeypatch.setattr(module, "time", SimpleNamespace(time=lambda: expiry + 1))
        assert await asyncio.gather(*(token(credentials) for _ in range(20))) == ["new"] * 20
    assert len(plugin.asked()) == 2


async def test_a_flood_of_401s_runs_a_plugin_once(tmp_path, monkeypatch):
    monkeypatch.setattr(_rotation, "_RETRY_SECONDS", 3600)
    plugin = Plugin(tmp_path / "login", token="bad")
    async with loaded(tmp_path / "config", plugin.user()) as credentials:
        for _ in range(2):
            await asyncio.gather(*(after_a_401(credentials) for _ in range(20)))
    assert len(plugin.asked()) == 2


async def test_a_cancelled_request_does_not_interrupt_a_login(tmp_path):
    plugin = Plugin(tmp_path / "login", token="old")
    async with loaded(tmp_path / "config", plugin.user()) as credentials:
        plugin.answer(token="new")
        request = asyncio.create_task(after_a_401(credentials))
        await asyncio.sleep(0)
        request.cancel()
        await credentials.rotating._task
        assert await token(credentials) == "new"


async def test_a_plugin_that_hangs_is_given_up(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(_rotation, "_PATIENCE_SECONDS", 0.2)
    async with loaded(tmp_path / "config", Plugin(tmp_path / "login", token="old").user()) as credentials:
        Plugin(tmp_path / "login", script="exec sleep 600")
        assert await after_a_401(credentials) == "old"
    assert "keeping the old ones: no answer in" in caplog.text


async def test_a_plugins_prompt_is_seen_while_it_waits(tmp_path, capfd):
    script = 'echo "Open this link" >&2; until [ -e "$0.done" ]; do sleep 0.01; done'
    user = Plugin(tmp_path / "login", script=script, token="fine").user()
    login = asyncio.create_task(load_credentials(write(tmp_path / "config", document(ONE, user))))
    while "Open this link" not in capfd.readouterr().err:  # noqa: ASYNC110
        await asyncio.sleep(0.01)
    write(tmp_path / "login.done", "")
    assert await token(await login) == "fine"


async def test_the_gcp_provider_and_passwords_still_work(tmp_path):
    reply = {"credential": {"access_token": "fresh", "token_expiry": "2999-01-01T00:00:00Z"}}
    config = {"access-token": "kept", "cmd-path": "cat", "cmd-args": write(tmp_path / "reply", reply)}
    for user, expected in (
        ({"auth-provider": {"name": "gcp", "config": config}}, "kept"),
        ({"auth-provider": {"name": "gcp", "config": config | {"expiry": "2001-01-01T00:00:00Z"}}}, "fresh"),
        ({"username": "me", "password": "secret"}, "Basic bWU6c2VjcmV0"),
    ):
        async with loaded(tmp_path / "config", user) as credentials:
            assert await token(credentials) == expected


async def test_an_untrusted_issuer_gets_no_refresh_token(tmp_path):
    async def issuer(request):
        return web.json_response({})

    async with serving(issuer, Identity(tmp_path, "impostor").serving()) as url:
        config = {"idp-issuer-url": url, "client-id": "me", "refresh-token": "secret"}
        user = {"auth-provider": {"name": "oidc", "config": config}}
        with pytest.raises(InputError, match=r"auth-provider oidc: .*CERTIFICATE_VERIFY_FAILED"):
            await load_credentials(write(tmp_path / "config", document(ONE, user)))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("users:\n- user: {token: secret\n", "invalid YAML on line 3"),
        (b"\xff\x00secret", "invalid YAML"),
        ("secret", "Expected `object`, got `str`"),
        ("users: &a [*a]", "nested too deeply"),
        (document(ONE, {}) | {"current-context": "mian"}, "no context 'mian'; did you mean main"),
        (document(ONE, {"token": ["secret"]}), r"user 'main': Expected `str`, got `array` - at `\$.token`"),
        (document(ONE, {"token": "secret\r\nA: b"}), "control character"),
        (document(ONE, {"as": "a\r\nA: b"}), "control character"),
        (document(ONE, {"client-certificate": "gone.crt"}), "No such file.*gone.crt"),
        (document(ONE, {"client-certificate-data": "c2VjcmV0"}), "cannot load the client certificate"),
        (document(ONE | {"certificate-authority-data": "c2VjcmV0"}, {}), "cannot load the certificate auth"),
        (document({"server": "https://me:secret@host:port"}, {}), "'host:port' is not a URL"),
        (
            document(ONE, {"exec": {"apiVersion": "v", "command": "./gone", "installHint": "Get\nit"}}),
            "credential plugin .*/gone: not found. Get it",
        ),
        (
            document(ONE, {"exec": {"apiVersion": "v", "command": "echo", "args": ["secret"]}}),
            "credential plugin echo: it printed no ExecCredential",
        ),
    ],
)
async def test_an_error_names_the_cause_and_no_secret(tmp_path, content, message):
    with pytest.raises(InputError, match=message) as caught:
        await load_credentials(write(tmp_path / "config", content))
    assert "secret" not in str(caught.value).replace(str(tmp_path), "")
