"""The base class of configuration models, and the wording of their errors."""

from collections.abc import Iterator
from typing import Annotated, Any, get_args

from pydantic import BaseModel, BeforeValidator, ConfigDict, PlainSerializer, ValidationError
from pydantic.alias_generators import to_camel
from pydantic_core import ErrorDetails

from kubesched.config._errors import FieldPath, suggestion
from kubesched.config._formats import format_duration, parse_duration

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


class Settings(BaseModel):
    """A model read as kube-scheduler reads one: camelCase keys, none unknown, and no coercion of types."""

    # Validators are built on first use: most models are for dialects and plugins that a run never meets.
    model_config = ConfigDict(
        alias_generator=to_camel, extra="forbid", strict=True, frozen=True, defer_build=True
    )


Duration = Annotated[float, BeforeValidator(parse_duration), PlainSerializer(format_duration)]
"""A field written as a Go duration, such as `1m30s`, and held in seconds."""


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
