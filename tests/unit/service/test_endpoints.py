"""The routes, on the in-memory cluster. They go through a socket, so time is real."""

import asyncio
import time
from importlib.metadata import version

import pytest
from aiohttp import web
from pydantic import SecretStr

from kubesched import Plugin, Settings
from kubesched.cluster.memory._cluster import MemoryCluster
from kubesched.config._errors import InputError
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.framework._handle import ApiError
from kubesched.metrics._process import process_metrics
from kubesched.objects import Node, Pod
from kubesched.service import _pacing
from kubesched.service._routes import monitoring_routes
from kubesched.service._server import listening
from kubesched.service.debug import _comparison
from kubesched.service.debug._configz import without_secrets
from tests.support.admin import eventually
from tests.support.builders import enabling, node, pod
from tests.support.endpoints import Endpoints, served
from tests.support.rig import scheduling, watching


@pytest.fixture(autouse=True)
def settle_quickly(monkeypatch):
    monkeypatch.setattr(_comparison, "_SETTLE_SECONDS", 0.05)


async def test_ready_only_once_the_watches_are_synced_but_alive_before():
    class Slow(MemoryCluster):
        async def list(self, kind, token=""):
            await answering.wait()
            return await super().list(kind, token)

    cluster, answering = Slow(), asyncio.Event()
    engine = Engine(Configuration(), cluster)
    async with served(engine, cluster) as endpoints, engine.watching():
        assert await endpoints.get("/livez") == await endpoints.get("/healthz") == (200, b"ok")
        early = await endpoints.get("/readyz")
        assert early.status == 500
        assert "[-]cluster failed: " in early.text
        assert "pods have not been listed yet" in early.text
        assert early.text.endswith("readyz check failed\n")
        assert "[+]cluster excluded: ok" in (await endpoints.get("/readyz?verbose&exclude=cluster")).text
        answering.set()
        await engine.synced()
        verbose = b"[+]ping ok\n[+]tasks ok\n[+]cluster ok\nreadyz check passed\n"
        assert await endpoints.get("/readyz?verbose") == (200, verbose)


async def test_a_dead_task_fails_the_probes_while_the_engine_is_still_unwinding():
    cluster, unwound = MemoryCluster(), asyncio.Event()
    engine = Engine(Configuration(), cluster)

    async def die():
        raise RuntimeError("a bug")

    async def run():
        async with engine.watching():
            await engine.synced()
            try:
                engine.tasks.spawn(die(), "doomed")
                await asyncio.Future()
            finally:
                await unwound.wait()

    async with served(engine, cluster) as endpoints:
        running = asyncio.create_task(run())
        await engine.synced()
        for path in ("/livez", "/healthz", "/readyz"):
            reply = await endpoints.get(path)
            assert (reply.status, "[-]tasks failed" in reply.text) == (500, True)
        assert not running.done()
        unwound.set()
        with pytest.raises(RuntimeError, match="a bug"):
            await running
        assert (await endpoints.get("/livez")).status == 500


async def test_the_routes_fit_under_a_prefix_of_another_application():
    async with watching() as rig:
        inner, outer, endpoints = web.Application(), web.Application(), Endpoints("http")
        inner.add_routes(monitoring_routes(rig.engine))
        outer.add_subapp("/scheduler", inner)
        runner = web.AppRunner(outer)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", endpoints.port).start()
        try:
            assert "scheduler_pending_pods" in (await endpoints.get("/scheduler/metrics")).families()
        finally:
            await runner.cleanup()


async def test_a_port_in_use_is_named_unless_it_is_shared():
    port = Endpoints().port
    async with listening([], "127.0.0.1", port, share_port=True):
        async with listening([], "127.0.0.1", port, share_port=True):
            pass
        with pytest.raises(InputError, match=f"port {port} of 127.0.0.1: Address already in use"):
            async with listening([], "127.0.0.1", port):
                pass


async def test_a_malformed_request_leaves_no_token_in_the_log(caplog):
    async with watching() as rig, served(rig.engine, rig.cluster) as endpoints:
        reader, writer = await asyncio.open_connection("127.0.0.1", endpoints.port)
        writer.write(b"GET /metrics HTTP/1.1\r\nHost: x\r\nAuthorization : Bearer hunter2\r\n\r\n")
        assert b" 400 " in await reader.readline()
        writer.close()
    assert "hunter2" not in caplog.text


@pytest.mark.parametrize("hidden", [False, True])
async def test_former_names_are_copies_served_on_request(hidden):
    names = {
        "scheduler_e2e_scheduling_duration_seconds": "scheduler_scheduling_attempt_duration_seconds",
        "scheduler_pod_scheduling_duration_seconds": "scheduler_pod_scheduling_sli_duration_seconds",
        "scheduler_scheduler_cache_size": "scheduler_cache_size",
        "scheduler_scheduler_goroutines": "scheduler_goroutines",
    }
    async with (
        scheduling(node("a"), pod("web")) as rig,
        served(rig.engine, rig.cluster, hidden_metrics=hidden) as endpoints,
    ):
        await rig.box.settle()
        reply = await endpoints.get("/metrics")
    families = reply.families()
    assert "_created" not in reply.text
    assert 'scheduler_pod_scheduling_attempts_bucket{le="1"} 1' in reply.text
    assert families.keys() & names == (names.keys() if hidden else set())
    for former, present in names.items() if hidden else ():
        values = [sample.value for sample in families[present].samples]
        assert [sample.value for sample in families[former].samples] == values != []
    if hidden:
        assert {"work": "binding"} in [s.labels for s in families["scheduler_scheduler_goroutines"].samples]


async def test_a_blocked_loop_shows_as_lag():
    async with watching() as rig:
        registry = rig.engine.metrics.registry
        with process_metrics(registry):
            time.sleep(0.4)  # noqa: ASYNC251
            await eventually(lambda: registry.get_sample_value("kubesched_event_loop_lag_seconds_count"))
            assert registry.get_sample_value("kubesched_event_loop_lag_seconds_sum") > 0.25
        assert registry.get_sample_value("kubesched_event_loop_lag_seconds_sum") is None


async def test_users_text_stays_inside_its_label():
    name = 'a"} 1\nevil{x="\\'
    async with watching(pod("web", schedulerName=name)) as rig, served(rig.engine, rig.cluster) as endpoints:
        families = (await endpoints.get("/metrics/resources")).families()
    assert families.keys() == {"kube_pod_resource_request", "kube_pod_resource_limit"}
    assert [sample.labels["scheduler"] for sample in families["kube_pod_resource_request"].samples] == [name]


async def test_configz_shows_the_configuration_in_force_without_secrets():
    class Remote(Plugin):
        class Args(Settings):
            api_token: str
            topology_key: str
            login: SecretStr

        def filter(self, state, pod, node):
            return None

    profile = enabling("Remote", Remote={"apiToken": "hunter2", "topologyKey": "rack", "login": "hunter2"})
    async with (
        watching(plugins=[Remote], profile=profile, version=(1, 36)) as rig,
        served(rig.engine, rig.cluster) as endpoints,
    ):
        extender = {"urlPrefix": "https://me:hunter2@127.0.0.1/x", "tlsConfig": {"keyData": "aHVudGVyMg=="}}
        extenders = Configuration.model_validate({"extenders": [extender]}).extenders
        rig.engine.config = rig.engine.config.model_copy(update={"extenders": extenders})
        reply = await endpoints.get("/configz")
    shown = reply.json()["componentconfig"]
    assert reply.json()["emulatedVersion"] == "1.36"
    assert {"name": "NodeDeclaredFeatures", "weight": 0} in shown["profiles"][0]["plugins"]["multiPoint"][
        "enabled"
    ]
    assert "hunter2" not in reply.text
    assert shown["extenders"][0]["urlPrefix"] == "https://REDACTED@127.0.0.1/x"
    assert shown["extenders"][0]["tlsConfig"]["keyData"] == "REDACTED"
    arguments = {each["name"]: each["args"] for each in shown["profiles"][0]["pluginConfig"]}
    assert (arguments["Remote"]["apiToken"], arguments["Remote"]["topologyKey"]) == ("REDACTED", "rack")
    assert arguments["DefaultPreemption"]["minCandidateNodesAbsolute"] == 100


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        ({"headers": {"Authorization": "Basic abc"}}, {"headers": {"Authorization": "REDACTED"}}),
        ({"db": [{"password": 1234}]}, {"db": [{"password": "REDACTED"}]}),
        ("https://u:p@ss@host/a@b", "https://REDACTED@host/a@b"),
        ("https://host/?a=1&api_key=abc&b=2", "https://host/?a=1&api_key=REDACTED&b=2"),
        ({"keyFile": "/etc/key", "keyData": ""}, {"keyFile": "/etc/key", "keyData": ""}),
    ],
)
def test_what_counts_as_a_secret(given, shown):
    assert without_secrets(given) == shown


async def test_the_queue_says_where_each_pod_is_and_why():
    pods = pod("big", cpu="8"), pod("held", schedulingGates=[{"name": "example.com/later"}]), pod("web")
    async with scheduling(node("a"), *pods) as rig, served(rig.engine, rig.cluster) as endpoints:
        await rig.box.settle()
        queue = (await endpoints.get("/debug/queue")).json()
        cache = (await endpoints.get("/debug/cache")).json()
    big, held = sorted(queue["pods"], key=lambda each: each["pod"])
    assert queue["sizes"] == {"active": 0, "backoff": 0, "unschedulable": 1, "gated": 1, "in flight": 0}
    assert (big["pod"], big["pool"], big["rejectedBy"]) == (
        "default/big",
        "unschedulable",
        ["NodeResourcesFit"],
    )
    assert "Insufficient cpu" in big["message"]
    assert (held["pool"], held["gatedBy"]) == ("gated", "SchedulingGates")
    (shown,) = cache["nodes"]
    assert (shown["pods"], shown["requested"]) == (["default/web"], {"cpu": 1000, "pods": 1})
    assert cache["comparison"]["consistent"]
    assert cache["comparison"]["kinds"]["pods"] == {"objects": 3, "differences": 0}


async def test_a_stuck_cycle_can_be_inspected():
    class Stuck(Plugin):
        async def pre_filter(self, state, pod, nodes):
            await asyncio.Future()

    async with (
        scheduling(node("a"), pod("web"), plugins=[Stuck]) as rig,
        served(rig.engine, rig.cluster) as endpoints,
    ):
        await eventually(lambda: rig.attempts("web"))
        assert (await endpoints.get("/debug/queue")).json()["pods"][0]["pool"] == "in flight"
        assert (await endpoints.get("/debug/cache")).json()["sizes"]["nodes"] == 1
        tasks = (await endpoints.get("/debug/tasks")).json()["tasks"]
    assert "watch pods" in [task["name"] for task in tasks]
    assert any("Stuck.pre_filter" in task["stack"][-1] for task in tasks if task["stack"])


async def test_the_comparison_names_what_is_wrong_in_the_cache():
    others = pod("theirs", schedulerName="other"), pod("done", on="a", status={"phase": "Succeeded"})
    async with (
        watching(node("a"), node("b"), pod("lost", on="a"), *others) as rig,
        served(rig.engine, rig.cluster) as endpoints,
    ):
        cache, ghost, old = rig.engine.cache, pod("ghost", on="a"), rig.get(node("b"))
        cache.remove_pod(rig.pod("lost").uid)
        ghost["metadata"]["uid"] = "ghost"
        cache.put_pod(Pod.from_manifest(ghost))
        await rig.patch(node("b"), {"spec": {"unschedulable": True}})
        cache.put_node(Node.from_manifest(old))
        comparison = (await endpoints.get("/debug/cache")).json()["comparison"]
        assert "comparison" not in (await endpoints.get("/debug/cache?compare=false")).json()
    assert not comparison["consistent"]
    assert comparison["kinds"]["nodes"] == {"objects": 2, "differences": 1, "outdated": ["b"]}
    faults = {"missing": ["default/lost"], "redundant": ["default/ghost"]}
    assert comparison["kinds"]["pods"] == {"objects": 1, "differences": 2, **faults}


async def test_the_comparison_is_not_fooled_by_changes_on_their_way(monkeypatch):
    async with watching(node("a"), pod("doomed", on="a"), pod("edited", on="a")) as rig:
        plain, brief = rig.cluster.list, []

        async def racing(kind, token=""):
            if kind is not Pod:
                return await plain(kind, token)
            if not brief:
                rig.cluster.remove(pod("doomed"))
                rig.cluster.put(pod("edited", on="a", labels={"new": "yes"}))
                rig.cluster.put(pod("new", on="a"))
            brief.append(pod(f"brief-{len(brief)}", on="a"))  # Only this list ever sees it.
            rig.cluster.put(brief[-1])
            page = await plain(kind, token)
            rig.cluster.remove(brief[-1])
            return page

        monkeypatch.setattr(rig.cluster, "list", racing)
        assert (await _comparison.compare(rig.engine, rig.cluster))["consistent"]
        assert len(brief) == 2


async def test_a_kind_that_cannot_be_listed_is_not_called_consistent(monkeypatch):
    async def refuse(kind, token=""):
        raise ApiError(503, "etcd is away")

    async with watching() as rig:
        monkeypatch.setattr(rig.cluster, "list", refuse)
        comparison = await _comparison.compare(rig.engine, rig.cluster)
    assert (comparison["consistent"], comparison["kinds"]["pods"]) == (False, {"error": "etcd is away"})


@pytest.mark.parametrize("path", ["/metrics/resources", "/debug/queue", "/debug/cache"])
async def test_long_answers_give_way_and_survive_changes_meanwhile(monkeypatch, path):
    monkeypatch.setattr(_pacing, "_SLICE_SECONDS", -1)
    objects = [each for i in range(100) for each in (node(f"n{i}"), pod(f"b{i}", on=f"n{i}"), pod(f"p{i}"))]
    async with watching(*objects) as rig, served(rig.engine, rig.cluster) as endpoints:
        call, turns = asyncio.create_task(endpoints.get(path)), 0
        while not call.done():
            rig.cluster.put(objects[turns % 300])
            rig.cluster.remove(objects[turns % 300])
            rig.cluster.put(objects[(turns - 30) % 300])
            turns += 1
            await asyncio.sleep(0)
    assert turns > 90
    assert call.result().families() if "metrics" in path else call.result().json()


async def test_probes_are_counted_at_metrics_slis(monkeypatch):
    async with watching() as rig:
        problems = ["something"]
        monkeypatch.setattr(rig.engine, "not_ready", lambda: problems)
        async with served(rig.engine, rig.cluster) as endpoints:

            async def after(path):
                await endpoints.get(path)
                families = (await endpoints.get("/metrics/slis")).families().values()
                samples = [sample for family in families for sample in family.samples]
                return {
                    each.labels.get("status", "last"): each.value
                    for each in samples
                    if each.labels.items() >= {("name", "cluster"), ("type", "readyz")}
                }

            assert await after("/readyz?exclude=cluster") == {}
            assert await after("/readyz") == {"last": 0, "error": 1}
            problems.clear()
            assert await after("/readyz") == {"last": 1, "error": 1, "success": 1}


async def test_the_build_is_named_and_metrics_can_be_disabled():
    disabled = ["scheduler_pending_pods", "scheduler_preemption_attempts_total"]
    async with watching() as rig, served(rig.engine, rig.cluster, disabled_metrics=disabled) as endpoints:
        families = (await endpoints.get("/metrics")).families()
    (build,) = families["kubesched_build_info"].samples
    assert (build.labels["version"], build.value) == (version("kubesched"), 1)
    assert families["kubesched_events_shed"].samples[0].value == 0
    assert not families.keys() & {"scheduler_pending_pods", "scheduler_preemption_attempts"}
