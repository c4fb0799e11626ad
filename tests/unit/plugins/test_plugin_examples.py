import asyncio
import itertools
import re
import subprocess
import sys

import pytest
import yaml
from aiohttp import web
from aiohttp.test_utils import TestServer

from kubesched.cli._main import main
from kubesched.testing import Harness, explain, node, pod, schedule
from tests.support.admin import eventually
from tests.support.builders import enabling
from tests.support.controlplane import stop
from tests.support.endpoints import Endpoints
from tests.support.examples import EXAMPLES, example_plugin

NoSpot, RealLoad, MaxPerNode, GpuPacking, Approval, Teams = (
    example_plugin(f"plugins/{name}.py")
    for name in ("rules", "real_load", "max_per_node", "gpu_packing", "approval", "teams")
)
WEB = {"app": "web"}


def test_the_readme_lists_everything():
    links = {EXAMPLES / link for link in re.findall(r"\]\((.+?)\)", (EXAMPLES / "README.md").read_text())}
    assert [link for link in links if not link.exists()] == []
    files = [each for each in EXAMPLES.rglob("*") if each.suffix in (".py", ".yaml")]
    assert [each for each in files if links.isdisjoint([each, *each.parents])] == []


def test_the_configuration_enables_every_plugin(capsys):
    flags = [f"--plugin={path}" for path in (EXAMPLES / "plugins").glob("*.py")]
    assert main(["config", "check", str(EXAMPLES / "plugins/config.yaml"), *flags]) == 0
    assert "no effect" not in "".join(capsys.readouterr())


def test_rules():
    objects = node("spot", labels={"spot": "true"}), pod("db", labels={"tier": "db"}), pod("web")
    assert schedule(*objects, plugins=[NoSpot]) == {"db": None, "web": "spot"}


async def test_real_load_follows_prometheus_and_outlives_it(caplog):
    load = {"a": "0.9", "b": "-0.01", "c": "NaN"}

    async def query(request):
        if not load or "node_cpu_seconds_total" not in request.query["query"]:
            raise web.HTTPServiceUnavailable
        series = [{"metric": {"node": name}, "value": [0, value]} for name, value in load.items()]
        return web.json_response({"status": "success", "data": {"resultType": "vector", "result": series}})

    async def scored(*expected):
        verdicts = (await cluster.explain("p")).nodes
        return tuple(verdicts[name].scores["RealLoad"] for name in "abc") == expected

    app = web.Application()
    app.router.add_get("/api/v1/query", query)
    async with TestServer(app, host="127.0.0.1") as server:
        profile = enabling("RealLoad", RealLoad={"url": str(server.make_url("/")), "interval": "10ms"})
        objects = *map(node, "abc"), pod("p")
        async with Harness(
            *objects, plugins=[plugin := RealLoad()], config={"profiles": [profile]}
        ) as cluster:
            assert cluster.node_of("p") == "b"
            assert await scored(10, 100, 50)
            load.clear()
            await eventually(lambda: scored(50, 50, 50))
            load["a"] = "0.25"
            await eventually(lambda: scored(75, 50, 50))
    assert "No load figures from Prometheus" in caplog.text
    assert plugin._task.done()


@pytest.mark.looptime
@pytest.mark.parametrize("relief", ["deleted", "relabelled", "new node"])
async def test_max_per_node_wakes_a_pod_only_for_what_helps(relief):
    pods = [pod(name, None, labels=WEB) for name in "abc"]
    others = pod("plain", None), pod("elsewhere", None, labels=WEB, namespace="other")
    async with Harness(node("n"), *pods, *others, plugins=[MaxPerNode]) as cluster:
        assert cluster.node_of("plain") == cluster.node_of("elsewhere", "other") == "n"
        assert "too many pods with the same app" in cluster.message("c")
        await cluster.delete(*others)
        labels = {"profile": "kubesched", "result": "unschedulable"}
        assert cluster.metric("scheduler_schedule_attempts_total", **labels) == 1
        if relief == "deleted":
            await cluster.delete(pod("a"))
        else:
            await cluster.apply(node("m") if relief == "new node" else pod("a", None, labels={"app": "old"}))
        assert cluster.node_of("c")


def test_max_per_node_preempts_one_of_its_own_kind():
    running = [pod(name, on="n", labels=WEB, priority=rank) for name, rank in (("low", 1), ("high", 2))]
    objects = node("n"), pod("bystander", on="n"), *running, pod("urgent", labels=WEB, priority=9)
    assert explain(*objects, plugins=[MaxPerNode]).victims == ["default/low"]
    assert schedule(*objects, plugins=[MaxPerNode]) == {"urgent": "n"}


def test_gpu_packing_keeps_a_whole_node_free():
    nodes = [node("cpu", "8"), *(node(name, "64", allocatable={"nvidia.com/gpu": "4"}) for name in "ab")]
    jobs = [pod(f"job-{n}", requests={"nvidia.com/gpu": str(gpus)}) for n, gpus in enumerate([1, 1, 2, 4])]
    assert schedule(*nodes, *jobs)["job-3"] is None
    placed = schedule(*nodes, *jobs, pod("web"), plugins=[GpuPacking])
    assert list(placed.values()) in ([*"aaab", "cpu"], [*"bbba", "cpu"])


@pytest.mark.looptime
@pytest.mark.parametrize("delay", [0, 700], ids=["while it holds its place", "afterwards"])
@pytest.mark.parametrize("answer", ["yes", "no"])
async def test_approval(delay, answer):
    needs = {"example.com/needs-approval": ""}
    async with Harness(node("n"), pod("p", labels=needs), pod("free"), plugins=[Approval]) as cluster:
        assert (cluster.node_of("free"), cluster.message("p")) == ("n", "waiting in Permit for Approval")
        await asyncio.sleep(delay)
        assert ("timeout" in cluster.message("p")) == bool(delay)
        await cluster.apply(pod("p", labels=needs, annotations={"example.com/approved": answer}))
        await asyncio.sleep(15)
        assert cluster.node_of("p") if answer == "yes" else "approval was denied" in cluster.message("p")


def team(size, count):
    labels = {"example.com/team": "blue", "example.com/team-size": str(size)}
    return [pod(f"blue-{index}", "4", labels=labels) for index in range(count)]


async def test_a_team_starts_whole_once_its_spare_victims_have_left():
    spare = [pod(f"spare-{name}", on=name, labels={"example.com/spare": ""}) for name in "ab"]
    objects = *map(node, "abc"), *spare, pod("busy", on="c")
    async with Harness(*objects, *team(3, 3), plugins=[Teams], grace_periods=True) as cluster:
        assert "only 2 of 3 needed pods fit" in cluster.message("blue-0")
        assert cluster.terminating() == []
    async with Harness(*objects, *team(2, 1), plugins=[Teams], grace_periods=True) as cluster:
        assert "waiting for 1 more" in cluster.message("blue-0")
        await cluster.apply(*team(2, 2))
        assert cluster.terminating() == ["spare-a", "spare-b"]
        assert {cluster.nominated_node("blue-0"), cluster.nominated_node("blue-1")} == {"a", "b"}
        await cluster.advance(45)
        assert {cluster.node_of("blue-0"), cluster.node_of("blue-1")} == {"a", "b"}
        assert len(cluster.events("Preempted")) == 2


def test_a_team_needs_a_size():
    assert "team-size must be a number" in explain(node("n"), *team("some", 1), plugins=[Teams]).message


def test_the_packages_own_test():
    command = [
        sys.executable,
        "-B",
        "-c",
        "import test_same_team as t; t.test_a_teams_node_is_for_that_team()",
    ]
    subprocess.run(command, cwd=EXAMPLES / "plugin-package", check=True)


@pytest.fixture
async def extender_config():
    address = Endpoints("http")
    server = subprocess.Popen([sys.executable, EXAMPLES / "extender/server.py", str(address.port)])  # noqa: ASYNC220
    try:
        await address.wait_for("/filter", 405)
        yield yaml.safe_load(
            (EXAMPLES / "extender/config.yaml").read_text().replace("8888", str(address.port))
        )
    finally:
        stop(server)


@pytest.mark.parametrize("licence", [None, "cad", "unheard-of"])
def test_the_extender_and_its_plugin_decide_alike(extender_config, licence):
    def labels(**values):
        return {f"example.com/{key}": value for key, value in values.items() if value}

    def judged(**how):
        answer = explain(*nodes, pod("p", labels=labels(licence=licence), schedulerName="kubesched"), **how)
        return answer.node, answer.message, {name: (v.score, v.reasons) for name, v in answer.nodes.items()}

    kinds = itertools.product([None, "cad", "eda"], [None, "low", "high"])
    nodes = [node(f"n{n}", str(2 + n), labels=labels(licence=a, cost=b)) for n, (a, b) in enumerate(kinds)]
    plugin = example_plugin("extender/plugin.py")
    assert judged(config=extender_config) == judged(plugins=[plugin]) != judged()
