"""Telling plugins that a running scheduler is only being asked a question."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

# Tasks inherit it, so it also holds in the hooks that run in tasks of their own.
ONLY_ASKING: ContextVar[bool] = ContextVar("only asking", default=False)


@contextmanager
def only_asking() -> Iterator[None]:
    token = ONLY_ASKING.set(True)
    try:
        yield
    finally:
        ONLY_ASKING.reset(token)
