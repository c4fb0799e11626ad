"""`explain` and `simulate` on a copy of a real cluster."""

import asyncio
import json
import os

import yaml

from tests.support.builders import manifest, node, pod, priority_class
from tests.support.controlplane import KUBESCHED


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
    assert {"nodes", "pods", "replicasets.apps"} <= set(errors.split("list ")[1].split()[0].split(","))
