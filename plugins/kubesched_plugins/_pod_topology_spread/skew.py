"""How unevenly a group would be spread with one more pod on a node."""

import numpy as np

from kubesched import BoolArray, IntArray, Nodes, Pod
from kubesched_plugins._pod_topology_spread.constraints import Constraint
from kubesched_plugins._shared.domains import domain_totals

_NO_DOMAIN = 1 << 31


class Skew:
    """One hard constraint's counts on the real cluster."""

    def __init__(self, constraint: Constraint, pod: Pod, cluster: Nodes, eligible: BoolArray) -> None:
        self.constraint, self._eligible = constraint, eligible
        domains = cluster.domains(constraint.rule.topology_key)
        members, counted = constraint.members(cluster), domains
        if np.count_nonzero(eligible) < len(eligible):
            members, counted = members * eligible, domains[eligible]
        self._totals = domain_totals(domains, members)
        present = np.zeros(len(self._totals), bool)
        present[counted] = True
        self._enough_domains = np.count_nonzero(present) >= constraint.rule.min_domains
        self._counts = np.where(present, self._totals, _NO_DOMAIN)
        self._allowed = constraint.rule.max_skew - constraint.group.matches(pod)

    def exceeded(self, nodes: Nodes) -> BoolArray:
        return self.excess(nodes) > 0

    def excess(self, nodes: Nodes) -> IntArray:
        """By how much `maxSkew` would be exceeded."""
        domains = nodes.domains(self.constraint.rule.topology_key)
        own, lowest = self._totals[domains], self._counts.min()
        if nodes.hypothetical:
            own = own + nodes.delta(self.constraint.group.matches) * nodes.take(self._eligible)
            # A node's simulated changes affect only its own domain, which may change the minimum.
            emptiest = self._counts.argmin()
            others = np.where(
                domains == emptiest, np.delete(self._counts, emptiest).min(initial=_NO_DOMAIN), lowest
            )
            lowest = np.where(self._counts[domains] == _NO_DOMAIN, lowest, np.minimum(own, others))
        excess: IntArray = own - (self._allowed + (lowest if self._enough_domains else 0))
        return excess

    def counts(self, cluster: Nodes) -> dict[str, int]:
        """The group's pods in each domain that is eligible."""
        key = self.constraint.rule.topology_key
        domains, positions = np.unique(cluster.domains(key), return_index=True)
        counted = self._counts[domains] != _NO_DOMAIN
        found = zip(positions[counted].tolist(), self._counts[domains[counted]].tolist(), strict=True)
        return {cluster[position].labels[key]: count for position, count in found}
