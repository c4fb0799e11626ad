"""Arguments that must be spelt as a label's key, or as its value."""

import re
from typing import Annotated

from pydantic import AfterValidator

_NAME = r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_DNS_LABEL = r"[a-z0-9]([-a-z0-9]*[a-z0-9])?"
_KEY = re.compile(rf"((?=[^/]{{1,253}}/){_DNS_LABEL}(\.{_DNS_LABEL})*/)?{_NAME}")
_RULE = "up to 63 letters, digits, '-', '_' and '.'"


def _key(text: str) -> str:
    if not _KEY.fullmatch(text):
        raise ValueError(f"{text!r} is not a name of {_RULE}, with or without a prefix such as example.com/")
    return text


def _value(text: str) -> str:
    if text and not re.fullmatch(_NAME, text):
        raise ValueError(f"{text!r} is not a name of {_RULE}")
    return text


LabelKey = Annotated[str, AfterValidator(_key)]
LabelValue = Annotated[str, AfterValidator(_value)]
