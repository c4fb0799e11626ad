"""What stands between the scheduler and the API server never passes for the state of the cluster."""

import asyncio
import itertools
import socket
from contextlib import suppress

import pytest
import yaml
from aiohttp import web

from kubesched import ApiError
from kubesched.cluster._seam import Request
from kubesched.cluster.http import _api_server
from kubesched.cluster.http._connect import connect
from kubesched.cluster.informer import _reflector
from kubesched.cluster.informer._pager import pages
from kubesched.objects import Node, Object, Pod
from tests.support.admin import Admin, eventually
from tests.support.builders import enabling, manifest, node, pod
from tests.support.controlplane import ControlPlane
from tests.support.deployment import ROOT
from tests.support.proxy import FaultyProxy, status


class Budget(Object, frozen=True):
    api_version, kind, plural = "policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"


class NoSuchKind(Object, frozen=True):
    api_version, kind, plural = "policy/v1", "Budget", "budgets"


class NoSuchGroup(Object, frozen=True):
    api_version, kind, plural = "example.com/v1", "Quota", "quotas"


def no_backend(request):
    return web.Response(status=404, text="404 page not found\n")


async def status_of(request):
    with pytest.raises(ApiError) as caught:
        await request
    return caught.value.status


async def test_a_404_counts_only_if_the_api_server_stands_by_it(plane):
    async with FaultyProxy(plane) as proxy, connect(str(proxy.kubeconfig)) as server:
        gone = Request("get", Pod, "default", "gone")
        for request in (server.list(NoSuchKind), server.list(NoSuchGroup), server.send(gone)):
            assert await status_of(request) == 404
        # The backend may be back by the time of either request for discovery.
        for outage, kind in itertools.product((1, 2, 3), (Pod, Budget)):
            for request in (server.list(kind), anext(server.watch(kind, "1")), server.send(gone)):
                count = itertools.count()
                proxy.intercept = lambda r, c=count, n=outage: no_backend(r) if next(c) < n else None
                assert await status_of(request) == 502
        proxy.intercept = lambda request: web.json_response({"kind": "Status", "metadata": {}})
        assert await status_of(server.list(Pod)) == 0


async def test_where_discovery_is_forbidden_only_a_kind_never_listed_can_be_missing(plane):
    async with FaultyProxy(plane) as proxy, connect(str(proxy.kubeconfig)) as server:
        await server.list(Budget)
        proxy.intercept = lambda r: no_backend(r) if r.query else web.json_response(status(403), status=403)
        assert [await status_of(server.list(kind)) for kind in (NoSuchGroup, Budget, Pod)] == [404, 502, 502]


async def test_an_ingress_without_a_backend_empties_no_cache(plane, admin, run_engine):
    await admin.create(node("a"), running := pod("running", "4", on="a"))
    expiries = []
    async with FaultyProxy(plane, watch_fault=lambda: expiries.pop() if expiries else None) as proxy:
        engine = await run_engine(kubeconfig=proxy.kubeconfig)
        await admin.refusal(early := await admin.create(pod("early", "1")))
        await eventually(lambda: engine.idle)
        proxy.intercept = no_backend
        expiries.append("expired")
        await admin.patch(running, {"metadata": {"labels": {"poke": "the-watch"}}})
        await eventually(lambda: engine.reflectors[Pod].problem)
        assert (engine.cache.pod_count, len(engine.reflectors[Pod].objects)) == (1, 2)
        proxy.intercept = lambda request: None
        await eventually(lambda: not engine.reflectors[Pod].problem)
        assert await admin.node_of(early) is None
        await admin.delete(running)
        assert await admin.bound(early) == "a"


async def test_a_crd_switches_its_plugin_on_and_off(admin, run_engine, monkeypatch, caplog):
    monkeypatch.setattr(_reflector, "_UNSERVED_DELAY", 0.2)
    profile = enabling("Coscheduling")
    profile["plugins"]["multiPoint"]["disabled"] = [{"name": "PrioritySort"}]
    await run_engine(profile=profile)
    assert caplog.text.count("Coscheduling is off") == 1
    crd = await admin.create(yaml.safe_load((ROOT / "examples/gangs/crd.yaml").read_text()))
    with caplog.at_level("INFO", "kubesched"):
        await eventually(lambda: "Coscheduling is on" in caplog.text)
    await admin.request("DELETE", await admin.path(crd))
    await eventually(lambda: caplog.text.count("Coscheduling is off") == 2)


async def test_a_list_whose_tokens_keep_expiring_is_asked_for_in_larger_pages(plane, admin, monkeypatch):
    monkeypatch.setattr(_api_server, "_PAGE_SIZES", (1, 2, 0))
    await admin.create(*map(node, "abc"))
    limits = []

    def expire(request):
        if "continue" in request.query:
            return web.json_response(status(410), status=410)
        limits.append(request.query["limit"])
        return None

    async with FaultyProxy(plane) as proxy, connect(str(proxy.kubeconfig)) as server:
        proxy.intercept = expire
        page, first = [each async for each in pages(server, Node)][-1]
        assert (first, [Node.from_json(data).name for data in page.items]) == (True, ["a", "b", "c"])
        assert page.version
        await server.list(Node)
    assert limits == ["1", "2", "0", "1"]


@pytest.mark.parametrize(
    ("seconds", "election"),
    [
        (4, {"leaseDuration": "4s", "renewDeadline": "3s", "retryPeriod": "200ms"}),
        pytest.param(10, {}, marks=pytest.mark.extended),
        pytest.param(10, {"leaderElect": False}, marks=pytest.mark.extended),
        pytest.param(20, {}, marks=pytest.mark.extended),
    ],
)
async def test_pods_are_bound_behind_a_silent_webhook_that_fails_open(
    plane, admin, processes, seconds, election
):
    name = f"silent-{seconds}-{len(election)}"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        webhook = {
            "admissionReviewVersions": ["v1"], "sideEffects": "None",
            "clientConfig": {"url": f"https://127.0.0.1:{silent.getsockname()[1]}"},
            "failurePolicy": "Ignore", "timeoutSeconds": min(seconds, 10),
            "rules": [{
                "apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"],
                "resources": ["pods/binding"],
            }],
        }  # fmt: skip
        in_turn = [{**webhook, "name": f"w{start}.example.com"} for start in range(0, seconds, 10)]
        group = "admissionregistration.k8s.io/v1"
        await admin.create(manifest(group, "MutatingWebhookConfiguration", name, webhooks=in_turn), node("a"))
        election = {"leaderElect": True, "resourceName": name, **election}
        processes.append(scheduler := plane.start_scheduler(leaderElection=election))
        now = asyncio.get_running_loop().time
        began = now()
        assert await admin.bound(await admin.create(pod("p"))) == "a"
        assert now() - began >= seconds
        log = scheduler.log.read_text()
        assert ("Writes are slow" in log) == (seconds != 10)
        assert "Cannot schedule" not in log


async def missed_pods(server, since):
    events = [each async for batch in server.missed(Pod, since) for each in batch]
    return [Pod.from_json(each.data).name for each in events if each.type != "BOOKMARK"]


async def test_what_was_missed_is_given_whole_or_not_at_all(plane, admin):
    async with connect(str(plane.kubeconfig)) as server:
        version = (await server.list(Pod)).version
        await admin.create(pod("missed"))
        await admin.create(node("later"))  # This etcd does not tell the cache of pods about that version.
        assert await status_of(missed_pods(server, version)) == 410
        assert await status_of(missed_pods(server, version + "000")) == 410
        catching_up = asyncio.create_task(missed_pods(server, version))
        await asyncio.sleep(0.3)
        await admin.create(pod("next"))
        assert await catching_up == ["missed", "next"]


@pytest.mark.extended
async def test_a_bookmark_shows_that_nothing_more_was_missed():
    class Notifying(ControlPlane):
        etcd_flags = ("--experimental-watch-progress-notify-interval=100ms",)

    with Notifying() as plane:
        async with Admin(plane) as admin, connect(str(plane.kubeconfig)) as server:
            version = (await server.list(Pod)).version
            await admin.create(pod("missed"))
            await admin.create(node("later"))

            async def caught_up():
                with suppress(ApiError):  # The server's own writes may have moved the present on.
                    return await missed_pods(server, version)

            assert await eventually(caught_up) == ["missed"]
