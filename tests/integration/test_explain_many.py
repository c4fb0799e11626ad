"""`kubesched explain` on workloads that the real controllers make, and with rights in one namespace."""

import json

import pytest

from kubesched import Snapshot
from tests.integration.test_explain import RBAC, ROLE, account
from tests.integration.test_live_input import kubesched
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod
from tests.support.storage import user


def workload(kind, name, namespace, **spec):
    template = {"metadata": {"labels": {"app": name}}, "spec": pod("", "1")["spec"]}
    if kind == "Job":
        template["spec"]["restartPolicy"] = "Never"
    else:
        spec["selector"] = {"matchLabels": {"app": name}}
    version = "batch/v1" if kind == "Job" else "apps/v1"
    return manifest(version, kind, name, namespace, spec={"template": template, **spec})


async def explain(config, *arguments):
    return await kubesched("explain", "--kubeconfig", config, *arguments)


async def test_a_workload_that_lacks_pods_gets_its_controllers_reason(plane, admin, processes):
    quota = manifest("v1", "ResourceQuota", "small", "tight", spec={"hard": {"pods": "2"}})
    quota["status"] = {"hard": {"pods": "2"}, "used": {"pods": "0"}}
    await admin.create(node("n"), manifest("v1", "Namespace", "tight"), quota)
    processes.append(plane.start_controllers("deployment", "replicaset", "statefulset", "job", "daemonset"))
    web = await admin.create(workload("Deployment", "web", "tight", replicas=4))

    async def held():
        status = (await admin.get(web))["status"]
        return status.get("replicas") == 2 and "ReplicaFailure" in str(status)

    await eventually(held)
    for each in await admin.list("v1", "Pod", "tight"):
        binding = manifest("v1", "Binding", each["metadata"]["name"], "tight", target={"name": "n"})
        await admin.request("POST", f"{await admin.path(each)}/binding", binding)
    await admin.create(
        workload("Job", "report", "tight"), workload("DaemonSet", "agent", "tight"),
        workload("StatefulSet", "cache", "tight"), workload("StatefulSet", "db", "default", replicas=3),
    )  # fmt: skip
    config = await account(plane, admin, {**ROLE, "metadata": {"name": "on-call"}})
    expected = {
        "Deployment tight/web": ("quota", 2, 4),
        "Job tight/report": ("quota", 0, 1),
        "DaemonSet tight/agent": ("quota", 0, 1),
        "StatefulSet tight/cache": ("quota", 0, 1),
        "StatefulSet default/db": ("ordered-start", 1, 3),
    }

    async def explained():
        found = await (await Snapshot.load(kubeconfig=config)).diagnose()
        return {each.workload: (each.code, each.pods, each.wanted) for each in found.workloads} == expected

    await eventually(explained)
    status, output, _ = await explain(config, "deployment/web", "-n", "tight")
    assert (status, "RANK" in output) == (0, False)
    assert output.startswith("Deployment tight/web has 2 of its 4 pods: FailedCreate: ")
    assert "exceeded quota: small" in " ".join(output.split())

    status, output, _ = await explain(config)
    assert output.startswith("No scheduler has taken 1 pod.")
    assert "1 pod pending and 7 pods not created, in 5 workloads." in output
    assert output.index("statefulset/db") < output.index("deployment/web") < output.index("job/report")

    assert (await explain(config, "db-0"))[1].startswith("No scheduler has taken default/db-0 in ")


@pytest.mark.parametrize("reads_nodes", [False, pytest.param(True, marks=pytest.mark.extended)])
async def test_with_rights_in_one_namespace_it_says_what_it_can(plane, admin, reads_nodes):
    said = "0/2 nodes are available: 1 Insufficient cpu, 1 node(s) were unschedulable. preemption: no."
    refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": said}
    name = f"tenant-{reads_nodes:d}"
    needy = user("needy", "data")
    needy["metadata"]["namespace"] = name
    await admin.create(
        node("full"), node("closed", unschedulable=True), manifest("v1", "Namespace", name), needy,
        pod("secret", "4", on="full"), pod("web", "2", namespace=name, status={"conditions": [refused]}),
        manifest(f"{RBAC}/v1", "Role", name, name, rules=ROLE["rules"]),
        manifest(
            f"{RBAC}/v1", "RoleBinding", name, name, roleRef={"apiGroup": RBAC, "kind": "Role", "name": name},
            subjects=[{"kind": "ServiceAccount", "name": name, "namespace": "default"}],
        ),
    )  # fmt: skip
    rules = [{"apiGroups": [""], "resources": ["nodes"], "verbs": ["list"]}][: int(reads_nodes)]
    config = await account(plane, admin, {**ROLE, "metadata": {"name": name}, "rules": rules})

    status, output, errors = await explain(config, "web", "-n", name)
    text = " ".join(output.split())
    assert (status, said in text, "It requests cpu 2." in text) == (2, True, True)
    assert ("cordoned (closed)" in text, "Hidden from you: nodes" in text) == (reads_nodes, not reads_nodes)
    assert "goes to" not in text  # With the other namespace's pod hidden, it would seem to fit.
    assert "missing permission" in errors

    status, output, _ = await explain(config, "-n", name, "-o", "json")
    answer = json.loads(output)
    assert (status, f"pods outside {name}" in answer["hidden"]) == (2, True)
    assert {each["pod"]: (each["node"], each["causes"][0]["code"]) for each in answer["pods"]} == {
        f"{name}/needy": (None, "claim-unusable"),
        f"{name}/web": (None, "insufficient-resource"),
    }
    if not reads_nodes:
        status, output, errors = await explain(config)  # Its context's namespace is closed to it.
        assert (status, output, errors.count("\n")) == (2, "", 1)
