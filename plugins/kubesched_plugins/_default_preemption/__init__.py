"""DefaultPreemption: making room for a pod by evicting as little as possible of lower priority."""

from kubesched_plugins._default_preemption.plugin import DefaultPreemption

__all__ = ["DefaultPreemption"]
