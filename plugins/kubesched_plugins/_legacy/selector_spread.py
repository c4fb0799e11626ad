"""SelectorSpread: spread the pods of a Service or a controller over nodes, and twice as much over zones."""

import numpy as np
from numpy.typing import NDArray

from kubesched import MAX_SCORE, CycleState, IntArray, Node, Nodes, Plugin, Pod
from kubesched.objects import PodSelector
from kubesched_plugins._pod_topology_spread.workloads import CONTROLLERS, Service, default_selector

_ZONE_SHARE = 2 / 3


class SelectorSpread(Plugin):
    watches = (Service, *CONTROLLERS)

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        """Nothing to prepare, but configurations enable the plugin here."""

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        peers = np.zeros(len(nodes), np.int64)
        if pod.spec.topology_spread_constraints:  # The pod has said how it wants to be spread.
            return peers
        if (selector := default_selector(self.handle, pod)).requirements:
            peers = nodes.count(PodSelector(selector, frozenset({pod.namespace}), terminating=False))
        scores, zones = _emptiness(peers), nodes.derive(_zone_number, _zone_number, np.int64)
        if (zoned := zones > 0).any():
            _, zone_of = np.unique(zones[zoned], return_inverse=True)
            in_zone = np.bincount(zone_of, peers[zoned]).astype(np.int64)[zone_of]
            scores[zoned] = scores[zoned] * (1 - _ZONE_SHARE) + _ZONE_SHARE * _emptiness(in_zone)
        return scores.astype(np.int64)


def _emptiness(counts: IntArray) -> NDArray[np.float64]:
    most = int(counts.max())
    return MAX_SCORE * ((most - counts) / most) if most else np.full(len(counts), float(MAX_SCORE))


def _zone_number(node: Node) -> int:
    """A hash of the node's region and zone, or 0 if it has neither. The beta labels take precedence."""
    labels = node.labels
    pair = tuple(
        labels.get(
            f"failure-domain.beta.kubernetes.io/{key}", labels.get(f"topology.kubernetes.io/{key}", "")
        )
        for key in ("region", "zone")
    )
    return hash(pair) % (1 << 62) + 1 if any(pair) else 0
