"""GpuPacking: a score that keeps the most GPU usable by the pods that the cluster sees.

The idea is that of Weng et al., "Beware of Fragmentation: Scheduling GPU-Sharing Workloads with Fragmentation
Gradient Descent", USENIX ATC 2023. `measure` has the formula, and `plugin` the extension points.
"""

from kubesched_plugins._batch.packing.plugin import GpuPacking

__all__ = ["GpuPacking"]
