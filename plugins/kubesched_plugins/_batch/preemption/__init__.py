"""JobPreemption: making room for a whole job, and breaking as few others as possible."""

from kubesched_plugins._batch.preemption.plugin import JobPreemption

__all__ = ["JobPreemption"]
