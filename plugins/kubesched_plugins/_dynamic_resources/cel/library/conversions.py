"""Conversions and formatting, where the interpreter is more lenient than Kubernetes or writes other text."""

import math
import re
from collections.abc import Iterator

from kubesched_plugins._dynamic_resources.cel.library.values import Overload, UnsupportedError, unsupported

_SYNTAX = {
    "int": r"[+-]?\d+",
    "uint": r"\d+",
    "double": r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?",
    "timestamp": r"\d{4}-\d\d-\d\dT\d\d:\d\d:[0-5]\d(\.\d+)?(Z|[+-]\d\d:\d\d)",
}
PARSED_TYPES = tuple(_SYNTAX)
_UNUSUAL_DOUBLE = re.compile(r"[+-]?(inf|infinity|nan|0x.*p.*|[\d.]+_.*)", re.IGNORECASE)


def overloads() -> Iterator[Overload]:
    yield Overload("_parsable(string,string)", _parsable)
    yield Overload("_timeAsString()", unsupported("string() of a timestamp or a duration"))
    yield Overload(
        "_notFormatted()", unsupported("format() of anything but strings, integers, bools and null")
    )


def _parsable(kind: str, text: str) -> str:
    if kind == "double" and _UNUSUAL_DOUBLE.fullmatch(text):
        raise UnsupportedError(f"double() of {text!r}, which is not in plain decimal notation")
    if not re.fullmatch(_SYNTAX[kind], text, re.ASCII) or (kind == "double" and math.isinf(float(text))):
        raise ValueError(f"type conversion error from 'string' to '{kind}'")
    return text
