"""ImageLocality: prefer nodes that already have the pod's images."""

from collections import Counter

import numpy as np

from kubesched import MAX_SCORE, CycleState, IntArray, Node, Nodes, Plugin, Pod
from kubesched_plugins._shared.pacing import Pacer

_MIN_BYTES = 23 << 20
_MAX_BYTES_PER_IMAGE = 1000 << 20
# A column of sizes is cached per image, unless the pod has too many images or their names are too long.
_MAX_COLUMNS, _MAX_NAME = 16, 1024
_KEPT_IMAGES = 256


class ImageLocality(Plugin):
    timeout = None  # It does no I/O, and awaits only to yield to the event loop.

    def setup(self) -> None:
        self._scaled: dict[str, tuple[IntArray, IntArray | None]] = {}  # With the sizes that each is from.

    async def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        containers = pod.spec.init_containers + pod.spec.containers
        images = [_tagged(container.image) for container in containers]
        version = self.handle.kubernetes_version
        if pod.spec.volumes and version >= (1, 36):
            images += [_tagged(volume.image.reference) for volume in pod.spec.volumes if volume.image]
        ordinary = len(images) <= _MAX_COLUMNS and sum(map(len, images)) <= _MAX_COLUMNS * _MAX_NAME
        present = self._by_image(images, nodes) if ordinary else await _by_node(Counter(images), nodes)
        if present is None:
            return np.zeros(len(nodes), np.int64)
        max_bytes = _MAX_BYTES_PER_IMAGE * (len(images) if version >= (1, 37) else len(containers))
        above = np.maximum(np.minimum(present, max_bytes) - _MIN_BYTES, 0)  # np.clip is four times slower.
        scores: IntArray = MAX_SCORE * above // (max_bytes - _MIN_BYTES)
        return scores

    def _by_image(self, images: list[str], nodes: Nodes) -> IntArray | None:
        """The total scaled size of the pod's images on each node. None if no node has any."""
        cluster, present = nodes.cluster, None
        for image in images:
            if (scaled := self._scaled_sizes(cluster, image)) is not None:
                present = scaled if present is None else present + scaled
        return None if present is None else nodes.take(present)

    def _scaled_sizes(self, cluster: Nodes, image: str) -> IntArray | None:
        sizes, known = _sizes(cluster, image), self._scaled.get(image)
        if known is None or known[0] is not sizes:  # `derive` gives the same array until a node changes.
            if len(self._scaled) >= _KEPT_IMAGES:
                self._scaled.clear()
            held, scaled = sizes > 0, None
            if holders := int(np.count_nonzero(held)):
                scaled = held * _scaled_size(sizes[held.argmax()], holders, len(cluster))
            known = self._scaled[image] = sizes, scaled
        return known[1]


async def _by_node(uses: Counter[str], nodes: Nodes) -> IntArray:
    """Like `_by_image`, for a pod with many images: it visits each node's images once."""
    cluster, pace, held = nodes.cluster, Pacer(), []
    sizes, holders = dict[str, int](), Counter[str]()
    for info in cluster:
        await pace()
        own = info.node.image_sizes
        held.append([image for image in own.keys() & uses.keys() if own[image] > 0])
        holders.update(held[-1])
        sizes |= {image: own[image] for image in held[-1] if image not in sizes}
    scaled = {
        image: uses[image] * _scaled_size(sizes[image], count, len(cluster))
        for image, count in holders.items()
    }
    totals = [min(sum(map(scaled.__getitem__, images)), 1 << 62) for images in held]
    return nodes.take(np.array(totals, np.int64))


def _scaled_size(size: int, holders: int, nodes: int) -> int:
    """A rare image counts for less, or its few nodes would attract every pod that uses it.

    If nodes report different sizes, the first node's is used.
    """
    return int(float(size) * (holders / nodes))


def _sizes(cluster: Nodes, name: str) -> IntArray:
    """The image's size on each node, or 0."""

    def size(node: Node) -> int:
        return node.image_sizes.get(name, 0)

    return cluster.derive((_sizes, name), size, np.int64)


def _tagged(image: str) -> str:
    return image if ":" in image.rpartition("/")[2] else f"{image}:latest"
