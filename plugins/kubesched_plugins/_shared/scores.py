"""Arithmetic that score plugins share."""

import numpy as np
from numpy.typing import NDArray

from kubesched import MAX_SCORE, IntArray


def largest(values: IntArray) -> int:
    """Like `values.max()`, which is three times slower on small arrays."""
    return values.item(values.argmax())


def smallest(values: IntArray) -> int:
    return values.item(values.argmin())


def scaled_to_highest(scores: IntArray) -> IntArray:
    """Scale non-negative scores so that the highest gets the maximum."""
    highest = largest(scores)
    return scores * MAX_SCORE // highest if highest else scores


def rounded(values: NDArray[np.float64]) -> IntArray:
    """Round non-negative values half up, as Go does. NumPy rounds half to even."""
    whole = values.astype(np.int64)
    return whole + (values - whole >= 0.5)


def percent(part: IntArray, whole: IntArray) -> IntArray:
    if largest(whole) > 1 << 56:  # Some file systems report exabytes, which would overflow.
        scale = np.where(whole > 1 << 56, 7, 0)
        part, whole = part >> scale, whole >> scale
    return part * MAX_SCORE // np.maximum(whole, 1)
