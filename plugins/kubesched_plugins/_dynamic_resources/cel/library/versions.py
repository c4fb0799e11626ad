"""Semantic versions."""

import re
from collections.abc import Iterator
from typing import Any

from kubesched_plugins._dynamic_resources.cel.library.values import Overload, pack, succeeds, unpack

_NUMBER = r"(?:0|[1-9][0-9]*)"
_IDENTIFIER = rf"(?:{_NUMBER}|[0-9]*[A-Za-z-][0-9A-Za-z-]*)"
_SEMVER = re.compile(
    rf"({_NUMBER}\.{_NUMBER}\.{_NUMBER}(?:-{_IDENTIFIER}(?:\.{_IDENTIFIER})*)?)"
    r"(?:\+[0-9A-Za-z-]+(?:\.[0-9A-Za-z-]+)*)?"
)
_LOOSE_VERSION = re.compile(r"v?([0-9]+)(?:\.([0-9]+)(?:\.([0-9]+)([-+].*)?)?)?")


def semver(text: str, normalize: bool = False) -> bytes:
    if normalize and (loose := _LOOSE_VERSION.fullmatch(text)):
        text = ".".join(str(int(part or 0)) for part in loose.groups()[:3]) + (loose[4] or "")
    if not (match := _SEMVER.fullmatch(text)):
        raise ValueError(f"{text!r} is not a semantic version such as 1.2.0")
    if any(each.isdecimal() and int(each) >> 64 for each in match[1].replace("-", ".", 1).split(".")):
        raise ValueError(f"{text!r} has a number that does not fit in 64 bits")
    return pack("semver", match[1])  # Build metadata has no bearing on order or equality.


def precedence(value: bytes) -> tuple[Any, ...]:
    """A release follows its pre-releases. Among their identifiers, numbers come before words."""
    core, _, pre_release = unpack("semver", value).partition("-")
    parts = [(0, int(each)) if each.isdecimal() else (1, each) for each in pre_release.split(".")]
    return *map(int, core.split(".")), not pre_release, parts


def overloads() -> Iterator[Overload]:
    for parameters in ("string", "string,bool"):
        yield Overload(f"semver({parameters})", semver)
        yield Overload(f"isSemver({parameters})", succeeds(semver))
    yield Overload("bytes.major()", lambda value: precedence(value)[0])
    yield Overload("bytes.minor()", lambda value: precedence(value)[1])
    yield Overload("bytes.patch()", lambda value: precedence(value)[2])
