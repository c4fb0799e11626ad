"""InterPodAffinity: keeping pods together, or apart, within topology domains."""

from kubesched_plugins._inter_pod_affinity.plugin import InterPodAffinity

__all__ = ["InterPodAffinity"]
