"""The changes that can help a pod which affinity or anti-affinity has rejected."""

from collections.abc import Hashable

from kubesched import Change, Handle, Node, Pod, Topics, WakeOn
from kubesched.objects import AffinityTerm, Namespace
from kubesched_plugins._inter_pod_affinity.counts import anti_affinity_keys, namespace_labels
from kubesched_plugins._shared.topics import MAX_TOPICS, label_topics, selector_topics, topics_of

_EXISTING_ANTI_AFFINITY = "repelled"
"""Prefixes the topics for placed pods' anti-affinity terms that may match a waiting pod."""
_MANY_LABELS = _EXISTING_ANTI_AFFINITY, "any"
_MANY_TERMS = 16


class Hints:
    def __init__(self, handle: Handle) -> None:
        self._handle = handle

    def wake_on(self) -> list[WakeOn]:
        return [
            WakeOn(
                Pod, Change.ADD | Change.DELETE | Change.LABELS, self._pod_changed, Topics(_topics, _touched)
            ),
            WakeOn(Node, Change.ADD | Change.DELETE | Change.LABELS, self._node_changed),
            WakeOn(Namespace, Change.ADD | Change.DELETE | Change.OTHER, self._namespace_changed),
        ]

    def _pod_changed(self, pod: Pod, old: Pod | None, new: Pod | None) -> bool:
        def matches(term: AffinityTerm, other: Pod | None) -> bool:
            return other is not None and term.matches(other, namespace_labels(self._handle, other))

        def all_match(other: Pod | None) -> bool:
            totals = pod.affinity_to(other, namespace_labels(self._handle, other)) if other else None
            return totals is not None and sum(totals.attracting.values()) == wanted

        if len(pod.affinity_terms) > _MANY_TERMS:  # Too many to see which of them stopped matching.
            if old and pod.affinity_to(old, namespace_labels(self._handle, old)).repelling:
                return True
        elif any(
            term.required and term.anti and matches(term, old) and not matches(term, new)
            for term in pod.affinity_terms
        ):
            return True
        if wanted := len(pod.spec.affinity.pod_affinity.required):
            after = all_match(new)
            # A pod that matches its own terms may go anywhere once no other pod matches them.
            if all_match(old) != after and (after or all_match(pod)):
                return True
        return (
            new is None
            and old is not None
            and bool(anti_affinity_keys(old, pod, namespace_labels(self._handle, pod)))
        )

    def _node_changed(self, pod: Pod, old: Node | None, new: Node | None) -> bool:
        if old is None or new is None:  # A node that goes takes its pods out of their domains.
            return True
        # A nominated pod's terms are not indexed, and any removed label could be their topology key.
        if old.labels.keys() - new.labels.keys():
            return True
        changed = {key for key, value in new.labels.items() if old.labels.get(key) != value}
        if any(term.topology_key in changed for term in pod.affinity_terms if term.required):
            return True
        placed = self._handle.nodes.affinity_to(pod, namespace_labels(self._handle, pod))
        return not changed.isdisjoint([*placed.repelling, *placed.attracting])

    def _namespace_changed(self, pod: Pod, old: Namespace | None, new: Namespace | None) -> bool:
        if old and new and old.labels == new.labels:
            return False
        changed = new or old
        selects = any(term.required and term.namespace_selector for term in pod.affinity_terms)
        return selects or (changed is not None and changed.name == pod.namespace)


def _topics(pod: Pod) -> list[Hashable]:
    """Topics for the pods that a waiting pod's terms match, and for the terms that may match it."""
    sought = topics_of(term.selector for term in pod.affinity_terms if term.required)
    if len(pod.labels) > MAX_TOPICS:
        return [*sought, _MANY_LABELS]
    return [*sought, *((_EXISTING_ANTI_AFFINITY, topic) for topic in label_topics(pod))]


def _touched(topics: object, old: Pod | None, new: Pod | None) -> list[Hashable]:
    gone = [term for term in old.affinity_terms if term.required and term.anti] if old and not new else []
    lifted = [(_EXISTING_ANTI_AFFINITY, topic) for term in gone for topic in selector_topics(term.selector)]
    return [*label_topics(old, new), *lifted, *[_MANY_LABELS] * bool(gone)]
