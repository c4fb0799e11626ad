import asyncio
import json
import logging
import sys
from contextlib import suppress

import pytest

from kubesched import ApiError
from kubesched.cluster import _permissions
from kubesched.cluster.auth import _rotation
from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.http._credentials import load_credentials
from kubesched.cluster.kubeconfig import _context
from kubesched.objects import Node, Object
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod

RBAC = "rbac.authorization.k8s.io/v1"


async def account(admin, name):
    """A token that may do nothing."""
    created = await admin.create(manifest("v1", "ServiceAccount", name))
    return (await admin.request("POST", f"{await admin.path(created)}/token", {"spec": {}}))["status"][
        "token"
    ]


async def grant(admin, name, *rules):
    subject = {"kind": "ServiceAccount", "name": name.partition("-")[0], "namespace": "default"}
    role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": name}
    await admin.create(
        manifest(RBAC, "ClusterRole", name, rules=list(rules)),
        manifest(RBAC, "ClusterRoleBinding", name, subjects=[subject], roleRef=role),
    )


@pytest.mark.parametrize("source", ["tokenFile", "exec", "in-cluster"])
async def test_a_rotated_token_is_picked_up_when_the_old_one_is_refused(plane, tmp_path, monkeypatch, source):
    token = tmp_path / "token"
    token.write_text("expired\n")
    script = f"import json; print(json.dumps({{'apiVersion': 'client.authentication.k8s.io/v1', 'kind': 'ExecCredential', 'status': {{'token': open({json.dumps(str(token))}).read()}}}}))"  # noqa: E501
    users = {
        "tokenFile": {"tokenFile": str(token)},
        "exec": {
            "exec": {
                "apiVersion": "client.authentication.k8s.io/v1",
                "command": sys.executable,
                "args": ["-c", script],
            }
        },
    }
    if source == "in-cluster":
        monkeypatch.delenv("KUBECONFIG", raising=False)
        monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
        monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
        monkeypatch.setattr(_context, "_SERVICE_ACCOUNT", tmp_path)
        (tmp_path / "ca.crt").write_bytes(plane.certificate.read_bytes())
    path = "" if source == "in-cluster" else str(plane.write_kubeconfig(source, users[source]))
    monkeypatch.setattr(_rotation, "_RETRY_SECONDS", 0)
    server = ApiServer(await load_credentials(path))
    try:
        with pytest.raises(ApiError, match="Unauthorized"):
            await server.list(Node)
        token.write_text(f"{plane.token}\n")
        assert (await server.list(Node)).version
    finally:
        await server.close()


async def test_lasting_401s_fail_readiness_until_the_token_is_good_again(
    plane, admin, run_engine, tmp_path, monkeypatch
):
    monkeypatch.setattr(_rotation, "_RELOAD_SECONDS", 0.2)
    monkeypatch.setattr(_permissions, "_UNAUTHORIZED_SECONDS", 0.5)
    (token := tmp_path / "token").write_text(plane.token)
    kubeconfig = plane.write_kubeconfig("revoked", {"tokenFile": str(token)})
    engine = await run_engine(kubeconfig=kubeconfig, podMaxBackoffSeconds=1)
    await eventually(lambda: engine.not_ready() == [])

    async def refused():
        with suppress(ApiError):
            await engine.cluster.list(Node)
        return engine.not_ready()

    token.write_text("revoked")
    while not await refused():  # noqa: ASYNC110
        await asyncio.sleep(0.05)
    assert engine.not_ready() == ["the API server refuses the credentials (401)"]
    token.write_text(plane.token)
    assert await admin.bound(await admin.create(node("a"), pod("web"))) == "a"
    await eventually(lambda: engine.not_ready() == [])


async def test_a_missing_permission_is_said_once_with_its_rule(plane, admin, run_engine, caplog):
    kubeconfig = plane.write_kubeconfig("limited", {"token": await account(admin, "limited")})
    everything = {"apiGroups": ["*"], "resources": ["*"]}
    await grant(admin, "limited-most", {**everything, "verbs": ["get", "list", "watch", "patch"]})
    await grant(
        admin,
        "limited-events",
        {"apiGroups": ["events.k8s.io"], "resources": ["events"], "verbs": ["create"]},
    )
    engine = await run_engine(kubeconfig=kubeconfig, podMaxBackoffSeconds=1)
    await eventually(lambda: engine.not_ready() == [])
    caplog.clear()

    web = await admin.create(node("a"), pod("web"))
    await eventually(lambda: any(each.attempts > 1 for each in engine.queue))
    rule = '{apiGroups: [""], resources: [pods/binding], verbs: [create]}'
    assert engine.not_ready() == [f"missing permission: {rule}"]
    assert [record.levelno for record in caplog.records if rule in record.message] == [logging.ERROR]

    await grant(
        admin, "limited-bind", {"apiGroups": [""], "resources": ["pods/binding"], "verbs": ["create"]}
    )
    await admin.bound(web)
    await eventually(lambda: engine.not_ready() == [])


async def test_an_api_that_is_not_served_is_no_missing_permission(plane, admin):
    class Future(Object, frozen=True):
        api_version, kind, plural = "future.example.com/v1", "Future", "futures"

    kubeconfig = plane.write_kubeconfig("nobody", {"token": await account(admin, "nobody")})
    server = ApiServer(await load_credentials(str(kubeconfig)))
    try:
        for kind, status in ((Future, 404), (Node, 403)):
            with pytest.raises(ApiError) as caught:
                await server.list(kind)
            assert caught.value.status == status
    finally:
        await server.close()
