"""DefaultPreemption's PostFilter: check eligibility, sample candidate nodes, and pick one."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Self, TypeAlias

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
    Unit,
    Verdicts,
    Victims,
    WakeOn,
)
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget
from kubesched_plugins._default_preemption.candidates import Fits, VictimSearch, cheapest, cheapest_of
from kubesched_plugins._default_preemption.pod_group import plan_for_group
from kubesched_plugins._default_preemption.victims import Budgets, VictimFinder, pods_of
from kubesched_plugins._default_preemption.whole_groups import GroupVictimSearch

_Search: TypeAlias = VictimSearch | GroupVictimSearch

_NOT_HELPFUL = Status.unresolvable("Preemption is not helpful for scheduling")
_NO_VICTIMS = Status.unresolvable("No preemption victims found for incoming pod")


@dataclass(frozen=True, slots=True)
class _Candidates:
    searches: list[_Search]
    rows: IntArray
    """For each candidate node: the index of its search, its position in that search, then its costs."""


def _obstacles(reasons: Verdicts) -> dict[str, int]:
    counts = reasons.counts()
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
        def _not_both_zero(self) -> Self:
            if not self.min_candidate_nodes_percentage and not self.min_candidate_nodes_absolute:
                raise ValueError("minCandidateNodesPercentage and minCandidateNodesAbsolute cannot both be 0")
            return self

    args: Args
    timeout = None  # The filters and extenders that it awaits have their own timeouts.
    watches = (PodDisruptionBudget,)

    def setup(self) -> None:
        version, enabled = self.handle.kubernetes_version, self.handle.feature_enabled
        self._knows_groups = enabled("GenericWorkload") and (
            version >= (1, 37) or (version == (1, 36) and enabled("WorkloadAwarePreemption"))
        )
        if self._knows_groups:  # Merely having this hook costs a gang that does not fit some work.
            self.post_filter_gang = self._post_filter_gang  # type: ignore[method-assign]

    def wake_on(self) -> Iterable[WakeOn]:
        """The hints of the filters that rejected a pod also tell when preemption could help."""
        return ()

    def pre_enqueue(self, pod: Pod) -> None:
        """A no-op that configurations enable. The scheduler itself holds a preemptor during evictions."""

    def sign(self, pod: Pod) -> Hashable:
        return pod.priority, pod.spec.preemption_policy

    async def post_filter(self, state: CycleState, pod: Pod, verdicts: Verdicts) -> Plan | Status:
        if reason := self._ineligible(pod, verdicts):
            return Status.unschedulable(f"preemption: not eligible due to {reason}.")
        nodes, reasons = self.handle.nodes, Verdicts(len(verdicts))
        reasons.reject(~verdicts.resolvable, _NOT_HELPFUL)
        reasons.reject(nodes.lowest_priority() >= pod.priority, _NO_VICTIMS)
        found = await self._sample(state, pod, nodes, reasons, int(verdicts.resolvable.sum()))
        if found is None:
            reasons.reject(reasons.feasible, _NO_VICTIMS)  # Only an extender rejected these nodes.
            status = Status.unschedulable(f"preemption: {reasons.message()}")
            return Plan(nominated_node="", status=status, obstacles=_obstacles(reasons))

        searches, rows = found.searches, found.rows
        if not self.handle.extenders_review_victims(pod):
            search, position = rows[cheapest(rows[:, 2:]), :2].tolist()
            return self._plan(searches[search].nodes[position].name, searches[search].victims(position).pods)
        offered = {
            searches[search].nodes[at].name: searches[search].victims(at)
            for search, at in rows[:, :2].tolist()
        }
        if not (reviewed := await self._review(pod, offered)):
            return Status.unschedulable("preemption: no candidate node for preemption")
        name = cheapest_of(reviewed)
        return self._plan(name, reviewed[name].pods)

    async def _post_filter_gang(self, unit: Unit) -> Plan | Status | None:
        return await plan_for_group(self.handle, unit) if unit.pods[0].spec.scheduling_group else None

    def _plan(self, node_name: str, victims: Sequence[Pod]) -> Plan:
        found = f"found a potential placement for pod on node {node_name}, preempting {len(victims)} victims"
        remarks = (f"preemption: {found}",) if self.handle.kubernetes_version >= (1, 37) else ()
        return Plan(nominated_node=node_name, victims=victims, status=Status(Code.SUCCESS, remarks))

    async def _review(self, pod: Pod, offered: Mapping[str, Victims]) -> Mapping[str, Victims]:
        if not (finder := self._finder(pod)):
            return await self.handle.review_victims(pod, offered)
        # An extender can speak only of a node's own pods. The rest of a group follows those that it keeps.
        own = {
            name: Victims(
                [each for each in victims.pods if each.node_name == name], victims.budget_violations
            )
            for name, victims in offered.items()
        }
        whole = {}
        for name, victims in (await self.handle.review_victims(pod, own)).items():
            kept = dict.fromkeys([await finder.of(each) for each in victims.pods])
            whole[name] = Victims(pods_of(kept), victims.budget_violations)
        return whole

    async def _search(self, nodes: Nodes, pod: Pod, fits: Fits) -> _Search:
        budgets = self.handle.store(PodDisruptionBudget)
        if finder := self._finder(pod):
            return await GroupVictimSearch.on(nodes, pod.priority, finder, Budgets(budgets), fits)
        return await VictimSearch.on(nodes, pod.priority, budgets, fits)

    def _finder(self, pod: Pod) -> VictimFinder | None:
        """None where every victim is one pod, which is the faster search."""
        if self._knows_groups or self.handle.judges_victims:
            return VictimFinder(self.handle, pod, knows_groups=self._knows_groups)
        return None

    def _ineligible(self, pod: Pod, verdicts: Verdicts) -> str | None:
        if pod.spec.preemption_policy == "Never":
            return "preemptionPolicy=Never"
        name = self.handle.nominated_node(pod)
        node = self.handle.node(name) if name else None
        if node is None or not any(
            each.priority < pod.priority and self.handle.is_victim(each) for each in node.pods
        ):
            return None
        # Wait for its terminating victims, unless the node now fails for a reason they cannot fix.
        status = verdicts[int(self.handle.nodes.named([node.name]).argmax())]
        useless = status.code is Code.UNSCHEDULABLE_AND_UNRESOLVABLE
        return None if useless else "a terminating pod on the nominated node"

    async def _sample(
        self, state: CycleState, pod: Pod, nodes: Nodes, reasons: Verdicts, resolvable: int
    ) -> _Candidates | None:
        """Try nodes from a random one onwards, until there are enough candidates and one breaks no budget."""
        order = np.flatnonzero(reasons.feasible)
        if not len(order):
            return None
        order = np.roll(order, self.handle.random.randrange(len(order)))
        share = resolvable * self.args.min_candidate_nodes_percentage // 100
        enough = max(share, self.args.min_candidate_nodes_absolute, 1)

        async def fits(view: Nodes, among: BoolArray | None) -> Verdicts:
            return await self.handle.run_filters(state, pod, view, among=among)

        searches: list[_Search] = []
        rows = np.empty((0, 7), np.int64)
        while len(order) and (len(rows) < enough or rows[:, 2].all()):
            batch, order = np.split(order, [enough << len(searches)])
            search = await self._search(nodes.select(batch), pod, fits)
            reasons.adopt(batch, search.without_lower_priority)
            positions, costs = search.costs()
            rows = np.concatenate(
                (rows, np.column_stack((np.full(len(positions), len(searches)), positions, costs)))
            )
            searches.append(search)
        if not len(rows):
            return None
        # A batch may have gone on past the point where the sample was complete.
        clean = np.flatnonzero(rows[:, 2] == 0)
        return _Candidates(searches, rows[: max(enough, clean[0] + 1) if len(clean) else len(rows)])
