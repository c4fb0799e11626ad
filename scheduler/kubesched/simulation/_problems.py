"""What a simulation found wrong or could not judge. The codes are part of the JSON, and never change."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, Self, TypeAlias

import msgspec

from kubesched.config._errors import suggestion
from kubesched.objects import Manifest

Severity: TypeAlias = Literal["error", "risk", "not-simulated"]
"""An error fails every run. The others fail only a strict one."""

CODES: dict[str, Severity] = {
    "unschedulable": "error",
    "stalled": "error",
    "kubelet-refusal": "error",
    "unbound-volume": "error",
    "quota": "error",
    "limit-range": "error",
    "pod-security": "error",
    "node-selector": "error",
    "invalid-pod": "error",
    "cut-short": "error",
    "preempted": "risk",
    "pod-lost": "risk",
    "drain-budget": "risk",
    "drain-multiple-budgets": "risk",
    "drain-empty-dir": "risk",
    "drain-pod-returns": "risk",
    "missing-limit": "risk",
    "unknown-kind": "not-simulated",
    "unknown-field": "not-simulated",
    "unknown-scheduler": "not-simulated",
    "webhook": "not-simulated",
    "admission-policy": "not-simulated",
    "admission-plugin": "not-simulated",
    "autoscaler": "not-simulated",
    "gang-marking": "not-simulated",
    "queue": "not-simulated",
    "hook-order": "not-simulated",
    "missing-object": "not-simulated",
    "forbidden": "not-simulated",
}


class Problem(msgspec.Struct, rename="camel"):
    code: str
    object: str
    """`Kind namespace/name`, or `Kind name`."""
    text: str
    severity: Severity
    allowed: bool = False


class Problems:
    """In the order in which they were found, each once."""

    def __init__(self) -> None:
        self._found: dict[tuple[str, str, str], None] = {}

    def add(self, code: str, about: str, text: str) -> None:
        self._found[code, about, text] = None

    def __iter__(self) -> Iterator[Problem]:
        return (Problem(code, about, text, CODES[code]) for code, about, text in self._found)


class RefusedError(Exception):
    """The API server would refuse to create an object, for the reason that the message gives."""

    def __init__(self, code: str, reason: str) -> None:
        super().__init__(reason)
        self.code = code


@dataclass(frozen=True)
class Allowance:
    """Accepts the problems that have a code, or only those about one object."""

    code: str
    name: str = ""

    @classmethod
    def parse(cls, text: str) -> Self:
        """From `CODE` or `CODE=NAME`."""
        code, equals, name = text.partition("=")
        if code not in CODES:
            hint = suggestion(code, CODES) or f"; the codes are {', '.join(CODES)}"
            raise ValueError(f"{code!r} is not a problem's code{hint}")
        if equals and not name:  # An unset shell variable must not accept everything.
            raise ValueError(f"{text!r} has no name after the =")
        return cls(code, name)

    def covers(self, problem: Problem) -> bool:
        kind, _, key = problem.object.partition(" ")
        name = key.rpartition("/")[2]
        spellings = ("", problem.object, kind, key, name, f"{kind}/{name}", f"{kind}/{key}")
        return self.code == problem.code and self.name.lower() in map(str.lower, spellings)


def label(kind: str, namespace: str, name: str) -> str:
    """How problems and reports name an object."""
    return f"{kind} {namespace}/{name}" if namespace else f"{kind} {name}"


def label_of(manifest: Manifest) -> str:
    return label(manifest["kind"], manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"])
