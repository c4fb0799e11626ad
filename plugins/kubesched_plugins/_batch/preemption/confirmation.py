"""Trying victims with every filter, and sparing those that the job can do without."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubesched import Transaction, Unit
from kubesched_plugins._batch.preemption.victims import Victim

_SECONDS = 5.0
_SEARCHED_THOROUGHLY = 8


class Confirmed(NamedTuple):
    victims: Sequence[Victim]
    placements: Mapping[str, str]


class Confirmation:
    def __init__(self, transaction: Transaction, unit: Unit) -> None:
        self._transaction, self._unit = transaction, unit
        self._now = asyncio.get_running_loop().time
        self._deadline = self._now() + _SECONDS
        self._placements: Mapping[str, str] = {}

    async def run(self, victims: Sequence[Victim], likely: int) -> Confirmed | None:
        """A subset with which the job fits, and from which none can be left out. Earlier ones are preferred.

        The first `likely` are tried first, and then ever more of the others.
        """
        start, taken, step = self._transaction.checkpoint(), likely, 1
        self._evict(victims[:taken])
        while not await self._fits(thorough=taken in (likely, len(victims))):
            if taken == len(victims) or self._now() > self._deadline:
                self._transaction.rollback(start)
                return None
            self._evict(victims[taken : taken + step])
            taken, step = min(taken + step, len(victims)), 2 * step
        self._transaction.rollback(start)
        return Confirmed(await self._needed(victims[:taken], ask=True), self._placements)

    async def _needed(self, victims: Sequence[Victim], *, ask: bool) -> list[Victim]:
        """Those that must go besides what the transaction has evicted, given that all of them suffice.

        This is Junker's QuickXplain: halving takes far fewer tries than one for each victim.
        """
        if not victims or (ask and self._now() < self._deadline and await self._fits()):
            return []
        if len(victims) == 1:
            return list(victims)
        preferred, others = victims[: len(victims) // 2], victims[len(victims) // 2 :]
        start = self._transaction.checkpoint()
        self._evict(preferred)
        of_others = await self._needed(others, ask=True)
        self._transaction.rollback(start)
        self._evict(of_others)
        of_preferred = await self._needed(preferred, ask=bool(of_others))
        self._transaction.rollback(start)
        return of_preferred + of_others

    def _evict(self, victims: Sequence[Victim]) -> None:
        for victim in victims:
            for pod in victim.pods:
                self._transaction.evict(pod)

    async def _fits(self, *, thorough: bool = False) -> bool:
        await asyncio.sleep(0)
        start, small = self._transaction.checkpoint(), len(self._unit.pods) <= _SEARCHED_THOROUGHLY
        if placements := await self._transaction.place(self._unit, thorough=thorough or small):
            self._placements = placements
            self._transaction.rollback(start)
        return bool(placements)
