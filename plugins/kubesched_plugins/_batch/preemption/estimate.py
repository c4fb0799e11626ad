"""Choosing victims by arithmetic on the job's demands. The filters have their say afterwards."""

import heapq
from collections.abc import Hashable, Mapping, Sequence
from typing import TypeAlias

import numpy as np

from kubesched import IntArray, Nodes, Pod
from kubesched_plugins._batch.preemption.selection import Cost, Selection
from kubesched_plugins._batch.preemption.victims import Victim
from kubesched_plugins._batch.shapes import ABOVE_ALL, Amounts, Shape, demands_in, free_on
from kubesched_plugins._default_preemption.budgets import rank_on_node
from kubesched_plugins._shared.pacing import Pacer

_Needs: TypeAlias = Sequence[tuple[int, int]]
"""A pod's demands: the number of each resource, and the amount."""


class Estimate:
    """A greedy cover: again and again, clear the node on which room for more members costs least each."""

    def __init__(
        self, nodes: Nodes, promised: Amounts, shapes: Sequence[Shape], selection: Selection
    ) -> None:
        self._nodes, self._shapes, self._selection, self._pace = nodes, shapes, selection, Pacer()
        self._demands = demands_in(shapes)
        self._free: list[list[int]] = (
            self._matrix(free_on(nodes, self._demands)) - self._matrix(promised)
        ).tolist()
        self._frees: dict[str, tuple[int, Sequence[int]]] = {}  # By UID: the pod's node, and the amounts.
        self._on_node: dict[int, dict[Victim, list[int]]] = {}  # With the amounts that each frees there.

    async def choose(self, victims: Sequence[Victim], costs: Mapping[Victim, Cost]) -> bool:
        """Add to the selection until the job seems to fit. `costs` are those of each victim alone."""
        await self._measure(victims)
        numbers: dict[Hashable, int] = {each.resource: at for at, each in enumerate(self._demands)}
        for shape in self._shapes:
            needs = [(numbers[each.resource], each.amount) for each in shape.demands]
            if not await self._make_room(needs, shape.number, costs):
                return False
        return True

    async def _make_room(self, needs: _Needs, missing: int, costs: Mapping[Victim, Cost]) -> bool:
        for position in range(len(self._free)):
            missing -= self._occupy(position, needs, missing)
        heap: list[tuple[Cost, int]] = []
        touched = set(self._on_node)
        while missing:
            for position in sorted(touched):
                await self._pace()
                if option := self._option(position, needs, missing, costs):
                    heapq.heappush(heap, (option[0], position))
            if not heap:
                return False
            _, position = heapq.heappop(heap)
            option, touched = self._option(position, needs, missing, costs), set()
            if option and heap and heap[0][0] < option[0]:  # It has become dearer since it was filed.
                heapq.heappush(heap, (option[0], position))
            elif option:
                start = len(self._selection.victims)
                for victim in option[1]:
                    self._selection.add(victim)
                for position, free in self._with_added(start).items():
                    self._free[position] = free
                    missing -= self._occupy(position, needs, missing)
                    touched.add(position)
        return True

    def _option(
        self, position: int, needs: _Needs, missing: int, costs: Mapping[Victim, Cost]
    ) -> tuple[Cost, list[Victim]] | None:
        """The cheapest victims that make room for one more pod on a node, and their cost per pod gained."""
        selection, offered = self._selection, self._on_node.get(position, {})
        start, free = len(selection.victims), list(self._free[position])
        lacking = [(at, amount - free[at]) for at, amount in needs if free[at] < amount]

        def order(victim: Victim) -> tuple[object, ...]:
            covers = sum(min(offered[victim][at] / lack, 1) for at, lack in lacking)
            return *costs[victim][:4], -covers, *costs[victim][4:]

        taken: list[tuple[Victim, list[int]]] = []
        for victim in sorted(offered, key=order):
            helps = any(offered[victim][at] > 0 and free[at] < amount for at, amount in needs)
            if helps and selection.add(victim):
                taken.append((victim, self._freed(position, selection.added[-1])))
                free = _sum(free, taken[-1][1])
        selection.truncate(start)
        if not taken or not _slots(free, needs):
            return None
        for each in taken[-2::-1]:  # A later, dearer victim may have made an earlier one needless.
            if _slots(without := _sum(free, each[1], -1), needs):
                taken.remove(each)
                free = without
        victims = [victim for victim, _ in taken if selection.add(victim)]
        gained = sum(_slots(each, needs) for each in self._with_added(start).values())
        cost = selection.cost(start)
        selection.truncate(start)
        return (cost.per(min(gained, missing)), victims) if gained else None

    def _occupy(self, position: int, needs: _Needs, missing: int) -> int:
        """Put as many of the missing pods on the node as fit, and return their number."""
        free = self._free[position]
        count = min(_slots(free, needs), missing)
        for at, amount in needs:
            free[at] -= count * amount
        return count

    def _with_added(self, start: int) -> dict[int, list[int]]:
        """What would be free on each node that the selection's victims from `start` on are on."""
        changed: dict[int, list[int]] = {}
        for pods in self._selection.added[start:]:
            for position, amounts in filter(None, (self._frees.get(pod.uid) for pod in pods)):
                changed[position] = _sum(changed.get(position, self._free[position]), amounts)
        return changed

    def _freed(self, position: int, pods: Sequence[Pod]) -> list[int]:
        total = [0] * len(self._demands)
        for at, amounts in filter(None, (self._frees.get(pod.uid) for pod in pods)):
            total = _sum(total, amounts) if at == position else total
        return total

    async def _measure(self, victims: Sequence[Victim]) -> None:
        """Find what each pod frees, by taking one pod off every node at a time."""
        residents = self._nodes.residents(below_priority=ABOVE_ALL)
        uids = {pod.uid for each in victims for pod in each.pods}
        indexes = np.flatnonzero([residents[at].uid in uids for at in range(len(residents))])
        turn, before = (
            rank_on_node(residents.position[indexes]),
            self._matrix(free_on(self._nodes, self._demands)),
        )
        for step in range(turn.max(initial=-1) + 1):
            await self._pace()
            gone, tried = np.zeros(len(residents), bool), indexes[turn == step]
            gone[tried] = True
            positions = residents.position[tried]
            freed = (self._matrix(free_on(residents.without(gone), self._demands)) - before)[positions]
            for at, position, amounts in zip(tried.tolist(), positions.tolist(), freed.tolist(), strict=True):
                self._frees[residents[at].uid] = position, amounts
        for victim in victims:
            await self._pace()
            for position, amounts in filter(None, (self._frees.get(pod.uid) for pod in victim.pods)):
                here = self._on_node.setdefault(position, {})
                here[victim] = _sum(here[victim], amounts) if victim in here else list(amounts)

    def _matrix(self, amounts: Amounts) -> IntArray:
        """With a row for each node."""
        columns = [amounts[each.resource] for each in self._demands]
        return np.column_stack(columns) if columns else np.zeros((len(self._nodes), 0), np.int64)


def _slots(free: Sequence[int], needs: _Needs) -> int:
    return max(min((free[at] // amount for at, amount in needs), default=ABOVE_ALL), 0)


def _sum(one: Sequence[int], other: Sequence[int], sign: int = 1) -> list[int]:
    return [a + sign * b for a, b in zip(one, other, strict=True)]
