"""The examples, and the programs in docs/embedding.md, run as their users would run them."""

import json
import sys

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from kubesched.testing import Harness
from tests.support import binaries
from tests.support.admin import eventually
from tests.support.builders import ZONE, enabling, manifest, node, pod
from tests.support.endpoints import Endpoints
from tests.support.examples import EXAMPLES, blocks, confined, example_plugin

LEASE = manifest("coordination.k8s.io/v1", "Lease", "kubesched", "kube-system")


@pytest.fixture
async def python(plane, admin, processes):
    def start(*arguments):
        processes.append(plane.start("example", *confined(plane), sys.executable, "-u", *arguments))
        return processes[-1]

    await admin.delete(LEASE)
    return start


def ours(name, cpu="1", **fields):
    return pod(name, cpu, schedulerName="kubesched", **fields)


async def ends_cleanly(process, admin):
    process.terminate()
    await eventually(lambda: process.poll() is not None)
    assert process.returncode == 0
    assert "Traceback" not in process.log.read_text()
    assert not (await admin.get(LEASE))["spec"].get("holderIdentity")


async def test_rules_and_approval(plane, admin, python, tmp_path):
    (tmp_path / "rules.py").write_text(blocks("writing-plugins.md")[0])
    flags = [f"--plugin={path}" for path in (tmp_path / "rules.py", EXAMPLES / "plugins/approval.py")]
    python("-m", "kubesched", "run", f"--kubeconfig={plane.kubeconfig}", "--secure-port=0", *flags)
    db = await admin.create(node("spot", labels={"spot": "true"}), ours("db", labels={"tier": "db"}))
    assert "databases stay off spot nodes" in (await admin.refusal(db))["message"]

    async def decide(answer):
        held = await admin.create(ours(answer, labels={"example.com/needs-approval": ""}))
        assert [each["reason"] for each in await eventually(lambda: admin.events(held))] == [
            "AwaitingApproval"
        ]
        assert await admin.node_of(held) is None
        return await admin.patch(held, {"metadata": {"annotations": {"example.com/approved": answer}}})

    assert await admin.bound(await decide("yes")) == "spot"
    assert "approval was denied" in (await admin.refusal(await decide("no")))["message"]


async def test_the_plain_operator(admin, python):
    fits = await admin.create(node("a", zone="east"), ours("big", "9"), ours("web"))
    operator = python(EXAMPLES / "operators/zone_labeller.py")

    async def zone():
        return (await admin.get(fits))["metadata"].get("labels", {}).get(ZONE)

    assert await eventually(zone) == "east"
    await eventually(lambda: "default/big waits: 0/1 nodes are available" in operator.log.read_text())
    await ends_cleanly(operator, admin)


async def test_the_kopf_operator(admin, python):
    operator = python("-m", "kopf", "run", "--standalone", "-A", EXAMPLES / "operators/kopf_explainer.py")
    assert await admin.bound(await admin.create(node("a"), ours("web"))) == "a"
    big = await admin.create(ours("big", "9", annotations={"example.com/explain": ""}))

    async def answer():
        annotations = (await admin.get(big))["metadata"]["annotations"]
        return "example.com/explain" not in annotations and annotations["example.com/explanation"]

    assert "1 Insufficient cpu" in await eventually(answer)
    await ends_cleanly(operator, admin)


async def test_the_programs_in_the_docs(admin, python):
    following, serving, _ = blocks("embedding.md")
    await admin.create(node("spot", labels={"spot": "true"}), ours("db", labels={"tier": "db"}))
    program = python("-c", following)
    await eventually(lambda: "default/db: spot was rejected by NoSpot" in program.log.read_text())
    await admin.create(ours("web"))
    await eventually(lambda: "default/web runs on spot" in program.log.read_text())
    program.kill()

    await admin.delete(LEASE)
    address = Endpoints("http")
    program = python("-c", serving.replace("8080", str(address.port)))
    await address.wait_for("/kubesched/readyz")
    assert await admin.bound(await admin.create(ours("later"))) == "spot"
    await ends_cleanly(program, admin)


@pytest.mark.extended
async def test_real_load_with_a_real_prometheus(plane, processes, tmp_path):
    scrapes = 0

    async def exporter(request):
        nonlocal scrapes
        scrapes += 1
        series = 'node_cpu_seconds_total{{node="{}",mode="idle"}} {}\n'
        return web.Response(text=series.format("busy", 0) + series.format("idle", 1000 * scrapes))

    async def scored():
        verdicts = (await cluster.explain("p")).nodes
        return {name: each.scores["RealLoad"] for name, each in verdicts.items()} == {"busy": 0, "idle": 100}

    app, prometheus = web.Application(), Endpoints("http")
    app.router.add_get("/metrics", exporter)
    async with TestServer(app, host="127.0.0.1") as server:
        job = {"job_name": "nodes", "static_configs": [{"targets": [f"127.0.0.1:{server.port}"]}]}
        settings = {"global": {"scrape_interval": "1s"}, "scrape_configs": [job]}
        (tmp_path / "prometheus.yaml").write_text(json.dumps(settings))
        processes.append(
            plane.start(
                "prometheus", binaries.install("prometheus", "prometheus") / "prometheus",
                f"--config.file={tmp_path / 'prometheus.yaml'}", f"--storage.tsdb.path={tmp_path / 'data'}",
                f"--web.listen-address=127.0.0.1:{prometheus.port}",
            )
        )  # fmt: skip
        profile = enabling(
            "RealLoad", RealLoad={"url": f"http://127.0.0.1:{prometheus.port}", "interval": "1s"}
        )
        plugins, objects = [example_plugin("plugins/real_load.py")], (node("busy"), node("idle"), pod("p"))
        async with Harness(*objects, plugins=plugins, config={"profiles": [profile]}) as cluster:
            await eventually(scored)
