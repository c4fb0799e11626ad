"""Prices by instance type, in any one unit."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from kubesched.config._documents import read_documents
from kubesched.config._errors import InputError, suggestion
from kubesched.objects import Node
from kubesched.planning.packing._model import FloatArray

_TYPE_LABELS = ("node.kubernetes.io/instance-type", "beta.kubernetes.io/instance-type")


class Prices:
    def __init__(self, given: Mapping[str, float] | Path) -> None:
        self._name = "prices" if isinstance(given, Mapping) else str(given)
        found = [given] if isinstance(given, Mapping) else read_documents(given)
        if len(found) != 1 or not isinstance(found[0], Mapping) or not found[0]:
            raise InputError(
                f"{self._name}: expected a price for each instance type, as in `m5.large: 0.096`"
            )
        self._prices = {str(name): self._checked(name, price) for name, price in found[0].items()}

    def get(self, node: Node) -> float | None:
        return self._prices.get(instance_type(node) or "")

    def of(self, node: Node) -> float:
        """Raises InputError if it has none."""
        if (price := self.get(node)) is not None:
            return price
        if (name := instance_type(node)) is None:
            raise InputError(f"node {node.name} has no label {_TYPE_LABELS[0]}, so it has no price")
        raise InputError(
            f"{self._name}: no price for {name}, the type of {node.name}{suggestion(name, self._prices)}"
        )

    def _checked(self, name: object, given: object) -> float:
        try:
            price = (
                float(given) if isinstance(given, str | int | float) and not isinstance(given, bool) else -1
            )
        except (ValueError, OverflowError):
            price = -1
        if not 0 <= price < 1e15:
            raise InputError(
                f"{self._name}: the price of {name} must be a number from 0 up, not {given!r:.60}"
            )
        return price


def instance_type(node: Node) -> str | None:
    return next(filter(None, map(node.labels.get, _TYPE_LABELS)), None)


def as_values(prices: Sequence[float]) -> FloatArray:
    """What doing without each node is worth to a search. A node that is free still counts a little."""
    return np.array(prices, float).clip(1e-9 * (max(prices, default=0) or 1))


def total(prices: Sequence[float] | FloatArray) -> float:
    return round(math.fsum(prices), 6)
