"""PodTopologySpread: spreading a group of pods evenly over topology domains."""

from kubesched_plugins._pod_topology_spread.plugin import PodTopologySpread

__all__ = ["PodTopologySpread"]
