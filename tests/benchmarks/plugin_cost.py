"""What a plain per-node filter and score add to a pod: `python -m tests.benchmarks.plugin_cost`."""

import asyncio
import statistics
import time

from kubesched import Plugin, Status
from kubesched.testing import Harness, node, pod

NODES, PODS, ROUNDS = 5000, 1000, 5


class NoSpot(Plugin):
    def filter(self, state, pod, node):
        if pod.labels.get("tier") == "db" and node.labels.get("spot") == "true":
            return Status.unschedulable("databases stay off spot nodes")
        return None

    def score(self, state, pod, node):
        return 100 if node.labels.get("disk") == "ssd" else 0


async def milliseconds_a_pod(plugins):
    """CPU for the whole attempt on the in-memory cluster, with default sampling. Half the nodes are spot."""
    labels = [{"spot": "true"}, {"disk": "ssd"}, {"spot": "true"}, {}]
    nodes = [node(f"node-{index}", zone=str(index % 3), labels=labels[index % 4]) for index in range(NODES)]
    async with Harness(*nodes, plugins=plugins) as cluster:
        began = time.process_time()
        await cluster.apply(*(pod(f"db-{index}", "100m", labels={"tier": "db"}) for index in range(PODS)))
        spent = time.process_time() - began
        assert cluster.node_of(f"db-{PODS - 1}")
    return spent * 1000 / PODS


async def main():
    rounds = [(await milliseconds_a_pod([]), await milliseconds_a_pod([NoSpot])) for _ in range(ROUNDS)]
    without, including = map(statistics.median, zip(*rounds, strict=True))
    print(f"ms of CPU a pod: {without:.2f} without, {including:.2f} with, {including - without:.2f} added")


if __name__ == "__main__":
    asyncio.run(main())
