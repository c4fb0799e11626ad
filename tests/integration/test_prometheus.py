"""A real Prometheus, set up from examples/deploy/monitoring as the Prometheus Operator would set it up."""

import json
import re

import pytest

from tests.support.admin import eventually
from tests.support.builders import node, pod
from tests.support.controlplane import stop
from tests.support.deployment import DEPLOY, kubectl, rendered, start_replica
from tests.support.endpoints import Endpoints, token_of
from tests.support.prometheus import Prometheus

pytestmark = pytest.mark.extended


@pytest.fixture
def overlay(plane):
    """Applies what needs no operator, and yields every object."""
    objects = rendered(plane, DEPLOY / "monitoring")
    built_in = [each for each in objects if not each["apiVersion"].startswith("monitoring.coreos.com")]
    listing = json.dumps({"apiVersion": "v1", "kind": "List", "items": built_in})
    kubectl(plane, "apply", "--filename=-", stdin=listing)
    yield {each["kind"]: each for each in objects}
    kubectl(plane, "delete", "leases", "--all", "--namespace=kubesched")


async def test_it_scrapes_with_a_service_account_and_evaluates_the_alerts(
    plane, admin, processes, overlay, tmp_path
):
    replica, prometheus = Endpoints(), Prometheus()
    processes.append(scheduler := await start_replica(plane, admin, replica))
    (endpoint,) = overlay["ServiceMonitor"]["spec"]["endpoints"]
    secret = overlay["Secret"]["metadata"]
    assert endpoint["authorization"]["credentials"] == {"name": secret["name"], "key": "token"}
    token = await token_of(admin, secret["annotations"]["kubernetes.io/service-account.name"], "kubesched")
    job = {
        "job_name": overlay["Service"]["metadata"]["name"],
        "scheme": endpoint["scheme"],
        "metrics_path": endpoint["path"],
        "authorization": {"credentials": token},
        "tls_config": {"insecure_skip_verify": endpoint["tlsConfig"]["insecureSkipVerify"]},
        "static_configs": [{"targets": [f"127.0.0.1:{replica.port}"]}],
    }
    resources = {**job, "job_name": "resources", "metrics_path": "/metrics/resources"}
    resources["authorization"] = {"credentials": plane.token}
    settings = {
        "global": {"scrape_interval": "2s", "evaluation_interval": "1s"},
        "rule_files": ["rules.yaml"],
        "scrape_configs": [job, resources],
    }
    (tmp_path / "rules.yaml").write_text(json.dumps(overlay["PrometheusRule"]["spec"]))
    processes.append(prometheus.start(plane, tmp_path, settings))
    await prometheus.wait_for("/-/ready")
    query = prometheus.values

    async def rules():
        return (await prometheus.get("/api/v1/rules")).json()["data"]["groups"][0]["rules"]

    async def raised(*names):
        return {rule["name"] for rule in await rules() if rule["state"] != "inactive"} == set(names)

    await admin.bound(await admin.create(node("a"), pod("web", schedulerName="kubesched")))
    await eventually(lambda: query('scheduler_schedule_attempts_total{result="scheduled"} == 1'))
    await eventually(lambda: query('kube_pod_resource_request{node="a", pod="web", unit="cores"} == 1'))
    assert (await replica.get("/configz", token)).status == 403
    await eventually(lambda: raised("KubeschedNoStandby"))
    for rule in await rules():
        assert rule["health"] == "ok", rule
        for metric in re.findall(r'(\w+)\{[^}]*job="kubesched"', rule["query"]):
            assert await query(f'{metric}{{job="kubesched"}}'), f"{rule['name']} reads no series of {metric}"

    await admin.create(pod("big", cpu="8", schedulerName="kubesched"))
    await eventually(lambda: raised("KubeschedNoStandby", "KubeschedPodsUnschedulable"))
    stop(scheduler)
    await eventually(lambda: raised("KubeschedDown"))
