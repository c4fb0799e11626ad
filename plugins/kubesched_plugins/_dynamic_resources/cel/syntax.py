"""The syntax tree of an expression, which the interpreter gives and takes only as a `cel.expr.ParsedExpr`.

Field numbers are those of CEL's `syntax.proto`. No protobuf library has that schema built in.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import IntEnum
from itertools import count

_TYPE_URL = b"type.googleapis.com/cel.expr.ParsedExpr"


class Kind(IntEnum):
    """The field of `Expr` that is set. An entry of a map is not an `Expr`, but is a node here."""

    ENTRY = 0
    CONSTANT = 3
    IDENTIFIER = 4
    SELECT = 5
    CALL = 6
    LIST = 7
    MAP = 8
    COMPREHENSION = 9


TARGET, NAME, TEST_ONLY, ARGUMENT = 1, 2, 3, 3
"""Fields of a call and of a select."""
VARIABLE, RANGE, ACCUMULATOR, INITIAL, RESULT, SECOND_VARIABLE = 1, 2, 3, 4, 7, 8
"""Fields of a comprehension. `cel.bind` is one, whose accumulator is the bound name."""
_CHILD_FIELDS = {
    Kind.ENTRY: (3, 4),
    Kind.SELECT: (TARGET,),
    Kind.CALL: (TARGET, ARGUMENT),
    Kind.LIST: (1,),
    Kind.MAP: (2,),
    Kind.COMPREHENSION: (RANGE, INITIAL, 5, 6, RESULT),
}


@dataclass(slots=True)
class Expr:
    kind: Kind
    fields: dict[int, bytes | int]
    """Those that are not expressions. A constant's message is kept whole, under 0."""
    children: list[tuple[int, "Expr"]]
    """In source order, each with its field number."""

    def text(self, field: int) -> str:
        value = self.fields.get(field)
        return value.decode() if isinstance(value, bytes) else ""

    @property
    def name(self) -> str:
        """Of an identifier, a selected field or a called function."""
        if self.kind is Kind.IDENTIFIER:
            return self.text(1)
        return self.text(NAME) if self.kind in (Kind.SELECT, Kind.CALL) else ""

    @property
    def operands(self) -> list["Expr"]:
        return [child for _, child in self.children]

    def walk(self) -> Iterator["Expr"]:
        yield self
        for _, child in self.children:
            yield from child.walk()


def string(text: str) -> Expr:
    return Expr(Kind.CONSTANT, {0: _field(6, text.encode())}, [])


def string_value(expr: Expr) -> str | None:
    value = dict(_fields(expr.fields[0])).get(6) if expr.kind is Kind.CONSTANT and _is(expr, 6) else None
    return value.decode() if isinstance(value, bytes) else None


def is_unsigned(expr: Expr) -> bool:
    return expr.kind is Kind.CONSTANT and _is(expr, 4)


def decode(serialized: bytes) -> Expr:
    return _expr(dict(_fields(dict(_fields(serialized))[2]))[2])


def encode(expr: Expr) -> bytes:
    return _field(1, _TYPE_URL) + _field(2, _field(2, _encode(expr, count(1))))


def _is(constant: Expr, field: int) -> bool:
    message = constant.fields[0]
    return isinstance(message, bytes) and message[0] >> 3 == field


def _expr(message: bytes | int) -> Expr:
    number, body = next(each for each in _fields(message) if each[0] != 2)  # 2 is the ID.
    return Expr(Kind.CONSTANT, {0: body}, []) if number == Kind.CONSTANT else _node(Kind(number), body)


def _node(kind: Kind, body: bytes | int) -> Expr:
    node = Expr(kind, {}, [])
    for number, value in _fields(body):
        if number in _CHILD_FIELDS.get(kind, ()):
            node.children.append((number, _node(Kind.ENTRY, value) if kind is Kind.MAP else _expr(value)))
        else:
            node.fields[number] = value
    return node


def _encode(expr: Expr, ids: Iterator[int]) -> bytes:
    if expr.kind is Kind.CONSTANT:
        return _field(2, next(ids)) + _field(expr.kind, expr.fields[0])
    fields = {**expr.fields, 1: next(ids)} if expr.kind is Kind.ENTRY else expr.fields
    parts = [_field(number, value) for number, value in fields.items()]
    body = b"".join(parts + [_field(number, _encode(child, ids)) for number, child in expr.children])
    return body if expr.kind is Kind.ENTRY else _field(2, next(ids)) + _field(expr.kind, body)


def _fields(message: bytes | int) -> Iterator[tuple[int, bytes | int]]:
    """These messages have only varints and length-prefixed fields."""
    assert isinstance(message, bytes)
    position = 0
    while position < len(message):
        tag, position = _read_varint(message, position)
        value, position = _read_varint(message, position)
        if tag & 7:
            yield tag >> 3, message[position : position + value]
            position += value
        else:
            yield tag >> 3, value


def _read_varint(message: bytes, position: int) -> tuple[int, int]:
    value = shift = 0
    while message[position] & 0x80:
        value |= (message[position] & 0x7F) << shift
        position, shift = position + 1, shift + 7
    return value | message[position] << shift, position + 1


def _field(number: int, value: bytes | int) -> bytes:
    if isinstance(value, int):
        return _varint(number << 3) + _varint(value)
    return _varint(number << 3 | 2) + _varint(len(value)) + value


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)
