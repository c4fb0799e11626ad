"""Finding misspelt or wrongly indented fields. Ignoring them could make a pod seem to fit."""

from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import get_args

import msgspec

_MIN_SIMILARITY = 0.85  # No valid field of the API is this similar to one that we read.
_MISPLACED = frozenset({
    "affinity", "limits", "nodeAffinity", "nodeSelector", "podAffinity", "podAntiAffinity",
    "priorityClassName", "replicas", "requests", "tolerations", "topologySpreadConstraints",
})  # fmt: skip


def unknown_fields(model: type, value: object, path: str = "") -> Iterator[str]:
    """Report only likely mistakes: the models omit the many valid fields that do not affect scheduling."""
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from unknown_fields(model, item, f"{path}[{index}]")
    elif isinstance(value, dict):
        parts = _parts(model)
        for key, inner in value.items():
            where = f"{path}.{key}" if path else key
            if key != "status" and (part := parts.get(key)):
                yield from unknown_fields(part, inner, where)
            elif key not in parts and (advice := _advice(model, str(key))):
                yield f"`{where}` is not read; {advice}"


@lru_cache(1024)
def _advice(model: type, key: str) -> str | None:
    known = {name.lower(): name for name in _parts(model)}
    if close := get_close_matches(key.lower(), known, 1, _MIN_SIMILARITY):
        return f"did you mean {known[close[0]]}?"
    return "is it indented wrongly?" if key in _MISPLACED else None


@cache
def _parts(model: type) -> Mapping[str, type | None]:
    """Each field's own model, if it has one."""
    return {field.encode_name: _struct_in(field.type) for field in msgspec.structs.fields(model)}


def _struct_in(annotation: object) -> type | None:
    if isinstance(annotation, type) and issubclass(annotation, msgspec.Struct):
        return annotation if annotation.__struct_fields__ else None
    return next(filter(None, map(_struct_in, get_args(annotation))), None)
