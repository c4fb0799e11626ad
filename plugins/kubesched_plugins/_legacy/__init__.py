"""Plugins that kube-scheduler has retired and that old configurations still name, as of Kubernetes 1.21."""

from kubesched_plugins._legacy.node_label import NodeLabel
from kubesched_plugins._legacy.prefer_avoid_pods import NodePreferAvoidPods
from kubesched_plugins._legacy.resource_limits import ResourceLimits
from kubesched_plugins._legacy.resource_scorers import (
    NodeResourcesLeastAllocated,
    NodeResourcesMostAllocated,
    RequestedToCapacityRatio,
)
from kubesched_plugins._legacy.selector_spread import SelectorSpread
from kubesched_plugins._legacy.service_affinity import ServiceAffinity
from kubesched_plugins._legacy.volume_limits import AzureDiskLimits, CinderLimits, EBSLimits, GCEPDLimits

__all__ = [
    "AzureDiskLimits",
    "CinderLimits",
    "EBSLimits",
    "GCEPDLimits",
    "NodeLabel",
    "NodePreferAvoidPods",
    "NodeResourcesLeastAllocated",
    "NodeResourcesMostAllocated",
    "RequestedToCapacityRatio",
    "ResourceLimits",
    "SelectorSpread",
    "ServiceAffinity",
]
