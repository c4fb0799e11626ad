"""What a pod takes from its queue."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import TypeAlias

import numpy as np

from kubesched import BoolArray, Handle, Nodes, Pod
from kubesched.objects import parse_quantity
from kubesched_plugins._dynamic_resources.claims.lookup import claim_keys
from kubesched_plugins._dynamic_resources.extended.resources import expressions_of
from kubesched_plugins._dynamic_resources.shared import SharedState

Usage: TypeAlias = Mapping[str, int]
ClaimKey: TypeAlias = tuple[str, str]

BASIC = ("cpu", "memory")
MAX_RESOURCES = 32
"""Of one pod. A tenant can make up thousands, and each costs time."""
_CLASS = "deviceclass/"
"""As in Volcano, `deviceclass/CLASS` counts devices, and `CAPACITY.deviceclass/CLASS` their capacity."""
_KUBERNETES_PREFIX = "deviceclass.resource.kubernetes.io/"
_QUOTA_SUFFIX = ".deviceclass.resource.k8s.io/devices"


def canonical(resource: str) -> str:
    """Kubernetes has two more ways to name a class's devices."""
    name = resource.removeprefix(_KUBERNETES_PREFIX).removesuffix(_QUOTA_SUFFIX)
    return resource if name == resource else _CLASS + name


def summed(usages: Iterable[Usage]) -> Counter[str]:
    total = Counter[str]()
    for each in usages:
        total.update(each)
    return total


def judged_part(usage: Usage) -> Usage:
    """What counts against an entitlement: a pod's accelerators if it has any, or else its CPU and memory.

    Otherwise a queue could not get the GPUs that it deserves, for want of a share of the CPU that they need.
    """
    accelerators = {name: each for name, each in usage.items() if "/" in name and f".{_CLASS}" not in name}
    return accelerators or {name: usage[name] for name in BASIC if name in usage} or {"pods": 1}


class Meter:
    def __init__(self, handle: Handle) -> None:
        self._devices = handle.shared(SharedState)

    def claims_of(self, pod: Pod) -> list[ClaimKey]:
        keys = claim_keys(pod) if pod.spec.resource_claims else ()
        return list(dict.fromkeys((namespace, name) for namespace, name in keys if name))

    def usage(self, pod: Pod, claims: Iterable[ClaimKey]) -> Usage:
        """With those of its claims that it is charged for."""
        requests = pod.requests
        usage = {canonical(name): each for name, each in islice(requests.items(), MAX_RESOURCES) if each}
        usage["pods"] = 1
        for name, served_by in self._devices.extended.wanted_by(pod).items():
            usage[_CLASS + served_by.name] = max(usage.get(_CLASS + served_by.name, 0), requests[name])
        return summed((usage, *map(self._of_claim, claims))) if claims else usage

    def free(self, resource: str, nodes: Nodes, usable: BoolArray) -> float:
        """What the usable nodes have left. A device that is shared counts as taken."""
        free = np.maximum(nodes.allocatable(resource) - nodes.requested(resource), 0)
        devices, name = self._devices, resource.removeprefix(_CLASS)
        if served_by := devices.extended.classes.get(name) if name == resource else devices.classes.get(name):
            free = free + devices.counts.unallocated(expressions_of(served_by), nodes)
        return float((free * usable).sum(dtype=float))

    def _of_claim(self, key: ClaimKey) -> Usage:
        """Until it is met, a request counts as its first alternative, and one for all devices as one."""
        usage, claim = Counter[str](), self._devices.claims.get(key[1], key[0])
        given = Counter(each.request for each in claim.results) if claim else Counter[str]()
        for request in claim.spec.devices.requests if claim else ():
            for name, spec in request.alternatives():
                if (count := given[name] if given else spec.count or 1) and not spec.admin_access:
                    usage[_CLASS + spec.device_class_name] += count
                    for capacity, amount in spec.capacity.requests.items() if spec.capacity else ():
                        resource = f"{capacity.rpartition('/')[2]}.{_CLASS}{spec.device_class_name}"
                        usage[resource] += count * math.ceil(parse_quantity(amount))
                    break
        return +usage
