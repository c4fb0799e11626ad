"""Finding nodes for enough of a gang's members, inside a transaction."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from kubesched.decision._decide import Decision
from kubesched.decision._group import Member, PodGroupState
from kubesched.decision._transaction import Transaction
from kubesched.framework._plan import Plan
from kubesched.state.cache._view import View


class GroupSearch:
    """Members are placed one after another, each seeing those before it.

    If too few fit, PostFilter runs for the rest. A plan's victims are kept only if its member then fits.
    """

    def __init__(self, transaction: Transaction, group: PodGroupState) -> None:
        self.placed: dict[str, Decision] = {}
        self.unplaced: dict[str, Decision] = {}
        self.plans: dict[str, Plan] = {}
        self.involved: set[str] = set()
        """Every plugin that kept any member off any node: moving one member can make room for another."""
        self._transaction, self._group = transaction, group

    async def run(self, members: Sequence[Member]) -> str | None:
        """Why the gang does not fit, or None if it does."""
        needed, may_preempt = self._group.needed(), not self._group.victims_leaving()
        for member in members:
            await self._place(member)
        left = [member for member in members if member.pod.uid in self.unplaced]
        while may_preempt and 0 < needed - len(self.placed) <= len(left):
            await self._make_room(left.pop(0))
        if len(self.placed) < needed:
            failure = next(iter(self.unplaced.values())).failure
            assert failure
            return f"only {len(self.placed)} of {needed} needed pods fit. For the next, {failure.message}"
        return self._missing_resources()

    async def _place(self, member: Member, first_choice: str | None = None) -> bool:
        return self._note(
            await self._transaction.place(member.profile, member.pod, first_choice=first_choice)
        )

    async def _make_room(self, member: Member) -> None:
        transaction = self._transaction
        decision = await transaction.decide(member.profile, member.pod)
        # It may fit in what an earlier member's victims leave.
        self._note(await transaction.apply(decision) if decision.node else decision)
        if (plan := decision.plan) is None:
            return
        if not plan.nominated_node:
            self.plans[member.pod.uid] = plan
        elif {each.uid for each in plan.victims}.isdisjoint(each.uid for each in self._group.pods):
            before = transaction.checkpoint()
            for victim in plan.victims:
                transaction.evict(victim)
            if await self._place(member, plan.nominated_node):
                self.plans[member.pod.uid] = plan
            else:
                transaction.rollback(before)

    def _note(self, decision: Decision) -> bool:
        """Whether the member was placed."""
        self.involved.update(status.plugin for status in decision.verdicts.counts())
        if decision.failure:
            self.unplaced[decision.pod.uid] = decision
            self.involved |= decision.failure.rejected_by
        else:
            self.placed[decision.pod.uid] = decision
            self.unplaced.pop(decision.pod.uid, None)
        return decision.failure is None

    def _missing_resources(self) -> str | None:
        nodes, own = View(self._transaction.decider.cache), Counter[str]()
        for pod in (*self._group.bound(), *(each.pod for each in self.placed.values())):
            own.update({**pod.requests, "pods": 1})
        for resource, amount in self._group.gang.min_resources.items():
            free = sum(np.maximum(nodes.allocatable(resource) - nodes.requested(resource), 0).tolist())
            if free + own[resource] < amount:
                return f"the cluster has less {resource} free than its minResources"
        return None
