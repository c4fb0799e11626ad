"""What plugins remember during one attempt to schedule one pod."""

from typing import Any, TypeVar

T = TypeVar("T")


class CycleState:
    """Values keyed by their type, so that a plugin's own class is both its key and its schema.

    What PreFilter writes describes the real cluster and must not change afterwards: Filter is also
    asked about hypothetical nodes, and corrects for them with `node.added` and `node.removed`.
    """

    __slots__ = ("_values",)

    def __init__(self) -> None:
        self._values: dict[type, Any] = {}

    def write(self, value: object) -> None:
        self._values[type(value)] = value

    def get(self, kind: type[T]) -> T | None:
        return self._values.get(kind)

    def read(self, kind: type[T]) -> T:
        """Like `get`, but the value must be there."""
        value = self.get(kind)
        if value is None:
            raise LookupError(
                f"no {kind.__name__} in the cycle state: is the plugin enabled at PreFilter and PreScore too?"
            )
        return value
