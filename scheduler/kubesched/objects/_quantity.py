"""Kubernetes quantities such as `250m` and `1.5Gi`, and lists of them."""

import re
from collections.abc import Callable, Mapping
from fractions import Fraction
from functools import lru_cache
from itertools import repeat
from typing import NoReturn, Self, TypeAlias

Spelling: TypeAlias = tuple[str, ...]
"""A resource list's names, and then its quantities."""

# Amounts saturate here, so that sums of a few of them still fit an int64 column.
MAX_AMOUNT = 1 << 61

_MAX_SHARED = 16  # A longer resource list is not cached, so that the cache stays small in bytes.

_QUANTITY = re.compile(r"([+-]?(?:\d+\.?\d*|\.\d+))(?:[eE]([+-]?\d{1,3})|([KMGTPE]i|[numkMGTPE]))?", re.ASCII)
_DECIMAL = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_BINARY = {"Ki": 10, "Mi": 20, "Gi": 30, "Ti": 40, "Pi": 50, "Ei": 60}


def parse_quantity(quantity: str | float) -> Fraction:
    """The exact value of a quantity. Raises ValueError for anything else."""
    return Fraction(*_ratio(quantity))


def _ratio(quantity: str | float) -> tuple[int, int]:
    """A numerator and a denominator. Arithmetic on Fractions would take several times as long."""
    match = _QUANTITY.fullmatch(str(quantity).strip())
    if not match:
        raise ValueError(f"{quantity!r} is not a quantity such as 2, 250m or 1.5Gi")
    number, exponent, suffix = match.groups()
    whole, _, decimals = number.partition(".")
    digits = int(whole + decimals) << _BINARY.get(suffix, 0)
    power = _DECIMAL.get(suffix, 0) + int(exponent or 0) - len(decimals)
    return (digits * 10**power, 1) if power >= 0 else (digits, 10**-power)


class Resources(dict[str, int]):
    """Read-only amounts by resource name: millicores for `cpu`, whole units otherwise, 0 if absent."""

    __slots__ = ("_milli", "_spelling")
    # Kubernetes adds thousandths and rounds afterwards: two containers of 1.1Gi hold fractional bytes.
    _milli: Mapping[str, int]
    _spelling: Spelling | None  # For a list that is short enough to be a cache key.

    @classmethod
    def parse(cls, quantities: Mapping[str, str | float]) -> "Resources":
        """Read a resource list as a manifest spells it."""
        spelling = *quantities, *map(str, quantities.values())
        return as_spelled(spelling) if len(quantities) <= _MAX_SHARED else _parse(spelling)

    @classmethod
    def _from_milli(cls, milli: Mapping[str, int]) -> Self:
        whole = {name: value if name == "cpu" else -(-value // 1000) for name, value in milli.items()}
        if max(whole.values(), default=0) > MAX_AMOUNT:
            whole = {name: min(value, MAX_AMOUNT) for name, value in whole.items()}
        resources = cls(whole)
        resources._milli, resources._spelling = milli, None
        return resources

    def __missing__(self, name: str) -> int:
        return 0

    def __reduce__(self) -> tuple[object, ...]:
        return self._from_milli, (self._milli,)

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("Resources are shared between objects and cannot be changed; copy with dict()")

    __setitem__ = __delitem__ = __ior__ = clear = pop = popitem = setdefault = update = _refuse


@lru_cache(maxsize=8192)
def _thousandths(quantity: str) -> int:
    if quantity.isascii() and quantity.isdecimal():  # As extended resources are.
        return int(quantity) * 1000
    numerator, denominator = _ratio(quantity)
    value = -(-numerator * 1000 // denominator)
    if value < 0:
        raise ValueError(f"{quantity} is negative")
    return value


def _parse(spelling: Spelling) -> Resources:
    milli, count = {}, len(spelling) // 2
    for name, quantity in zip(spelling[:count], spelling[count:], strict=True):
        try:
            milli[name] = _thousandths(quantity)
        except ValueError as error:
            raise ValueError(f"{name}: {error}") from None
    return Resources._from_milli(milli)


@lru_cache(maxsize=4096)
def as_spelled(spelling: Spelling) -> Resources:
    """Replicas share one instance."""
    resources = _parse(spelling)
    resources._spelling = spelling
    return resources


no_resources: Callable[[], Resources] = repeat(as_spelled(())).__next__  # A pod's decoding calls it often.
