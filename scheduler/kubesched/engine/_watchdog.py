"""Noticing a scheduling loop that makes no progress, as when a plugin without a timeout hangs."""

import asyncio

from kubesched.engine._engine import Engine

_MIN_STALL_SECONDS = 60
_TICK_SECONDS = 5


class StalledError(Exception):
    """The scheduler has stopped for good, and given up its Lease."""


def stall_limit(engine: Engine) -> float:
    return max(_MIN_STALL_SECONDS, *(2 * profile.total_timeout for profile in engine.profiles.values()))


async def watch_progress(engine: Engine) -> None:
    """Raise StalledError once a cycle has made no progress for `stall_limit` seconds."""
    last, stood_still = None, 0
    while stood_still < stall_limit(engine):
        await asyncio.sleep(_TICK_SECONDS)
        progress = sum(each.timers.completed + each.fan_out.completed for each in engine.profiles.values())
        # Counted in ticks, so that a process that was frozen does not take that for a stall.
        stood_still = stood_still + _TICK_SECONDS if engine.loop.busy and progress == last else 0
        last = progress
    raise StalledError(f"the scheduling loop has made no progress for {stood_still} s")
