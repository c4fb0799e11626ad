"""Lists and maps."""

from collections.abc import Iterator
from itertools import accumulate
from typing import Any

from kubesched_plugins._dynamic_resources.cel.library.values import Overload, kind_of, unsupported


def overloads() -> Iterator[Overload]:
    yield Overload("list.isSorted()", lambda items: items == sorted(_ordered(items)))
    yield Overload("_sum(list)", _sum)
    yield Overload("_indexOfMin(list)", lambda items: items.index(min(_ordered(items))))
    yield Overload("_indexOfMax(list)", lambda items: items.index(max(_ordered(items))))
    yield Overload("_indexOf(list)", lambda flags: _true_at(flags)[0])
    yield Overload("_lastIndexOf(list)", lambda flags: _true_at(flags)[-1])
    yield Overload("_merge(map,map)", _merge)
    yield Overload("_optionalInMap()", unsupported("optional values in the result of transformMap"))


def _ordered(items: list[Any]) -> list[Any]:
    if any(
        isinstance(each, list | dict) or (isinstance(each, bytearray) and kind_of(bytes(each)) != "bytes")
        for each in items
    ):
        raise ValueError("no such overload: the elements of the list have no order")
    return items


def _sum(items: list[Any]) -> Any:
    if len({type(each) for each in items}) > 1 or any(
        isinstance(it, bool | str | bytearray | list) for it in items
    ):
        raise ValueError("no such overload: sum needs numbers or durations of one type")
    totals = list(accumulate(items)) or [0]
    if any(isinstance(each, int) and not -(1 << 63) <= each < 1 << 63 for each in totals):
        raise ValueError("integer overflow")
    return totals[-1]


def _true_at(flags: list[bool]) -> list[int]:
    return [index for index, flag in enumerate(flags) if flag] or [-1]


def _merge(built: dict[Any, Any], more: dict[Any, Any]) -> dict[Any, Any]:
    for key in more:
        if key in built:
            raise ValueError(f"insert failed: key {key} already exists")
    return built | more
