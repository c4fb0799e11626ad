"""Reading YAML and JSON files, for both configuration and manifests."""

import codecs
import io
import json
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, TypeAlias

from kubesched.config._errors import InputError
from kubesched.config._json import json_values
from kubesched.config._yaml import MAX_DEPTH, TOO_DEEP, Loader, Positions
from kubesched.objects._object import without_nulls

logger = logging.getLogger(__name__)
_MAX_MANIFEST_MIB = 1024
_MAX_CONFIGURATION_MIB = 4
_SLOW_YAML_MIB = 20
_CHUNK = 1 << 20

_JSON_START = re.compile(rb'\s*\{\s*"')
# A document separator, a comment line or a trailing comma. JSON has none, and kubectl accepts them.
# Patterns that each begin with a literal are searched much faster than their alternation.
_YAML_ONLY = [re.compile(each) for each in (rb"\n---", rb"\n[ \t]*+#", rb",\r?\n\s*+[]}]")]
_LOGS_START = b"==== START logs for "
_LOGS = re.compile(rb"^%b(.+) ====\r?$" % _LOGS_START, re.MULTILINE)
_DUMP_ADVICE = "give `kubectl cluster-info dump` an --output-directory, and pass that folder"

Pack: TypeAlias = Callable[[Any], Any]
"""Replaces each document, and each item of a document's own lists, as soon as that has been read."""


@dataclass(frozen=True, eq=False)
class Document:
    """A configuration as it was written. Nulls are dropped, because Go treats them as absent."""

    name: str
    data: dict[str, Any] = field(default_factory=dict)
    positions: Positions = field(default_factory=Positions)


def read_documents(path: Path, pack: Pack | None = None) -> list[Any]:
    """The file's documents, without the empty ones."""
    return _manifests(str(path), _read(path, _MAX_MANIFEST_MIB), pack)


def read_stream(name: str, stream: BinaryIO, pack: Pack | None = None) -> list[Any]:
    """Like `read_documents`, for a stream such as standard input."""
    return _manifests(name, _utf_8(name, stream, 0, _MAX_MANIFEST_MIB), pack)


def read_document(path: Path) -> Document:
    return parse_document(str(path), _read(path, _MAX_CONFIGURATION_MIB))


def parse_document(name: str, text: str | bytes) -> Document:
    documents = _parse(name, text.encode() if isinstance(text, str) else text, locate=True)
    if not documents:
        raise InputError(f"{name}: empty")
    data, positions = documents[0]
    if len(documents) > 1:
        line = documents[1][1].lines.get(())
        raise InputError(f"{name}{f':{line}' if line else ''}: a second document; a configuration is one")
    if not isinstance(data, dict):
        raise InputError(f"{name}: expected a mapping with an apiVersion and a kind")
    return Document(name, without_nulls(data), positions)


def _manifests(name: str, text: bytes, pack: Pack | None) -> list[Any]:
    return [data for data, _ in _parse(name, _without_logs(name, text), locate=False, pack=pack)]


def _without_logs(name: str, text: bytes) -> bytes:
    """`kubectl cluster-info dump` puts containers' logs between its lists. Line numbers are kept."""
    if _LOGS_START not in text:
        return text
    kept, end = [], 0
    while start := _LOGS.search(text, end):
        closing = b"==== END logs for %b ====" % start[1]
        if (stop := text.find(closing, start.end())) < 0:
            raise InputError(f"{name}: the logs for {start[1].decode()} do not end; {_DUMP_ADVICE}")
        kept += [text[end : start.start()], b"\n" * text.count(b"\n", start.start(), stop)]
        end = stop + len(closing)
    return b"".join((*kept, text[end:]))


def _read(path: Path, max_mib: int) -> bytes:
    try:
        with path.open("rb") as file:
            return _utf_8(str(path), file, path.stat().st_size, max_mib)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _utf_8(name: str, file: BinaryIO, size: int, max_mib: int) -> bytes:
    """Bytes, since one emoji would make a str of a large dump four times the file's size."""
    limit, text, chunk = max_mib << 20, io.BytesIO(), file.read(_CHUNK)
    decoder, read = codecs.getincrementaldecoder(json.detect_encoding(chunk))(), 0
    try:
        while chunk:
            if max(size, read := read + len(chunk)) > limit:  # A pipe has no size.
                raise InputError(f"{name}: larger than the limit of {max_mib} MiB")
            text.write(decoder.decode(chunk).encode())
            chunk = file.read(_CHUNK)
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        before = text.getvalue() + error.object[: error.start]
        line = before.count(b"\n") + 1
        advice = _DUMP_ADVICE if _LOGS_START in before else "save the file as UTF-8"
        raise InputError(f"{name}:{line}: not UTF-8 or UTF-16 text; {advice}") from None
    # In concatenated files, each keeps its byte-order mark.
    return text.getvalue().replace(b"\n" + codecs.BOM_UTF8, b"\n")


def _parse(name: str, text: bytes, *, locate: bool, pack: Pack | None = None) -> list[tuple[Any, Positions]]:
    is_json = _JSON_START.match(text) and not any(each.search(text) for each in _YAML_ONLY)
    return (_parse_json if is_json else _parse_yaml)(name, text, locate, pack)


def _parse_yaml(name: str, text: bytes, locate: bool, pack: Pack | None) -> list[tuple[Any, Positions]]:
    def finished(value: Any) -> Any:
        return _finished(name, value, pack, shallow=not loader.has_aliases)  # The loader checks the rest.

    if len(text) > _SLOW_YAML_MIB << 20:
        logger.warning(
            "%s: reading %d MiB of YAML; JSON, as from `kubectl get -o json`, takes about half the time",
            name, len(text) >> 20,
        )  # fmt: skip
    loader = Loader(name, text, locate=locate, item=pack and finished)
    documents = [(finished(data), positions) for data, positions in loader.documents()]
    if loader.repeated:
        _warn_of_duplicates(f"{name}:{loader.repeated[0][1]}", [key for key, _ in loader.repeated])
    return documents


def _parse_json(name: str, text: bytes, locate: bool, pack: Pack | None) -> list[tuple[Any, Positions]]:
    repeated: list[str] = []
    finished = partial(_finished, name, pack=pack)
    try:
        values = json_values(text.decode(), repeated, pack and finished)
        documents = [(finished(data), Positions()) for data in values]
    except json.JSONDecodeError as error:
        raise InputError(f"{name}:{error.lineno}: bad JSON: {error.msg}") from None
    except RecursionError:
        raise InputError(f"{name}: {TOO_DEEP}") from None
    except InputError:
        raise
    except ValueError:
        raise InputError(f"{name}: bad JSON: a number is too long") from None
    if locate:
        with suppress(InputError):  # Only YAML's parser gives line numbers, and it reads nearly all JSON.
            documents[0] = documents[0][0], next(Loader(name, text, locate=True).documents())[1]
    if repeated and not documents[0][1].duplicates:
        _warn_of_duplicates(name, repeated)
    return documents


def _finished(name: str, value: Any, pack: Pack | None, shallow: bool = False) -> Any:
    if not shallow and _too_deep(value):
        raise InputError(f"{name}: {TOO_DEEP}")
    return pack(value) if pack else value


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
