"""Which devices of a slice some expressions select, with as few evaluations as possible."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from kubesched_plugins._dynamic_resources.cel.analysis import CelSelector, analyze
from kubesched_plugins._dynamic_resources.cel.process import SubprocessEvaluator
from kubesched_plugins._dynamic_resources.devices.pools import SliceState
from kubesched_plugins._dynamic_resources.objects import Device
from kubesched_plugins._dynamic_resources.work import BoundedCache, SelectorStep, Work, digest

if TYPE_CHECKING:
    from kubesched_plugins._dynamic_resources.cel.interpreter import Interpreter

T = TypeVar("T")
_MAX_QUICK_BYTES = 16384
"""An expression with its device. Only a file can hold a larger device: the API server would refuse it."""


class Selection(NamedTuple):
    matching: int
    failing: int
    """The devices on which an expression gives an error. That matters only if the search reaches them."""


class Selectors:
    def __init__(self) -> None:
        self._analyzed: BoundedCache[str, CelSelector] = BoundedCache(4 << 20)  # In characters.
        self._answers: BoundedCache[Hashable, bool | str] = BoundedCache(65536)  # In parts of keys.
        self.subprocess = SubprocessEvaluator()

    def select(self, expressions: Sequence[str], state: SliceState) -> Work[Selection]:
        """The devices that all expressions select. A device's first false result or error decides."""
        matching, failing = state.selectable, 0
        for selector in map(self._selector, expressions):
            if not matching:
                break
            known = state.selections.get(selector.digest)
            selected, broken = known or state.selections.put(
                selector.digest, (yield from self._scan(selector, state))
            )
            matching, failing = matching & selected, failing | (matching & broken)
        return Selection(matching, failing)

    def first_error(self, expressions: Sequence[str], driver: str, device: Device) -> Work[tuple[int, str]]:
        """For a failing device: which expression it is, and its error."""
        for index, selector in enumerate(map(self._selector, expressions)):
            if isinstance(answer := (yield from self._answer(selector, driver, device)), str):
                return index, answer
        raise AssertionError(f"no selector fails on device {device.name}")

    def _selector(self, expression: str) -> CelSelector:
        known = self._analyzed.get(expression)
        return known or self._analyzed.put(expression, analyze(expression), 256 + len(expression))

    def _scan(self, selector: CelSelector, state: SliceState) -> Work[Selection]:
        matching = failing = 0
        for position, device in enumerate(state.slice.spec.devices):
            answer = yield from self._answer(selector, state.slice.spec.driver, device)
            if answer is True:
                matching |= 1 << position
            elif answer is not False:
                failing |= 1 << position
        yield None
        return Selection(matching, failing)

    def _answer(self, selector: CelSelector, driver: str, device: Device) -> Work[bool | str]:
        values = [qualified(getattr(device, field), driver, *name) for field, *name in selector.inputs or ()]
        if selector.inputs is None:
            values = [digest(msgspec.json.encode(device))]
        key = selector.digest, driver, *values
        if (answer := self._answers.get(key)) is not None:
            return answer
        if selector.inputs is not None:  # Pass only these values, so that other devices can share the result.
            shown: dict[str, dict[str, Any]] = {"attributes": {}, "capacity": {}}
            for (field, domain, name), value in zip(selector.inputs, values, strict=True):
                if value:
                    shown[field][f"{domain}/{name}"] = value
            device = Device(device.name, shown["attributes"], shown["capacity"])
        request = msgspec.json.encode((selector.expression, driver, device))
        if selector.quick and len(request) <= _MAX_QUICK_BYTES:
            answer = self._interpreter.evaluate(selector.expression, driver, device)
        else:
            answer = yield from self.subprocess.evaluate(selector.digest, request)
        self._answers.put(key, answer, len(key))
        yield SelectorStep(selector.digest)
        return answer

    @cached_property
    def _interpreter(self) -> "Interpreter":
        from kubesched_plugins._dynamic_resources.cel.interpreter import Interpreter

        return Interpreter()


def qualified(values: Mapping[str, T], driver: str, domain: str, name: str) -> T | None:
    """An attribute or a capacity. Those in the driver's own domain may leave it out of their names."""
    return values.get(f"{domain}/{name}") or (values.get(name) if domain == driver else None)
