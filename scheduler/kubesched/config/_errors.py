"""Errors in users' input, and their wording."""

import difflib
from collections.abc import Iterable, Sequence
from typing import TypeAlias

FieldPath: TypeAlias = tuple[str | int, ...]


class InputError(ValueError):
    """A file, flag or plugin that cannot be used. The message names it and says why, in one line."""


class ConfigurationError(InputError):
    """Everything that is wrong with a configuration."""

    def __init__(self, problems: Sequence[str]) -> None:
        super().__init__("; ".join(problems))
        self.problems = problems


def field_path(parts: Iterable[str | int]) -> str:
    return "".join(f"[{part}]" if isinstance(part, int) else f".{part}" for part in parts).lstrip(".")


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def some(names: Sequence[str], shown: int = 3) -> str:
    return ", ".join(names[:shown]) + (f" and {len(names) - shown:,} more" if len(names) > shown else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """ "; did you mean X?" if a known name is close, or else the empty string."""
    folded = {each.lower(): each for each in known}
    close = difflib.get_close_matches(name.lower(), folded, 1, 0.7)
    return f"; did you mean {folded[close[0]]}?" if close else ""
