"""Field selectors, as the API server applies them to lists and watches."""

import re
from functools import lru_cache

import msgspec

from kubesched.framework._handle import ApiError

_TERM = re.compile(r"([\w.]+)(!=|==?)(.*)")


def matches(selector: str, data: bytes) -> bool:
    """Whether an object's JSON matches. A field that is absent counts as the empty string."""
    if _required_text(selector) not in data:  # Most objects are ruled out without being decoded.
        return False
    manifest = msgspec.json.decode(data)
    for term in selector.split(","):
        if not (parsed := _TERM.fullmatch(term)):
            raise ApiError(400, f"invalid field selector: {selector}")
        path, operator, wanted = parsed.groups()
        value = manifest
        for name in path.split("."):
            value = value.get(name) if isinstance(value, dict) else None
        text = "" if value is None else value if isinstance(value, str) else str(value).lower()
        if (text == wanted) == (operator == "!="):
            return False
    return True


@lru_cache(64)
def _required_text(selector: str) -> bytes:
    """What the JSON of every match contains, if that is easy to tell."""
    simple = re.fullmatch(r"[\w.]+==?([A-Z][a-z]+)", selector)
    return simple[1].encode() if simple else b""
