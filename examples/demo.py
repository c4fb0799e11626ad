"""`make demo`: kubesched on a throwaway control plane, with the nodes and pods of cluster.yaml."""

import asyncio
import signal
import subprocess
import sys
from pathlib import Path

import yaml

from tests.support import binaries
from tests.support.admin import Admin, eventually
from tests.support.controlplane import KUBESCHED, ControlPlane

CLUSTER = Path(__file__).with_name("cluster.yaml")


def say(text):
    print(f"\n# {text}", flush=True)


def kubesched(*arguments):
    subprocess.run([*KUBESCHED, *map(str, arguments)], check=False)


async def schedule(plane):
    """Create the example's objects, and return a file with the cluster as it then is."""
    async with Admin(plane) as admin:

        async def outcome(pod):
            conditions = (await admin.get(pod))["status"].get("conditions")
            return conditions and (await admin.node_of(pod) or f"pending: {conditions[0]['message']}")

        for manifest in yaml.safe_load_all(CLUSTER.read_text()):
            await admin.create(manifest)
            name = manifest["metadata"]["name"]
            if manifest["kind"] == "Node":
                print(f"node {name} joins", flush=True)
            else:
                print(f"pod {name} -> {await eventually(lambda pod=manifest: outcome(pod))}", flush=True)
        dump = plane.folder / "cluster.yaml"
        dump.write_text(yaml.safe_dump_all([*await admin.list("v1", "Node"), *await admin.list("v1", "Pod")]))
        return dump


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # So that the clean-up runs.
    say(f"Starting etcd and kube-apiserver {binaries.VERSION} on loopback. The first run downloads them.")
    try:
        plane = ControlPlane()
    except binaries.UnavailableError as error:
        say(f"They are not to be had here, so this runs on the in-memory cluster ({error}).")
        kubesched("simulate", "-f", CLUSTER)
        kubesched("explain", "-f", CLUSTER)
        return
    with plane:
        say("kubesched run")
        plane.start("kubesched", *KUBESCHED, "run", "--kubeconfig", plane.kubeconfig, "--secure-port=0")
        dump = asyncio.run(schedule(plane))
        say("kubesched explain")
        kubesched("explain", "-f", dump)
    say("Stopped and removed.")


if __name__ == "__main__":
    main()
