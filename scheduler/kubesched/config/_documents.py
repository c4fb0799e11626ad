"""Reading YAML and JSON files, for both configuration and manifests."""

import json
import logging
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from kubesched.config._errors import InputError
from kubesched.config._yaml import MAX_DEPTH, TOO_DEEP, Loader, Positions, number
from kubesched.objects._object import without_nulls

logger = logging.getLogger(__name__)
_MAX_MANIFEST_MIB = 1024
_MAX_CONFIGURATION_MIB = 4

_JSON_START = re.compile(r'\s*\{\s*"')
# A document separator, a comment line or a trailing comma. JSON has none, and kubectl accepts them.
_YAML_ONLY = re.compile(r"\n(?:---|[ \t]*#)|,\r?\n\s*[]}]")
_LOGS_START = "==== START logs for "
_LOGS = re.compile(rf"^{_LOGS_START}(.+) ====\r?$", re.MULTILINE)
_DUMP_ADVICE = "give `kubectl cluster-info dump` an --output-directory, and pass that folder"
_NOT_SPACE = re.compile(r"\S")


@dataclass(frozen=True, eq=False)
class Document:
    """A configuration as it was written. Nulls are dropped, because Go treats them as absent."""

    name: str
    data: dict[str, Any] = field(default_factory=dict)
    positions: Positions = field(default_factory=Positions)


def read_documents(path: Path) -> list[Any]:
    """The file's documents, without the empty ones."""
    return _manifests(str(path), _read(path, _MAX_MANIFEST_MIB))


def read_stream(name: str, stream: BinaryIO) -> list[Any]:
    """Like `read_documents`, for a stream such as standard input."""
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
    return [data for data, _ in _parse(name, _without_logs(name, text), locate=False)]


def _without_logs(name: str, text: str) -> str:
    """`kubectl cluster-info dump` puts containers' logs between its lists. Line numbers are kept."""
    if _LOGS_START not in text:
        return text
    kept, end = [], 0
    while start := _LOGS.search(text, end):
        closing = f"==== END logs for {start[1]} ===="
        if (stop := text.find(closing, start.end())) < 0:
            raise InputError(f"{name}: the logs for {start[1]} do not end; {_DUMP_ADVICE}")
        kept += [text[end : start.start()], "\n" * text.count("\n", start.start(), stop)]
        end = stop + len(closing)
    return "".join((*kept, text[end:]))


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
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        advice = _DUMP_ADVICE if _LOGS_START.encode() in data else "save the file as UTF-8"
        raise InputError(f"{name}:{line}: not UTF-8 or UTF-16 text; {advice}") from None
    return text.replace("\n\ufeff", "\n")  # In concatenated files, each keeps its byte-order mark.


def _parse(name: str, text: str, *, locate: bool) -> list[tuple[Any, Positions]]:
    parse = _parse_json if _JSON_START.match(text) and not _YAML_ONLY.search(text) else _parse_yaml
    documents = parse(name, text, locate)
    if any(_too_deep(data) for data, _ in documents):
        raise InputError(f"{name}: {TOO_DEEP}")
    return documents


def _parse_yaml(name: str, text: str, locate: bool) -> list[tuple[Any, Positions]]:
    loader = Loader(name, text, locate=locate)
    documents = list(loader.documents())
    if loader.repeated:
        _warn_of_duplicates(f"{name}:{loader.repeated[0][1]}", [key for key, _ in loader.repeated])
    return documents


def _parse_json(name: str, text: str, locate: bool) -> list[tuple[Any, Positions]]:
    repeated: list[str] = []
    try:
        documents = [(data, Positions()) for data in _json_values(text, repeated)]
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}: bad JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}") from None
    except ValueError:
        raise InputError(f"{name}: bad JSON: a number is too long") from None
    if locate:
        with suppress(InputError):  # Only YAML's parser gives line numbers, and it reads nearly all JSON.
            documents[0] = documents[0][0], next(Loader(name, text, locate=True).documents())[1]
    if repeated and not documents[0][1].duplicates:
        _warn_of_duplicates(name, repeated)
    return documents


def _json_values(text: str, repeated: list[str]) -> Iterator[Any]:
    """One value after another, as `jq` prints them. Duplicate keys are appended to `repeated`."""

    def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            repeated.extend((Counter(key for key, _ in pairs) - Counter(mapping.keys())).elements())
        return mapping

    decoder = json.JSONDecoder(object_pairs_hook=to_dict, parse_float=number, parse_constant=str)
    end = 0
    while start := _NOT_SPACE.search(text, end):
        value, end = decoder.raw_decode(text, start.start())
        yield value


def _warn_of_duplicates(where: str, keys: list[str]) -> None:
    """Not an error in a manifest: many Helm charts repeat a label, and Helm and kubectl take the last."""
    others = f", as with {len(keys) - 1} more" if len(keys) > 1 else ""
    logger.warning("%s: duplicate key %r; the last counts%s", where, keys[0], others)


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
