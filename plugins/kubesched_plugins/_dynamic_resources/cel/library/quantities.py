"""Quantities, and the comparisons that they share with versions."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any, TypeVar

from kubesched.objects import parse_quantity
from kubesched_plugins._dynamic_resources.cel.library.values import (
    Overload,
    UnsupportedError,
    kind_of,
    pack,
    succeeds,
    unpack,
)
from kubesched_plugins._dynamic_resources.cel.library.versions import precedence

T = TypeVar("T")
_NANO = 10**9
_MAX_INT64 = (1 << 63) - 1
_PARTS = re.compile(r"[+-]?0*([0-9]*)(?:\.([0-9]*))?(.*)")
_WITHOUT_DIGITS = re.compile(r"[+-]?\.?([KMGTPE]i|[numkMGTPE])?")
_HUGE_EXPONENT = re.compile(r"[+-]?[0-9.]+[eE][+-]?[0-9]{4,}")


class Quantities:
    """Kubernetes holds a quantity as digits and a power of ten, its scale, which depends on the spelling.

    The scale decides `isInteger`, true of `1` but not of `1000m`, and how `asApproximateFloat` rounds.
    Equal quantities must be equal bytes, so the scales seen in one evaluation are kept here instead.
    """

    def __init__(self) -> None:
        self._scales: defaultdict[int, set[int]] = defaultdict(set)

    def reset(self) -> None:
        self._scales.clear()

    def capacity(self, value: str | float) -> bytes:
        """The API server respells a capacity, so that `1.5Gi` arrives as `1536Mi`."""
        nanos, scale = _parse(str(value))
        if abs(nanos) < 10**11 * _NANO:
            scale = next(each for each in (0, -3, -6, -9) if nanos % 10 ** (each + 9) == 0)
        return self._make(nanos, scale)

    def overloads(self) -> Iterator[Overload]:
        yield Overload("quantity(string)", lambda text: self._make(*_parse(text)))
        yield Overload("isQuantity(string)", succeeds(_parse))
        yield Overload("sign(bytes)", lambda value: _compare(value, pack("quantity", 0)))
        yield Overload("bytes.isInteger()", partial(self._by_scale, _is_integer))
        yield Overload("bytes.asInteger()", self._as_integer)
        yield Overload("bytes.asApproximateFloat()", partial(self._by_scale, _as_float))
        for operand in ("bytes", "int"):
            yield Overload(f"bytes.add({operand})", partial(self._add, 1))
            yield Overload(f"bytes.sub({operand})", partial(self._add, -1))
        yield Overload("bytes.compareTo(bytes)", _compare)
        yield Overload("bytes.isGreaterThan(bytes)", lambda one, other: _compare(one, other) > 0)
        yield Overload("bytes.isLessThan(bytes)", lambda one, other: _compare(one, other) < 0)

    def _make(self, nanos: int, *scales: int) -> bytes:
        self._scales[nanos].update(scales)
        return pack("quantity", nanos)

    def _add(self, sign: int, one: bytes, other: bytes | int) -> bytes:
        left, right = _nanos(one), _nanos(self._make(other * _NANO, 0) if isinstance(other, int) else other)
        if not left or not right:
            return self._make(left + sign * right, *self._scales[left or right])
        return self._make(
            left + sign * right, *{min(a, b) for a in self._scales[left] for b in self._scales[right]}
        )

    def _by_scale(self, function: Callable[[int, int], T], value: bytes) -> T:
        nanos = _nanos(value)
        results = {function(nanos, scale) for scale in self._scales[nanos]}
        if len(results) > 1:
            raise UnsupportedError(
                "converting a quantity that the expression spells in two ways, as 1 and 1000m"
            )
        return results.pop()

    def _as_integer(self, value: bytes) -> int:
        if not self._by_scale(_is_integer, value):
            raise ValueError("cannot convert value to integer")
        return _nanos(value) // _NANO


def _parse(text: str) -> tuple[int, int]:
    """The value in billionths, rounded away from zero, and the scale."""
    if text and _WITHOUT_DIGITS.fullmatch(text):
        return 0, 0
    if _HUGE_EXPONENT.fullmatch(text):
        raise UnsupportedError("a quantity with an exponent of more than three digits")
    if text != text.strip():
        raise ValueError(f"{text!r} is not a quantity")
    value = parse_quantity(text)
    size = min(abs(value), Fraction(_MAX_INT64)) if text.endswith("i") else abs(value)
    return math.ceil(size * _NANO) * (-1 if value < 0 else 1), _scale(text)


def _scale(text: str) -> int:
    """A quantity whose digits might overflow 64 bits is held in billionths."""
    whole, fraction, suffix = _PARTS.findall(text)[0]
    digits, unit = len(whole or "0") + len(fraction), parse_quantity(f"1{suffix}")
    exponent = len(str(unit.numerator)) - len(str(unit.denominator))
    if suffix.endswith("i"):
        return 0 if not fraction and digits + exponent <= 14 else -9
    return max(exponent - len(fraction), -9) if digits <= 18 else -9


def _is_integer(nanos: int, scale: int) -> bool:
    return scale >= 0 and -_MAX_INT64 - 1 <= nanos // _NANO <= _MAX_INT64


def _as_float(nanos: int, scale: int) -> float:
    digits: int = nanos // 10 ** (scale + 9)
    return digits * (float(f"1e{scale}") if scale >= 0 else 1 / float(f"1e{-scale}"))


def _nanos(value: bytes) -> int:
    return int(unpack("quantity", value))


def _compare(one: bytes, other: bytes) -> int:
    key: Callable[[bytes], Any] = precedence if kind_of(one) == "semver" else _nanos
    left, right = key(one), key(other)
    return int(left > right) - int(left < right)
