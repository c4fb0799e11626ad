"""Keeping a gang's binding cycles in step, so that no member is bound unless enough can be."""

import asyncio
from collections.abc import Callable, Collection
from enum import Enum

from kubesched.config._formats import format_duration
from kubesched.decision._decide import Failure
from kubesched.decision.gangs._group import PodGroupState

_MIN_BACKOFF = 1.0


def backoff_of(group: PodGroupState) -> float:
    """Never zero: each member's Unreserve requeues the others, so they would retry in a tight loop."""
    return max(group.gang.backoff, _MIN_BACKOFF)


class Stage(Enum):
    PERMITTED = 1
    PREPARED = 2


class GangBarrier:
    """Members wait for each other after Permit and after PreBind. Past that, the gang is committed."""

    def __init__(self, group: PodGroupState) -> None:
        self._group, self.backoff = group, backoff_of(group)
        self._quorum = group.quorum()
        self._pods = {pod.uid: pod for pod in group.pods}
        self._members: dict[str, Callable[[Failure], None]] = {}
        self._on_delay: dict[str, Callable[[], None]] = {}
        self._arrived: dict[Stage, set[str]] = {stage: set() for stage in Stage}
        self._open = {stage: asyncio.Event() for stage in Stage}
        timeout = group.gang.timeout
        why = f"its members were not all permitted within {format_duration(timeout)}"
        self._timer = asyncio.get_running_loop().call_later(timeout, self._dissolve, why)

    def join(self, uid: str, release: Callable[[Failure], None], on_delay: Callable[[], None]) -> None:
        self._members[uid], self._on_delay[uid] = release, on_delay

    def expect_delay(self) -> None:
        """A member will wait in Permit or PreBind, so all will. Each is told once."""
        untold, self._on_delay = self._on_delay, {}
        for uid, on_delay in untold.items():
            if uid in self._members:
                on_delay()

    async def reach(self, stage: Stage, uid: str) -> None:
        if uid in self._members:
            self._arrived[stage].add(uid)
        if not self._open[stage].is_set() and self._enough(self._arrived[stage]):
            self._review(stage, "a member that was already bound has gone")
        await self._open[stage].wait()

    def holds(self, uid: str) -> bool:
        return any(uid in self._arrived[stage] and not self._open[stage].is_set() for stage in Stage)

    def leave(self, uid: str, why: str) -> None:
        if self._members.pop(uid, None) and not self._open[Stage.PREPARED].is_set():
            for arrived in self._arrived.values():
                arrived.discard(uid)
            if not self._enough(self._members):
                self._dissolve(why)

    def _enough(self, uids: Collection[str]) -> bool:
        quorum = self._quorum
        return len(uids) >= quorum.total and quorum.missing(filter(None, map(self._pods.get, uids))) <= 0

    def _review(self, stage: Stage, why: str) -> None:
        self._quorum = self._group.quorum()
        if not self._enough(self._members):
            self._dissolve(why)
        elif self._enough(self._arrived[stage]):
            self._timer.cancel()
            self._open[stage].set()

    def _dissolve(self, why: str) -> None:
        self._timer.cancel()
        members, self._members = self._members, {}
        for arrived in self._arrived.values():
            arrived.clear()
        # They are retried without waiting for an event, since the next attempt may simply go better.
        failure = Failure(
            f"{self._group.gang.name}: {why}",
            frozenset({self._group.plugin}),
            backoff=self.backoff,
            retry=True,
        )
        for release in members.values():
            release(failure)
