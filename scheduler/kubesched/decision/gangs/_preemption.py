"""Making room for a gang. Victims count only if enough of its members then fit."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from kubesched.decision._decide import Within
from kubesched.decision.gangs._bounds import Room
from kubesched.decision.gangs._group import Member, PodGroupState
from kubesched.decision.gangs._search import Arrangement, GangSearch
from kubesched.framework._nodes import Nodes
from kubesched.framework._plan import Plan
from kubesched.framework._status import Status
from kubesched.runtime._hook import Hook

_MAX_DOMAINS = 8


@dataclass
class GangPreemption:
    search: GangSearch
    group: PodGroupState
    start: int
    """The transaction's checkpoint from before any member was placed."""
    remarks: list[str] = field(default_factory=list)

    async def run(self, failed: Arrangement) -> Arrangement:
        """Ask the plugins that plan for a whole gang, and then the others' PostFilter for each member."""
        transaction, profile = self.search.transaction, self.search.members[0].profile
        per_member = profile.post_filter_member
        for hook in profile.post_filter_gang:
            transaction.rollback(self.start)
            if (result := await hook(self.search.unit)) is not None:
                per_member = [each for each in per_member if each.plugin != hook.plugin]
                if arrangement := await self._verify(hook, result):
                    return arrangement
        if per_member:
            for within in self._other_domains() if failed.within else ():
                transaction.rollback(self.start)
                arrangement = await self.search.in_order(within)
                await self._member_by_member(arrangement, per_member)
                if self.search.enough(arrangement):
                    return arrangement
        if profile.post_filter_gang or failed.within:
            transaction.rollback(self.start)
            for decision in failed.placed.values():
                await transaction.apply(decision)
        await self._member_by_member(failed, per_member)
        return failed

    async def _verify(self, hook: Hook, result: object) -> Arrangement | None:
        if not isinstance(result, Plan | Status):
            raise hook.error(f"returned {type(result).__name__} instead of a Plan, a Status or None")
        plan = result if isinstance(result, Plan) else Plan(status=result)
        self.remarks += plan.status.reasons
        if hook.status(plan.status) or not self._evict(plan):
            return None
        domains = self.search.required_domains()
        chosen = domains.numbers[self.search.transaction.nodes.named(set(plan.placements.values()))]
        before = self.search.transaction.checkpoint()
        arrangement = await self.search.in_order(
            domains.within(*chosen[:1].tolist()), choices=plan.placements
        )
        if not self.search.enough(arrangement):
            self.search.transaction.rollback(before)
            arrangement = await self.search.run(explained=False)
        if not self.search.enough(arrangement):
            self.remarks.append(f"it would not fit with the victims that {hook.plugin} chose")
            return None
        arrangement.plans[next(iter(arrangement.placed))] = plan
        return arrangement

    def _other_domains(self) -> list[Within | None]:
        """Those that could have room without the pods of lower priority. The emptiest need fewest victims."""
        search, unit = self.search, self.search.unit
        search.transaction.rollback(self.start)
        domains, nodes = search.required_domains(), search.transaction.nodes
        emptied = Room(unit.shapes, without_lower_priorities(nodes, max(pod.priority for pod in unit.pods)))
        possible = set(domains.tightest_first(emptied, unit.quorum, unit.pods))
        order = [
            each for each in domains.roomiest_first(Room(unit.shapes, nodes), unit.pods) if each in possible
        ]
        return [domains.within(number) for number in order[:_MAX_DOMAINS]]

    async def _member_by_member(self, arrangement: Arrangement, hooks: Sequence[Hook]) -> None:
        quorum = self.search.unit.quorum
        left = [member for member in self.search.members if member.pod.uid in arrangement.unplaced]
        while hooks and 0 < (missing := quorum.missing(placed := arrangement.pods)) <= len(left):
            member = left.pop(0)
            if quorum.missing([*placed, member.pod]) < missing:  # Nobody is evicted for a spare member.
                await self._make_room(arrangement, member, hooks)

    async def _make_room(self, arrangement: Arrangement, member: Member, hooks: Sequence[Hook]) -> None:
        search, transaction, (pod, profile) = self.search, self.search.transaction, member
        decision = await transaction.decide(profile, pod, within=arrangement.within, post_filter=hooks)
        # It may fit in what an earlier member's victims leave.
        search.note(arrangement, await transaction.apply(decision) if decision.node else decision)
        if (plan := decision.plan) is None:
            return
        before = transaction.checkpoint()
        if not (plan.nominated_node or plan.victims) or (
            self._evict(plan) and await search.place(arrangement, member, plan.nominated_node)
        ):
            arrangement.plans[pod.uid] = plan
        else:
            transaction.rollback(before)

    def _evict(self, plan: Plan) -> bool:
        """False if the gang would evict its own members."""
        if not {each.uid for each in plan.victims}.isdisjoint(each.uid for each in self.group.pods):
            return False
        for victim in plan.victims:
            self.search.transaction.evict(victim)
        return True


def without_lower_priorities(nodes: Nodes, priority: int) -> Nodes:
    if not (nodes.lowest_priority() < priority).any():
        return nodes
    residents = nodes.residents(below_priority=priority)
    return residents.without(np.ones(len(residents), bool))
