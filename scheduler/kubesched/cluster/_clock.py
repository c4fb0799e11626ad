"""The date and time: the system's on a real cluster, and the event loop's on one in memory."""

import asyncio
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from typing import TypeAlias

Clock: TypeAlias = Callable[[], datetime]


def system_clock() -> datetime:
    return datetime.now(UTC)


def loop_clock() -> Clock:
    """A clock that starts now and keeps the running loop's time, which may be virtual."""
    loop = asyncio.get_running_loop()
    # Timestamps have whole seconds. From a whole second, which of them are equal is the same in every run.
    start, zero = system_clock().replace(microsecond=0), loop.time()
    return lambda: start + timedelta(seconds=loop.time() - zero)


def rfc3339(moment: datetime) -> str:
    return moment.isoformat(timespec="seconds").replace("+00:00", "Z")
