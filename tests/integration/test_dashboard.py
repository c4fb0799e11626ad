"""The Grafana dashboard's queries, on a real Prometheus that scrapes a leader, a standby and a dry run."""

import asyncio
import json
import math
import re
from itertools import count

import pytest

from tests.support.admin import eventually
from tests.support.batch import job, queue, work
from tests.support.builders import node, pod, priority_class
from tests.support.controlplane import KUBESCHED, ControlPlane
from tests.support.deployment import CHART, DEPLOY, kubectl
from tests.support.endpoints import Endpoints
from tests.support.prometheus import Prometheus

pytestmark = pytest.mark.extended

DASHBOARD = json.loads((CHART / "files/dashboard.json").read_text())
OURS = {"schedulerName": "kubesched", "terminationGracePeriodSeconds": 0}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as plane:
        kubectl(plane, "apply", "--kustomize", DEPLOY / "batch/crds")
        kubectl(plane, "wait", "--for=condition=Established", "crd", "--all")
        yield plane


def queries():
    """Each one's panel, its legend, and its text with the variables filled in as Grafana does."""
    for outer in DASHBOARD["panels"]:
        chosen = "dry-run" if outer["title"] == "Dry run" else "kubesched"
        for panel in outer.get("panels", [outer]):
            for target in panel["targets"]:
                text = target["expr"].replace("$job", chosen).replace("$__rate_interval", "5m")
                yield panel["title"], target.get("legendFormat", ""), text


async def test_every_query_gives_data(plane, admin, processes, tmp_path):
    jobs, prometheus = {"kubesched": [Endpoints(), Endpoints()], "dry-run": [Endpoints()]}, Prometheus()
    run = *KUBESCHED, "run", "--preset=batch", f"--kubeconfig={plane.kubeconfig}"
    for name, replicas in jobs.items():
        flags = ["--dry-run"] if name == "dry-run" else []
        processes += [plane.start(name, *run, *flags, *each.flags) for each in replicas]
    access = {"authorization": {"credentials": plane.token}, "tls_config": {"insecure_skip_verify": True}}
    scraped = [
        {"job_name": name, "scheme": "https", **access}
        | {"static_configs": [{"targets": [f"127.0.0.1:{each.port}" for each in replicas]}]}
        for name, replicas in jobs.items()
    ]
    settings = {"global": {"scrape_interval": "2s"}, "scrape_configs": scraped}
    processes.append(prometheus.start(plane, tmp_path, settings))
    await prometheus.wait_for("/-/ready")
    await admin.create(node("plain"), node("small", cpu="2"), priority_class("urgent", 1000))
    await admin.create(queue("team", capability={"cpu": "1"}), *work("team", 1, gpus=0, cpu="2", **OURS))
    await admin.refusal(await admin.create(pod("huge", cpu="100", **OURS)))

    async def keep_busy():
        """A rate needs a counter that grows between scrapes. Each round has a preemption and a gang."""
        for number in count():
            await admin.bound(await admin.create(pod(f"victim-{number}", cpu="4", **OURS)))
            urgent = await admin.create(pod(f"urgent-{number}", cpu="4", priorityClassName="urgent", **OURS))
            await admin.bound(urgent)
            await admin.delete(urgent)
            gang = job(f"gang-{number}", 2, gpus=0, **OURS)
            await admin.bound(await admin.create(*gang))
            await admin.delete(*gang[::-1])
            await asyncio.sleep(0.5)

    async def shown(title, legend, text):
        series = [each for each in await prometheus.series(text) if math.isfinite(each[1])]
        for labels, _ in series:
            assert labels.keys() >= set(re.findall(r"{{(\w+)}}", legend)), f"the legend of {title}"
        # Nothing goes wrong here that these would count.
        may_be_zero = title in ("Configurations refused", "Events shed", "Waiting their turn")
        return any(value > 0 or may_be_zero for _, value in series)

    async def all_have_data():
        await asyncio.sleep(1)
        empty[:] = [each for each in empty if not await shown(*each)]
        return not empty

    empty = [*queries()]
    assert len(empty) == (CHART / "files/dashboard.json").read_text().count('"expr"')
    async with asyncio.TaskGroup() as group:
        busy = group.create_task(keep_busy())
        try:
            await eventually(all_have_data, 90)
        finally:
            print("Without data:", *empty, sep="\n")
            busy.cancel()

    # The standby holds both waiting pods as active, which must not be shown as a backlog.
    stats = {title: text for title, _, text in queries()}
    expected = {"Leaders": [1], "Replicas up": [2], "Waiting their turn": [0], "Configurations refused": [0]}

    async def settled():
        return {title: await prometheus.values(stats[title]) for title in expected} == expected

    await admin.delete(
        *(each for each in await admin.list("v1", "Pod") if "gang" in each["metadata"]["name"])
    )
    await eventually(settled)
    assert max(await prometheus.values('scheduler_pending_pods{job="kubesched", queue="active"}')) > 0
    (variable,) = (each["query"] for each in DASHBOARD["templating"]["list"] if each["type"] == "query")
    metric, label = re.fullmatch(r"label_values\((\w+), (\w+)\)", variable).groups()
    assert {labels[label] for labels, _ in await prometheus.series(metric)} == jobs.keys()
