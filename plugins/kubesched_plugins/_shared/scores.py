"""Arithmetic that score plugins share."""

import numpy as np
from numpy.typing import NDArray

from kubesched import MAX_SCORE, IntArray


def largest(values: IntArray) -> int:
    """`max()` takes three times as long on a sample of nodes."""
    return values.item(values.argmax())


def smallest(values: IntArray) -> int:
    return values.item(values.argmin())


def scaled_to_highest(scores: IntArray) -> IntArray:
    """Scale non-negative scores so that the highest gets the maximum."""
    highest = largest(scores)
    return scores * MAX_SCORE // highest if highest else scores


def rounded(values: NDArray[np.float64]) -> IntArray:
    """Round non-negative values as Go does. NumPy would take halves to the even side."""
    whole = values.astype(np.int64)
    return whole + (values - whole >= 0.5)
