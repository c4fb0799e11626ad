"""ResourceLimits: break ties in favour of nodes that could give a pod its limit of CPU or of memory."""

import numpy as np

from kubesched import CycleState, IntArray, Nodes, Plugin, Pod


class ResourceLimits(Plugin):
    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        covered = np.zeros(len(nodes), bool)
        for resource in ("cpu", "memory"):
            running = sum(each.resources.limits[resource] for each in pod.spec.containers)
            if limit := max(
                [running, *(each.resources.limits[resource] for each in pod.spec.init_containers)]
            ):
                covered |= nodes.allocatable(resource) >= limit
        return covered.astype(np.int64)
