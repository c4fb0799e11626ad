"""Running plugins' coroutines in tasks that the scheduler can abandon.

Python lets a coroutine swallow its cancellation, so a timeout alone cannot bound a call.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Coroutine, Iterator
from typing import Any, TypeVar

T = TypeVar("T")

GRACE_SECONDS = 1.0
"""How long a cancelled call has to clean up."""
ABANDONED = "abandoned, since it outlasted its cancellation"
"""A cancellation with this message is not passed on to the plugin. Its coroutine is closed instead."""


class AttemptError(Exception):
    """A plugin or extender failed. Only the current attempt of one pod is affected."""


async def stop(tasks: Collection[asyncio.Task[Any]]) -> bool:
    """Cancel the tasks and wait briefly. False if one still runs, and had to be left behind."""
    running = {task for task in tasks if task.cancel()}
    if running:
        # A timer, so that it also fires if this coroutine is itself cancelled meanwhile.
        asyncio.get_running_loop().call_later(GRACE_SECONDS, _abandon, running)
        await asyncio.wait(running, timeout=2 * GRACE_SECONDS)
    return all(task.done() for task in running)


def _abandon(tasks: Collection[asyncio.Task[Any]]) -> None:
    for task in tasks:
        task.cancel(ABANDONED)


class Supervisor:
    """Waits for one task, until that ends or one of its calls times out."""

    def __init__(self) -> None:
        self._outcome: asyncio.Future[Any] = asyncio.get_running_loop().create_future()

    @property
    def gave_up(self) -> bool:
        """Whether nobody waits for the task any more."""
        return self._outcome.done()

    async def run(self, work: Coroutine[Any, Any, T], name: str) -> T:
        task = asyncio.create_task(work, name=name)
        task.add_done_callback(self._ended)
        try:
            result: T = await self._outcome
            return result
        finally:
            await stop([task])

    def fail(self, error: BaseException) -> None:
        if not self.gave_up:
            self._outcome.set_exception(error)

    def _ended(self, task: asyncio.Task[Any]) -> None:
        if task.cancelled():
            self.fail(AttemptError(f"the task that runs {task.get_name()} was cancelled"))
        elif error := task.exception():
            self.fail(error)
        elif not self.gave_up:
            self._outcome.set_result(task.result())


class FanOut:
    """Runs per-node coroutines side by side, never more than `parallelism` in one scheduler."""

    def __init__(self, parallelism: int) -> None:
        self.completed = 0
        self._parallelism = parallelism
        self._semaphore = asyncio.Semaphore(parallelism)

    async def run(self, work: Callable[[T, Supervisor], Awaitable[object]], items: Iterator[T]) -> None:
        """Start `work` on each item in order. The first failure cancels the rest."""

        async def take_items(supervisor: Supervisor) -> None:
            for item in items:
                await work(item, supervisor)
                self.completed += 1

        async def worker() -> None:
            # A few workers share one iterator: a task for each node would cost more than most plugins do.
            async with self._semaphore:
                supervisor = Supervisor()
                await supervisor.run(take_items(supervisor), "the per-node plugins")

        workers = [asyncio.create_task(worker(), name="fan-out") for _ in range(self._parallelism)]
        try:
            await asyncio.gather(*workers)
        except BaseException:
            for task in workers:
                task.cancel()
            await asyncio.gather(*workers, return_exceptions=True)
            raise
