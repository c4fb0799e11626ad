"""How the free room of a pod's scarcest resource is scattered."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from kubesched.framework._nodes import IntArray, Nodes
from kubesched.objects import Pod
from kubesched.planning._results import Fragmentation, FreeRoom
from kubesched.planning._trial import Trial, evictable
from kubesched.simulation.volumes._provisioner import ZONE

DEVICES = "devices"


def fragmentation(tried: Trial, pod: Pod, key: str | None) -> Fragmentation:
    """By the label `key`, or else by a label for racks, or else by zone."""
    nodes = tried.nodes
    resource, free, whole = _scarcest(tried, pod)
    known = sorted({key for node in nodes for key in node.labels})
    key = key or next(
        (each for each in known if each.rpartition("/")[2] == "rack"), ZONE if ZONE in known else None
    )
    rows = [row for row, node in enumerate(nodes) if whole[row] > 0 and not node.node.spec.unschedulable]
    domains = defaultdict(list)
    for row in rows if key else ():
        domains[nodes[row].labels.get(key or "", "")].append(row)

    def summed(name: str, own: Sequence[int]) -> FreeRoom:
        amounts = free[[*own]].tolist()
        return FreeRoom(
            name,
            len(own),
            int(np.count_nonzero((free >= whole)[[*own]])),
            sum(amounts),
            max(amounts, default=0),
        )

    return Fragmentation(
        resource, key, summed("", rows), tuple(summed(*each) for each in sorted(domains.items()))
    )


def _scarcest(tried: Trial, pod: Pod) -> tuple[str, IntArray, IntArray]:
    """GPUs or other devices first. With what is free, and what would be with only daemons running."""
    nodes, demands = tried.nodes, tried.demands(pod)
    devices = [
        each for each in demands if isinstance(each.resource, tuple) and each.resource[:1] == (DEVICES,)
    ]
    if devices:
        free, before = np.maximum(devices[0].free(nodes), 0), tried.checkpoint()
        for holder in [each for node in nodes for each in evictable(node.pods) if each.spec.resource_claims]:
            tried.evict(holder)
        whole = devices[0].free(tried.nodes).copy()
        tried.rollback(before)
        return DEVICES, free, whole
    wanted = [name for name, amount in pod.requests.items() if amount] or ["pods"]
    resource = min(
        wanted,
        key=lambda name: ("/" not in name, _free(nodes, name).max(initial=0) / (pod.requests[name] or 1)),
    )
    taken = [
        sum(each.requests[resource] + (resource == "pods") for each in evictable(node.pods)) for node in nodes
    ]
    free = _free(nodes, resource)
    return resource, free.clip(0), free + np.array(taken, np.int64)


def _free(nodes: Nodes, resource: str) -> IntArray:
    return nodes.allocatable(resource) - nodes.requested(resource)
