"""Shadowing another scheduler: each of its bindings is judged before it is applied to the cache."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from prometheus_client import CollectorRegistry

from kubesched.decision._decider import Decider
from kubesched.decision._journal import AttemptRecord, Journal
from kubesched.dry_run._binding import ObservedBinding
from kubesched.dry_run._report import DryRunReport
from kubesched.objects import Object, Pod

MAX_BACKLOG = 5000
MAX_DOUBTED = 1000
_FIRST_WAIT, _LEAST_WAIT, _LONGEST_WAIT = 0.25, 2.0, 32.0
_CHANGES_PER_TURN = 50


class _WatchedChange(NamedTuple):
    kind: type[Object]
    old: Object | None
    new: Object | None


class DryRun:
    """Takes the place of the scheduling loop. The watches must deliver their changes to `receive`.

    The changes pass through a backlog, in order, so the cache stays at the moment before a binding
    for as long as judging takes. When the backlog outgrows `MAX_BACKLOG`, bindings pass unjudged.

    A scheduler binds concurrently, so its bindings do not arrive in the order of its decisions, and each kind
    has a watch of its own. So a binding can arrive before what it relied on: a peer, a node, a bound claim.
    A binding that does not fit is therefore "doubted", and rechecked with exponential backoff: for
    some seconds, or for a minute while a pod that may have been decided earlier is still not bound.
    """

    def __init__(
        self,
        decider: Decider,
        journal: Journal,
        registry: CollectorRegistry,
        apply: Callable[[type[Object], Object | None, Object | None], None],
    ) -> None:
        """`apply` makes a change to the cache."""
        self.report = DryRunReport(journal, registry)
        self._decider, self._apply_change = decider, apply
        self._backlog: deque[_WatchedChange | ObservedBinding] = deque()
        self._ready = asyncio.Event()
        self._judging: asyncio.Timeout | None = None
        self._running = self._shedding = False
        self._doubted: dict[ObservedBinding, asyncio.TimerHandle] = {}
        self._undecided: dict[str, dict[str, int]] = {}  # By scheduler and UID, in the order of arrival.
        self._arrivals = 0

    async def run(self) -> None:
        """Judge until cancelled. The cluster must have been listed."""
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
                if binding := self._binding_in(item := self._backlog.popleft()):
                    self._skip(binding, "the dry run ended first")
                self._apply(item)
            for binding in list(self._doubted):
                self._skip(binding, "the dry run ended first")
            self.report.ended()

    def receive(self, kind: type[Object], old: Object | None, new: Object | None) -> None:
        change = _WatchedChange(kind, old, new)
        if self._running:
            self._push(change)
            return
        if binding := self._binding_in(change):
            self._skip(binding, "the cluster had not been listed yet")
        self._apply(change)

    def _push(self, item: _WatchedChange | ObservedBinding) -> None:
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
        if binding := self._binding_in(item):
            record = None if self._shedding else await self._judge(binding)
            if record:
                self._conclude(binding, record)
            else:
                self._skip(binding, "pods were bound faster than they could be judged")
        self._apply(self._backlog.popleft())
        self._shedding &= len(self._backlog) > MAX_BACKLOG // 2

    async def _judge(self, binding: ObservedBinding) -> AttemptRecord | None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(None) as self._judging:
                    await asyncio.sleep(0)  # Judging need not await anything, and must not starve the rest.
                    return await binding.judge(self._decider)
        finally:
            self._judging = None
        return None

    def _conclude(self, binding: ObservedBinding, record: AttemptRecord) -> None:
        limit = _LONGEST_WAIT if self._may_be_overtaking(binding) else _LEAST_WAIT
        if record.result == "infeasible" and binding.wait < limit:
            if binding not in self._doubted and len(self._doubted) >= MAX_DOUBTED:
                self._skip(binding, "too many bindings were in doubt at once")
                return
            binding.wait = 2 * binding.wait or _FIRST_WAIT
            later = asyncio.get_running_loop().call_later
            self._doubted[binding] = later(binding.wait, self._push, binding)
            return
        self._doubted.pop(binding, None)
        self.report.judged(*binding.verdict(record))

    def _skip(self, binding: ObservedBinding, why: str) -> None:
        if timer := self._doubted.pop(binding, None):
            timer.cancel()
        self.report.skipped(binding.unjudged(self._decider, why), why)

    def _may_be_overtaking(self, binding: ObservedBinding) -> bool:
        waiting = self._undecided.get(binding.pod.spec.scheduler_name)
        return waiting is not None and next(iter(waiting.values())) <= binding.arrivals

    def _binding_in(self, item: _WatchedChange | ObservedBinding) -> ObservedBinding | None:
        if isinstance(item, ObservedBinding):
            return item
        _, old, new = item
        if isinstance(old, Pod) and isinstance(new, Pod) and new.node_name and not old.node_name:
            return ObservedBinding(new.with_spec(node_name=""), new.node_name, self._arrivals)
        return None

    def _apply(self, item: _WatchedChange | ObservedBinding) -> None:
        if isinstance(item, ObservedBinding):
            return
        self._apply_change(*item)
        if isinstance(pod := item.new or item.old, Pod):
            waiting = self._undecided.setdefault(pod.spec.scheduler_name, {})
            if item.new and not pod.node_name and not pod.condition("PodScheduled"):
                self._arrivals += 1
                waiting.setdefault(pod.uid, self._arrivals)
            else:
                waiting.pop(pod.uid, None)
            if not waiting:
                del self._undecided[pod.spec.scheduler_name]
