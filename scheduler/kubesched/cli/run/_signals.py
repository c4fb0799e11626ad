"""Stopping on SIGTERM and SIGINT."""

import asyncio
import signal
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

from kubesched.cli._exit import exit_after

_SHUTDOWN_SECONDS = 20  # Within a pod's default grace period.


@asynccontextmanager
async def until_signalled() -> AsyncIterator[None]:
    """A signal cancels the body. If the body does not end in time, the process exits."""
    loop = asyncio.get_running_loop()
    deadlines: list[threading.Timer] = []

    def cancel_body() -> None:
        with suppress(RuntimeError):  # It has already been cancelled, or has ended.
            running.reschedule(0)

    def on_signal(*_: object) -> None:
        deadlines.append(
            exit_after(_SHUTDOWN_SECONDS, 1, f"still running {_SHUTDOWN_SECONDS} s after the signal")
        )
        with suppress(RuntimeError):  # The loop has been closed.
            loop.call_soon_threadsafe(cancel_body)

    try:
        async with asyncio.timeout(None) as running:
            # The loop's own handlers would not run while a plugin blocks it.
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, on_signal)
            loop.add_signal_handler(signal.SIGHUP, lambda: None)  # Until the reloader takes it over.
            yield
    except TimeoutError:
        if not running.expired():
            raise
    finally:
        for deadline in deadlines:
            deadline.cancel()
