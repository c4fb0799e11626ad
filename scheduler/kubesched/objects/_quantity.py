"""Kubernetes quantities such as `250m` and `1.5Gi`, and lists of them."""

import math
import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from typing import NoReturn, Self

# Amounts saturate here, so that sums of a few of them still fit an int64 column.
MAX_AMOUNT = 1 << 61

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


def parse_quantity(quantity: str | float) -> Fraction:
    """The exact value of a quantity. Raises ValueError for anything else."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 2, 250m or 1.5Gi")
    number, exponent, suffix = match.groups()
    if suffix in _BINARY:
        return Fraction(number) * (1 << _BINARY[suffix])
    return Fraction(number) * Fraction(10) ** (_DECIMAL[suffix] if suffix else int(exponent or 0))


class Resources(dict[str, int]):
    """Read-only amounts by resource name: millicores for `cpu`, whole units otherwise, 0 if absent."""

    __slots__ = ("_milli",)
    # Kubernetes adds thousandths and rounds afterwards: two containers of 1.1Gi hold fractional bytes.
    _milli: Mapping[str, int]

    @classmethod
    def parse(cls, quantities: Mapping[str, str | float]) -> "Resources":
        """Read a resource list as a manifest spells it."""
        return _parse(tuple(zip(quantities, map(str, quantities.values()), strict=True)))

    @classmethod
    def _from_milli(cls, milli: Mapping[str, int]) -> Self:
        whole = ((name, value if name == "cpu" else -(-value // 1000)) for name, value in milli.items())
        resources = cls((name, min(value, MAX_AMOUNT)) for name, value in whole)
        resources._milli = milli
        return resources

    def __missing__(self, name: str) -> int:
        return 0

    def __reduce__(self) -> tuple[object, ...]:
        return self._from_milli, (self._milli,)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Resources are shared between objects and cannot be changed; copy with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@lru_cache(maxsize=8192)
def _thousandths(name: str, quantity: str) -> int:
    try:
        value = math.ceil(parse_quantity(quantity) * 1000)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    if value < 0:
        raise ValueError(f"{name}: {quantity} is negative")
    return value


@lru_cache(maxsize=4096)  # Replicas share one instance.
def _parse(quantities: tuple[tuple[str, str], ...]) -> Resources:
    return Resources._from_milli({name: _thousandths(name, quantity) for name, quantity in quantities})


def no_resources() -> Resources:
    return _parse(())
