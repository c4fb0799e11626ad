"""Filtering for a pod that requests very many resources."""

from collections.abc import Iterable, Mapping

import numpy as np

from kubesched import BoolArray, Code, Nodes, Rejection, Status
from kubesched_plugins._shared.pacing import Pacer


async def combined(
    nodes: Nodes, full: Rejection, wanted: Iterable[tuple[str, int]], served: Mapping[str, BoolArray]
) -> list[Rejection]:
    """One rejection for each set of reasons. One per resource would take quadratic time to merge.

    `served` has, by resource, the nodes on which devices provide it.
    """
    assert isinstance(full.status, Status)
    reasons, pace = [full.status.message], Pacer()
    # Resources that the same nodes lack share a mask. Most are short everywhere.
    masks: dict[bytes, list[int]] = {_packed(full.mask): [0]}
    too_small, everywhere = np.zeros(len(nodes), bool), _packed(np.ones(len(nodes), bool))
    for resource, amount in wanted:
        await pace()
        allocatable = nodes.allocatable(resource)
        if resource in served or np.count_nonzero(allocatable):
            counts = ~served[resource] if resource in served else True
            short = _packed(counts & (allocatable - nodes.requested(resource) < amount))
            too_small |= counts & (allocatable < amount)
        else:
            short = everywhere
            too_small.fill(True)
        masks.setdefault(short, []).append(len(reasons))
        reasons.append(f"Insufficient {resource}")

    groups = np.zeros(len(nodes), np.int64)  # Nodes that agree in every mask so far.
    for packed in (_packed(too_small), *masks):
        await pace()
        mask = np.unpackbits(np.frombuffer(packed, np.uint8), count=len(nodes))
        groups = np.unique(2 * groups + mask, return_inverse=True)[1]
    rejections = []
    for group, first in enumerate(np.unique(groups, return_index=True)[1].tolist()):
        await pace()
        byte, bit = first // 8, 0x80 >> first % 8
        if own := sorted(index for packed, each in masks.items() if packed[byte] & bit for index in each):
            code = Code.UNSCHEDULABLE_AND_UNRESOLVABLE if too_small[first] else Code.UNSCHEDULABLE
            rejections.append(Rejection(groups == group, Status(code, tuple([reasons[i] for i in own]))))
    return rejections


def _packed(mask: BoolArray) -> bytes:
    return np.packbits(mask).tobytes()
