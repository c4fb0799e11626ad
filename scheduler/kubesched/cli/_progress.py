"""A progress bar, on a terminal only."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

_REDRAW_SECONDS = 0.1


@contextmanager
def progress_bar() -> Iterator[Callable[[str, int, int], None]]:
    """Yields `show(what, done, total)`. The bar is erased at the end."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield lambda *_: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress

    bar = Progress(
        "{task.description}", BarColumn(), "{task.completed:,} of {task.total:,}",
        console=(console := Console(stderr=True)), disable=not console.is_interactive, transient=True,
        auto_refresh=False,  # VirtualLoop would mistake the refresh thread for a plugin's, and wait for it.
        redirect_stdout=False, redirect_stderr=False,
    )  # fmt: skip
    task, due = bar.add_task("", visible=False), 0.0

    def show(what: str, done: int, total: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            due = time.monotonic() + _REDRAW_SECONDS
            bar.update(
                task, description=what, completed=done, total=max(done, total), visible=True, refresh=True
            )

    with bar:
        yield show
