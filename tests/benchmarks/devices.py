"""Pods that claim one or two GPUs of a model, and together take most of the cluster's."""

import math

from tests.benchmarks.cluster import BenchmarkError, node_name, replica
from tests.support import devices

GPUS, NUMA_SIZE = 8, 4
MODELS = {"a100": "80Gi", "l4": "24Gi"}
_MEAN_CLAIM, _FILL = 1.5, 0.7


def fixtures(size):
    """As many nodes have GPUs as the pods will fill to 70%. They lie evenly among the others."""
    hosts = len(MODELS) * math.ceil(size.pods * _MEAN_CLAIM / (GPUS * _FILL * len(MODELS)))
    if hosts > size.nodes:
        raise BenchmarkError(f"{size.pods} pods with devices need at least {hosts} nodes")
    yield devices.device_class()
    for host in range(hosts):
        yield gpus_of(node_name(host * size.nodes // hosts), [*MODELS][host % len(MODELS)])


def gpus_of(name, model):
    cards = [
        devices.device(f"gpu-{n}", MODELS[model], model=model, numa=n // NUMA_SIZE, serial=f"{name}-{n}")
        for n in range(GPUS)
    ]
    return devices.resource_slice(name, cards)


def selector(model, memory="16Gi"):
    roomy = f'device.capacity["{devices.DRIVER}"].memory.isGreaterThan(quantity("{memory}"))'
    return f'{devices.OWN}.model == "{model}" && {roomy}'


def claiming(number):
    name, (count, model) = f"measured-{number}", divmod(number % (2 * len(MODELS)), len(MODELS))
    wanted = devices.request("gpus", selector([*MODELS][model]), count=count + 1)
    together = {"constraints": [devices.same("numa")]} if count else {}
    used = [{"name": "gpus", "resourceClaimName": name}]
    return [devices.claim(name, wanted, **together), replica(name, "training", resourceClaims=used)]
