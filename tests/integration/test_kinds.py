"""Kinds with several versions or a field selector, and kinds that the scheduler can do without."""

import pytest

from kubesched import Change, Plugin, Status, WakeOn
from kubesched.cluster._seam import Request
from kubesched.cluster.http._connect import connect
from kubesched.cluster.informer import _reflector
from kubesched.objects import Object, Pod
from kubesched.simulation._sandbox import sandbox
from kubesched.simulation.input._live import LiveCluster
from kubesched.simulation.input._manifests import given_manifests
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod
from tests.support.crds import crd, forbidding, installed
from tests.support.proxy import FaultyProxy

RULE = '{apiGroups: ["example.com"], resources: [permits], verbs: [list, watch]}'


class Permit(Object, frozen=True):
    api_version, kind, plural = "example.com/v2", "Permit", "permits"
    fallback_versions = ("example.com/v1",)


class SucceededPod(Pod, frozen=True):
    field_selector = "status.phase=Succeeded"


class NeedsPermit(Plugin):
    def setup(self):
        self.permits = self.handle.watch(Permit)
        self.handle.watch(SucceededPod)

    def pre_filter(self, state, pod, nodes):
        if pod.name.startswith("needy") and not self.permits.get(pod.name, pod.namespace):
            return Status.unresolvable(self.permits.forbidden or "no permit")
        return None

    def wake_on(self):
        return [WakeOn(Permit, Change.ADD)]


def permit(name, version):
    return manifest(f"example.com/{version}", "Permit", name, "default")


@pytest.fixture(autouse=True)
def _quick_retries(monkeypatch):
    monkeypatch.setattr(_reflector, "_UNSERVED_DELAY", 0.2)


async def test_reads_and_writes_follow_the_served_version(plane, admin, run_engine):
    async with (
        installed(admin, crd(Permit, v1=True, v2=False)) as definition,
        connect(str(plane.kubeconfig)) as live,
    ):
        await admin.create(node("a"), permit("needy-1", "v1"))
        engine = await run_engine(NeedsPermit)
        store = engine.cache.stores[Permit]
        assert (old := store.get("needy-1", "default")).manifest()["apiVersion"] == "example.com/v1"
        made = await engine.client.create(Permit, {"metadata": {"name": "needy-2"}})
        assert made.manifest()["apiVersion"] == "example.com/v1"
        files = given_manifests([permit("of-v1", "v1"), permit("of-v2", "v2")])
        async with sandbox(files, plugins=[NeedsPermit], live=LiveCluster(live, "test")) as box:
            assert {each.name for each in box.engine.cache.stores[Permit]} == {
                "needy-1",
                "needy-2",
                "of-v1",
                "of-v2",
            }

        await admin.patch(definition, {"spec": crd(Permit, v1=False, v2=True)["spec"]})
        await eventually(lambda: {each.manifest()["apiVersion"] for each in store} == {"example.com/v2"})
        assert (await engine.client.update(old, old.manifest())).manifest()["apiVersion"] == "example.com/v2"
        assert await admin.bound(await admin.create(permit("needy-3", "v2"), pod("needy-3"))) == "a"


async def test_a_write_finds_the_served_version_without_a_list(plane, admin):
    async with installed(admin, crd(Permit, v1=True, v2=False)), connect(str(plane.kubeconfig)) as server:
        reply = await server.send(Request("create", Permit, "default", body=permit("p", "v2")))
        assert Permit.from_json(reply).manifest()["apiVersion"] == "example.com/v1"


async def test_a_forbidden_optional_kind_holds_back_only_the_pods_that_need_it(
    plane, admin, run_engine, caplog
):
    async with installed(admin, crd(Permit, v2=True)), FaultyProxy(plane) as proxy:
        await admin.create(node("a"), permit("needy", "v2"))
        proxy.intercept = forbidding("permits")
        engine = await run_engine(NeedsPermit, kubeconfig=proxy.kubeconfig)
        assert RULE in (await admin.refusal(needy := await admin.create(pod("needy"))))["message"]
        assert await admin.bound(await admin.create(pod("plain"))) == "a"
        assert engine.not_ready() == []
        assert [each.levelname for each in caplog.records if RULE in each.message] == ["WARNING"]
        async with (
            connect(str(proxy.kubeconfig)) as live,
            sandbox([], plugins=[NeedsPermit], live=LiveCluster(live, "test")) as box,
        ):
            assert [(each.code, RULE in each.text) for each in box.problems] == [("forbidden", True)]
            assert RULE in box.engine.cache.stores[Permit].forbidden
        proxy.intercept = lambda request: None
        assert await admin.bound(needy) == "a"


async def test_a_field_selector_narrows_the_watch_and_the_offline_copy(plane, admin, run_engine):
    await admin.create(node("a"), pod("running", on="a"), done := pod("done", on="a"))
    store = (await run_engine(NeedsPermit)).cache.stores[SucceededPod]
    assert len(store) == 0
    await admin.patch(done, {"status": {"phase": "Succeeded"}}, "status")
    await eventually(lambda: [each.name for each in store] == ["done"])
    async with (
        connect(str(plane.kubeconfig)) as live,
        sandbox([], plugins=[NeedsPermit], live=LiveCluster(live, "test")) as box,
    ):
        assert [each.name for each in box.engine.cache.stores[SucceededPod]] == ["done"]
        assert box.engine.cache.pod_count == 1
