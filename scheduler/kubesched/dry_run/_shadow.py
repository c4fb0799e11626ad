"""Shadowing another scheduler: each of its bindings is judged before the cache hears of it."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from kubesched.dry_run._placement import Placement
from kubesched.dry_run._report import Report
from kubesched.engine._engine import Engine
from kubesched.engine._journal import Record
from kubesched.objects import Object, Pod

MAX_BACKLOG = 5000
MAX_DOUBTED = 1000
_FIRST_WAIT, _LEAST_WAIT, _LONGEST_WAIT = 0.25, 2.0, 32.0
_CHANGES_PER_TURN = 50


class _Change(NamedTuple):
    kind: type[Object]
    old: Object | None
    new: Object | None


class DryRun:
    """Takes the place of the scheduling loop. Create it before the engine's watches start.

    The watches' news passes through a backlog, in order, so the cache stays at the moment before a binding
    for as long as judging takes. When the backlog outgrows `MAX_BACKLOG`, bindings pass unjudged.

    A scheduler binds concurrently, so its bindings do not arrive in the order of its decisions, and each kind
    has a watch of its own. A pod can thus seem to lack what it followed: a peer, a new node, a bound claim.
    So a node that does not fit is only doubted at first, and looked at again after waits that double: for
    some seconds, or for a minute while a pod that may have been decided earlier is still not bound.
    """

    def __init__(self, engine: Engine) -> None:
        self.report = Report(engine.context.journal, engine.metrics.registry)
        self._engine = engine
        self._backlog: deque[_Change | Placement] = deque()
        self._ready = asyncio.Event()
        self._judging: asyncio.Timeout | None = None
        self._running = self._shedding = False
        self._doubted: dict[Placement, asyncio.TimerHandle] = {}
        self._undecided: dict[str, dict[str, int]] = {}  # By scheduler and UID, in the order of arrival.
        self._arrivals = 0
        engine.watches.relay = self._hear

    async def run(self, on_synced: Callable[[], None] = lambda: None) -> None:
        """Until cancelled, inside `engine.watching()`."""
        await self._engine.synced()
        on_synced()
        self._running = True
        self.report.began()
        try:
            while True:
                await self._ready.wait()
                for _ in range(_CHANGES_PER_TURN):
                    await self._step()
                while self._shedding:  # Without yielding, or the watches could outrun even this.
                    await self._step()
                await asyncio.sleep(0)
        finally:
            self._running = False
            while self._backlog:
                if placement := self._placement_in(item := self._backlog.popleft()):
                    self._skip(placement, "the dry run ended first")
                self._apply(item)
            for placement in list(self._doubted):
                self._skip(placement, "the dry run ended first")
            self.report.ended()

    def _hear(self, kind: type[Object], old: Object | None, new: Object | None) -> None:
        change = _Change(kind, old, new)
        if self._running:
            self._push(change)
            return
        if placement := self._placement_in(change):
            self._skip(placement, "the cluster had not been listed yet")
        self._apply(change)

    def _push(self, item: _Change | Placement) -> None:
        self._backlog.append(item)
        self._ready.set()
        if len(self._backlog) > MAX_BACKLOG and not self._shedding:
            self._shedding = True
            if self._judging:  # It may be waiting for a plugin or an extender.
                self._judging.reschedule(0)

    async def _step(self) -> None:
        if not self._backlog:
            self._ready.clear()
            return
        item = self._backlog[0]
        if placement := self._placement_in(item):
            record = None if self._shedding else await self._judge(placement)
            if record:
                self._conclude(placement, record)
            else:
                self._skip(placement, "pods were bound faster than they could be judged")
        self._apply(self._backlog.popleft())
        self._shedding &= len(self._backlog) > MAX_BACKLOG // 2

    async def _judge(self, placement: Placement) -> Record | None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._judging:
                    await asyncio.sleep(0)  # Judging need not await anything, and must not starve the rest.
                    return await placement.judge(self._engine)
        finally:
            self._judging = None
        return None

    def _conclude(self, placement: Placement, record: Record) -> None:
        limit = _LONGEST_WAIT if self._may_be_overtaking(placement) else _LEAST_WAIT
        if record.result == "infeasible" and placement.wait < limit:
            if placement not in self._doubted and len(self._doubted) >= MAX_DOUBTED:
                self._skip(placement, "too many bindings were in doubt at once")
                return
            placement.wait = 2 * placement.wait or _FIRST_WAIT
            later = asyncio.get_running_loop().call_later
            self._doubted[placement] = later(placement.wait, self._push, placement)
            return
        self._doubted.pop(placement, None)
        self.report.judged(*placement.verdict(record))

    def _skip(self, placement: Placement, why: str) -> None:
        if timer := self._doubted.pop(placement, None):
            timer.cancel()
        self.report.skipped(placement.unjudged(self._engine, why), why)

    def _may_be_overtaking(self, placement: Placement) -> bool:
        waiting = self._undecided.get(placement.pod.spec.scheduler_name)
        return waiting is not None and next(iter(waiting.values())) <= placement.arrivals

    def _placement_in(self, item: _Change | Placement) -> Placement | None:
        if isinstance(item, Placement):
            return item
        _, old, new = item
        if isinstance(old, Pod) and isinstance(new, Pod) and new.node_name and not old.node_name:
            return Placement(new.with_spec(node_name=""), new.node_name, self._arrivals)
        return None

    def _apply(self, item: _Change | Placement) -> None:
        if isinstance(item, Placement):
            return
        self._engine.watches.apply(*item)
        if isinstance(pod := item.new or item.old, Pod):
            waiting = self._undecided.setdefault(pod.spec.scheduler_name, {})
            if item.new and not pod.node_name and not pod.condition("PodScheduled"):
                self._arrivals += 1
                waiting.setdefault(pod.uid, self._arrivals)
            else:
                waiting.pop(pod.uid, None)
            if not waiting:
                del self._undecided[pod.spec.scheduler_name]
