"""`kubesched run` and its port, with the real API server judging the callers."""

import asyncio
import json
import signal
import ssl

import pytest

from kubesched.service._tls import new_pair
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod
from tests.support.controlplane import KUBESCHED
from tests.support.endpoints import Endpoints, read_pprof, token_of

RBAC = "rbac.authorization.k8s.io"
GUARDED = (
    "/metrics", "/metrics/resources", "/configz", "/debug/queue", "/debug/cache", "/debug/tasks",
    "/debug/decisions", "/debug/page", "/debug/page.json",
    "/debug/pprof/profile?seconds=1", "/debug/pprof/heap?seconds=1",
)  # fmt: skip


@pytest.fixture
def start(plane, processes):
    async def start(*flags):
        endpoints = Endpoints()
        processes.append(plane.start_scheduler(*endpoints.flags, *flags))
        await endpoints.wait_for("/livez")
        return endpoints, processes[-1]

    return start


async def account(admin, name):
    await admin.create(manifest("v1", "ServiceAccount", name, "default"))
    return await token_of(admin, name)


async def allow(admin, subject, *paths):
    rules, role = [{"nonResourceURLs": paths, "verbs": ["get"]}], {"kind": "ClusterRole", "name": "caller"}
    await admin.create(manifest(f"{RBAC}/v1", "ClusterRole", "caller", rules=rules))
    return await admin.create(
        manifest(f"{RBAC}/v1", "ClusterRoleBinding", "caller", roleRef=role, subjects=[subject])
    )


async def test_rbac_decides_path_by_path_and_no_token_is_logged(plane, admin, start):
    endpoints, process = await start(
        "-v=10",
        "--logging-format=json",
        "--authorization-webhook-cache-authorized-ttl=100ms",
        "--authorization-webhook-cache-unauthorized-ttl=100ms",
    )
    await endpoints.wait_for("/readyz")
    token = await account(admin, "reader")
    await admin.bound(await admin.create(node("a"), pod("web")))
    for path in (*GUARDED, "/nothing", "/healthz/x", "/%FF"):
        statuses = [(await endpoints.get(path, each)).status for each in (None, "wrong-token", "é", token)]
        assert statuses == [403, 401, 401, 403], path
    replies = {path: await endpoints.get(path, plane.token) for path in GUARDED}
    assert {reply.status for reply in replies.values()} == {200}
    assert "default/web" in replies["/debug/page.json"].text
    assert "default/web" not in replies["/debug/page"].text
    assert (await endpoints.get("/debug/page")).body == replies["/debug/page"].body  # The form to sign in.
    assert replies["/debug/cache"].json()["comparison"]["consistent"]
    assert replies["/debug/cache"].json()["comparison"]["kinds"]["pods"]["objects"] == 1
    assert read_pprof(replies["/debug/pprof/profile?seconds=1"].body)[0][1] == ("cpu", "nanoseconds")
    assert (await endpoints.get("/configz", token)).json()["message"] == (
        'forbidden: User "system:serviceaccount:default:reader" cannot get path "/configz"'
    )

    binding = await allow(admin, {"kind": "Group", "name": "system:serviceaccounts:default"}, "/metrics")
    await endpoints.wait_for("/metrics", 200, token)
    assert (await endpoints.get("/metrics/resources", token)).status == 403
    await admin.delete(binding)
    await endpoints.wait_for("/metrics", 403, token)

    process.send_signal(signal.SIGTERM)
    assert await asyncio.to_thread(process.wait, 30) == 0
    log = process.log.read_text()
    assert "Bound default/web to a" in [json.loads(line)["msg"] for line in log.splitlines()]
    assert not any(secret in log for secret in (token, plane.token, "wrong-token", "REDACTED"))


async def test_kubeadms_flags_with_a_certificate_and_more_open_paths(plane, start, tmp_path):
    async def presented():
        return (await asyncio.to_thread(ssl.get_server_certificate, ("127.0.0.1", endpoints.port))).encode()

    def renew():
        for path, content in zip((certificate, key), new_pair("127.0.0.1"), strict=True):
            path.write_bytes(content)

    certificate, key = tmp_path / "tls.crt", tmp_path / "tls.key"
    renew()
    endpoints, process = await start(
        f"--authentication-kubeconfig={plane.kubeconfig}",
        f"--authorization-kubeconfig={plane.kubeconfig}",
        f"--tls-cert-file={certificate}",
        f"--tls-private-key-file={key}",
        f"--client-ca-file={certificate}",
        "--authorization-always-allow-paths=/livez,/metrics*",
        "--show-hidden-metrics-for-version=1.33",
    )
    paths = ("/metrics", "/metrics/resources", "/readyz", "/livez%2F..%2Fconfigz", "/configz")
    assert [(await endpoints.get(path)).status for path in paths] == [200, 200, 403, 403, 403]
    assert (await endpoints.get("/configz", plane.token)).status == 200
    families = (await endpoints.get("/metrics")).families()
    assert {"scheduler_scheduler_cache_size", "kubesched_event_loop_lag_seconds"} <= families.keys()
    assert await presented() == certificate.read_bytes()
    renew()
    assert await presented() == certificate.read_bytes()
    assert "--client-ca-file has no effect" in process.log.read_text()


async def test_a_plain_listener_serves_health_and_metrics_alone(plane, processes):
    plain = Endpoints("http")
    flags = f"--kubeconfig={plane.kubeconfig}", "--leader-elect=false", "--secure-port=0"
    listener = "--address=127.0.0.1", f"--port={plain.port}"
    processes.append(plane.start("scheduler", *KUBESCHED, "run", *flags, *listener))
    await plain.wait_for("/readyz")
    assert [path for path in GUARDED if (await plain.get(path, plane.token)).status != 404] == ["/metrics"]


@pytest.mark.parametrize(
    ("flag", "resource"), [("authentication", "tokenreviews"), ("authorization", "subjectaccessreviews")]
)
async def test_without_the_right_to_review_nobody_gets_in(plane, admin, start, flag, resource):
    kubeconfig = plane.write_kubeconfig("powerless", {"token": await account(admin, "powerless")})
    endpoints, process = await start(f"--{flag}-kubeconfig={kubeconfig}")
    for _ in range(3):
        assert (await endpoints.get("/metrics", plane.token)).status == 503
    rule = f'{{apiGroups: ["{flag}.k8s.io"], resources: [{resource}], verbs: [create]}}'
    assert process.log.read_text().count(rule) == 1


@pytest.mark.parametrize(
    ("flag", "complaint"),
    [
        ("--bind-address=localhost", "'localhost' is not an IP address"),
        ("--tls-cert-file=tls.crt", "are needed together"),
        ("--authorization-always-allow-paths=/*/x", "can have a * only at its end"),
        ("--authentication-kubeconfig=/no/such/file", "/no/such/file: no such kubeconfig file"),
    ],
)
async def test_a_bad_flag_is_named(plane, processes, flag, complaint):
    processes.append(process := plane.start_scheduler(*Endpoints().flags, flag))
    await eventually(lambda: process.poll() is not None)
    assert process.returncode == 2
    assert complaint in process.log.read_text().splitlines()[-1]
