"""Named int64 columns that grow together."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kubesched.framework._nodes import IntArray

Scalar = TypeVar("Scalar", bound=np.generic)
_FEW = 32


class Columns(dict[Hashable, IntArray]):
    """Indexing creates a column of zeros. Growing replaces the arrays, so do not keep one.

    Columns that users name, such as resources, are written with `put`, and dropped once all zero. To save
    memory, only the first `dense` of them and the well filled ones are arrays; the rest are dictionaries.
    """

    def __init__(self, dense: int) -> None:
        self._zeros: IntArray = frozen(np.zeros(64, np.int64))
        self._read_only: dict[Hashable, IntArray] = {}  # Views of the arrays. Making one is slow.
        self._dense = dense
        self._filled: dict[Hashable, int] = {}  # For each array that `put` made, its non-zero cells.
        self._sparse: dict[Hashable, dict[int, int]] = {}

    def __missing__(self, name: Hashable) -> IntArray:
        column = self[name] = self._zeros.copy()
        return column

    def names(self) -> set[Hashable]:
        return self.keys() | self._sparse.keys()

    def has(self, name: Hashable) -> bool:
        return name in self or name in self._sparse

    def read(self, name: Hashable) -> IntArray:
        """A read-only column. An unknown name is not stored, since pods may ask for any resource."""
        column = self._read_only.get(name)
        if column is not None:
            return column
        if name in self:
            column = self._read_only[name] = frozen(self[name].view())
            return column
        return frozen(self._spread(self._sparse[name])) if name in self._sparse else self._zeros

    def put(self, name: Hashable, index: int, value: int) -> None:
        column = self.get(name)
        if column is not None:
            change = bool(value) - bool(column.item(index))
            column[index] = value
            if change:
                self._filled[name] += change
                if not self._filled[name]:
                    del self[name], self._filled[name]
                    self._read_only.pop(name, None)
        elif value:
            cells = self._sparse.setdefault(name, {})
            cells[index] = value
            if len(self._filled) < self._dense or len(cells) > _FEW + len(self._zeros) // 128:
                self[name], self._filled[name] = self._spread(cells), len(self._sparse.pop(name))
        elif name in self._sparse:
            self._sparse[name].pop(index, None)
            if not self._sparse[name]:
                del self._sparse[name]

    def reserve(self, size: int) -> None:
        if size > len(self._zeros):
            for name, column in self.items():
                self[name] = np.concatenate((column, self._zeros))
            self._zeros = frozen(np.zeros(2 * len(self._zeros), np.int64))
            self._read_only.clear()

    def _spread(self, cells: dict[int, int]) -> IntArray:
        column = np.zeros(len(self._zeros), np.int64)
        column[list(cells)] = list(cells.values())
        return column


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    array.setflags(write=False)
    return array


def check(holds: object, what: str) -> None:
    """For `validate()`: unlike `assert`, it survives `python -O`."""
    if not holds:
        raise AssertionError(f"inconsistent {what}")
