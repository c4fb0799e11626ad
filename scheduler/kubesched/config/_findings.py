"""Collecting a configuration's errors and warnings, each with its file, line and field."""

import copy
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

from pydantic import BaseModel, ValidationError

from kubesched.config._documents import Document
from kubesched.config._errors import ConfigurationError, FieldPath, field_path
from kubesched.config._model import explain

Model = TypeVar("Model", bound=BaseModel)


@dataclass(frozen=True)
class Place:
    """A field of a document."""

    document: Document
    path: FieldPath = ()

    def at(self, *parts: str | int) -> "Place":
        return Place(self.document, self.path + parts)

    def contains(self, other: "Place") -> bool:
        return self.document is other.document and other.path[: len(self.path)] == self.path

    @property
    def line(self) -> int:
        """The line of the field, or of its nearest ancestor in the file; 0 if unknown."""
        lines = self.document.positions.lines
        return next((lines[path] for path in _prefixes(self.path) if path in lines), 0)

    def says(self, text: str) -> str:
        where = self.document.name + (f":{self.line}" if self.line else "")
        return ": ".join(filter(None, (where, self._plugin(), field_path(self.path), text)))

    def _plugin(self) -> str:
        """Name the plugin for a path within `pluginConfig`, where the path has only an index."""
        match self.path:
            case ("profiles", int(profile), "pluginConfig", int(entry), "args", *_):
                with suppress(LookupError, TypeError):
                    return f"plugin {self.document.data['profiles'][profile]['pluginConfig'][entry]['name']}"
        return ""


class _Finding(NamedTuple):
    place: Place
    text: str


class Findings:
    """Errors and warnings. Checks use v1 paths, and `place` maps those to the fields that the user wrote."""

    def __init__(self, document: Document | None = None) -> None:
        self._origins: dict[FieldPath, Place] = {(): Place(document or Document(""))}
        self._errors: list[_Finding] = []
        self._warnings: list[_Finding] = []
        self._dropped: list[Place] = []

    def fork(self) -> "Findings":
        """A copy to check with, so that the findings under one version do not stay for the next."""
        fork = copy.copy(self)
        fork._errors, fork._warnings = list(self._errors), list(self._warnings)
        return fork

    def comes_from(self, path: FieldPath, origin: Place) -> None:
        """Record where this v1 path was written. Origins recorded for paths below it are dropped."""
        if path in self._origins:
            self._origins = {key: each for key, each in self._origins.items() if key[: len(path)] != path}
        self._origins[path] = origin

    def place(self, *path: str | int) -> Place:
        known = next(each for each in _prefixes(path) if each in self._origins)
        return self._origins[known].at(*path[len(known) :])

    def error(self, place: Place, text: str) -> None:
        # Suppress errors that only result from dropping an invalid field.
        if not any(map(place.contains, self._dropped)):
            self._errors.append(_Finding(place, text))

    def warn(self, place: Place, text: str) -> None:
        self._warnings.append(_Finding(place, text))

    @property
    def warnings(self) -> list[str]:
        return _in_order(self._warnings)

    def raise_errors(self) -> None:
        if self._errors:
            raise ConfigurationError(_in_order(self._errors))

    def read(self, model: type[Model], document: Document, data: Any = None) -> Model:
        """Validate the document, or `data` derived from it. Invalid fields are reported and dropped."""
        root, data = Place(document), copy.deepcopy(document.data if data is None else data)
        for path, first in document.positions.duplicates:
            self._errors.append(_Finding(root.at(*path), f"duplicate key, first given on line {first}"))
        reported = False
        while True:
            try:
                return model.model_validate(data)
            except ValidationError as error:
                problems = list(explain(error, model))
                if not reported:
                    self._errors += [_Finding(root.at(*path), text) for path, text in problems]
                reported = True
                holders = [_innermost_key(data, path) for path, _ in problems]
                if not all(holders):
                    raise ConfigurationError(_in_order(self._errors)) from None
                for mapping, path in filter(None, holders):
                    mapping.pop(path[-1], None)
                    self._dropped.append(root.at(*path))


def _innermost_key(data: Any, path: FieldPath) -> tuple[dict[Any, Any], FieldPath] | None:
    """The path's last existing key, and its mapping. List items are never dropped: indexes would shift."""
    found = None
    for length, part in enumerate(path, 1):
        if isinstance(data, dict) and part in data:
            found = data, path[:length]
        elif not (isinstance(data, list) and isinstance(part, int)):
            break
        data = data[part]
    return found


def _prefixes(path: FieldPath) -> list[FieldPath]:
    return [path[:length] for length in range(len(path), -1, -1)]


def _in_order(findings: list[_Finding]) -> list[str]:
    ordered = sorted(findings, key=lambda each: (each.place.document.name, each.place.line))
    return list(dict.fromkeys(each.place.says(each.text) for each in ordered))
