"""FairQueues: sharing a cluster among teams, by Volcano's Queue."""

from kubesched_plugins._batch.queues.plugin import FairQueues

__all__ = ["FairQueues"]
