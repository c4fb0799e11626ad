"""PrioritySort: higher priority first, then whoever has waited longest."""

from kubesched import Plugin, QueuedPod


class PrioritySort(Plugin):
    def queue_sort(self, queued: QueuedPod) -> tuple[int, float]:
        return -queued.pod.priority, queued.timestamp
