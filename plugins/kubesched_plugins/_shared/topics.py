"""Topics that index waiting pods by the labels their selectors require, so that fewer hints run."""

from collections.abc import Hashable, Iterable

from kubesched import Pod
from kubesched.objects import Selector

MAX_TOPICS = 64
"""A hint runs once per matching topic, so a pod with more than this gets one catch-all topic."""


def topics_of(selectors: Iterable[Selector]) -> list[Hashable]:
    """The topics of a pod that waits for other pods which match any of these."""
    topics: list[Hashable] = []
    for selector in selectors:
        topics += selector_topics(selector)
        if len(topics) > MAX_TOPICS:
            return [None]
    return topics


def selector_topics(selector: Selector) -> list[Hashable]:
    """Labels of which every matching pod has at least one. `[None]` if the selector requires none."""
    for requirement in selector.requirements:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in requirement.values]
    return [None]


def label_topics(*pods: Pod | None) -> list[Hashable]:
    return [None, *(label for pod in pods if pod for label in pod.labels.items())]
