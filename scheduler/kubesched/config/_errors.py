"""Errors in what a user gave us."""

from collections.abc import Iterable

from pydantic import ValidationError


class InputError(ValueError):
    """A file, flag or plugin that cannot be used. The message names it and says why, in one line."""


def field_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def describe(error: ValidationError, *within: str | int) -> str:
    """Every problem that pydantic found, each with its field path."""
    problems = []
    for problem in error.errors():
        text = "unknown field" if problem["type"] == "extra_forbidden" else problem["msg"]
        path = field_path((*within, *problem["loc"]))
        problems.append((f"{path}: " if path else "") + text.removeprefix("Value error, "))
    return "; ".join(problems)
