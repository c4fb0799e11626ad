"""examples/deploy/batch under its own ServiceAccount, on a control plane with an audit log."""

import pytest

from tests.support.admin import eventually
from tests.support.builders import manifest, node, priority_class
from tests.support.deployment import DEPLOY, audited, kubectl, start_replica
from tests.support.endpoints import Endpoints
from tests.support.groups import VOLCANO, Volcano, status_of

ACCOUNT = "system:serviceaccount:kubesched:kubesched"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with audited(tmp_path_factory.mktemp("audit"), ACCOUNT) as plane:
        kubectl(plane, "apply", "--kustomize", DEPLOY / "batch")
        kubectl(plane, "apply", "--kustomize", DEPLOY / "batch/crds")
        kubectl(plane, "wait", "--for=condition=Established", "crd", "--all")
        yield plane


async def test_an_operator_that_waits_for_inqueue_gets_its_job_run(plane, admin, processes):
    api, endpoints = Volcano(), Endpoints()

    async def admitted():  # As Kubeflow's v1 operator decides.
        return (await admin.get(group)).get("status", {}).get("phase") not in (None, "Pending")

    processes.append(await start_replica(plane, admin, endpoints))
    await admin.create(node("n"), priority_class("training", 10))
    group = await admin.create(api.group("job", 2, minResources={"cpu": "2"}, priorityClassName="training"))
    await eventually(admitted)
    assert (await admin.get(group))["status"]["phase"] == "Inqueue"
    members = [await admin.create(each) for each in api.members("job", 2, schedulerName="kubesched")]
    for phase, expected in (("Running", {"running": 2}), ("Succeeded", {"phase": "Completed"})):
        for member in members:
            await admin.bound(member)
            await admin.patch(member, {"status": {"phase": phase}}, "status")
        await status_of(admin, group, **expected)

    assert (await endpoints.get("/readyz")).status == 200
    refused = [
        each for each in plane.audit() if each["annotations"]["authorization.k8s.io/decision"] != "allow"
    ]
    assert [each["requestURI"] for each in refused] == []


async def test_the_queue_keeps_every_field(admin):
    amounts = {"cpu": 4, "nvidia.com/gpu": "8"}
    spec = {
        "capability": amounts,
        "deserved": amounts,
        "guarantee": {"resource": amounts},
        "weight": 2,
        "parent": "root",
        "priority": 1,
        "reclaimable": False,
        "dequeueStrategy": "fifo",
    }
    counts = dict.fromkeys(("pending", "inqueue", "running", "unknown", "completed"), 1)
    status = {"state": "Open", "allocated": amounts, **counts}
    queue = await admin.create(manifest(VOLCANO, "Queue", "team", spec=spec, status=status))
    assert (queue["spec"], queue["status"]) == (spec, status)
