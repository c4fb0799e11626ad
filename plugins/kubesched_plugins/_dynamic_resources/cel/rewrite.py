"""Rewriting an expression so that the interpreter gives Kubernetes' results.

The interpreter has no maps with a default and no custom types, and passes neither optional nor unsigned
values to or from Python. Each rule below is CEL in which `_0`, `_1` stand for the operands of the original.
The functions that begin with `_` are in `library`.
"""

from collections.abc import Callable, Mapping
from enum import Enum, auto
from functools import cache
from typing import TypeAlias

from kubesched_plugins._dynamic_resources.cel import syntax
from kubesched_plugins._dynamic_resources.cel.library.conversions import PARSED_TYPES
from kubesched_plugins._dynamic_resources.cel.library.values import UnsupportedError
from kubesched_plugins._dynamic_resources.cel.syntax import Expr, Kind


def _if_bytes(then: str, otherwise: str) -> str:
    return f"cel.bind(_v, _0, type(_v) == type(b'') ? {then} : {otherwise})"


def _as_optional(items: str, value: str) -> str:
    return f"cel.bind(_l, {items}, size(_l) == 0 ? optional.none() : optional.of({value}))"


def _index_of(name: str) -> str:
    return (
        f"cel.bind(_l, _0, cel.bind(_e, _1,"
        f" type(_l) == type([]) ? _{name}(_l.map(_x, _x == _e)) : _l.{name}(_e)))"
    )


def _index_from(name: str) -> str:
    found = f"_n >= size(_s) && _e != '' ? -1 : _s.{name}(_e, _n)"
    return f"cel.bind(_s, _0, cel.bind(_e, _1, cel.bind(_n, _2, {found})))"


def _parsing(name: str) -> str:
    return f"cel.bind(_v, _0, {name}(type(_v) == type('') ? _parsable('{name}', _v) : _v))"


_DOMAIN = "_0[?_1].orValue({})"
_NOT_CUSTOM = _if_bytes("_bytes(_v)", "_v")
_EQUALS = "cel.bind(_r, _1, {})".format(
    _if_bytes("(_r != null && _equals(_v, type(_r) == type(b'') ? [_r] : []))", "_v == _r")
)
_TYPE = _if_bytes("(_isCustom(_v) ? _typeName(_v) : type(_v))", "type(_v)")
_IS_DURATION = "type(_v) == type(duration('0s'))"
_STRING = _if_bytes(
    "string(_text(_v))",
    f"{_IS_DURATION} || type(_v) == type(timestamp(0)) ? _timeAsString() : type(_v) != type(0.0) ? string(_v)"
    " : _v != _v ? 'NaN' : _v == 1.0 / 0.0 ? '+Inf' : _v == -1.0 / 0.0 ? '-Inf' : string(_v)",
)
_NOT_OPTIONAL = "cel.bind(_v, _0, type(_v) == type(optional.none()) ? _optionalInMap() : _v)"
_CALLS = {
    ("validate", 2): _as_optional("_validate(_0, _1)", "_l"),
    ("format.named", 1): _as_optional("_formats(_0)", "_l[0]"),
    ("indexOf", 2): _index_of("indexOf"),
    ("lastIndexOf", 2): _index_of("lastIndexOf"),
    ("indexOf", 3): _index_from("indexOf"),
    ("lastIndexOf", 3): _index_from("lastIndexOf"),
    ("min", 1): "cel.bind(_l, _0, _l[_indexOfMin(_l)])",
    ("max", 1): "cel.bind(_l, _0, _l[_indexOfMax(_l)])",
    ("sum", 1): "cel.bind(_l, _0, size(_l) > 0 && type(_l[0]) == type(0u) ? uint(_sum(_l)) : _sum(_l))",
    ("sort", 1): "cel.bind(_l, _0, _l.isSorted() ? _l : _l.sort())",  # isSorted refuses custom types.
    ("string", 1): _STRING,
    **{(name, 1): _parsing(name) for name in PARSED_TYPES},
    ("format", 2): "_0.format(_1.map(_x,"
    " type(_x) in [type(''), type(0), type(0u), type(true), type(null)] ? _x : _notFormatted()))",
    (
        "getMilliseconds",
        1,
    ): f"cel.bind(_v, _0, _v.getMilliseconds() + ({_IS_DURATION} ? _v.getSeconds() * 1000 : 0))",
    ("cel.@mapInsert", 2): "_merge(_0, _1)",
    ("cel.@mapInsert", 3): "_merge(_0, {_1: _2})",
}
_TAKE_BYTES = frozenset({"size", "bytes", "_+_", "_<_", "_<=_", "_>_", "_>=_"})
"""These would accept a value of a custom type, since that is bytes to the interpreter."""
# fmt: off
_NEVER_CUSTOM = _TAKE_BYTES | {
    "_-_", "_*_", "_/_", "_%_", "-_", "!_", "_&&_", "_||_", "_==_", "_!=_", "@in", "int", "double", "string",
    "compareTo", "asInteger", "asApproximateFloat", "major", "minor", "patch", "lowerAscii", "upperAscii",
}
# fmt: on


class _Role(Enum):
    """How a value relates to `device.attributes` and `device.capacity`, in which every domain is found."""

    DEVICE = auto()
    DOMAINS = auto()
    OPTIONAL_DOMAINS = auto()
    LIST_OF_DOMAINS = auto()


_Scope: TypeAlias = Mapping[str, _Role | None]
_Rewritten: TypeAlias = tuple[Expr, _Role | None]
_ONLY_READ = frozenset({"size", "type", "@in", "_==_", "_!=_", "hasValue"})
_DOMAIN_FIELDS = ("attributes", "capacity")
_LOST_TRACK = (
    "passing on device, device.attributes or device.capacity in this way; read a domain from it first"
)


class Rewriter:
    def __init__(self, parse: Callable[[str], Expr]) -> None:
        self._template = cache(parse)

    def rewrite(self, expr: Expr) -> Expr:
        """Raises UnsupportedError."""
        nodes = list(expr.walk())
        builds_map = any(each.name == "cel.@mapInsert" for each in nodes)
        if builds_map and any(syntax.is_unsigned(each) or each.name == "uint" for each in nodes):
            raise UnsupportedError("unsigned integers together with transformMap or transformMapEntry")
        return self._visit(expr, {"device": _Role.DEVICE})[0]

    def _visit(self, expr: Expr, scope: _Scope) -> _Rewritten:
        if expr.kind is Kind.IDENTIFIER:
            return expr, scope.get(expr.name.lstrip("."))
        if expr.kind is Kind.COMPREHENSION:
            return self._comprehension(expr, scope)
        visited = [(field, *self._visit(child, scope)) for field, child in expr.children]
        new = Expr(expr.kind, expr.fields, [(field, child) for field, child, _ in visited])
        if any(roles := [role for _, _, role in visited]) and not _only_reads(expr):
            return self._with_domains(new, roles)
        return self._call(new, expr.operands) if expr.kind is Kind.CALL else new, None

    def _comprehension(self, expr: Expr, scope: _Scope) -> _Rewritten:
        parts = dict(expr.children)
        done = {field: self._visit(parts[field], scope) for field in (syntax.RANGE, syntax.INITIAL)}
        after = {**scope, expr.text(syntax.ACCUMULATOR): done[syntax.INITIAL][1]}
        first, second = expr.text(syntax.VARIABLE), expr.text(syntax.SECOND_VARIABLE)
        element = _Role.DOMAINS if done[syntax.RANGE][1] is _Role.LIST_OF_DOMAINS else None
        inside = {**after, first: None, second or first: element}
        for field in parts.keys() - done.keys():
            done[field] = self._visit(parts[field], after if field == syntax.RESULT else inside)
        children = [(field, done[field][0]) for field in parts]
        return Expr(expr.kind, expr.fields, children), done[syntax.RESULT][1]

    def _with_domains(self, expr: Expr, roles: list[_Role | None]) -> _Rewritten:
        """An operand has a role. Whatever is not followed here is refused."""
        name, operands, role = expr.name, expr.operands, roles[0]
        is_select = expr.kind is Kind.SELECT
        if is_select or name in ("_[_]", "_[?_]", "_?._"):
            key = syntax.string(name) if is_select else operands[1]
            is_test, is_optional = is_select and syntax.TEST_ONLY in expr.fields, "?" in name
            if role is _Role.DEVICE and (field := syntax.string_value(key)):
                if is_test or field not in _DOMAIN_FIELDS:
                    return expr, None
                return expr, _Role.OPTIONAL_DOMAINS if is_optional else _Role.DOMAINS
            if role is _Role.LIST_OF_DOMAINS and name == "_[_]":
                return expr, _Role.DOMAINS
            if role in (_Role.DOMAINS, _Role.OPTIONAL_DOMAINS):
                if is_test:
                    return self._fill("true"), None
                if role is _Role.OPTIONAL_DOMAINS:
                    operands[0], is_optional = self._fill("_0.value()", operands[0]), True
                domain = self._fill(_DOMAIN, operands[0], key)
                return self._fill("optional.of(_0)", domain) if is_optional else domain, None
        elif expr.kind is Kind.LIST and set(roles) == {_Role.DOMAINS}:
            return expr, _Role.LIST_OF_DOMAINS
        elif name == "dyn":
            return expr, role
        elif name == "_?_:_" and roles[1] is roles[2]:
            return expr, roles[1]
        elif name in ("value", "orValue") and role is _Role.OPTIONAL_DOMAINS:
            return expr, _Role.DOMAINS
        raise UnsupportedError(_LOST_TRACK)

    def _call(self, expr: Expr, before: list[Expr]) -> Expr:
        """`before` has the operands as they were written."""
        name, operands = expr.name, expr.operands
        if name == "named" and before and before[0].name == "format":
            name, operands = "format.named", operands[1:]
        if name == "cel.@mapInsert" and len(operands) == 3:
            operands[2] = self._fill(_NOT_OPTIONAL, operands[2])
        if template := _CALLS.get((name, len(operands))):
            return self._fill(template, *operands)
        if name in _TAKE_BYTES:
            return self._refusing_custom(expr, before)
        if before and _may_be_custom(before[0]):
            if name == "type":
                return self._fill(_TYPE, *operands)
            if name == "@in" and _is_list_of_constants(before[1]):  # kube-scheduler fails on a version here.
                return self._fill("_0 in _1", self._fill(_NOT_CUSTOM, operands[0]), operands[1])
            if name == "_==_":
                return self._fill(_EQUALS, *operands)
        return expr

    def _refusing_custom(self, expr: Expr, before: list[Expr]) -> Expr:
        # An operator takes bytes only if both operands are.
        if not all(map(_may_be_custom, before)):
            return expr
        checked = [(field, self._fill(_NOT_CUSTOM, child)) for field, child in expr.children]
        return Expr(expr.kind, expr.fields, checked)

    def _fill(self, template: str, *operands: Expr) -> Expr:
        return _substitute(self._template(template), operands)


def _only_reads(expr: Expr) -> bool:
    return expr.kind is Kind.CALL and expr.name in _ONLY_READ


def _is_list_of_constants(expr: Expr) -> bool:
    return expr.kind is Kind.LIST and {each.kind for each in expr.operands} == {Kind.CONSTANT}


def _may_be_custom(expr: Expr) -> bool:
    if expr.kind is Kind.CALL:
        return expr.name not in _NEVER_CUSTOM
    return expr.kind not in (Kind.CONSTANT, Kind.LIST, Kind.MAP)


def _substitute(template: Expr, operands: tuple[Expr, ...]) -> Expr:
    """The template's variables are renamed from `_v` to `@v`, so that they cannot hide a user's."""
    fields = template.fields
    if template.kind is Kind.IDENTIFIER and template.name[1:].isdecimal():
        return operands[int(template.name[1:])]
    if template.kind in (Kind.IDENTIFIER, Kind.COMPREHENSION):
        fields = {
            n: b"@" + it[1:] if isinstance(it, bytes) and it[:1] == b"_" else it for n, it in fields.items()
        }
    return Expr(template.kind, fields, [(n, _substitute(child, operands)) for n, child in template.children])
