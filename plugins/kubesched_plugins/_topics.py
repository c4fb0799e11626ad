"""Topics for hints about label selectors: a selector can match only pods with which it shares one."""

from collections.abc import Hashable

from kubesched import Pod
from kubesched.objects import Selector


def selector_topics(selector: Selector) -> list[Hashable]:
    """The labels of which a matching pod must have one, or None for any pod."""
    for requirement in selector.requirements:
        if requirement.operator == "In":
            return [(requirement.key, value) for value in requirement.values]
    return [None]


def label_topics(*pods: Pod | None) -> list[Hashable]:
    return [None, *(label for pod in pods if pod for label in pod.labels.items())]
