"""Preemption for a whole PodGroup: place it once without any lower priority, then reprieve victims."""

from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence

import numpy as np

from kubesched import Code, Handle, Plan, Pod, Status, Transaction, Unit
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget
from kubesched_plugins._default_preemption.victims import Budgets, Victim, VictimFinder, pods_of
from kubesched_plugins._shared.pacing import Pacer

_PREFIX = "pod group preemption: "
_NEVER = Status.unschedulable(f"{_PREFIX}not eligible due to preemptionPolicy=Never.")
_NO_VICTIMS = Status.unresolvable(f"{_PREFIX}No preemption victims found for incoming preemptor")
_NO_ROOM = Status.unschedulable(f"{_PREFIX}the group does not fit even without the pods of lower priority")
_MAX_CANDIDATES = _MAX_REPLAYED = 20_000  # Each takes a few seconds, while no other pod is scheduled.
_UNDONE_AT_ONCE = 100


class _TooCostlyError(Exception):
    pass


async def plan_for_group(handle: Handle, unit: Unit) -> Plan | Status | None:
    """None if the search would be too long. The members then preempt one by one."""
    if any(pod.spec.preemption_policy == "Never" for pod in unit.pods):
        return _NEVER
    priority = min(pod.priority for pod in unit.pods)
    residents = handle.nodes.residents(below_priority=priority)
    if not len(residents):
        return _NO_VICTIMS
    if not unit.may_fit(residents.without(np.ones(len(residents), bool))):
        return _NO_ROOM
    if len(residents) > _MAX_CANDIDATES:
        return None
    finder, own = (
        VictimFinder(handle, unit.pods[0]),
        {pod.uid for pod in unit.gang.members} if unit.gang else set(),
    )
    lower = (residents[index] for index in range(len(residents)))
    found = dict.fromkeys([await finder.of(pod) for pod in lower if pod.uid not in own])
    budgets = Budgets(handle.store(PodDisruptionBudget))
    if not (
        candidates := [*await budgets.reprieve_order(each for each in found if each.priority < priority)]
    ):
        return _NO_VICTIMS
    with handle.transaction() as transaction:
        start = transaction.checkpoint()
        await _evict(transaction, candidates)
        placements = await transaction.place(unit)
        await _rollback(transaction, start)
        if placements is None:
            return _NO_ROOM
        try:
            victims = pods_of(await _Reprieve(transaction, unit, placements).victims_among(candidates))
        except _TooCostlyError:
            await _rollback(transaction, start)
            return None
    message = f"{_PREFIX}found a placement for podgroup, preempting {len(victims)} victims"
    return Plan(victims=victims, placements=placements, status=Status(Code.SUCCESS, (message,)))


class _Reprieve:
    """Finds the victims that cannot stay if the members are to keep their placements."""

    def __init__(self, transaction: Transaction, unit: Unit, placements: Mapping[str, str]) -> None:
        pods = {pod.uid: pod for pod in unit.pods}
        self._transaction, self._placements, self._replayed = transaction, placements, 0
        self._members = [pods[uid] for uid in placements]
        self._by_node = defaultdict[str, list[Pod]](list)
        for pod in self._members:
            self._by_node[placements[pod.uid]].append(pod)

    async def victims_among(self, candidates: Sequence[Victim]) -> list[Victim]:
        """Usually a victim is in the way only on its own node, and only the members there need checking.

        If a rule that spans nodes says otherwise, every step checks the whole group.
        """
        near = [each for each in candidates if any(pod.node_name in self._by_node for pod in each.pods)]
        if await self._without(near, lambda: self._fits_beside(near)):
            victims = await self._needed(near, self._fits_beside)
            if await self._without(victims, lambda: self._fit(self._members)):
                return victims
        return await self._needed(candidates, self._all_fit)

    async def _needed(
        self, block: Sequence[Victim], fits: Callable[[Sequence[Victim]], Awaitable[bool]]
    ) -> list[Victim]:
        """Those that reprieving one by one, in order, would leave. Runs that can all stay take one check.

        On entry the block is in place, and all that comes after it is evicted.
        """
        if not block or await fits(block):
            return []
        if len(block) == 1:
            return [*block]
        transaction, first, second = self._transaction, block[: len(block) // 2], block[len(block) // 2 :]
        start = transaction.checkpoint()
        await _evict(transaction, second)
        needed = await self._needed(first, fits)
        await _rollback(transaction, start)
        await _evict(transaction, needed)
        needed += await self._needed(second, fits)
        await _rollback(transaction, start)
        return needed

    async def _without(self, victims: Iterable[Victim], check: Callable[[], Awaitable[bool]]) -> bool:
        start = self._transaction.checkpoint()
        await _evict(self._transaction, victims)
        result = await check()
        await _rollback(self._transaction, start)
        return result

    async def _fits_beside(self, victims: Sequence[Victim]) -> bool:
        for name in dict.fromkeys(pod.node_name for victim in victims for pod in victim.pods):
            if name in self._by_node and not await self._fit(self._by_node[name]):
                return False
        return True

    async def _all_fit(self, victims: Sequence[Victim]) -> bool:
        self._replayed += len(self._members)
        if self._replayed > _MAX_REPLAYED:
            raise _TooCostlyError
        return await self._fit(self._members)

    async def _fit(self, members: Iterable[Pod]) -> bool:
        start, fit = self._transaction.checkpoint(), True
        for pod in members:
            if not (fit := await self._transaction.place_on(pod, self._placements[pod.uid])):
                break
        await _rollback(self._transaction, start)
        return fit


async def _evict(transaction: Transaction, victims: Iterable[Victim]) -> None:
    pace = Pacer()
    for victim in victims:
        for pod in victim.pods:
            await pace()
            transaction.evict(pod)


async def _rollback(transaction: Transaction, checkpoint: int) -> None:
    """In steps, since putting a cluster's pods back at once would stall the event loop."""
    pace = Pacer()
    for step in reversed(range(checkpoint, transaction.checkpoint(), _UNDONE_AT_ONCE)):
        await pace()
        transaction.rollback(step)
