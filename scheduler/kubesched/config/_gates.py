"""Feature gates."""

from collections.abc import Mapping
from types import MappingProxyType

from kubesched.config._errors import InputError

DEFAULT_GATES: Mapping[str, bool] = MappingProxyType(
    {"GangScheduling": False, "GenericWorkload": False, "StorageCapacityScoring": False}
)
"""The gates that change what kubesched does."""


def parse_gates(text: str) -> dict[str, bool]:
    """Read `A=true,B=false`."""
    gates = {}
    for setting in filter(None, map(str.strip, text.split(","))):
        name, _, value = map(str.strip, setting.partition("="))
        if value.lower() not in ("true", "t", "1", "false", "f", "0"):
            raise InputError(f"--feature-gates: expected {name}=true or {name}=false, got {setting!r}")
        gates[name] = value.lower() in ("true", "t", "1")
    return gates
