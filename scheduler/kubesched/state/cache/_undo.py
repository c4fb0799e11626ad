"""The cache's side of a transaction: tentative changes, how to undo them, and who sees them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from typing import Any, TypeVar

K = TypeVar("K")
V = TypeVar("V")

# Tasks and threads inherit it, so whatever a transaction's plugins start is inside the transaction too.
_entered: ContextVar[object] = ContextVar("transaction", default=None)


class UndoLog:
    """Tentative changes are made in place, so that every index counts them, plugins' own included.

    The cache keeps what each one replaced, and shows that to code outside the transaction.
    """

    def __init__(self) -> None:
        self._steps: list[Callable[[], object]] = []
        self._open: object = None
        self._undoing = False

    def __len__(self) -> int:
        return len(self._steps)

    @property
    def recording(self) -> bool:
        """Whether a change that the caller makes is tentative."""
        return self._open is not None and not self._undoing and _entered.get() is self._open

    @property
    def outside(self) -> bool:
        """Whether a transaction is open that the caller must not see."""
        return self._open is not None and _entered.get() is not self._open

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """Every change made inside is undone at the end. Transactions nest."""
        assert not self.outside, "only the holder of the cycle lock may open a transaction"
        outer, length = self._open, len(self._steps)
        self._open = opened = outer or object()
        token = _entered.set(opened)
        try:
            yield
        finally:
            if self._open is opened:
                self.undo_to(length)
                self._open = outer
            with suppress(ValueError):  # An abandoned coroutine is closed in whatever context frees it.
                _entered.reset(token)

    def close(self) -> None:
        """End any transaction that an abandoned call to a plugin has left open."""
        if self._open is not None:
            self.undo_to(0)
            self._open = None

    def add(self, undo: Callable[[], object]) -> None:
        self._steps.append(undo)

    def keep_original(self, originals: dict[K, V], key: K, original: Callable[[], Any]) -> None:
        """At a key's first change, save its old value in `originals` until that change is undone."""
        if key not in originals:
            originals[key] = original()
            self.add(lambda: originals.pop(key))

    def undo_to(self, length: int) -> None:
        self._undoing = True
        try:
            while len(self._steps) > length:
                self._steps.pop()()
        finally:
            self._undoing = False
