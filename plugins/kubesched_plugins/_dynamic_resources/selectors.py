"""Which devices of a slice some expressions select, with as few evaluations as possible."""

import re
from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar

from kubesched_plugins._dynamic_resources.inventory import Shelf
from kubesched_plugins._dynamic_resources.objects import Device
from kubesched_plugins._dynamic_resources.work import Memo, Work

if TYPE_CHECKING:
    from kubesched_plugins._dynamic_resources.cel import Interpreter

T = TypeVar("T")
_Inputs: TypeAlias = list[tuple[str, str, str]]
"""For each: `attributes` or `capacity`, a domain, and a name."""

_USE_OF_DEVICE = re.compile(
    r"""\bdevice\b(\.driver\b|\.(attributes|capacity)\[["']([\w.-]+)["']\]\.(\w+)\b(?!\s*[(/]))?"""
)


class Selection(NamedTuple):
    matching: int
    failing: int
    """The devices on which an expression gives an error. That matters only if a search comes to them."""


class Selectors:
    def __init__(self) -> None:
        self._answers: Memo[Hashable, bool | str] = Memo(16384)

    def select(self, expressions: Sequence[str], shelf: Shelf) -> Work[Selection]:
        """The devices that all expressions select. The first that does not select a device has the say."""
        matching, failing = shelf.selectable, 0
        for expression in expressions:
            if not matching:
                break
            known = shelf.selections.get(expression)
            selected, broken = known or shelf.selections.keep(
                expression, (yield from self._scan(expression, shelf))
            )
            matching, failing = matching & selected, failing | (matching & broken)
        return Selection(matching, failing)

    def first_error(self, expressions: Sequence[str], driver: str, device: Device) -> tuple[int, str]:
        """For a failing device: which expression it is, and its error."""
        answers = (self._evaluate(each, _inputs(each), driver, device) for each in expressions)
        return next((index, answer) for index, answer in enumerate(answers) if isinstance(answer, str))

    def _scan(self, expression: str, shelf: Shelf) -> Work[Selection]:
        driver, inputs = shelf.slice.spec.driver, _inputs(expression)
        matching = failing = 0
        for position, device in enumerate(shelf.slice.spec.devices):
            key = None if inputs is None else (expression, driver, *_read(inputs, driver, device))
            answer = self._answers.get(key)
            if answer is None:
                answer = self._evaluate(expression, inputs, driver, device)
                if key:
                    self._answers.keep(key, answer)
                yield
            if answer is True:
                matching |= 1 << position
            elif answer is not False:
                failing |= 1 << position
        return Selection(matching, failing)

    def _evaluate(self, expression: str, inputs: _Inputs | None, driver: str, device: Device) -> bool | str:
        if inputs is not None:  # Show it nothing else, so that the answer is as good for other devices.
            shown: dict[str, dict[str, Any]] = {"attributes": {}, "capacity": {}}
            for (field, domain, name), value in zip(inputs, _read(inputs, driver, device), strict=True):
                if value:
                    shown[field][f"{domain}/{name}"] = value
            device = Device(device.name, shown["attributes"], shown["capacity"])
        return self._interpreter.evaluate(expression, driver, device)

    @cached_property
    def _interpreter(self) -> "Interpreter":
        from kubesched_plugins._dynamic_resources.cel import Interpreter

        return Interpreter()


def qualified(values: Mapping[str, T], driver: str, domain: str, name: str) -> T | None:
    """An attribute or a capacity. Those in the driver's own domain may leave it out of their names."""
    return values.get(f"{domain}/{name}") or (values.get(name) if domain == driver else None)


def _inputs(expression: str) -> _Inputs | None:
    """The attributes and capacities that the expression reads, if its text names them all plainly.

    Thousands of devices differ in their serial numbers and in little else, and so share an answer.
    """
    uses = _USE_OF_DEVICE.findall(expression)
    return [use[1:] for use in uses if use[1]] if all(use[0] for use in uses) else None


def _read(inputs: _Inputs, driver: str, device: Device) -> list[Hashable]:
    return [qualified(getattr(device, field), driver, domain, name) for field, domain, name in inputs]
