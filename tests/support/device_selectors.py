"""The table of CEL selectors in tests/data/cel_selectors.txt."""

from pathlib import Path
from typing import NamedTuple

import msgspec

from kubesched_plugins._dynamic_resources.objects import Device
from tests.support.device_cases import MEMORY, PROBE
from tests.support.devices import DRIVER, OWN

_REFUSALS = "kubesched does not support", "Iteration budget exceeded", "recursion limit exceeded"


class Row(NamedTuple):
    expression: str
    reference: bool | None
    """kube-scheduler's result. None for an error."""
    refused: bool

    def ours(self, interpreter):
        """Like `reference`, or "refused"."""
        answer = interpreter.evaluate(self.expression, DRIVER, msgspec.convert(PROBE, Device))
        if isinstance(answer, bool):
            return answer
        return "refused" if any(each in answer for each in _REFUSALS) else None


def _row(line):
    result, support, expression = line.split(maxsplit=2)
    expression = expression.replace("$OWN", OWN).replace("$MEMORY", MEMORY)
    return Row(expression, {"true": True, "false": False, "error": None}[result], support == "refused")


_LINES = (Path(__file__).parents[1] / "data/cel_selectors.txt").read_text(encoding="utf-8").splitlines()
TABLE = [_row(line) for line in _LINES if line and not line.startswith("#")]
