"""Running an engine under leader election: standing by, leading, and shutting down gracefully."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import suppress

from kubesched.cluster.writes._elector import Elector
from kubesched.engine._engine import Engine
from kubesched.engine._watchdog import StalledError, stall_limit, watch_progress
from kubesched.runtime._supervisor import stop

logger = logging.getLogger(__name__)

_FINISH_SECONDS = 2.5
_ANSWER_SECONDS = 1.0


async def elector_for(engine: Engine) -> Elector | None:
    """Call it before the watches start. If the Lease is free from then on, the first lists are current."""
    config = engine.config
    if not config.leader_election.leader_elect:
        return None
    elector = Elector(engine.cluster, config.leader_election, config.lease_name)
    if not engine.watches.started:
        await elector.look()
    return elector


async def serve(
    engine: Engine, elector: Elector | None, on_synced: Callable[[], None] = lambda: None
) -> None:
    """Schedule until cancelled, inside `engine.watching()`. A leader that loses the Lease stands by again.

    Raises StalledError if a plugin holds the loop up for good.
    """
    engine.elector = engine.writes.elector = elector
    try:
        await (_take_turns(engine, elector, on_synced) if elector else _term(engine, None, on_synced))
    except StalledError as error:
        engine.stalled = str(error)
        raise


async def _take_turns(engine: Engine, elector: Elector, on_synced: Callable[[], None]) -> None:
    engine.metrics.leader.labels(elector.name).set_function(lambda: elector.leading)
    if engine.watches.started:  # A replica that cannot list must not take the Lease.
        await engine.synced()
    try:
        while True:
            await elector.acquire()
            logger.info("Leading, with the Lease %s as %s", elector.name, elector.identity)
            await _term(engine, elector, on_synced)
            logger.warning("Lost the Lease %s; standing by", elector.name)
    finally:
        # A write that is still unanswered could land under the next leader. Then the Lease must run out.
        with suppress(TimeoutError):
            async with asyncio.timeout(_ANSWER_SECONDS):
                await engine.writes.drain()
            await elector.release(_ANSWER_SECONDS)


async def _term(engine: Engine, elector: Elector | None, on_synced: Callable[[], None]) -> None:
    """Schedule until the Lease is lost."""
    work = _schedule(engine, on_synced, catch_up=bool(elector and not elector.follows_nobody))
    scheduling = asyncio.create_task(work, name="scheduling loop")
    others = [asyncio.create_task(watch_progress(engine), name="watchdog")]
    others += [asyncio.create_task(elector.keep(), name="renew the Lease")] if elector else []
    lost = False
    try:
        done, _ = await asyncio.wait((scheduling, *others), return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
        lost = True
    finally:
        try:
            await stop([scheduling])
            if elector is None or elector.leading:
                await _finish(engine)
        finally:
            await stop(others)
            if elector:
                elector.stop()
        if scheduling.done():  # Otherwise it still holds the cycle lock.
            await engine.abort(stall_limit(engine) if lost else _ANSWER_SECONDS)
    if not scheduling.done():
        raise StalledError("the scheduling loop cannot be stopped: a plugin ignores its cancellation")


async def _schedule(engine: Engine, on_synced: Callable[[], None], *, catch_up: bool) -> None:
    engine.watches.start()
    if catch_up:  # The watches may not show the last leader's last bindings yet.
        await engine.writes.drain()  # That leader may have been this one.
        await engine.watches.catch_up()
    await engine.synced()
    on_synced()
    await engine.schedule()


async def _finish(engine: Engine) -> None:
    """Give the bindings that are under way a moment. Pods that wait in Permit are released at once."""
    engine.binder.release_waiting()
    with suppress(TimeoutError):
        async with asyncio.timeout(_FINISH_SECONDS):
            await engine.drain()
