"""Running a question in a thread and an event loop of its own, so that the caller's loop goes on."""

import asyncio
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any, TypeAlias, TypeVar

from kubesched.simulation.scenarios._clock import LoopThread

T = TypeVar("T")
LoopFactory: TypeAlias = Callable[[], asyncio.AbstractEventLoop]


async def in_own_loop(work: Callable[[], Coroutine[Any, Any, T]], new_loop: LoopFactory) -> T:
    """Cancelling this cancels the work, and waits for it to end. A second cancellation does not wait."""
    loop, result = new_loop(), Future[T]()
    task = loop.create_task(work())

    async def finished() -> T:
        return await task

    def run() -> None:
        try:
            with asyncio.Runner(loop_factory=lambda: loop) as runner:
                value = runner.run(finished())
        except BaseException as error:
            result.set_exception(error)
        else:
            result.set_result(value)

    result.set_running_or_notify_cancel()
    LoopThread(target=run, name="kubesched", daemon=True).start()
    done = asyncio.wrap_future(result)
    done.add_done_callback(lambda _: done.cancelled() or done.exception())  # Nobody may be left to read it.
    try:
        await asyncio.wait([done])
    except asyncio.CancelledError:
        with suppress(RuntimeError):  # The loop has just closed.
            loop.call_soon_threadsafe(task.cancel)
        await asyncio.wait([done])
        raise
    return result.result()
