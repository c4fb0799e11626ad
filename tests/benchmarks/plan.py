"""`kubesched plan` from start to end, on JSON: `python -m tests.benchmarks.plan`.

1,000 nodes of four sizes run about 20,000 pods, and the optimum of `shrink` is known by construction.
"""

import argparse
import json
import random
import resource
import subprocess
import tempfile
import time
from pathlib import Path

from tests.support.controlplane import KUBESCHED
from tests.support.planning import SIZES, App, Cluster, Machine

TYPES = ("small", "medium", "large", "huge")
REQUESTS = (100, 200, 300, 500, 1000)


def constructed(nodes, pods, seed=0):
    """The cluster, and the most nodes that can go.

    The largest nodes are filled to the last millicore, so no fewer nodes could hold the pods. Then pods are
    moved from them to the other nodes, until all are about equally full. Draining those others undoes that.
    """
    rng = random.Random(seed)
    machines = [Machine(f"node-{number:04}", rng.choice(TYPES), "abc"[number % 3]) for number in range(nodes)]
    apps = [
        App(
            f"app{number}",
            (cpu := rng.choice(REQUESTS), cpu * rng.choice((1, 2, 4)), 0, 1),
            budgeted=number % 5 == 0,
        )
        for number in range(max(pods // 20, 50))
    ]
    by_size, full = sorted(machines, key=lambda each: -SIZES[each.type][0]), []
    while sum(len(each.apps) for each in full) < pods - nodes:
        full.append(machine := by_size.pop(0))
        while left := machine.free[0]:
            machine.apps.append(
                rng.choice([app for app in rng.sample(apps, 50) if app.needs[0] <= left] or apps)
            )
            if min(machine.free) < 0:
                machine.apps.pop()
    share = sum(SIZES[each.type][0] for each in full) / sum(SIZES[each.type][0] for each in machines)
    for machine in by_size:
        while machine.free[0] > (1 - share) * SIZES[machine.type][0]:
            donor = min(
                rng.sample(full, min(3, len(full))), key=lambda each: -len(each.apps) / SIZES[each.type][0]
            )
            machine.apps.append(donor.apps.pop(rng.randrange(len(donor.apps))))
    return Cluster(machines), len(by_size)


def timed(*arguments):
    began, before = time.monotonic(), resource.getrusage(resource.RUSAGE_CHILDREN)
    done = subprocess.run([*KUBESCHED, "plan", *arguments, "-o=json"], stdout=subprocess.PIPE, check=False)
    seconds, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in (0, 1)
    cpu = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return json.loads(done.stdout), f"{seconds:.0f} s, {cpu:.0f} s of CPU"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--pods", type=int, default=20_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    cluster, optimum = constructed(options.nodes, options.pods, options.seed)
    objects = cluster.manifests()
    print(f"{options.nodes:,} nodes, {sum(each['kind'] == 'Pod' for each in objects):,} pods")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "cluster.json")
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": objects}))
        plan, cost = timed("shrink", "-f", path)
        assert plan["lowerBound"] <= options.nodes - optimum <= len(plan["keep"])
        print(
            f"shrink: {len(plan['remove']):,} of the {optimum:,} nodes that could go",
            f"({len(plan['remove']) / optimum:.1%}),",
            f"{plan['evictedPods']:,} evictions, a bound of {options.nodes - plan['lowerBound']:,}: {cost}",
            flush=True,
        )
        plan, cost = timed("outage", "--by=node", "-f", path)
        assert [each["fits"] for each in plan["domains"]] == [True] * options.nodes
        print(f"outage: each of {options.nodes:,} nodes: {cost}")


if __name__ == "__main__":
    main()
