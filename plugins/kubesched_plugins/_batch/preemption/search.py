"""The search for a job's victims: sample nodes, estimate, and confirm."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from kubesched import BoolArray, Handle, IntArray, Pod, Unit
from kubesched_plugins._batch.nominees import NominatedRoom
from kubesched_plugins._batch.preemption.confirmation import Confirmation, Confirmed
from kubesched_plugins._batch.preemption.estimate import Estimate
from kubesched_plugins._batch.preemption.policy import Policy
from kubesched_plugins._batch.preemption.selection import Cost, Selection
from kubesched_plugins._batch.preemption.victims import Budgets, Victim, VictimFinder
from kubesched_plugins._batch.shapes import demands_in, free_on, shapes_of
from kubesched_plugins._shared.pacing import Pacer

_SAMPLES = (1_000, 5_000, 25_000)
"""How many pods are looked at. The next sample is taken only if one has no solution."""
_LONE_POD_SAMPLE = 200
"""It goes first for a lone pod, where the first sample would not be complete either."""
_CONFIRMED_DOMAINS = 3


class _Proposal(NamedTuple):
    unlikely: bool
    cost: Cost
    victims: Sequence[Victim]
    likely: int
    """How many of the first victims suffice by the estimate."""


class VictimSearch:
    def __init__(self, handle: Handle, unit: Unit, policy: Policy, nominated: NominatedRoom) -> None:
        self._handle, self._unit, self._policy, self._nominated = handle, unit, policy, nominated
        self._nodes, self._pace = handle.nodes, Pacer()
        self.finder = VictimFinder(handle, unit, policy)
        self._selection = Selection(self.finder, Budgets(handle))
        self.targets = policy.nodes(self._nodes)
        """The nodes that may have victims."""
        self.useful = np.zeros(len(self._nodes), bool)
        """The nodes that could take one of the job's pods, if every possible victim went."""
        self.seemed_possible = False
        """Whether some victims were enough by the estimate."""

    async def run(self, earlier: Sequence[Pod]) -> Confirmed | None:
        """If the `earlier` victims' room is enough, nobody else is evicted."""
        self._earlier = [Victim([pod]) for pod in earlier if not self.finder.is_stuck(pod)]
        if self._earlier and (confirmed := await self._confirm(self._earlier, len(self._earlier))):
            return confirmed
        if not self.targets.any():
            return None
        self._shapes = shapes_of(self._unit)
        order, domains = self._survey()
        pods = self._nodes.requested("pods")
        hurried = self._unit.needed == 1 and pods[order].sum() > _SAMPLES[0]
        samples = (_LONE_POD_SAMPLE, *_SAMPLES) if hurried else _SAMPLES
        for size in samples if domains else ():
            proposals, left, complete = [], max(size, 4 * self._unit.needed), True
            for domain in domains:
                positions = order if self._policy.over_quota else order[domain[order]]
                count = np.searchsorted(pods[positions].cumsum(), max(left, size // 4)) + 1
                proposals.append(await self._propose(positions[:count], domain))
                left -= pods[positions[:count]].sum()
                if left <= 0:
                    complete = False
                    break
            self.seemed_possible |= any(each.likely and not each.unlikely for each in proposals)
            proposals.sort(key=lambda each: each[:2])
            for proposal in proposals[:_CONFIRMED_DOMAINS]:
                if proposal.victims and (confirmed := await self._confirm(proposal.victims, proposal.likely)):
                    return confirmed
            if complete:
                break
        return None

    def _survey(self) -> tuple[IntArray, list[BoolArray]]:
        """The nodes to look for victims on, and the domains that could take the job. The best come first."""
        nodes, targets, demands = self._nodes, np.flatnonzero(self.targets), demands_in(self._shapes)
        residents = nodes.select(targets).residents(below_priority=self._policy.priority_limit)
        now, emptied = free_on(nodes, demands), {}
        for resource, amounts in free_on(residents.without(np.ones(len(residents), bool)), demands).items():
            emptied[resource] = now[resource].copy()
            emptied[resource][targets] = amounts
        possible = [shape.slots(emptied, len(nodes)) for shape in self._shapes]
        self.useful = np.logical_or.reduce([each > 0 for each in possible])
        self._free_slots = [shape.slots(now, len(nodes)) for shape in self._shapes]
        distance = np.zeros(len(nodes))
        for demand in self._shapes[0].demands:
            np.maximum(distance, 1 - now[demand.resource] / demand.amount, out=distance)
        order = np.lexsort((distance, nodes.lowest_priority(), ~self.useful))
        order = order[(self.targets & (self.useful | self._policy.over_quota))[order]]
        # Of a gang's smaller members, others than the needed ones may fit.
        wanted = [shape.number for shape in self._shapes] if len(self._unit.pods) == self._unit.needed else []
        domains = [
            each
            for each in self._unit.domains(nodes)
            if all(
                slots[each].sum() >= number for slots, number in zip(possible, wanted or [1], strict=False)
            )
        ]
        return order, sorted(domains, key=lambda each: -self._free_slots[0][each].sum())

    async def _propose(self, positions: IntArray, domain: BoolArray) -> _Proposal:
        nodes, selection, costs = self._nodes, self._selection, dict[Victim, Cost]()
        for pod in [pod for node in nodes.select(positions) for pod in node.pods]:
            await self._pace()
            for victim in await self.finder.of(pod):
                if victim not in costs and selection.add(victim):
                    costs[victim] = selection.cost()
                    selection.truncate(0)
        # A gang's eviction frees nodes outside the sample too, and some nodes need no victim.
        counted = nodes.named({pod.node_name for victim in costs for pod in victim.pods})
        for shape, slots in zip(self._shapes, self._free_slots, strict=True):
            counted[np.flatnonzero(slots * domain)[: shape.number + self._unit.needed]] = True
        view, own = nodes.select(np.flatnonzero(counted & domain)), {pod.uid for pod in self._unit.pods}
        ahead = [
            each for each in self._handle.nominees() if each.uid not in own and self._policy.yields_to(each)
        ]
        promised = self._nominated.promised(view, demands_in(self._shapes), ahead)
        estimate = Estimate(view, promised, self._shapes, selection)
        if not (enough := await estimate.choose(list(costs), costs)):
            selection.truncate(0)
        cost, chosen = selection.cost(), sorted(selection.victims, key=costs.__getitem__)
        # In case the filters want more.
        for victim in sorted(costs, key=costs.__getitem__):
            await self._pace()
            selection.add(victim)
        others = selection.victims[len(chosen) :]
        selection.truncate(0)
        return _Proposal(
            not enough, cost, [*self._earlier, *chosen, *others], len(self._earlier) + len(chosen)
        )

    async def _confirm(self, victims: Sequence[Victim], likely: int) -> Confirmed | None:
        with self._handle.transaction() as transaction:
            return await Confirmation(transaction, self._unit).run(victims, likely)
