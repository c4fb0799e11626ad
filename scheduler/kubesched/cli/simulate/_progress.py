"""A progress bar, on a terminal only."""

import os
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_WIDTH = 30
_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """Yields a function of how many pods have been tried, and of how many. The bar is erased at the end."""
    if not (sys.stderr and sys.stderr.isatty()) or os.environ.get("TERM") == "dumb":
        yield lambda *_: None
        return
    due = 0.0

    def show(done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due, total = time.monotonic() + _REDRAW_SECONDS, max(done, total)
            _draw(f"[{'#' * (_WIDTH * done // total):-<{_WIDTH}}] {done:,} of {total:,} pods")

    try:
        yield show
    finally:
        _draw("")


def _draw(line: str) -> None:
    print(f"\r{line}\x1b[K", end="", file=sys.stderr, flush=True)
