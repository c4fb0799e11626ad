"""The plugins that weigh a pod's requests against what nodes have left."""

from kubesched_plugins._node_resources.balanced_allocation import NodeResourcesBalancedAllocation
from kubesched_plugins._node_resources.fit import NodeResourcesFit

__all__ = ["NodeResourcesBalancedAllocation", "NodeResourcesFit"]
