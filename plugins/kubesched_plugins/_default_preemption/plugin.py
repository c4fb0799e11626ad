"""The plugin."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from kubesched import (
    BoolArray,
    Code,
    CycleState,
    IntArray,
    Nodes,
    Plan,
    Plugin,
    Pod,
    Settings,
    Status,
    Verdicts,
)
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget
from kubesched_plugins._default_preemption.candidates import DryRun, cheapest, cheapest_of

_NOT_HELPFUL = Status.unresolvable("Preemption is not helpful for scheduling")
_NO_VICTIMS = Status.unresolvable("No preemption victims found for incoming pod")


@dataclass(frozen=True, slots=True)
class _Candidates:
    runs: list[DryRun]
    rows: IntArray
    """For each candidate node: its run, its position there, then its costs."""


def _obstacles(why_not: Verdicts) -> dict[str, int]:
    counts = why_not.counts()
    return {
        "unresolvable": counts.pop(_NOT_HELPFUL, 0),
        "noVictims": counts.pop(_NO_VICTIMS, 0),
        "tooFewVictims": sum(counts.values()),
    }


class DefaultPreemption(Plugin):
    class Args(Settings):
        min_candidate_nodes_percentage: int = Field(10, ge=0, le=100)
        min_candidate_nodes_absolute: int = Field(100, ge=0)

        @model_validator(mode="after")
        def _some(self) -> Self:
            if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
                raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
            return self

    args: Args
    timeout = None  # What it awaits, filters and extenders, has limits of its own.
    watches = (PodDisruptionBudget,)

    def pre_enqueue(self, pod: Pod) -> None:
        """Configurations enable the plugin here. The scheduler itself holds a pod while it evicts for it."""

    def sign(self, pod: Pod) -> Hashable:
        return pod.priority, pod.spec.preemption_policy

    async def post_filter(self, state: CycleState, pod: Pod, verdicts: Verdicts) -> Plan | Status:
        if reason := self._ineligible(pod, verdicts):
            return Status.unschedulable(f"preemption: not eligible due to {reason}.")
        nodes, why_not = self.handle.nodes, Verdicts(len(verdicts))
        why_not.reject(~verdicts.resolvable, _NOT_HELPFUL)
        why_not.reject(nodes.lowest_priority() >= pod.priority, _NO_VICTIMS)
        found = await self._sample(state, pod, nodes, why_not, int(verdicts.resolvable.sum()))
        if found is None:
            why_not.reject(why_not.feasible, _NO_VICTIMS)  # The pod fits these; an extender turned them down.
            status = Status.unschedulable(f"preemption: {why_not.message()}")
            return Plan(nominated_node="", status=status, obstacles=_obstacles(why_not))

        runs, rows = found.runs, found.rows
        if not self.handle.extenders_review_victims(pod):
            run, position = rows[cheapest(rows[:, 2:]), :2].tolist()
            return Plan(
                nominated_node=runs[run].nodes[position].name, victims=runs[run].victims(position).pods
            )
        offered = {runs[run].nodes[at].name: runs[run].victims(at) for run, at in rows[:, :2].tolist()}
        if not (reviewed := await self.handle.review_victims(pod, offered)):
            return Status.unschedulable("preemption: no candidate node for preemption")
        name = cheapest_of(reviewed)
        return Plan(nominated_node=name, victims=reviewed[name].pods)

    def _ineligible(self, pod: Pod, verdicts: Verdicts) -> str | None:
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        name = self.handle.nominated_node(pod)
        node = self.handle.node(name) if name else None
        if node is None or not any(
            each.priority < pod.priority and self.handle.is_victim(each) for each in node.pods
        ):
            return None
        # Its victims are still leaving. That is worth the wait, unless the node has become useless to it.
        status = verdicts[int(self.handle.nodes.named([node.name]).argmax())]
        useless = status.code is Code.UNSCHEDULABLE_AND_UNRESOLVABLE
        return None if useless else "a terminating pod on the nominated node"

    async def _sample(
        self, state: CycleState, pod: Pod, nodes: Nodes, why_not: Verdicts, resolvable: int
    ) -> _Candidates | None:
        """Try nodes from a random one onwards, until there are enough candidates and one breaks no budget."""
        order = np.flatnonzero(why_not.feasible)
        if not len(order):
            return None
        order = np.roll(order, self.handle.random.randrange(len(order)))
        share = resolvable * self.args.min_candidate_nodes_percentage // 100
        enough = max(share, self.args.min_candidate_nodes_absolute, 1)

        async def fits(view: Nodes, among: BoolArray | None) -> Verdicts:
            return await self.handle.run_filters(state, pod, view, among=among)

        runs: list[DryRun] = []
        rows = np.empty((0, 7), np.int64)
        while len(order) and (len(rows) < enough or rows[:, 2].all()):
            batch, order = np.split(order, [enough << len(runs)])
            run = await DryRun.on(
                nodes.select(batch), pod.priority, self.handle.store(PodDisruptionBudget), fits
            )
            why_not.adopt(batch, run.emptied)
            positions, costs = run.costs()
            rows = np.concatenate(
                (rows, np.column_stack((np.full(len(positions), len(runs)), positions, costs)))
            )
            runs.append(run)
        if not len(rows):
            return None
        # A batch may have gone on past the point where the sample was complete.
        clean = np.flatnonzero(rows[:, 2] == 0)
        return _Candidates(runs, rows[: max(enough, clean[0] + 1) if len(clean) else len(rows)])
