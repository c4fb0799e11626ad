"""Topics for hints about label selectors: a selector can match only pods with which it shares one."""

from collections.abc import Hashable, Iterable

from kubesched import Pod
from kubesched.objects import Selector

MAX_TOPICS = 64
"""A hint is asked once for each topic that a pod shares with a change. With more, one topic is cheaper."""


def topics_of(selectors: Iterable[Selector]) -> list[Hashable]:
    """The topics of a pod that waits for other pods which match any of these."""
    topics: list[Hashable] = []
    for selector in selectors:
        topics += selector_topics(selector)
        if len(topics) > MAX_TOPICS:
            return [None]
    return topics


def selector_topics(selector: Selector) -> list[Hashable]:
    """The labels of which a matching pod must have one, or None for any pod."""
    for requirement in selector.requirements:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in requirement.values]
    return [None]


def label_topics(*pods: Pod | None) -> list[Hashable]:
    return [None, *(label for pod in pods if pod for label in pod.labels.items())]
