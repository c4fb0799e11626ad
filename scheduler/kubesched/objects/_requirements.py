"""Conditions on labels. A long list of them gets an index, so that one match does not read it all."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Literal, TypeVar

import numpy as np
from msgspec.structs import force_setattr
from numpy.typing import NDArray

from kubesched.objects._object import Struct

T = TypeVar("T")
LONG = 16
"""A list with more entries than this is indexed."""

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


def integer(text: str) -> int | None:
    """As Go reads an int64: no spaces, no underscores."""
    return int(text) if _INTEGER.fullmatch(text) and -(1 << 63) <= int(text) < 1 << 63 else None


class LongTuple(tuple[T, ...]):
    """Equal to the plain tuple, and encoded like it. Unlike a frozen struct, it can cache an index."""

    def __hash__(self) -> int:
        return self._hash

    def __contains__(self, item: object) -> bool:
        return item in self._members

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (tuple(self),)  # A string's hash is not valid in another process.

    @cached_property
    def _hash(self) -> int:
        return tuple.__hash__(self)

    @cached_property
    def _members(self) -> frozenset[T]:
        return frozenset(self)


class Requirement(Struct, frozen=True):
    """One condition on one label."""

    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if len(self.values) > LONG:
            force_setattr(self, "values", LongTuple(self.values))

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for a missing label, meets the condition."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        number, bound = None if value is None else integer(value), bound_of(self)
        if number is None or bound is None:
            return False
        return number > bound if operator == "Gt" else number < bound


def bound_of(comparison: Requirement) -> int | None:
    """None for a malformed `Gt` or `Lt`, which nothing meets."""
    return integer(comparison.values[0]) if len(comparison.values) == 1 else None


class LongRequirements(LongTuple[Requirement]):
    """Requirements that must all hold."""

    @cached_property
    def by_key(self) -> Mapping[str, Sequence[Requirement]]:
        """Equivalent requirements, with each operator at most once for each label."""
        by_key: dict[str, list[Requirement]] = {}
        for each in self:
            by_key.setdefault(each.key, []).append(each)
        for key, rules in by_key.items():
            if len(rules) > 1:
                operators = dict.fromkeys(each.operator for each in rules)
                by_key[key] = [_merged([each for each in rules if each.operator == it]) for it in operators]
        return by_key

    @cached_property
    def needed(self) -> frozenset[str]:
        """The labels that must be present."""
        return frozenset([each.key for each in self if each.operator not in ("NotIn", "DoesNotExist")])

    def matches(self, labels: Mapping[str, str]) -> bool:
        return labels.keys() >= self.needed and all(
            rule.accepts(labels[key])
            for key in self.by_key.keys() & labels.keys()
            for rule in self.by_key[key]
        )


def _merged(rules: Sequence[Requirement]) -> Requirement:
    """One requirement that says the same as several with one key and operator."""
    first, lists = rules[0], [each.values for each in rules]
    if first.operator == "In":
        return Requirement(first.key, "In", tuple(set(first.values).intersection(*lists)))
    if first.operator == "NotIn":
        return Requirement(first.key, "NotIn", tuple(set[str]().union(*lists)))
    if first.operator in ("Gt", "Lt"):
        bounds = [bound for each in rules if (bound := bound_of(each)) is not None]
        tightest = max if first.operator == "Gt" else min
        values = (str(tightest(bounds)),) if len(bounds) == len(rules) else ()
        return Requirement(first.key, first.operator, values)
    return first


class SelectorSet:
    """Matches one set of labels against many selectors at once, by counting each one's unmet requirements."""

    def __init__(self, selectors: Iterable[Iterable[Requirement]]) -> None:
        # Postings from a key, or a key with a value, are flat arrays: a list for each would keep the
        # garbage collector busy. An entry says that the label meets (-1) or breaks (1) a requirement.
        self._codes = codes = dict[str, int]()
        unmet, posted, owners, steps = list[int](), list[int](), list[int](), list[int]()
        compared: defaultdict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        for number, requirements in enumerate(selectors):
            unmet.append(0)
            for each in requirements:
                key, operator = each.key, each.operator
                positive = operator != "NotIn" and operator != "DoesNotExist"
                unmet[number] += positive
                if operator == "Gt" or operator == "Lt":
                    if (bound := bound_of(each)) is not None:
                        compared[key, operator].append((number, bound))
                    continue
                listed = operator == "In" or operator == "NotIn"
                values = set(each.values) if len(each.values) > 1 else each.values
                for value in values if listed else (None,):
                    posted.append(codes.setdefault(key if value is None else f"{key}\0{value}", len(codes)))
                    owners.append(number)
                    steps.append(-1 if positive else 1)
        self._unmet = np.array(unmet, np.int64)
        entries = np.array([posted, owners, steps], np.int64)
        entries = entries[:, entries[0].argsort(kind="stable")]
        self._entries, self._starts = entries[1:], np.searchsorted(entries[0], np.arange(len(codes) + 1))
        self._compared = dict(compared)
        self._compared_keys = {key for key, _ in compared}

    def relevant(self, labels: Mapping[str, str]) -> frozenset[object]:
        """The part of these labels that the selectors read. Labels with equal parts match alike."""
        compared = [(key, labels[key]) for key in self._compared_keys.intersection(labels)]
        return frozenset([*self._posted(labels), *compared])

    def matches(self, labels: Mapping[str, str]) -> NDArray[np.bool_]:
        unmet = self._unmet.copy()
        if codes := self._posted(labels):
            found = [self._entries[:, self._starts[code] : self._starts[code + 1]] for code in codes]
            selectors, steps = np.concatenate(found, axis=1)
            np.add.at(unmet, selectors, steps)
        for key in self._compared_keys.intersection(labels):
            if (number := integer(labels[key])) is not None:
                for operator, holds in (("Gt", np.greater), ("Lt", np.less)):
                    if pairs := self._compared.get((key, operator)):
                        selectors, bounds = np.array(pairs, np.int64).T
                        np.add.at(unmet, selectors[holds(number, bounds)], -1)
        matched: NDArray[np.bool_] = unmet == 0
        return matched

    def _posted(self, labels: Mapping[str, str]) -> list[int]:
        spelt = [*labels, *[f"{key}\0{value}" for key, value in labels.items()]]
        return [self._codes[label] for label in spelt if label in self._codes]
