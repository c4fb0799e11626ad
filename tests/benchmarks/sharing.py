"""Pods that each claim a part of a GPU: a share of its memory, or a partition.

Each GPU has its own slice: kube-scheduler 1.34.3 needs that for shared ones, and limits a slice's counters.
"""

import math

from tests.benchmarks.cluster import BenchmarkError, node_name, replica
from tests.support import devices

GPUS, MEMORY_GIB, BLOCKS = 8, 80, 8
SHARES_GIB = (10, 20, 30, 40)
PROFILES = {"7g": (8, [0]), "3g": (4, [0, 4]), "2g": (2, [0, 2, 4]), "1g": (1, range(7))}
"""As with MIG: how many of a GPU's blocks of memory a partition takes, and where it may start."""
WANTED_PROFILES = ("1g", "2g", "1g", "3g")
_FILL = 0.6


def shared_fixtures(size):
    policy = {"default": f"{MEMORY_GIB}Gi", "validRange": {"min": "1Gi", "step": "1Gi"}}

    def gpu(name):
        return [devices.shareable(name, f"{MEMORY_GIB}Gi", **policy)], {}

    return _fixtures(size, sum(SHARES_GIB) / len(SHARES_GIB) / MEMORY_GIB, gpu)


def partitioned_fixtures(size):
    def blocks(start, count):
        return {f"block-{number}": "1" for number in range(start, start + count)}

    def gpu(name):
        partitions = [
            devices.partition(f"{profile}-{start}-{name}", name, **blocks(start, count))
            for profile, (count, starts) in PROFILES.items()
            for start in starts
        ]
        return partitions, {"sharedCounters": [devices.counter_set(name, **blocks(0, BLOCKS))]}

    mean = sum(PROFILES[each][0] for each in WANTED_PROFILES) / len(WANTED_PROFILES)
    return _fixtures(size, mean / BLOCKS, gpu)


def sharing(number):
    return _claiming(number, devices.share(f"{SHARES_GIB[number % len(SHARES_GIB)]}Gi", "gpu"))


def partitioning(number):
    profile = WANTED_PROFILES[number % len(WANTED_PROFILES)]
    return _claiming(number, devices.request("gpu", selector(profile)))


def selector(profile):
    return f'{devices.OWN}.profile == "{profile}"'


def _fixtures(size, gpus_per_pod, gpu):
    hosts = math.ceil(size.pods * gpus_per_pod / (GPUS * _FILL))
    if hosts > size.nodes:
        raise BenchmarkError(f"{size.pods} pods with devices need at least {hosts} nodes")
    yield devices.device_class()
    for host in (node_name(number * size.nodes // hosts) for number in range(hosts)):
        for name in (f"gpu-{number}" for number in range(GPUS)):
            listed, fields = gpu(name)
            yield devices.resource_slice(
                f"{host}-{name}", listed, pool=host, slices=GPUS, nodeName=host, **fields
            )


def _claiming(number, request):
    name = f"measured-{number}"
    used = [{"name": "gpu", "resourceClaimName": name}]
    return [devices.claim(name, request), replica(name, "inference", resourceClaims=used)]
