"""`explain` and `simulate` on a copy of a real cluster."""

import asyncio
import json
import os

import yaml

from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod, priority_class, workload
from tests.support.controlplane import KUBESCHED, stop


async def kubesched(*arguments, given=(), **environment):
    pipe = asyncio.subprocess.PIPE
    process = await asyncio.create_subprocess_exec(
        *KUBESCHED, *map(str, arguments), stdin=pipe, stdout=pipe, stderr=pipe, env=os.environ | environment
    )
    output, errors = await process.communicate(yaml.safe_dump_all(given).encode())
    return process.returncode, output.decode(), errors.decode()


async def test_files_are_applied_over_a_copy_in_the_namespace_of_the_context(plane, admin, tmp_path):
    await admin.create(node("n", "1"), priority_class("gold", 10), low := pod("low", on="n"))
    config = json.loads(plane.kubeconfig.read_text())
    config["contexts"][0]["context"]["namespace"] = "shop"
    (tmp_path / "config").write_text(json.dumps(config))
    new = pod("new", priorityClassName="gold")
    del new["metadata"]["namespace"]
    status, output, errors = await kubesched(
        "simulate", "--live", "-f", "-", "-o", "json", given=[new], KUBECONFIG=str(tmp_path / "config")
    )
    assert (status, errors) == (0, "")
    assert [(each["pod"], each["node"]) for each in json.loads(output)["pods"]] == [("shop/new", "n")]
    assert await admin.node_of(low) == "n"


async def test_missing_permissions_are_named_together(plane, admin):
    await admin.create(manifest("v1", "ServiceAccount", "nobody", "default"))
    path = "/api/v1/namespaces/default/serviceaccounts/nobody/token"
    token = (await admin.request("POST", path, {"spec": {}}))["status"]["token"]
    kubeconfig = plane.write_kubeconfig("nobody", {"token": token})
    status, _, errors = await kubesched("simulate", "--kubeconfig", kubeconfig)
    assert (status, errors.count("\n")) == (2, 1)
    assert "missing permission" in errors
    rules = {
        rule["apiGroups"][0]: rule["resources"] for rule in yaml.safe_load(f"[{errors.split('yours: ')[1]}]")
    }
    assert {"nodes", "pods"} <= set(rules[""])
    assert "replicasets" in rules["apps"]


async def test_a_deployment_is_compared_with_what_the_server_made_of_it(plane, admin, processes):
    def web(cpu):
        container = {
            "name": "main",
            "image": "web",
            "ports": [{"containerPort": 80}],
            "env": [
                {"name": "EMPTY", "value": ""},
                {"name": "IP", "valueFrom": {"fieldRef": {"fieldPath": "status.podIP"}}},
            ],
            "readinessProbe": {"httpGet": {"port": 80}, "initialDelaySeconds": 0},
            "resources": {"limits": {"cpu": cpu, "memory": "0.5Gi"}},
        }
        volumes = [{"name": "v", "configMap": {"name": "c"}}]
        return workload(
            "Deployment",
            "web",
            {"containers": [container], "volumes": volumes, "hostNetwork": False},
            replicas=2,
        )

    async def report(*arguments, given=()):
        files = ("-f", "-") if given else ()
        status, output, errors = await kubesched(
            "simulate", "--kubeconfig", plane.kubeconfig, "-o=json", *files, *arguments, given=given
        )
        assert errors == ""
        found = json.loads(output)
        return status, [each["node"] for each in found["pods"]], [each["cause"] for each in found["removed"]]

    async def both_bound():
        return [each["spec"].get("nodeName") for each in await admin.list("v1", "Pod")] == ["a", "a"]

    await admin.create(node("a", "2"), web(0.5))
    processes += [plane.start_controllers("deployment", "replicaset"), plane.start_scheduler()]
    await eventually(both_bound)
    for process in processes:
        stop(process)
    try:
        assert await report(given=[web(0.5)]) == (0, [], [])
        assert await report(given=[web(1)]) == (1, ["a", None], ["updated"])
        assert await report("--drain=a", "--add-nodes=1:a") == (0, ["a-new-1"] * 2, ["drained"] * 2)
        assert await both_bound()
    finally:
        await admin.delete(*await admin.list("apps/v1", "ReplicaSet"))
