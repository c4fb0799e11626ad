"""Fitting a scheduler's message into a row."""

import re

from kubesched.config._errors import counted
from kubesched.decision._journal import MAX_MESSAGE

_UNAVAILABLE = re.compile(r"0/\d+ nodes are available: ")
_REASONS_END = re.compile(r"\.(?: |$)")
_NEXT_REASON = re.compile(r", (?=\d+ )")
_COUNT = re.compile(r"\d{1,9}(?= )")
_MAX_READ = 1 << 16


def gist(message: str) -> str:
    """The reasons alone, the commonest first, so that a row that is cut off still has the main one."""
    before, *rest = _UNAVAILABLE.split(message[:_MAX_READ], maxsplit=1)
    if not rest:
        return message
    reasons = _NEXT_REASON.split(_REASONS_END.split(rest[0], maxsplit=1)[0])
    return before + ", ".join(map(_standing_alone, sorted(reasons, key=_nodes_with, reverse=True)))


def _standing_alone(reason: str) -> str:
    """Without its sentence, "8 Insufficient cpu" would not say what is counted."""
    count, text = _nodes_with(reason), reason.partition(" ")[2]
    return f"{text} on {counted(count, 'node')}" if count and not text.startswith("node(s)") else reason


def _nodes_with(reason: str) -> int:
    count = _COUNT.match(reason)
    return int(count[0]) if count else 0


def clipped(text: str) -> str:
    return text if len(text) <= MAX_MESSAGE else text[: MAX_MESSAGE - 3] + "..."
