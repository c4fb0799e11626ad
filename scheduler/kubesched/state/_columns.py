"""Named int64 columns that grow together."""

from collections.abc import Hashable
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from kubesched.framework._nodes import IntArray

Scalar = TypeVar("Scalar", bound=np.generic)


class Columns(dict[Hashable, IntArray]):
    """Indexing creates a column of zeros. Growing replaces the arrays, so do not keep one."""

    def __init__(self) -> None:
        self._zeros: IntArray = np.zeros(64, np.int64)

    def __missing__(self, name: Hashable) -> IntArray:
        column = self[name] = self._zeros.copy()
        return column

    def read(self, name: Hashable) -> IntArray:
        """A column, without creating it: pending pods may ask for any resource."""
        return self.get(name, self._zeros)

    def reserve(self, size: int) -> None:
        if size > len(self._zeros):
            for name, column in self.items():
                self[name] = np.concatenate((column, self._zeros))
            self._zeros = np.zeros(2 * len(self._zeros), np.int64)


def frozen(array: NDArray[Scalar]) -> NDArray[Scalar]:
    array.setflags(write=False)
    return array


def check(holds: object, what: str) -> None:
    """For `validate()`: unlike `assert`, it survives `python -O`."""
    if not holds:
        raise AssertionError(f"inconsistent {what}")
