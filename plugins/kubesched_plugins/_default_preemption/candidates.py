"""Finding each node's victims, and choosing among the nodes."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from kubesched import BoolArray, IntArray, Nodes, Pod, Residents, Verdicts, Victims
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget, over_budget, rank_on_node

Fits: TypeAlias = Callable[[Nodes, BoolArray | None], Awaitable[Verdicts]]

PRIORITY_OFFSET = 1 << 31  # Makes priorities positive, so that one more victim always costs more.
_NOT_STARTED = 1 << 62


@dataclass(frozen=True, slots=True)
class VictimSearch:
    """The victims that preemption would need on each of some nodes."""

    nodes: Nodes
    pods: Residents
    evicted: BoolArray
    violating: BoolArray
    without_lower_priority: Verdicts
    """The verdicts with every pod of lower priority gone."""

    @staticmethod
    async def on(
        nodes: Nodes, priority: int, budgets: Iterable[PodDisruptionBudget], fits: Fits
    ) -> "VictimSearch":
        """Remove all lower-priority pods, then reprieve them one by one while the preemptor still fits.

        Pods that a budget protects are reprieved first, and then the more important ones. All nodes take
        each step together.
        """
        pods = nodes.residents(below_priority=priority)
        without_lower_priority = await fits(pods.without(np.ones(len(pods), bool)), None)
        evicted, violating = without_lower_priority.feasible[pods.position], over_budget(pods, budgets)
        queue = np.lexsort((~violating, pods.position))
        queue = queue[evicted[queue]]
        turn = rank_on_node(pods.position[queue])
        for step in range(turn.max(initial=-1) + 1):
            await asyncio.sleep(0)  # Each step runs every filter, and a node may have hundreds of pods.
            tried = queue[turn == step]
            evicted[tried] = False
            among = np.zeros(len(nodes), bool)
            among[pods.position[tried]] = True
            evicted[tried] = ~(await fits(pods.without(evicted), among)).feasible[pods.position[tried]]
        return VictimSearch(nodes, pods, evicted, violating & evicted, without_lower_priority)

    def costs(self) -> tuple[IntArray, IntArray]:
        """The positions of the nodes that have victims, and a row of `costs` for each."""
        pods, evicted = self.pods, self.evicted
        return costs(
            pods.position[evicted], pods.priority[evicted], pods.start_time[evicted], self.violating[evicted]
        )

    def victims(self, position: int) -> Victims:
        first, last = np.searchsorted(self.pods.position, (position, position + 1))
        indexes = first + np.flatnonzero(self.evicted[first:last])
        return Victims([self.pods[index] for index in indexes], int(self.violating[first:last].sum()))


def costs(
    node: IntArray, priority: IntArray, start_time: IntArray, violations: Any
) -> tuple[IntArray, IntArray]:
    """The nodes and their costs, given victims ordered by node and importance. Lower is better.

    The columns, most significant first: budget violations, the highest priority, the sum of priorities,
    the number of victims, and how long the most important victim has run.
    """
    nodes, first, count = np.unique(node, return_index=True, return_counts=True)
    if not len(nodes):
        return nodes, np.empty((0, 5), np.int64)
    broken, total = (
        np.add.reduceat(each, first, dtype=np.int64) for each in (violations, priority + PRIORITY_OFFSET)
    )
    return nodes, np.column_stack((broken, priority[first], total, count, -start_time[first]))


def cheapest(rows: IntArray) -> int:
    return int(np.lexsort(rows.T[::-1])[0])


def cheapest_of(candidates: Mapping[str, Victims]) -> str:
    """The cheapest node, among victims that extenders have revised."""
    cells = sorted(
        (node, -pod.priority, started_at(pod), 0 if index else victims.budget_violations)
        for node, victims in enumerate(candidates.values())
        for index, pod in enumerate(victims.pods)
    )
    node, priority, start_time, violations = np.array(cells).T
    return list(candidates)[cheapest(costs(node, -priority, start_time, violations)[1])]


def started_at(pod: Pod) -> int:
    return int(pod.status.start_time.timestamp()) if pod.status.start_time else _NOT_STARTED
