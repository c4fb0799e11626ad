"""Reading YAML and JSON files, the one way for configuration and manifests alike."""

import codecs
import json
import logging
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from kubesched.config import _yaml
from kubesched.config._errors import InputError
from kubesched.config._yaml import MAX_DEPTH, TOO_DEEP, Positions, YamlError
from kubesched.objects._object import without_nulls

logger = logging.getLogger(__name__)
_MAX_MANIFEST_MIB = 1024
_MAX_CONFIGURATION_MIB = 4

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),  # Before UTF-16's, which it begins with.
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_JSON_START = re.compile(r'\s*\{\s*"')
_SPACE = re.compile(r"\s*")


@dataclass(frozen=True, eq=False)
class Document:
    """A configuration as it was written, less the nulls, which Go reads as absent."""

    name: str
    data: dict[str, Any] = field(default_factory=dict)
    positions: Positions = field(default_factory=Positions)


class _DuplicateKeyError(ValueError):
    pass


def read_documents(path: Path) -> list[Any]:
    """The file's documents, without the empty ones."""
    return _manifests(str(path), _read(path, _MAX_MANIFEST_MIB))


def read_stream(name: str, stream: BinaryIO) -> list[Any]:
    """The same from a stream, such as standard input."""
    return _manifests(name, _text(name, stream, 0, _MAX_MANIFEST_MIB))


def read_document(path: Path) -> Document:
    return parse_document(str(path), _read(path, _MAX_CONFIGURATION_MIB))


def parse_document(name: str, text: str) -> Document:
    documents = _parse(name, text, locate=True)
    if not documents:
        raise InputError(f"{name}: empty")
    data, positions = documents[0]
    if len(documents) > 1:
        line = documents[1][1].lines.get(())
        raise InputError(f"{name}{f':{line}' if line else ''}: a second document; a configuration is one")
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected a mapping with an apiVersion and a kind")
    return Document(name, without_nulls(data), positions)


def _manifests(name: str, text: str) -> list[Any]:
    """Many Helm charts give a label twice, and Helm and kubectl take the last."""
    documents = _parse(name, text, locate=False)
    if repeated := [each for _, positions in documents for each in positions.repeated]:
        (key, line), others = repeated[0], f", as with {len(repeated) - 1} more" * (len(repeated) > 1)
        logger.warning("%s:%d: duplicate key %r; the last counts%s", name, line, key, others)
    return [data for data, _ in documents]


def _read(path: Path, max_mib: int) -> str:
    try:
        with path.open("rb") as file:
            return _text(str(path), file, path.stat().st_size, max_mib)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _text(name: str, file: BinaryIO, size: int, max_mib: int) -> str:
    limit, data = max_mib << 20, bytearray()
    while max(size, len(data)) <= limit and (chunk := file.read(1 << 20)):  # A pipe has no size.
        data += chunk
    if max(size, len(data)) > limit:
        raise InputError(f"{name}: larger than the limit of {max_mib} MiB")
    try:
        text = data.decode(_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError(f"{name}:{line}: not UTF-8 or UTF-16 text; save the file as UTF-8") from None
    # Files that were joined keep a byte-order mark each, and DOS's `copy` ends with Ctrl-Z.
    return text.lstrip("\ufeff").replace("\n\ufeff", "\n").removesuffix("\x1a")


def _encoding(data: bytearray) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    # Without a mark, UTF-16 shows in the zero byte of the first character.
    return "utf-16-be" if data[:1] == b"\0" else "utf-16-le" if data[1:2] == b"\0" else "utf-8"


def _parse(name: str, text: str, *, locate: bool) -> list[tuple[Any, Positions]]:
    """JSON is nearly always YAML too. Its own parser is faster, but only YAML's gives positions."""
    as_json, json_error = None, None
    if _JSON_START.match(text):
        try:
            as_json = [(data, Positions()) for data in _json_values(text)]
        except json.JSONDecodeError as error:
            json_error = InputError(f"{name}:{error.lineno}: bad JSON: {error.msg}")
        except RecursionError:
            raise InputError(f"{name}: {TOO_DEEP}") from None
        except _DuplicateKeyError:
            pass  # YAML's parser finds its line.
        except ValueError:
            raise InputError(f"{name}: bad JSON: a number is too long") from None
    if as_json and not locate:
        return as_json
    try:
        return list(_yaml.parse(text, locate=locate))
    except YamlError as error:
        if as_json:
            return as_json
        raise (
            json_error if json_error and "\n---" not in text else InputError(f"{name}:{error.line}: {error}")
        ) from None


def _json_values(text: str) -> Iterator[Any]:
    """One value after another, as `jq` prints them and `kubectl` reads them."""
    decoder = json.JSONDecoder(object_pairs_hook=_unique, parse_float=_yaml.number, parse_constant=str)
    end = 0
    while (space := _SPACE.match(text, end)) and space.end() < len(text):
        value, end = decoder.raw_decode(text, space.end())
        if _too_deep(value):
            raise RecursionError
        yield value


def _too_deep(value: Any) -> bool:
    level: list[Any] = [[value]]
    for _ in range(MAX_DEPTH + 1):
        level = [
            item
            for container in level
            for item in (container.values() if type(container) is dict else container)
            if type(item) is dict or type(item) is list
        ]
    return bool(level)


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        raise _DuplicateKeyError
    return mapping
