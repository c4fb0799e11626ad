import json
import logging
import sys

import pytest

from kubesched import ApiError
from kubesched.cluster.http import _credentials
from kubesched.cluster.http._api_server import ApiServer
from kubesched.cluster.http._credentials import load_credentials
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
        monkeypatch.setattr("kubernetes_asyncio.config.incluster_config.SERVICE_TOKEN_FILENAME", str(token))
        monkeypatch.setattr(
            "kubernetes_asyncio.config.incluster_config.SERVICE_CERT_FILENAME", str(plane.certificate)
        )
    path = "" if source == "in-cluster" else str(plane.write_kubeconfig(source, users[source]))
    monkeypatch.setattr(_credentials, "_RETRY_SECONDS", 0)
    server = ApiServer(await load_credentials(path))
    try:
        with pytest.raises(ApiError, match="Unauthorized"):
            await server.list(Node)
        token.write_text(f"{plane.token}\n")
        assert (await server.list(Node)).version
    finally:
        await server.close()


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
