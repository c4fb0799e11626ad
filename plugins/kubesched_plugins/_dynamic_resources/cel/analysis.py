"""What the text of a selector shows: what it reads of a device, and whether it is sure to be quick."""

import re
from typing import NamedTuple

from kubesched_plugins._dynamic_resources.work import digest

_USE_OF_DEVICE = re.compile(
    r"""\bdevice\b(\.driver\b|\.(attributes|capacity)\[["']([\w.-]+)["']\]\.(\w+)\b(?!\s*[(/]))?"""
)
_CALL = re.compile(r"\b(\w+)\s*\(")
_PLAIN_MATCH = re.compile(r"""\.matches\((?:"[^"\\{]*"|'[^'\\{]*')\)""")
"""Without counted repetition or Unicode classes, a pattern compiles to a program of about its own size."""
_MAX_QUICK_LENGTH = 512
# fmt: off
_LINEAR_FUNCTIONS = frozenset({
    "in", "has", "size", "int", "uint", "double", "string", "bool", "dyn", "type", "bind",
    "contains", "startsWith", "endsWith", "lowerAscii", "upperAscii", "trim", "substring",
    "hasValue", "value", "orValue", "compareTo", "isGreaterThan", "isLessThan",
    "quantity", "isQuantity", "add", "sub", "sign", "isInteger", "asInteger", "asApproximateFloat",
    "semver", "isSemver", "major", "minor", "patch",
    "ip", "isIP", "cidr", "isCIDR", "containsIP", "containsCIDR", "family",
})
# fmt: on


class CelSelector(NamedTuple):
    expression: str
    digest: bytes
    inputs: tuple[tuple[str, str, str], ...] | None
    """What it reads, each as `attributes` or `capacity`, a domain and a name. None if that is not evident.

    Thousands of devices differ in their serial numbers and in little else, and so share a result.
    """
    quick: bool
    """It compiles within tens of milliseconds, and evaluates within one."""


def analyze(expression: str) -> CelSelector:
    uses = _USE_OF_DEVICE.findall(expression)
    inputs = tuple(dict.fromkeys(use[1:] for use in uses if use[1])) if all(use[0] for use in uses) else None
    return CelSelector(expression, digest(expression.encode()), inputs, _is_quick(expression))


def _is_quick(expression: str) -> bool:
    """Short, without loops, and calling only functions whose cost is in proportion to their arguments."""
    # A comment or a quoted name could hide a call.
    if len(expression) > _MAX_QUICK_LENGTH or "//" in expression or "`" in expression:
        return False
    calls = _CALL.findall(expression)
    plain_matches = len(_PLAIN_MATCH.findall(expression)) if expression.isascii() else 0
    others = [each for each in calls if each not in _LINEAR_FUNCTIONS]
    # Each nested `cel.bind` can multiply the size of a value.
    return others == ["matches"] * plain_matches and calls.count("bind") <= 1
