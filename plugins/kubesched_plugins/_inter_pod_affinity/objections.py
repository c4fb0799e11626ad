"""InterPodAffinity's messages and remedies for `explain`."""

from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, IntArray, Nodes, Objection, Pod, Remedy
from kubesched.objects import AffinityTerm, Manifest
from kubesched_plugins._objections.wording import only, removal, selector, some, topology

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_NAMED, _LISTED = 2, 5


class Conflicts(NamedTuple):
    """The pods that keep a pod out of the domains of some nodes."""

    mask: BoolArray
    key: str
    names: str
    remedies: list[Remedy]


def conflicts(
    nodes: Nodes, mask: BoolArray, key: str, on_node: IntArray, weigh: Callable[[Pod], int]
) -> Conflicts:
    """`on_node` is the number of conflicting pods on each node of the cluster."""
    cluster, near = nodes.cluster, only(nodes, mask)
    domains, own = cluster.domains(key), near.domains(key)
    hosts = (on_node > 0) & np.isin(domains, own)
    nominees = [each for node in near for each in node.added if weigh(each)] if near.hypothetical else []
    placed = list(islice(_pods(only(cluster, hosts), weigh), _NAMED))
    names = [each.key for each in placed] + [f"{each.key} (nominated)" for each in nominees]
    # Suggest removing a domain's only conflicting pod: `explain` does not try pods on other nodes.
    single_pod_domains = own[np.bincount(domains, on_node)[own] == 1]
    pods = _pods(only(cluster, hosts & np.isin(domains, single_pod_domains[:1])), weigh)
    remedies = [remedy for each in pods for remedy in removal(each)]
    total = len(names) if len(placed) < _NAMED else int(on_node[hosts].sum()) + len(nominees)
    return Conflicts(mask, key, some(names, _NAMED, of=total), remedies)


def own_conflict(pod: Pod, written: Manifest, term: AffinityTerm, by: Conflicts) -> Objection:
    soften = _preferring(
        pod, written, [term], f"make the anti-affinity to {selector(term.selector)} preferred"
    )
    text = f"must not share a {topology(by.key)} with {selector(term.selector)}: {by.names}"
    return Objection(text, [soften, *by.remedies], mask=by.mask, code="pod-anti-affinity")


def existing_conflict(by: Conflicts) -> Objection:
    return Objection(
        f"kept out of the {topology(by.key)} by the anti-affinity of {by.names}",
        by.remedies,
        mask=by.mask,
        code="others-anti-affinity",
    )


def unmet_affinity(
    pod: Pod,
    written: Manifest,
    terms: Sequence[AffinityTerm],
    nodes: Nodes,
    mask: BoolArray,
    on_node: IntArray,
    weigh: Callable[[Pod], int],
) -> Objection:
    """`on_node` counts the pods that match all the terms."""
    keys = list(dict.fromkeys(term.topology_key for term in terms))
    selectors = list(dict.fromkeys(term.selector for term in terms))
    wanted = _joined([*dict.fromkeys(map(selector, selectors[:_LISTED]))], len(selectors))
    shared = _joined([*map(topology, keys[:_LISTED])], len(keys))
    if (missing := next((key for key in keys if not nodes.domains(key)[mask].any()), None)) is not None:
        found = f"the label {missing} is missing"
    elif on_node.any():
        hosts = only(nodes.cluster, on_node > 0)
        places = (f"{each.key} on {each.node_name}" for each in _pods(hosts, weigh))
        found = f"such pods are elsewhere: {some(places, 1, of=on_node.sum())}"
    elif any(term.namespace_selector for term in terms):
        found = "no node has such a pod in the namespaces selected"
    else:
        found = f"no node has such a pod in namespace {some(sorted(terms[0].namespaces))}"
    soften = _preferring(pod, written, terms, "make the pod affinity preferred")
    return Objection(
        f"must share a {shared} with {wanted}; {found}", [soften], mask=mask, code="pod-affinity"
    )


def _joined(listed: list[str], total: int) -> str:
    return " and ".join(listed + [f"{total - _LISTED:,} more"] * (total > _LISTED))


def _preferring(pod: Pod, affinity: Manifest, terms: Sequence[AffinityTerm], text: str) -> Remedy:
    """`affinity` is that field of the pod's manifest."""
    anti = terms[0].anti
    field = "podAntiAffinity" if anti else "podAffinity"
    rules = affinity[field]
    compiled = [each for each in pod.affinity_terms if each.required and each.anti == anti]
    chosen = set(terms)
    pairs = [(written, term in chosen) for written, term in zip(rules[_REQUIRED], compiled, strict=True)]
    moved = [{"weight": 100, "podAffinityTerm": written} for written, is_chosen in pairs if is_chosen]
    kept = [written for written, is_chosen in pairs if not is_chosen]
    patch = {_REQUIRED: kept, _PREFERRED: [*(rules.get(_PREFERRED) or ()), *moved]}
    return Remedy(text, {"spec": {"affinity": {field: patch}}}, code="relax-pod-affinity")


def _pods(nodes: Nodes, weigh: Callable[[Pod], int]) -> Iterator[Pod]:
    return (each for node in nodes for each in node.pods if weigh(each))
