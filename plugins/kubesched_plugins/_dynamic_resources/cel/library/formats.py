"""Named string formats. Each check returns Kubernetes' own messages, which an expression can read."""

import re
from collections.abc import Callable, Iterator
from datetime import date
from functools import partial
from typing import TypeAlias

from kubesched_plugins._dynamic_resources.cel.library.urls import parse_request_uri
from kubesched_plugins._dynamic_resources.cel.library.values import Overload, pack, succeeds, unpack

_Check: TypeAlias = Callable[[str], list[str]]

_LABEL = "[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = rf"{_LABEL}(\.{_LABEL})*"
_NAME = "([A-Za-z0-9][-A-Za-z0-9_.]*)?[A-Za-z0-9]"
_ENDS = "and must start and end with an alphanumeric character"
_NAME_RULE = f"consist of alphanumeric characters, '-', '_' or '.', {_ENDS}"
_NAME_EXAMPLES = "MyName", "my.name", "123-abc"
_UUID = "-?".join(f"[0-9a-fA-F]{{{digits}}}" for digits in (8, 4, 4, 4, 12))
_BASE64 = "(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=|[A-Za-z0-9+/]{4})"
_TIME = r"([01][0-9]|2[0-3]):[0-5][0-9]:[0-5][0-9](.[0-9]+)?(z|[+-][0-9]{2}:[0-9]{2})"


def overloads() -> Iterator[Overload]:
    checks = _checks()
    for name in checks:
        yield Overload(f"format.{name}()", partial(pack, "format", name), namespaced=True)
    yield Overload("_formats(string)", lambda name: [pack("format", name)] if name in checks else [])
    yield Overload("_validate(bytes,string)", lambda value, text: checks[unpack("format", value)](text))


def _checks() -> dict[str, _Check]:
    names: dict[str, _Check] = {
        "dns1123Label": _label,
        "dns1123Subdomain": _subdomain,
        "dns1035Label": _dns1035,
    }
    return {
        **names,
        **{f"{name}Prefix": partial(_prefix, check) for name, check in names.items()},
        "qualifiedName": _qualified_name,
        "labelValue": _label_value,
        "uri": _uri,
        "uuid": lambda text: _unless(re.fullmatch(_UUID, text), "does not match the UUID format"),
        "byte": lambda text: _unless(re.fullmatch(_BASE64, text), "invalid base64"),
        "date": lambda text: _unless(_is_date(text), "invalid date"),
        "datetime": lambda text: _unless(_is_datetime(text), "invalid datetime"),
    }


def _label(text: str) -> list[str]:
    rule = f"a lowercase RFC 1123 label must consist of lower case alphanumeric characters or '-', {_ENDS}"
    if "." in text and re.fullmatch(_SUBDOMAIN, text):
        return [*_length(text, 63), "must not contain dots"]
    return _length(text, 63) + _pattern(text, _LABEL, rule, "my-name", "123-abc")


def _subdomain(text: str) -> list[str]:
    rule = "a lowercase RFC 1123 subdomain must consist of lower case alphanumeric characters, '-' or '.'"
    return _length(text, 253) + _pattern(text, _SUBDOMAIN, f"{rule}, {_ENDS}", "example.com")


def _dns1035(text: str) -> list[str]:
    rule = (
        "a DNS-1035 label must consist of lower case alphanumeric characters or '-',"
        " start with an alphabetic character, and end with an alphanumeric character"
    )
    return _length(text, 63) + _pattern(text, "[a-z]([-a-z0-9]*[a-z0-9])?", rule, "my-name", "abc-123")


def _prefix(check: _Check, text: str) -> list[str]:
    """A prefix may end in a dash. Kubernetes replaces it, and the character before it, with one letter."""
    return check(text[:-2] + "a" if len(text) > 1 and text.endswith("-") else text)


def _qualified_name(text: str) -> list[str]:
    *prefixes, name = text.split("/")
    if len(prefixes) > 1:
        rule = _described(_NAME, f"a qualified name must {_NAME_RULE}", *_NAME_EXAMPLES)
        return [f"{rule} with an optional DNS subdomain prefix and '/' (e.g. 'example.com/MyName')"]
    of_prefix = [each for it in prefixes for each in (_subdomain(it) if it else ["must be non-empty"])]
    of_name = _unless(name, "must be non-empty") + _length(name, 63)
    of_name += _pattern(name, _NAME, f"must {_NAME_RULE}", *_NAME_EXAMPLES)
    return [f"prefix part {each}" for each in of_prefix] + [f"name part {each}" for each in of_name]


def _label_value(text: str) -> list[str]:
    rule = f"a valid label must be an empty string or {_NAME_RULE}"
    return _length(text, 63) + _pattern(text, f"({_NAME})?", rule, "MyValue", "my_value", "12345")


def _uri(text: str) -> list[str]:
    try:
        parse_request_uri(text)
    except ValueError as error:
        return [str(error)]
    return []


def _is_date(text: str) -> bool:
    # Go has a year 0. It is a leap year, like 2000.
    same_calendar = re.sub("^0000", "2000", text)
    return bool(re.fullmatch("[0-9]{4}-[0-9]{2}-[0-9]{2}", text)) and succeeds(date.fromisoformat)(
        same_calendar
    )


def _is_datetime(text: str) -> bool:
    day, time, *_ = *text.lower().split("t"), ""
    return _is_date(day) and bool(re.fullmatch(_TIME, time))


def _length(text: str, most: int) -> list[str]:
    return _unless(len(text.encode()) <= most, f"must be no more than {most} characters")


def _pattern(text: str, pattern: str, rule: str, *examples: str) -> list[str]:
    return _unless(re.fullmatch(pattern, text), _described(pattern, rule, *examples))


def _described(pattern: str, rule: str, *examples: str) -> str:
    listed = " or ".join(f"'{each}', " for each in examples)
    return f"{rule} (e.g. {listed}regex used for validation is '{pattern}')"


def _unless(valid: object, message: str) -> list[str]:
    return [] if valid else [message]
