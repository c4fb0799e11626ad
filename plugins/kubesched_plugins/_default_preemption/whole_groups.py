"""One pod's preemption among groups: like `VictimSearch`, but each step reprieves a whole victim."""

import asyncio
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import zip_longest

import numpy as np

from kubesched import IntArray, Nodes, Verdicts, Victims
from kubesched_plugins._default_preemption.candidates import PRIORITY_OFFSET, Fits
from kubesched_plugins._default_preemption.victims import Budgets, Victim, VictimFinder, pods_of


@dataclass(frozen=True, slots=True)
class GroupVictimSearch:
    nodes: Nodes
    chosen: Mapping[int, Mapping[Victim, int]]
    """By the node's position: its victims, each with the number of its pods that break a budget."""
    without_lower_priority: Verdicts

    @staticmethod
    async def on(
        nodes: Nodes, priority: int, finder: VictimFinder, budgets: Budgets, fits: Fits
    ) -> "GroupVictimSearch":
        pods = nodes.residents(below_priority=priority)
        evicted = np.ones(len(pods), bool)
        without_lower_priority = await fits(pods.without(evicted), None)
        indexes = defaultdict[int, dict[Victim, list[int]]](dict)
        for index in np.flatnonzero(without_lower_priority.feasible[pods.position]).tolist():
            if (victim := await finder.of(pods[index])).priority < priority:
                indexes[pods.position.item(index)].setdefault(victim, []).append(index)
            else:
                evicted[index] = False
        if not evicted.all():  # Some belong to groups that outrank the preemptor.
            without_lower_priority = await fits(pods.without(evicted), None)
        chosen = {
            position: await budgets.reprieve_order(victims)
            for position, victims in indexes.items()
            if without_lower_priority.feasible[position]
        }
        for step in list(zip_longest(*chosen.values())):
            await asyncio.sleep(0)
            tried = {position: victim for position, victim in zip(chosen, step, strict=True) if victim}
            among = np.zeros(len(nodes), bool)
            for position, victim in tried.items():
                among[position], evicted[indexes[position][victim]] = True, False
            feasible = (await fits(pods.without(evicted), among)).feasible
            for position, victim in tried.items():
                if feasible[position]:
                    del chosen[position][victim]
                else:
                    evicted[indexes[position][victim]] = True
        return GroupVictimSearch(
            nodes, {at: each for at, each in chosen.items() if each}, without_lower_priority
        )

    def costs(self) -> tuple[IntArray, IntArray]:
        """As `VictimSearch.costs`. A group's members on other nodes count too."""
        rows = np.array([_cost(victims) for victims in self.chosen.values()], np.int64)
        return np.array([*self.chosen], np.int64), rows.reshape(-1, 5)

    def victims(self, position: int) -> Victims:
        return Victims(pods_of(self.chosen[position]), sum(self.chosen[position].values()))


def _cost(victims: Mapping[Victim, int]) -> tuple[int, ...]:
    highest = max(each.priority for each in victims)
    return (
        sum(victims.values()),
        highest,
        sum(len(each.pods) * (each.priority + PRIORITY_OFFSET) for each in victims),
        sum(len(each.pods) for each in victims),
        -min(each.start_time for each in victims if each.priority == highest),
    )
