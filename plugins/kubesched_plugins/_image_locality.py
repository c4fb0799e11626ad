"""ImageLocality: prefer nodes that already have the pod's images."""

import numpy as np

from kubesched import MAX_SCORE, CycleState, IntArray, Node, Nodes, Plugin, Pod

_NEGLIGIBLE = 23 << 20
_PLENTY_PER_CONTAINER = 1000 << 20


class ImageLocality(Plugin):
    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        containers, cluster = pod.spec.init_containers + pod.spec.containers, nodes.cluster
        present = None
        for container in containers:
            sizes = _sizes(cluster, _tagged(container.image))
            if holders := np.count_nonzero(sizes):
                # A rare image counts for less, or its few nodes would attract every pod that uses it.
                # The image has one size, whichever node reports it first.
                worth = int(float(sizes[(sizes > 0).argmax()]) * (holders / len(cluster)))
                present = worth * (nodes.take(sizes) > 0) + (0 if present is None else present)
        if present is None:
            return np.zeros(len(nodes), np.int64)
        plenty = _PLENTY_PER_CONTAINER * len(containers)
        scores: IntArray = (
            MAX_SCORE * (np.clip(present, _NEGLIGIBLE, plenty) - _NEGLIGIBLE) // (plenty - _NEGLIGIBLE)
        )
        return scores


def _sizes(cluster: Nodes, name: str) -> IntArray:
    """The image's size on each node, or 0."""

    def size(node: Node) -> int:
        return node.image_sizes.get(name, 0)

    return cluster.derive((_sizes, name), size, np.int64)


def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
