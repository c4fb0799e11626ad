"""`kubesched simulate` from start to end, on YAML: `python -m tests.benchmarks.simulate`.

10,000 pods of 200 Deployments, spread over zones and hosts, on 5,000 nodes as kubelets describe them.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import yaml

from tests.support.builders import HOST, ZONE, node, term, workload
from tests.support.controlplane import KUBESCHED

REPLICAS, ZONES = 50, 5


def reported(number):
    """A node with the labels, conditions and addresses that make up most of a dump."""
    name = f"node-{number:04}"
    labels = {
        "kubernetes.io/os": "linux",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "large",
    }
    manifest = node(name, "16", "64Gi", zone=f"zone-{number % ZONES}", labels=labels)
    states = {"MemoryPressure": "False", "DiskPressure": "False", "PIDPressure": "False", "Ready": "True"}
    times = dict.fromkeys(("lastHeartbeatTime", "lastTransitionTime"), "2025-01-01T00:00:00Z")
    manifest["status"] |= {
        "capacity": dict(manifest["status"]["allocatable"]),
        "addresses": [{"type": "InternalIP", "address": f"10.0.{number // 256}.{number % 256}"}],
        "conditions": [
            {"type": type, "status": status, "reason": f"Kubelet{type}", **times}
            for type, status in states.items()
        ],
    }
    return manifest


def spread(number):
    name = f"app-{number}"
    constraints = [
        {**term(ZONE, app=name), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"},
        {**term(HOST, app=name), "maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway"},
    ]
    template = {
        "cpu": f"{100 * (1 + number % 10)}m",
        "requests": {"memory": "1Gi"},
        "topologySpreadConstraints": constraints,
    }
    return workload("Deployment", name, template, replicas=REPLICAS)


def write(folder, nodes, deployments):
    dump = {"apiVersion": "v1", "kind": "List", "items": [*map(reported, range(nodes))]}
    for name, documents in (("nodes", [dump]), ("apps", map(spread, range(deployments)))):
        (folder / f"{name}.yaml").write_text(yaml.dump_all(documents, Dumper=yaml.CSafeDumper))


def check(report, deployments):
    zones = {each["name"]: each["zone"] for each in report["nodes"]}
    counts = Counter((each["workload"], zones[each["node"]]) for each in report["pods"])
    assert list(counts.values()) == [REPLICAS // ZONES] * ZONES * deployments, (
        "the pods are not spread evenly"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=5000)
    parser.add_argument("--deployments", type=int, default=200)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), options.nodes, options.deployments)
        size = sum(file.stat().st_size for file in Path(folder).iterdir())
        began = time.monotonic()
        output = subprocess.check_output([*KUBESCHED, "simulate", "-f", folder, "--seed=0", "-o=json"])
        seconds, usage = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    check(json.loads(output), options.deployments)
    peak = usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10)
    print(
        f"{options.deployments * REPLICAS:,} pods on {options.nodes:,} nodes,",
        f"from {size / (1 << 20):.1f} MiB of YAML:",
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU, {peak:.0f} MiB",
    )


if __name__ == "__main__":
    main()
