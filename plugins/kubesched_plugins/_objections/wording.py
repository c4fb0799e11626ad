"""Short descriptions of quantities, selectors and lists."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import SupportsInt

import numpy as np

from kubesched import BoolArray, Nodes, Pod, Remedy
from kubesched.objects import NodeSelectorTerm, Requirement, Selector

_UNITS = {"Ti": 1 << 40, "T": 10**12, "Gi": 1 << 30, "G": 10**9, "Mi": 1 << 20, "M": 10**6, "Ki": 1 << 10}
_MAX_RULES = 10
_WELL_KNOWN = {
    "kubernetes.io/hostname": "node",
    "topology.kubernetes.io/zone": "zone",
    "topology.kubernetes.io/region": "region",
}


def only(nodes: Nodes, mask: BoolArray) -> Nodes:
    return nodes.select(np.flatnonzero(mask))


def removal(pod: Pod) -> Iterator[Remedy]:
    """Suggest removing a conflicting pod on another node. `explain` itself tries the node's own pods."""
    if not pod.terminating and not (pod.controller and pod.controller.kind in ("DaemonSet", "Node")):
        yield Remedy(f"remove pod {pod.key} from {pod.node_name}", without=[pod], code="remove-pod")


def some(names: Iterable[str], shown: int = 3, *, of: SupportsInt | None = None) -> str:
    """`a, b and 5 more`. If the total is given as `of`, only the first `shown` names are read."""
    listed = list(names if of is None else islice(names, shown))
    rest = (len(listed) if of is None else int(of)) - shown
    return ", ".join(listed[:shown]) + (f" and {rest:,} more" if rest > 0 else "")


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def size(amount: int) -> str:
    """Bytes as a quantity. One that is not round is rounded down."""
    for suffix, unit in _UNITS.items():
        if amount >= unit and amount * (4 if unit >= 10**9 else 1) % unit == 0 and amount < 10_000 * unit:
            return f"{amount / unit:g}{suffix}"
    if amount >= 10 << 30:
        return f"{(amount * 10 >> 30) / 10:.1f}".removesuffix(".0") + "Gi"
    return f"{amount >> 20}Mi" if amount >> 20 else str(amount)


def quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return (
            f"{amount}m"
            if 0 < amount < 1000
            else f"{amount // 1000}.{amount % 1000:03}".rstrip("0").rstrip(".")
        )
    in_bytes = resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")
    return size(amount) if in_bytes else str(amount)


def topology(key: str) -> str:
    """What a domain of this key is called."""
    return _WELL_KNOWN.get(key, key)


def requirement(rule: Requirement) -> str:
    """As `kubectl -l` takes it."""
    key, values = rule.key, some(rule.values, 4, of=len(rule.values))
    if rule.operator in ("In", "NotIn") and len(rule.values) != 1:
        return f"{key} {rule.operator.lower()} ({values})"
    sign = {"In": "=", "NotIn": "!=", "Gt": ">", "Lt": "<"}.get(rule.operator)
    return f"{key}{sign}{values}" if sign else key if rule.operator == "Exists" else f"!{key}"


def selector(labels: Selector) -> str:
    if labels == Selector.compile(None):
        return "no labelSelector"
    return _all_of(labels.requirements) or "any labels"


def _all_of(rules: Sequence[Requirement]) -> str:
    rest = len(rules) - _MAX_RULES
    return ",".join(map(requirement, rules[:_MAX_RULES])) + (f" and {rest:,} more" if rest > 0 else "")


def alternatives(terms: Iterable[NodeSelectorTerm]) -> str:
    said = [_all_of(term.match_expressions + term.match_fields) for term in islice(terms, 4)]
    return " or ".join(each or "an empty term" for each in said[:3] or [""]) + (
        " or others" * (len(said) > 3)
    )


def values_of(key: str, nodes: Nodes) -> str:
    """Describe the values that these nodes have for the label."""
    values = Counter(node.labels.get(key) for node in nodes)
    subject = "it has" if len(nodes) == 1 else "they have"
    if list(values) == [None]:
        return f"{subject} no such label"
    names = ("none" if value is None else value or '""' for value, _ in values.most_common())
    return f"{subject} {some(names)}"
