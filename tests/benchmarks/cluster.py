"""The cluster that every workload runs on."""

import asyncio
import time
from typing import NamedTuple

from tests.support.builders import node, pod

ZONES, POOLS = 3, 10
POLL_SECONDS = 0.02
_STALL_SECONDS = 60
_PODS_PER_NODE_AT_FULL_SIZE = 10


class BenchmarkError(Exception):
    """The run cannot give an honest figure."""


class Size(NamedTuple):
    nodes: int
    running: int
    """Pods that are on nodes from the start."""
    pods: int
    """Pods to schedule."""

    def missing(self, pods):
        """The running pods that are not among these any more."""
        names = {each["metadata"]["name"] for each in pods}
        return [resident(number, self) for number in range(self.running) if f"running-{number}" not in names]


def node_name(number):
    return f"node-{number}"


def zone_of(number):
    return f"zone-{number % ZONES}"


def worker(number):
    labels = {"pool": f"pool-{number % POOLS}"}
    return node(node_name(number), "4", "32Gi", zone=zone_of(number), labels=labels)


def replica(name, app, cpu="100m", memory="500Mi", *, role="measured", **spec):
    """Without a kubelet, only a pod with no grace period ever leaves."""
    labels = {"app": app, "role": role}
    return pod(name, cpu, requests={"memory": memory}, labels=labels, terminationGracePeriodSeconds=0, **spec)


def resident(number, size):
    """Dealt over the nodes. However many there are, they take at most a quarter of a node's CPU."""
    share = max(1, size.running / size.nodes / _PODS_PER_NODE_AT_FULL_SIZE)
    requests = f"{int(100 / share)}m", f"{int(500 / share)}Mi"
    app, on = f"service-{number // 30}", node_name(number % size.nodes)
    return replica(f"running-{number}", app, *requests, role="running", on=on)


async def paced(items, rate):
    """So many items a second. One that is late does not put off the next."""
    began = time.perf_counter()
    for number, item in enumerate(items):
        await asyncio.sleep(began + number / rate - time.perf_counter())
        yield item


async def until_bound(pods, bound, check=lambda: None):
    """Wait for the pods' names to come into `bound`, for as long as any do. `check` may raise."""
    names = [each["metadata"]["name"] for each in reversed(pods)]
    count, progress = len(bound), time.monotonic()
    while names:
        if names[-1] in bound:
            names.pop()
            continue
        check()
        await asyncio.sleep(POLL_SECONDS)
        if len(bound) > count:
            count, progress = len(bound), time.monotonic()
        elif time.monotonic() - progress > _STALL_SECONDS:
            raise BenchmarkError(f"{names[-1]} is not getting bound; is there room for all the pods?")
