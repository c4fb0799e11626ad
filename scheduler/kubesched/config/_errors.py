"""Errors in users' input, and their wording."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, TypeAlias, get_args

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

FieldPath: TypeAlias = tuple[str | int, ...]

_EXPECTED = {
    "bool_type": "true or false",
    "dict_type": "a mapping",
    "float_type": "a number",
    "int_type": "a whole number",
    "list_type": "a list",
    "model_type": "a mapping",
    "string_type": "text",
}
_MOVED = {
    "algorithmSource": "only v1alpha1 has it",
    "disablePreemption": "disable DefaultPreemption at postFilter instead",
    "healthzBindAddress": "it went in v1beta3; use --secure-port, or --address and --port",
    "metricsBindAddress": "it went in v1beta3; use --secure-port, or --address and --port",
    "multiPoint": "it belongs under a profile's plugins, from v1beta3 on",
    "order": "it never had an effect, so remove it",
    "schedulerName": "it belongs in an entry of profiles",
}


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


def explain(error: ValidationError, model: type[BaseModel] | None = None) -> Iterator[tuple[FieldPath, str]]:
    """Reword pydantic's errors as (path, message). With `model`, unknown fields get a suggestion."""
    for problem in error.errors():
        path = problem["loc"]
        if problem["type"] == "extra_forbidden":
            name = str(path[-1])
            hint = f": {_MOVED[name]}" if name in _MOVED else suggestion(name, _keys(model, path[:-1]))
            yield path, f"unknown field{hint}"
        else:
            yield path, _message(problem)


def _message(problem: ErrorDetails) -> str:
    kind, text, given = problem["type"], problem["msg"], problem["input"]
    if kind == "missing":
        return "required"
    if kind == "value_error":
        return text.removeprefix("Value error, ")
    text = f"must be {_EXPECTED[kind]}" if kind in _EXPECTED else text.replace("Input should", "must")
    if given is None:
        return f"{text}, not empty"
    return text if isinstance(given, dict | list) else f"{text}, not {given!r:.60}"


def _keys(model: type[BaseModel] | None, path: FieldPath) -> list[str]:
    """The keys that the mapping at this path may have."""
    if model is None:
        return []
    fields = {field.alias or name: field for name, field in model.model_fields.items()}
    for position, part in enumerate(path):
        if part in fields:
            return _keys(_model_in(fields[str(part)].annotation), path[position + 1 :])
    return list(fields)


def _model_in(annotation: Any) -> type[BaseModel] | None:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return annotation
    return next(filter(None, map(_model_in, get_args(annotation))), None)
