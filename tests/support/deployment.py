"""Applying examples/deploy, and standing in for the kubelet that would run it."""

import json
import subprocess
from pathlib import Path

import yaml

from tests.support.controlplane import KUBESCHED, ControlPlane
from tests.support.endpoints import token_of

ROOT = Path(__file__).parents[2]
DEPLOY, CHART = ROOT / "examples/deploy", ROOT / "examples/chart"


def audited(folder, *users, flags=()):
    """A control plane whose `audit()` lists these users' requests."""
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"]}
    (folder / "policy").write_text(json.dumps({**policy, "rules": [{"level": "Metadata", "users": users}]}))
    plane = ControlPlane(
        flags=[f"--audit-policy-file={folder / 'policy'}", f"--audit-log-path={folder / 'log'}", *flags]
    )
    plane.audit = lambda: [json.loads(line) for line in (folder / "log").read_text().split("\n")[:-1]]
    return plane


def kubectl(plane, *arguments, stdin=None):
    options = [f"--kubeconfig={plane.kubeconfig}", f"--cache-dir={plane.folder}", "--warnings-as-errors"]
    command = [plane.bin / "kubectl", *options, *arguments]
    result = subprocess.run(command, input=stdin, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    return result.stdout


def rendered(plane, folder):
    return list(yaml.safe_load_all(kubectl(plane, "kustomize", folder)))


async def start_replica(plane, admin, endpoints, *flags, namespace="kubesched", **fields):
    """Run the applied Deployment's arguments and configuration, with its ServiceAccount's token alone."""
    (deployment,) = await admin.list("apps/v1", "Deployment", namespace)
    spec = deployment["spec"]["template"]["spec"]
    (container,), volume = spec["containers"], spec["volumes"][0]
    files = await admin.request(
        "GET", f"/api/v1/namespaces/{namespace}/configmaps/{volume['configMap']['name']}"
    )
    mount = plane.folder / f"mount-{endpoints.port}"
    mount.mkdir()
    for name, content in files.get("data", {}).items():
        (mount / name).write_text(json.dumps(yaml.safe_load(content) | fields) if fields else content)
    arguments = [
        each.replace(container["volumeMounts"][0]["mountPath"], str(mount)) for each in container["args"]
    ]
    token = await token_of(admin, spec["serviceAccountName"], namespace)
    kubeconfig = plane.write_kubeconfig(mount.name, {"token": token})
    return plane.start(
        "replica", *KUBESCHED, *arguments, f"--kubeconfig={kubeconfig}", *endpoints.flags, *flags
    )
