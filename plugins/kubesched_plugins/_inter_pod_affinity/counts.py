"""Counting the pods that terms are about, by topology domain."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import reduce

import numpy as np

from kubesched import BoolArray, Handle, IntArray, Nodes, Pod
from kubesched.objects import AffinityTerm, Namespace, PodSelector
from kubesched_plugins._domains import domain_totals


@dataclass(frozen=True, slots=True, eq=False)
class Count:
    """For each node of the cluster, how many pods of some sort its domain has."""

    topology_key: str
    on_node: IntArray
    in_domain: IntArray
    weigh: Callable[[Pod], int]
    """What one more pod adds to the count."""

    @staticmethod
    def of(key: str, cluster: Nodes, on_node: IntArray, weigh: Callable[[Pod], int]) -> "Count":
        domains = cluster.domains(key)
        return Count(key, on_node, domain_totals(domains, on_node)[domains], weigh)

    def any_near(self, nodes: Nodes) -> BoolArray:
        count = nodes.take(self.in_domain)
        if nodes.hypothetical:
            count = count + nodes.delta(self.weigh) * (nodes.domains(self.topology_key) > 0)
        return count > 0


def objecting_counts(
    pod: Pod, labels: Mapping[str, str], objections: list[AffinityTerm], nodes: Nodes
) -> list[Count]:
    def count(key: str) -> Count:
        on_node = reduce(np.add, [nodes.carriers(term) for term in objections if term.topology_key == key])
        return Count.of(key, nodes, on_node, lambda other: objecting_keys(other, pod, labels).count(key))

    return [count(key) for key in dict.fromkeys(term.topology_key for term in objections)]


def objecting_keys(placed: Pod, pod: Pod, labels: Mapping[str, str]) -> list[str]:
    """The topology keys by which a placed pod's required anti-affinity keeps this pod away.

    `labels` are those of the pod's namespace.
    """
    terms = placed.affinity_terms
    return [term.topology_key for term in terms if term.required and term.anti and term.matches(pod, labels)]


def both(one: PodSelector, other: PodSelector) -> PodSelector:
    scopes = [each.namespaces for each in (one, other) if each.namespaces is not None]
    return PodSelector(one.labels & other.labels, frozenset.intersection(*scopes) if scopes else None)


def namespace_labels(handle: Handle, pod: Pod) -> Mapping[str, str]:
    namespace = handle.store(Namespace).get(pod.namespace)
    return namespace.labels if namespace else {}
