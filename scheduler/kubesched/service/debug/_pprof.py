"""Writing pprof's format: a gzipped protocol buffer, with the field numbers of its profile.proto."""

import gzip
import time
from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias


class Frame(NamedTuple):
    function: str
    file: str
    line: int


Stack: TypeAlias = tuple[Frame, ...]
"""Innermost first."""


class PprofProfile:
    def __init__(self, *value_types: tuple[str, str], period: int = 1) -> None:
        """Each sample has one value of each type and unit. Viewers show the last one by default."""
        self._strings = {"": 0}
        self._functions: dict[tuple[str, str], int] = {}
        self._locations: dict[Frame, int] = {}
        self._began = time.time_ns()
        types = [
            _number(1, self._string(name)) + _number(2, self._string(unit)) for name, unit in value_types
        ]
        self._data = bytearray().join(_bytes(1, each) for each in types)
        self._data += _number(9, self._began) + _bytes(11, types[-1]) + _number(12, period)

    def add(self, stack: Stack, values: Sequence[int]) -> None:
        sample = _packed(1, map(self._location, stack)) + _packed(2, values)
        self._data += _bytes(2, sample)

    def comment(self, text: str) -> None:
        self._data += _number(13, self._string(text))

    def encode(self) -> bytes:
        strings = b"".join(_bytes(6, each.encode(errors="replace")) for each in self._strings)
        duration = _number(10, max(0, time.time_ns() - self._began))
        return gzip.compress(self._data + duration + strings, compresslevel=1)

    def _string(self, text: str) -> int:
        return self._strings.setdefault(text, len(self._strings))

    def _function(self, name: str, file: str) -> int:
        if (name, file) not in self._functions:
            number = self._functions[name, file] = len(self._functions) + 1
            fields = _number(1, number) + _number(2, self._string(name)) + _number(4, self._string(file))
            self._data += _bytes(5, fields)
        return self._functions[name, file]

    def _location(self, frame: Frame) -> int:
        if frame not in self._locations:
            number = self._locations[frame] = len(self._locations) + 1
            line = _number(1, self._function(frame.function, frame.file)) + _number(2, frame.line)
            self._data += _bytes(4, _number(1, number) + _bytes(4, line))
        return self._locations[frame]


def _varint(value: int) -> bytes:
    encoded = bytearray()
    while value > 0x7F:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def _number(field: int, value: int) -> bytes:
    return _varint(field << 3) + _varint(value)


def _bytes(field: int, value: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(value)) + value


def _packed(field: int, values: Iterable[int]) -> bytes:
    return _bytes(field, b"".join(map(_varint, values)))
