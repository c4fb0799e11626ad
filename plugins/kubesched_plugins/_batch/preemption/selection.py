"""A set of victims that is being put together, and what it costs."""

from collections import Counter
from collections.abc import Hashable, Sequence
from itertools import chain
from typing import NamedTuple

from kubesched import Pod
from kubesched_plugins._batch.preemption.policy import Rank
from kubesched_plugins._batch.preemption.victims import Budgets, Victim, VictimFinder


class Cost(NamedTuple):
    """Lower is better, and each field outweighs the later ones."""

    budget_violations: int
    highest_broken: Rank
    """Of the jobs that stop. Surplus members do not count, so they go before any whole job."""
    gangs: float
    highest: Rank
    pods: float
    negated_start: float
    """Of the victim that has run longest."""

    def per(self, members: int) -> "Cost":
        return self._replace(gangs=self.gangs / members, pods=self.pods / members)


class Selection:
    """It never holds a set that the policy or a gang's minimum forbids. Empty it before making another."""

    def __init__(self, finder: VictimFinder, budgets: Budgets) -> None:
        self._finder, self._budgets = finder, budgets
        self.victims: list[Victim] = []
        self.added: list[Sequence[Pod]] = []
        """For each victim, those of its pods that no earlier one has."""
        self._uids: set[str] = set()
        self._used = Counter[Hashable]()
        self._disrupted = Counter[str]()
        self._broken = Counter[str]()

    def add(self, victim: Victim) -> bool:
        """False, with nothing changed, if it is not allowed or adds no pod."""
        new = [pod for pod in victim.pods if pod.uid not in self._uids]
        if not new or any(self._used[key] >= self._finder.allowances[key] for key in victim.uses):
            return False
        self.victims.append(victim)
        self.added.append(new)
        self._uids.update(pod.uid for pod in new)
        if not (allowed := self._count(victim, new, 1)):
            self.truncate(len(self.victims) - 1)
        return allowed

    def truncate(self, length: int) -> None:
        while len(self.victims) > length:
            self._uids.difference_update(pod.uid for pod in self.added[-1])
            self._count(self.victims.pop(), self.added.pop(), -1)

    def cost(self, since: int = 0) -> Cost:
        """Of the victims from that index on, given the earlier ones."""
        victims = [each for each in self.victims[since:] if each.rank]
        breaks = Counter(name for each in victims for name in each.gangs)
        return Cost(
            self._budgets.violations(self._disrupted),
            max((each.rank for each in victims if each.breaks), default=()),
            sum(self._broken[name] == count for name, count in breaks.items()),
            max((each.rank for each in victims), default=()),
            sum(
                len(new)
                for each, new in zip(self.victims[since:], self.added[since:], strict=True)
                if each.rank
            ),
            -min((each.started for each in victims), default=float("inf")),
        )

    def _count(self, victim: Victim, new: Sequence[Pod], sign: int) -> bool:
        if not victim.rank:
            return True
        for key in victim.uses:
            self._used[key] += sign
        for name in victim.gangs:
            self._broken[name] += sign
        for pod in new:
            for key in self._budgets.covering(pod):
                self._disrupted[key] += sign
        policy, parts = self._finder.policy, self._parts_of(victim, new)
        for each in parts:
            policy.count(each, -sign)
        return policy.count([*new, *chain(*parts)], sign)

    def _parts_of(self, victim: Victim, new: Sequence[Pod]) -> list[Sequence[Pod]]:
        """A gang's surplus members that were chosen before the whole. To the policy, all are one victim."""
        if len(new) == len(victim.pods):
            return []
        uids = {pod.uid for pod in victim.pods}
        surplus = (each for each in self.victims if each.rank and not each.breaks)
        return [each.pods for each in surplus if each.pods[0].uid in uids]
