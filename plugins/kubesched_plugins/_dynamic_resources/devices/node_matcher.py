"""Matching the node selectors of slices and allocations, at a cost that does not grow with the selector.

The API server does not limit a selector's requirements or their values, and each is put to every node.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from kubesched import Node
from kubesched.objects import NodeSelector, Requirement
from kubesched_plugins._dynamic_resources.work import BoundedCache

_Compiled = tuple[NodeSelector, list[tuple["_ByKey", "_ByKey"]]]
_IS_INTEGER = (Requirement("", "Gt", ("-1",)), Requirement("", "Lt", ("0",)))


class NodeMatcher:
    def __init__(self) -> None:
        # By identity, since hashing a selector reads all of it. An entry keeps its selector alive.
        self._compiled: BoundedCache[int, _Compiled] = BoundedCache(1 << 20)

    def matches(self, selector: NodeSelector, node: Node) -> bool:
        _, terms = self._compiled.get(id(selector)) or self._compile(selector)
        name = {"metadata.name": node.name}
        return any(labels.matches(node.labels) and fields.matches(name) for labels, fields in terms)

    def _compile(self, selector: NodeSelector) -> _Compiled:
        terms = [each for each in selector.terms if each.match_expressions or each.match_fields]
        size = sum(8 + len(it.values) for each in terms for it in each.match_expressions + each.match_fields)
        compiled = [(_ByKey(each.match_expressions), _ByKey(each.match_fields)) for each in terms]
        return self._compiled.put(id(selector), (selector, compiled), 8 + size)


class _ByKey:
    """Requirements that must all hold, grouped by the label that they are about."""

    def __init__(self, requirements: Iterable[Requirement]) -> None:
        grouped = defaultdict(list)
        for each in requirements:
            grouped[each.key].append(each)
        self._required = {key for key, group in grouped.items() if not all(it.accepts(None) for it in group)}
        self._grouped = dict(grouped)
        self._merged: dict[str, _Merged] = {}

    def matches(self, labels: Mapping[str, str]) -> bool:
        if not self._required <= labels.keys():
            return False
        for key in labels.keys() & self._grouped.keys():
            if key not in self._merged:
                self._merged[key] = _Merged(self._grouped[key])
            if not self._merged[key].accepts(labels[key]):
                return False
        return True


class _Merged:
    """All requirements on one label, for a node that has it."""

    def __init__(self, group: Sequence[Requirement]) -> None:
        allowed = [set(each.values) for each in group if each.operator == "In"]
        self._allowed = set.intersection(*allowed) if allowed else None
        self._forbidden = {value for each in group if each.operator == "NotIn" for value in each.values}
        self._bounds: list[Requirement] = []
        for operator, strictest in (("Gt", max), ("Lt", min)):
            bounds = [each for each in group if each.operator == operator]
            if not all(map(_has_integer, bounds)):
                self._allowed = set()
            elif bounds:
                self._bounds.append(strictest(bounds, key=lambda each: int(each.values[0])))
        if any(each.operator == "DoesNotExist" for each in group):
            self._allowed = set()

    def accepts(self, value: str) -> bool:
        allowed = (self._allowed is None or value in self._allowed) and value not in self._forbidden
        return allowed and all(each.accepts(value) for each in self._bounds)


def _has_integer(bound: Requirement) -> bool:
    return len(bound.values) == 1 and any(each.accepts(bound.values[0]) for each in _IS_INTEGER)
