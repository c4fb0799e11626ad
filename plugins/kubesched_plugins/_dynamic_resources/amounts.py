"""Quantities of counters and capacities, as integers in billionths, which is Kubernetes' finest unit."""

import math
from functools import lru_cache
from typing import TypeAlias

from kubesched.objects import parse_quantity

Quantity: TypeAlias = str | int | float

ONE = 10**9
_UNITS = {suffix: ONE << 10 * power for power, suffix in enumerate(("Ki", "Mi", "Gi", "Ti", "Pi"), 1)}
_FRACTIONS = {"": ONE, "m": 10**6, "u": 10**3, "n": 1}


@lru_cache(4096)
def amount(quantity: Quantity) -> int:
    """Raises ValueError."""
    return math.ceil(parse_quantity(quantity) * ONE)


@lru_cache(4096)
def as_quantity(value: int) -> str:
    units = (*reversed(_UNITS.items()), *_FRACTIONS.items())
    return next(f"{value // unit}{suffix}" for suffix, unit in units if not value % unit) if value else "0"


def check(*quantities: Quantity | None) -> None:
    """For decoding, so that an object with a malformed quantity is refused with the field's name."""
    for each in quantities:
        if each is not None:
            amount(each)
