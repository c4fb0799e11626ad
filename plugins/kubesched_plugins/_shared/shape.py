"""A score as a piecewise linear function of utilisation."""

from itertools import pairwise
from typing import Annotated

import numpy as np
from pydantic import AfterValidator, Field

from kubesched import MAX_SCORE, IntArray, Settings

_MAX_POINT_SCORE = 10


class ShapePoint(Settings):
    utilization: int = Field(0, ge=0, le=100)
    score: int = Field(0, ge=0, le=_MAX_POINT_SCORE)


def _ascending(points: list[ShapePoint]) -> list[ShapePoint]:
    if any(left.utilization >= right.utilization for left, right in pairwise(points)):
        raise ValueError("utilization must rise from each point to the next")
    return points


Shape = Annotated[list[ShapePoint], Field(min_length=1), AfterValidator(_ascending)]


def score_table(shape: Shape) -> IntArray:
    """The score at each whole percentage from 0 to 100."""
    points = [(point.utilization, point.score * (MAX_SCORE // _MAX_POINT_SCORE)) for point in shape]
    table = np.full(101, points[0][1])
    for (left, low), (right, high) in pairwise(points):
        for utilization in range(left, right):
            # Truncated towards zero, as Go divides, on falling slopes too.
            table[utilization] = low + int((high - low) * (utilization - left) / (right - left))
    table[points[-1][0] :] = points[-1][1]
    return table
