"""Fill one GPU node before starting on the next, and steer other pods away from GPU nodes.

Whole nodes then stay free for large jobs, or can be scaled down. The default scores spread pods, so give
this one a larger weight: see config.yaml.
"""

import numpy as np

from kubesched import MAX_SCORE, CycleState, IntArray, Nodes, Plugin, Pod, Settings


class GpuPacking(Plugin):
    class Args(Settings):
        resource: str = "nvidia.com/gpu"

    args: Args

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        gpu = self.args.resource
        capacity = nodes.allocatable(gpu)
        if not pod.requests[gpu]:
            return np.where(capacity > 0, 0, MAX_SCORE)
        used = np.minimum(nodes.requested(gpu) + pod.requests[gpu], capacity)
        fullness: IntArray = MAX_SCORE * used // np.maximum(capacity, 1)
        return fullness
