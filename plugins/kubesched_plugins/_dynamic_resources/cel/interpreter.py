"""Evaluating an expression on a device. Import this late: the interpreter is large, and often not needed."""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from kubesched_plugins._dynamic_resources.cel import library
from kubesched_plugins._dynamic_resources.cel.library import Overload
from kubesched_plugins._dynamic_resources.objects import Attribute, Device
from kubesched_plugins._dynamic_resources.work import BoundedCache

_EXTENSIONS = ("bindings", "lists", "optional", "regex", "sets", "strings", "two-var-comprehensions")
_MAX_ERROR_LENGTH = 300
_SIGNATURE = re.compile(r"(?:(\w+)\.)?(\w+)\((.*)\)")
_MISSING_KEY = re.compile(r'Key not found in map : "(.*)"')
_STATUS_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_GROUP_OR_LITERAL = re.compile(
    r"(\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:.*?:\]|\\.|[^\]])*\])|\((?:\?P?<\w+>|(?!\?))"
)


class Interpreter:
    def __init__(self) -> None:
        declared = defaultdict(list)
        for signature, call in (*library.overloads(), *self._regular_expressions()):
            receiver, name, arguments = _SIGNATURE.findall(signature)[0]
            types = [getattr(cel.Type, each.upper()) for each in (receiver, *arguments.split(",")) if each]
            declared[name].append(cel.Overload(signature, cel.Type.DYN, types, bool(receiver), call))
        functions = [cel.FunctionDecl(name, overloads) for name, overloads in declared.items()]
        config = "extensions:" + "".join(f"\n- name: {name}" for name in _EXTENSIONS)
        self._environment = cel.NewEnv(
            config=cel.NewEnvConfigFromYaml(config), extensions=[cel.CelExtension("kubernetes", functions)]
        )
        self._programs: BoundedCache[str, cel.Expression | str] = BoundedCache(1 << 18)  # In characters.

    def evaluate(self, expression: str, driver: str, device: Device) -> bool | str:
        """Whether the expression selects the device, or what went wrong."""
        program = self._compile(expression)
        if isinstance(program, str):
            return f"CEL compile error: {program}"
        try:
            return _run(program, _variable(driver, device))
        except (ValueError, RuntimeError) as error:
            return f"CEL runtime error: {_reason(error)}"

    def _compile(self, expression: str) -> cel.Expression | str:
        if expression not in self._programs:
            try:
                # The API server has checked the types, by rules that are more lenient than this checker's.
                program = self._environment.compile(expression, disable_check=True)
            except RuntimeError as error:
                program = _reason(error)
            self._programs.put(expression, program, 1024 + len(expression))
        return self._programs[expression]

    def _regular_expressions(self) -> Iterator[Overload]:
        """These use the interpreter's RE2: Python's engine could backtrack for hours on a user's pattern."""

        def extract(call: str, text: str, pattern: str) -> Any:
            program = self._compile(call)
            assert not isinstance(program, str)
            # Kubernetes gives the whole match, and these calls would give a group's.
            pattern = _GROUP_OR_LITERAL.sub(lambda match: match[1] or "(?:", pattern)
            return _checked(program.eval(data={"text": text, "pattern": pattern})).plain_value()

        def find(text: str, pattern: str) -> Any:
            return extract("regex.extract(text, pattern).orValue('')", text, pattern)

        def find_all(text: str, pattern: str, limit: int = -1) -> Any:
            return extract("regex.extractAll(text, pattern)", text, pattern)[: None if limit < 0 else limit]

        yield Overload("string.find(string)", find)
        yield Overload("string.findAll(string)", find_all)
        yield Overload("string.findAll(string,int)", find_all)


def _run(program: cel.Expression, device: dict[str, Any]) -> bool:
    while True:
        try:
            result = _checked(program.eval(data={"device": device}))
        except ValueError as error:
            # An unknown domain reads as an empty map. The interpreter takes no defaultdict, so add it now.
            missing = _MISSING_KEY.search(str(error))
            domains = [device["attributes"], device["capacity"]]
            if not missing or all(missing[1] in each for each in domains):
                raise
            for each in domains:
                each.setdefault(missing[1], {})
        else:
            if result.type() != cel.Type.BOOL:
                raise ValueError(f"the result is of type {result.type().name().lower()}, not bool")
            return bool(result.value())


def _checked(result: cel.Value) -> cel.Value:
    if result.type() == cel.Type.ERROR:  # Its value is a string, which would look like a result.
        raise ValueError(result.value())
    return result


def _variable(driver: str, device: Device) -> dict[str, Any]:
    def by_domain(values: dict[str, object]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for qualified, value in values.items():
            domain, _, name = qualified.rpartition("/")
            domains.setdefault(domain or driver, {})[name] = value
        return domains

    return {
        "driver": driver,
        "attributes": by_domain({name: _attribute(name, each) for name, each in device.attributes.items()}),
        "capacity": by_domain({name: library.quantity(each.value) for name, each in device.capacity.items()}),
        "allowMultipleAllocations": device.allow_multiple_allocations,
    }


def _attribute(name: str, attribute: Attribute) -> object:
    if attribute.version is not None:
        return library.semver(attribute.version)
    for value in (attribute.string, attribute.integer, attribute.boolean):
        if value is not None:
            return value
    raise ValueError(f"attribute {name}: unsupported attribute value")


def _reason(error: Exception) -> str:
    first_line = str(error).partition("\n")[0][:_MAX_ERROR_LENGTH]
    return _MISSING_KEY.sub(r"no such key: \1", _STATUS_CODE.sub("", first_line))
