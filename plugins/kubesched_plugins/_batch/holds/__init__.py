"""NodeHolds: the first blocked job keeps later ones off the nodes that it is waiting for."""

from kubesched_plugins._batch.holds.plugin import NodeHolds

__all__ = ["NodeHolds"]
