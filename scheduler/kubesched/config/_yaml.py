"""YAML as Kubernetes reads it: JSON's values, with keys and dates as text.

Values are built straight from libyaml's events. PyYAML's own loader is several times slower, recurses in C
without a limit, and knows neither how far aliases expand nor where a value stood.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import yaml
from yaml.events import (
    AliasEvent,
    CollectionEndEvent,
    DocumentEndEvent,
    MappingStartEvent,
    ScalarEvent,
    SequenceStartEvent,
)

from kubesched.config._errors import FieldPath

MAX_DEPTH = 100
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
_ALIAS_ALLOWANCE = 16 << 20
_ALIAS_FACTOR = 50
_VALUE_SIZE = 16  # What a value costs besides its text.

_PARSER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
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
_PASTED = (
    (re.compile(r"^ *\t"), "a tab cannot indent; use spaces"),
    (re.compile(r"^\s*```"), "remove the Markdown fence"),
    (re.compile(r"^\s*//"), "a comment begins with #, not //"),
    (re.compile("\xa0"), "a no-break space must be a plain space"),
)
_NO_KEY: Any = object()
_MERGE: Any = object()


class YamlError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        self.line = line


@dataclass
class Positions:
    """Where a document's fields stand, and the keys that it gives twice."""

    lines: dict[FieldPath, int] = field(default_factory=dict)
    duplicates: list[tuple[FieldPath, int]] = field(default_factory=list)
    """Each with the line of its first occurrence."""
    repeated: list[tuple[str, int]] = field(default_factory=list)
    """Instead, if fields are not located: each such key, with the line of the occurrence that counts."""


class _Open:
    """A mapping or list whose end has not come yet."""

    __slots__ = ("anchor", "height", "key", "merged", "path", "start", "value")

    def __init__(self, value: Any, anchor: str | None, start: int, path: FieldPath = ()) -> None:
        self.value, self.anchor, self.start, self.path = value, anchor, start, path
        self.height = 1
        self.key: Any = _NO_KEY if isinstance(value, dict) else None
        self.merged: tuple[Any, ...] = ()


def number(text: str) -> int | float | str:
    """Kubernetes turns YAML into JSON first, where 4.0 is written 4 and nothing is infinite."""
    value = float(text)
    if not math.isfinite(value):
        return text
    return int(value) if value.is_integer() and abs(value) < 1 << 63 else value


def parse(text: str, *, locate: bool = False) -> Iterator[tuple[Any, Positions]]:
    """Each document that is not empty. Unless it is to `locate` fields, a duplicate top key is an error."""
    try:
        yield from _Builder(text, locate).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        line = mark.line + 1 if mark else 1
        raise YamlError(line, f"bad YAML: {error.problem}{_likely_cause(text, line)}") from None
    except yaml.reader.ReaderError as error:
        line = text.encode().count(b"\n", 0, error.position) + 1
        raise YamlError(line, f"bad YAML: {error.reason}") from None


def _likely_cause(text: str, line: int) -> str:
    """The parser stumbles at the mistake or soon after it, and describes only its own confusion."""
    before = list(enumerate(text.split("\n", line)[:line], 1))
    for position, written in reversed(before[-4:]):
        for sign, cause in _PASTED:
            if sign.search(written):
                return f" (line {position}: {cause})"
    return ""


class _Builder:
    def __init__(self, text: str, locate: bool) -> None:
        self._parser, self._locate = _PARSER(text), locate
        self._allowance = _ALIAS_ALLOWANCE + _ALIAS_FACTOR * len(text)
        self._size = 0
        """Of everything so far, with aliases expanded."""
        self._anchors: dict[str, tuple[Any, int, int]] = {}
        self._positions = Positions()
        self._stack = [_Open([], None, 0)]

    def documents(self) -> Iterator[tuple[Any, Positions]]:
        stack = self._stack
        for event in iter(self._parser.get_event, None):
            kind, top = type(event), stack[-1]
            if kind is ScalarEvent:
                size = _VALUE_SIZE + len(event.value)
                self._size += size
                if event.anchor:
                    self._anchors[event.anchor] = _scalar(event), size, 0
                if top.key is _NO_KEY:
                    self._key(top, _MERGE if event.value == "<<" and not event.style else event.value, event)
                else:
                    self._item(top, event)
                    _put(top, _scalar(event))
            elif kind is MappingStartEvent or kind is SequenceStartEvent:
                self._open(top, {} if kind is MappingStartEvent else [], event)
            elif isinstance(event, CollectionEndEvent):
                self._close(event)
            elif kind is AliasEvent:
                self._alias(top, event)
            elif kind is DocumentEndEvent:
                if (document := top.value.pop()) is not None:
                    yield document, self._positions
                self._positions = Positions()

    def _key(self, top: _Open, key: Any, event: Any) -> None:
        top.key = key
        if self._locate:
            path = (*top.path, key)
            if key in top.value:
                self._positions.duplicates.append((path, self._positions.lines[path]))
            self._positions.lines[path] = event.start_mark.line + 1
        elif key in top.value:
            if top is self._stack[1]:
                raise _error(event, f"duplicate key {key!r}; is a --- missing before it?")
            self._positions.repeated.append((key, event.start_mark.line + 1))

    def _item(self, top: _Open, event: Any) -> FieldPath:
        """The path of the value that begins here."""
        if not self._locate:
            return ()
        if top.key is not None:
            return (*top.path, top.key)
        path = () if top is self._stack[0] else (*top.path, len(top.value))
        self._positions.lines[path] = event.start_mark.line + 1
        return path

    def _open(self, top: _Open, value: Any, event: Any) -> None:
        if top.key is _NO_KEY:
            raise _error(event, "a key must be plain text; is this a template that was not filled in?")
        if len(self._stack) > MAX_DEPTH:
            raise _error(event, TOO_DEEP)
        self._stack.append(_Open(value, event.anchor, self._size, self._item(top, event)))
        self._size += _VALUE_SIZE

    def _close(self, event: Any) -> None:
        done = self._stack.pop()
        for mapping in done.merged:
            if not isinstance(mapping, dict):
                raise _error(event, "only mappings can be merged with <<")
            for key, value in mapping.items():
                done.value.setdefault(key, value)
        if done.anchor:
            self._anchors[done.anchor] = done.value, self._size - done.start, done.height
        top = self._stack[-1]
        if done.height >= top.height:
            top.height = done.height + 1
        _put(top, done.value)

    def _alias(self, top: _Open, event: Any) -> None:
        if event.anchor not in self._anchors:
            raise _error(event, f"*{event.anchor} has no complete anchor before it")
        value, size, height = self._anchors[event.anchor]
        self._size += size
        self._allowance -= size
        if self._allowance < 0:
            raise _error(event, f"aliases expand to over {_ALIAS_FACTOR} times the file's size")
        if len(self._stack) + height > MAX_DEPTH + 1:
            raise _error(event, TOO_DEEP)
        if top.key is not _NO_KEY:
            top.height = max(top.height, height + 1)
            self._item(top, event)
            _put(top, value)
        elif isinstance(value, str):
            self._key(top, value, event)
        else:
            raise _error(event, "a key must be plain text")


def _put(top: _Open, value: Any) -> None:
    if top.key is None:
        top.value.append(value)
        return
    if top.key is _MERGE:
        top.merged += tuple(value) if isinstance(value, list) else (value,)
    else:
        top.value[top.key] = value
    top.key = _NO_KEY


def _scalar(event: Any) -> Any:
    text: str = event.value
    if event.tag:
        if event.tag != "!" and not event.tag.startswith(_CORE_TAG):
            raise _error(event, f"unknown tag {event.tag}")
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


def _error(event: Any, problem: str) -> YamlError:
    return YamlError(event.start_mark.line + 1, problem)
