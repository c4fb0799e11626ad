"""`kubesched explain` on a large dump: `python -m tests.benchmarks.dump`.

One List, as from `kubectl get nodes,pods -A`, of objects of real size: 20 pods a node, and one pending.
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import textwrap
import time
from itertools import count
from pathlib import Path

import yaml

from tests.benchmarks.racing.realistic import enlarged, pod_status
from tests.support.builders import node, pod
from tests.support.controlplane import KUBESCHED
from tests.support.dumps import dumped

PODS_A_NODE = 20
# How kubectl begins the List, parts its items, and ends it.
FRAMES = {
    "yaml": ("apiVersion: v1\nitems:\n", "", "kind: List\n"),
    "json": ('{\n    "apiVersion": "v1",\n    "items": [\n', ",\n", '\n    ],\n    "kind": "List"\n}\n'),
}


def printed(manifest, output):
    if output == "json":
        return textwrap.indent(json.dumps(dumped(manifest), indent=4), " " * 8)
    return yaml.dump([json.loads(json.dumps(dumped(manifest)))], Dumper=yaml.CSafeDumper)


def write(path, output, nodes):
    """Each kind is printed once and then renamed, since printing YAML is slower than reading it."""
    running = enlarged(pod("POD-NAME", "100m", labels={"app": "APP-NAME"}, on="NODE-NAME"))
    a_pod = printed({**running, "status": pod_status(running)}, output)
    a_node = printed(enlarged(node("NODE-NAME", "4", "32Gi")), output)
    (start, between, end), numbers = FRAMES[output], count()
    with path.open("w") as file:
        file.write(start + printed(pod("pending", "3"), output))
        for name in (f"node-{each}" for each in range(nodes)):
            file.write(between + a_node.replace("NODE-NAME", name))
            for number in (next(numbers) for _ in range(PODS_A_NODE)):
                text = a_pod.replace("POD-NAME", f"pod-{number}").replace("APP-NAME", f"app-{number // 30}")
                file.write(between + text.replace("NODE-NAME", name))
        file.write(end)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1850)
    parser.add_argument("--output", choices=FRAMES, default="yaml")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        write(path := Path(folder, f"dump.{options.output}"), options.output, options.nodes)
        size, began = path.stat().st_size, time.monotonic()
        output = subprocess.check_output([*KUBESCHED, "explain", "pending", "-f", path, "-o=json"])
        seconds, usage = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    (cause,) = json.loads(output)["pods"][0]["causes"]
    assert len(cause["nodes"]) == options.nodes, "the running pods were not all counted"
    peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1 << 10)
    print(
        f"{options.nodes:,} nodes and {options.nodes * PODS_A_NODE:,} pods in {size / 1e6:.0f} MB:",
        f"{seconds:.1f} s, {usage.ru_utime + usage.ru_stime:.1f} s of CPU,",
        f"{peak / (1 << 20):.0f} MiB, {peak / size:.1f} times the file",
    )


if __name__ == "__main__":
    main()
