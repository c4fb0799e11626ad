"""Evaluating an expression on a device. Import this late: the interpreter is large, and often not needed."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from kubesched_plugins._dynamic_resources.cel import syntax
from kubesched_plugins._dynamic_resources.cel.library import (
    containers,
    conversions,
    formats,
    networks,
    urls,
    values,
    versions,
)
from kubesched_plugins._dynamic_resources.cel.library.quantities import Quantities
from kubesched_plugins._dynamic_resources.cel.library.values import Overload, UnsupportedError, passable
from kubesched_plugins._dynamic_resources.cel.rewrite import Rewriter
from kubesched_plugins._dynamic_resources.objects import Attribute, Device
from kubesched_plugins._dynamic_resources.work import BoundedCache

_EXTENSIONS = ("bindings", "lists", "optional", "regex", "sets", "strings", "two-var-comprehensions")
_NET_TYPES = {"IP": values.pack("type", "ip"), "CIDR": values.pack("type", "cidr")}
_MAX_ERROR_LENGTH = 300
_SIGNATURE = re.compile(r"(?:(\w+)\.)?(\w+)\((.*)\)")
_MISSING_KEY = re.compile(r'Key not found in map : "(.*)"')
_STATUS_CODE = re.compile(r"^[A-Z_]+: | \[[A-Z_]+\]$")
_LITERAL = r"\\Q.*?(?:\\E|$)|\\.|\[\^?\]?(?:\[:.*?:\]|\\.|[^\]])*\]"
_GROUP_OR_LITERAL = re.compile(rf"({_LITERAL})|\((?:\?P?<\w+>|(?!\?))")
_TOKEN = re.compile(rf"{_LITERAL}|\^")
_LOOKS_BACK = ("^", r"\A", r"\b", r"\B")


class Interpreter:
    def __init__(self) -> None:
        self._quantities = Quantities()
        libraries = containers, conversions, formats, networks, urls, values, versions
        overloads = [each for library in libraries for each in library.overloads()]
        overloads += [*self._quantities.overloads(), *self._regular_expressions()]
        declared = defaultdict(list)
        for signature, call, namespaced in overloads:
            receiver, name, arguments = _SIGNATURE.findall(signature)[0]
            if namespaced:
                receiver, name = "", f"{receiver}.{name}"
            types = [getattr(cel.Type, each.upper()) for each in (receiver, *arguments.split(",")) if each]
            declared[name].append(
                cel.Overload(signature, cel.Type.DYN, types, bool(receiver), _guarded(call))
            )
        functions = [cel.FunctionDecl(name, overloads) for name, overloads in declared.items()]
        config = "extensions:" + "".join(f"\n- name: {name}" for name in _EXTENSIONS)
        self._environment = cel.NewEnv(
            config=cel.NewEnvConfigFromYaml(config), extensions=[cel.CelExtension("kubernetes", functions)]
        )
        self._rewriter = Rewriter(self._parse)
        self._programs: BoundedCache[str, cel.Expression | str] = BoundedCache(1 << 18)  # In characters.

    def evaluate(self, expression: str, driver: str, device: Device) -> bool | str:
        """Whether the expression selects the device, or what went wrong."""
        program = self._compile(expression)
        if isinstance(program, str):
            return f"CEL compile error: {program}"
        try:
            self._quantities.reset()
            variables = {"device": _variable(driver, device, self._quantities), "net": _NET_TYPES}
            result = _checked(program.eval(data=variables))
            if result.type() != cel.Type.BOOL:
                raise ValueError(f"the result is of type {result.type().name().lower()}, not bool")
            return bool(result.value())
        except (ValueError, RuntimeError, UnsupportedError) as error:
            return f"CEL runtime error: {_reason(error)}"

    def _compile(self, expression: str) -> cel.Expression | str:
        if expression not in self._programs:
            try:
                tree = self._rewriter.rewrite(self._parse(expression))
                program = self._environment.deserialize(syntax.encode(tree))
            except (RuntimeError, UnsupportedError) as error:
                program = _reason(error)
            self._programs.put(expression, program, 1024 + len(expression))
        return self._programs[expression]

    def _parse(self, expression: str) -> syntax.Expr:
        # The API server has checked the types, by rules that are more lenient than this checker's.
        return syntax.decode(self._environment.compile(expression, disable_check=True).serialize())

    def _regular_expressions(self) -> Iterator[Overload]:
        """These use the interpreter's RE2: Python's engine could backtrack for hours on a user's pattern."""

        def extract(call: str, text: str, pattern: str) -> Any:
            program = self._compile(call)
            assert not isinstance(program, str)
            # Kubernetes gives the whole match, and these calls would give a group's.
            pattern = _GROUP_OR_LITERAL.sub(lambda match: match[1] or "(?:", pattern)
            return _checked(program.eval(data=passable({"text": text, "pattern": pattern}))).plain_value()

        def find(text: str, pattern: str) -> Any:
            return extract("regex.extract(text, pattern).orValue('')", text, pattern)

        def find_all(text: str, pattern: str, limit: int = -1) -> Any:
            # The interpreter skips empty matches, and forgets the text before each match that it looks for.
            looks_back = any(each[0] in _LOOKS_BACK for each in _TOKEN.finditer(pattern))
            if looks_back or extract("''.matches(pattern)", text, pattern):
                raise UnsupportedError(
                    r"findAll with a pattern that matches the empty string, or has ^, \A, \b or \B"
                )
            return extract("regex.extractAll(text, pattern)", text, pattern)[: None if limit < 0 else limit]

        yield Overload("string.find(string)", find)
        yield Overload("string.findAll(string)", find_all)
        yield Overload("string.findAll(string,int)", find_all)


def _guarded(call: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arguments: passable(call(*arguments))


def _checked(result: cel.Value) -> cel.Value:
    if result.type() == cel.Type.ERROR:  # Its value is a string, which would look like a result.
        raise ValueError(result.value())
    return result


def _variable(driver: str, device: Device, quantities: Quantities) -> dict[str, Any]:
    def by_domain(named: dict[str, object]) -> dict[str, dict[str, object]]:
        domains: dict[str, dict[str, object]] = {}
        for qualified, value in named.items():
            domain, _, name = qualified.rpartition("/")
            domains.setdefault(domain or driver, {})[name] = value
        return domains

    return {
        "driver": driver,
        "attributes": by_domain({name: _attribute(name, each) for name, each in device.attributes.items()}),
        "capacity": by_domain(
            {name: quantities.capacity(each.value) for name, each in device.capacity.items()}
        ),
        "allowMultipleAllocations": device.allow_multiple_allocations,
    }


def _attribute(name: str, attribute: Attribute) -> object:
    if attribute.version is not None:
        return versions.semver(attribute.version)
    for value in (attribute.string, attribute.integer, attribute.boolean):
        if value is not None:
            return passable(value)
    raise ValueError(f"attribute {name}: unsupported attribute value")


def _reason(error: Exception) -> str:
    first_line = str(error).partition("\n")[0][:_MAX_ERROR_LENGTH]
    return _MISSING_KEY.sub(r"no such key: \1", _STATUS_CODE.sub("", first_line))
