"""YAML as Kubernetes reads it: only JSON's types, so keys and dates are strings."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml

from kubesched.config._errors import FieldPath, InputError

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_ALIAS_ALLOWANCE = 16 << 20
_ALIAS_FACTOR = 50
_VALUE_SIZE = 16  # Added to each value's length, so that empty values count towards the alias limit.

_NESTING = {
    yaml.MappingStartEvent: 1,
    yaml.SequenceStartEvent: 1,
    yaml.MappingEndEvent: -1,
    yaml.SequenceEndEvent: -1,
}
_CORE_TAG = "tag:yaml.org,2002:"
_WORDS = {
    spelling(word): value
    for value, words in (
        (None, ("", "~", "null")),
        (True, ("true", "yes", "on")),
        (False, ("false", "no", "off")),
    )
    for word in words
    for spelling in (str.lower, str.title, str.upper)
}
_OCTAL = re.compile(r"[-+]?0[0-7]{1,30}")
_INTEGER = re.compile(r"[-+]?(?:0|[1-9][0-9]{0,30}|0x[0-9a-fA-F]{1,30}|0o[0-7]{1,30}|0b[01]{1,64})")
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")


@dataclass
class Positions:
    """Line numbers in one document."""

    lines: dict[FieldPath, int] = field(default_factory=dict)
    duplicates: list[tuple[FieldPath, int]] = field(default_factory=list)
    """Each duplicate key, with the line of its first occurrence."""


def number(text: str) -> int | float | str:
    """Kubernetes converts YAML to JSON first, so 4.0 becomes 4, and infinity is not a number."""
    value = float(text)
    if not math.isfinite(value):
        return text
    return int(value) if value.is_integer() and abs(value) < 1 << 63 else value


class Loader(yaml.CSafeLoader):
    """Builds values from libyaml's events.

    PyYAML's node graph would take many times the memory, and it refuses an anchor that is defined again,
    which kubectl accepts.
    """

    def __init__(
        self, name: str, text: bytes, *, locate: bool = False, item: Callable[[Any], Any] | None = None
    ) -> None:
        """With `locate`, each document's Positions are filled in. Without it, `repeated` is.

        With `item`, each of a document's `items` is replaced by `item(it)` as soon as it is read, and
        `managedFields` are passed over.
        """
        super().__init__(text)
        self.repeated: list[tuple[str, int]] = []
        """Each duplicate key, with the line of the later occurrence."""
        self._name, self._text, self._locate = name, text, locate
        self._item, self._shared = item, False
        self.has_aliases = False
        self._positions = Positions()
        self._anchored: dict[str, tuple[Any, int]] = {}
        self._expanded_size = 0
        self._alias_allowance = _ALIAS_ALLOWANCE + _ALIAS_FACTOR * len(text)

    def documents(self) -> Iterator[tuple[Any, Positions]]:
        """Skips empty documents. Raises InputError."""
        try:
            for event in self._until(yaml.StreamEndEvent):
                if isinstance(event, yaml.NodeEvent):
                    self._positions = Positions({(): _line(event)})
                    self._shared = bool(event.anchor)
                    if (document := self._value(event, ())) is not None:
                        yield document, self._positions
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            assert mark
            found = self._text[: 4 * mark.index + 4].decode(errors="ignore")[mark.index :][:1].strip(" \r\n")
            raise self._error(
                mark.line + 1, f"bad YAML{f' at {found!r}' if found else ''}: {error.problem}"
            ) from None
        except yaml.reader.ReaderError as error:
            line = self._text.count(b"\n", 0, error.position) + 1
            raise self._error(line, f"bad YAML: {error.reason}") from None

    def _error(self, line: int, problem: str) -> InputError:
        return InputError(f"{self._name}:{line}: {problem}")

    def _until(self, end: type[yaml.Event]) -> Iterator[Any]:
        while type(event := self.get_event()) is not end:
            yield event

    def _value(self, event: Any, path: FieldPath) -> Any:
        kind, size_before = type(event), self._expanded_size
        if kind is yaml.AliasEvent:
            return self._alias(event)
        self._expanded_size += _VALUE_SIZE
        if kind is yaml.ScalarEvent:
            self._expanded_size += len(event.value)
            value = self._scalar(event)
        elif len(path) >= MAX_DEPTH:
            raise self._error(_line(event), TOO_DEEP)
        elif kind is yaml.MappingStartEvent:
            value = self._mapping(path)
        else:  # An alias must find the items as they were written.
            value = self._list(
                path, self._item if path == ("items",) and not (event.anchor or self._shared) else None
            )
        if event.anchor:
            self._anchored[event.anchor] = value, self._expanded_size - size_before
        return value

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchored:
            raise self._error(_line(event), f"*{event.anchor} has no complete anchor before it")
        self.has_aliases = True
        value, size = self._anchored[event.anchor]
        self._expanded_size += size
        self._alias_allowance -= size
        if self._alias_allowance < 0:
            raise self._error(_line(event), f"aliases expand to over {_ALIAS_FACTOR} times the file's size")
        return value

    def _list(self, path: FieldPath, item: Callable[[Any], Any] | None) -> list[Any]:
        items = []
        for index, event in enumerate(self._until(yaml.SequenceEndEvent)):
            if self._locate:
                self._positions.lines[*path, index] = _line(event)
            value = self._value(event, (*path, index))
            items.append(item(value) if item else value)
        return items

    def _mapping(self, path: FieldPath) -> dict[str, Any]:
        mapping: dict[str, Any] = {}
        merged: list[Any] = []
        get_event: Callable[[], Any] = self.get_event
        while type(event := get_event()) is not yaml.MappingEndEvent:
            if type(event) is yaml.ScalarEvent and not (event.anchor or event.tag):
                key = event.value  # As written: `80` and `yes` are strings too.
                self._expanded_size += _VALUE_SIZE + len(key)
            else:
                key = self._unusual_key(event, path)
            if self._locate or key in mapping:
                self._note_key(path, key, _line(event), duplicate=key in mapping)
            if key == "managedFields" and self._item and path[-1:] == ("metadata",):
                self._pass_over(path)
                continue
            value = self._value(get_event(), (*path, key))
            if key == "<<" and type(event) is yaml.ScalarEvent and not event.style:
                sources = value if isinstance(value, list) else [value]
                if not all(isinstance(each, dict) for each in sources):
                    raise self._error(_line(event), "only mappings can be merged with <<")
                merged += sources
            else:
                mapping[key] = value
        for source in merged:
            mapping |= {key: value for key, value in source.items() if key not in mapping}
        return mapping

    def _unusual_key(self, event: Any, path: FieldPath) -> str:
        key = self._value(event, (*path, ""))
        if type(event) is yaml.ScalarEvent:
            return str(event.value)
        if not isinstance(key, str):
            raise self._error(
                _line(event), "a key must be plain text; is this a template that was not filled in?"
            )
        return key

    def _pass_over(self, path: FieldPath) -> None:
        """Skip a value. Only what has an anchor is built."""
        get_event: Callable[[], Any] = self.get_event
        depth = 0
        while True:
            step = _NESTING.get(type(event := get_event()), 0)
            if step >= 0 and event.anchor:
                self._value(event, path)
            elif (depth := depth + step) > MAX_DEPTH:
                raise self._error(_line(event), TOO_DEEP)
            if not depth:
                return

    def _note_key(self, parent: FieldPath, key: str, line: int, *, duplicate: bool) -> None:
        if self._locate:
            path = (*parent, key)
            if duplicate:
                self._positions.duplicates.append((path, self._positions.lines[path]))
            self._positions.lines[path] = line
        elif parent:
            self.repeated.append((key, line))
        else:
            raise self._error(line, f"duplicate key {key!r}; is a --- missing before it?")

    def _scalar(self, event: Any) -> Any:
        """Unlike PyYAML, Kubernetes reads 1e3 as a number, and 1:30 and 2024-01-02 as strings."""
        text: str = event.value
        if event.tag:
            if event.tag != "!" and not event.tag.startswith(_CORE_TAG):
                raise self._error(_line(event), f"unknown tag {event.tag}")
            if event.tag.removeprefix(_CORE_TAG) not in ("int", "float", "bool", "null"):
                return text
        elif event.style:
            return text
        if text in _WORDS:
            return _WORDS[text]
        if text[0] not in "0123456789+-.":
            return text
        digits = text.replace("_", "")
        if _INTEGER.fullmatch(digits):
            return int(digits, 0)
        if _OCTAL.fullmatch(digits):
            return int(digits, 8)
        return number(digits) if _FLOAT.fullmatch(digits) else text


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1
