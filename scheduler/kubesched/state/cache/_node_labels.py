"""Which nodes have which labels. A set of rows is the bits of an int, so a requirement is one operation."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, field
from itertools import accumulate
from operator import or_

import numpy as np

from kubesched.framework._nodes import BoolArray
from kubesched.objects import Requirement
from kubesched.objects._requirements import bound_of, integer

_EVERY_ROW = -1


@dataclass(slots=True)
class NodeLabels:
    _by_key: dict[str, int] = field(default_factory=dict)
    _by_value: dict[str, dict[str, int]] = field(default_factory=dict)
    _numeric: dict[str, tuple[list[int], list[int]]] = field(default_factory=dict, compare=False)
    """For `Gt` and `Lt`: a label's numeric values, sorted, and for each the rows with a smaller value."""

    @property
    def keys(self) -> Set[str]:
        return self._by_key.keys()

    def add(self, row: int, labels: Mapping[str, str]) -> None:
        bit = 1 << row  # Shared by all the labels that only this node has.
        for key, value in labels.items():
            if key in self._by_key:
                self._by_key[key] |= bit
                values = self._by_value[key]
                values[value] = values[value] | bit if value in values else bit
            else:
                self._by_key[key], self._by_value[key] = bit, {value: bit}
        self._numeric.clear()

    def remove(self, row: int, labels: Mapping[str, str]) -> None:
        bit = 1 << row
        for key, value in labels.items():
            values = self._by_value[key]
            if self._by_key[key] == bit:
                del self._by_key[key], self._by_value[key]
                continue
            self._by_key[key] ^= bit
            values[value] ^= bit
            if not values[value]:
                del values[value]
        self._numeric.clear()

    def having(self, key: str) -> int:
        return self._by_key.get(key, 0)

    def meeting(self, requirements: Iterable[Requirement]) -> int:
        """The rows that meet them all. Bits beyond the last row may be set too."""
        rows = _EVERY_ROW
        for each in requirements:
            operator, found = each.operator, 0
            if values := self._by_value.get(each.key):
                if operator == "In" or operator == "NotIn":
                    for value in values.keys() & each.values:
                        found |= values[value]
                elif operator == "Exists" or operator == "DoesNotExist":
                    found = self._by_key[each.key]
                else:
                    found = self._compared(each)
            if operator != "NotIn" and operator != "DoesNotExist":
                rows &= found
            elif found:
                rows &= ~found
            if not rows:
                break
        return rows

    def _compared(self, comparison: Requirement) -> int:
        key, bound = comparison.key, bound_of(comparison)
        if bound is None:
            return 0
        if key not in self._numeric:
            values = self._by_value[key].items()
            pairs = sorted((number, rows) for value, rows in values if (number := integer(value)) is not None)
            earlier = list(accumulate((rows for _, rows in pairs), or_, initial=0))
            self._numeric[key] = [number for number, _ in pairs], earlier
        numbers, earlier = self._numeric[key]
        if comparison.operator == "Lt":
            return earlier[bisect_left(numbers, bound)]
        return earlier[-1] ^ earlier[bisect_right(numbers, bound)]


def as_mask(rows: int, size: int) -> BoolArray:
    packed = rows.to_bytes(size // 8 + 1, "little", signed=True)
    return np.unpackbits(np.frombuffer(packed, np.uint8), count=size, bitorder="little").view(bool)


def rows_of(rows: int) -> Iterator[int]:
    while rows:
        lowest = rows & -rows
        yield lowest.bit_length() - 1
        rows ^= lowest
