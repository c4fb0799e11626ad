"""JSON as Kubernetes reads it."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator
from json.decoder import JSONArray, JSONObject  # type: ignore[attr-defined]
from typing import Any

from kubesched.config._yaml import number

_NOT_SPACE = re.compile(r"\S")


def json_values(text: str, repeated: list[str], item: Callable[[Any], Any] | None = None) -> Iterator[Any]:
    """One value after another, as `jq` prints them. Duplicate keys are appended to `repeated`.

    Each item of an object's own lists is replaced by `item(it)` as soon as it is read.
    """

    def to_dict(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            repeated.extend((Counter(key for key, _ in pairs) - Counter(mapping.keys())).elements())
        return mapping

    decoder = json.JSONDecoder(object_pairs_hook=to_dict, parse_float=number, parse_constant=str)

    def scan_item(text: str, at: int) -> tuple[Any, int]:
        assert item
        value, end = decoder.raw_decode(text, at)
        return item(value), end

    def scan_field(text: str, at: int) -> Any:
        return (
            JSONArray((text, at + 1), scan_item) if text.startswith("[", at) else decoder.raw_decode(text, at)
        )

    end = 0
    while start := _NOT_SPACE.search(text, end):
        if item and start[0] == "{":
            value, end = JSONObject((text, start.end()), True, scan_field, None, to_dict)
        else:
            value, end = decoder.raw_decode(text, start.start())
        yield value
