"""Victims where groups count: one in disruption mode `all` is one victim, as is what a plugin joins."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain

from kubesched import Handle, Pod, Status
from kubesched.objects import Selector
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget
from kubesched_plugins._default_preemption.candidates import started_at
from kubesched_plugins._shared.pacing import Pacer


@dataclass(frozen=True, slots=True, eq=False)
class Victim:
    """Pods that are preempted together."""

    pods: Sequence[Pod]
    priority: int
    in_group: bool
    start_time: int

    def rank(self) -> tuple[int, bool, int, int]:
        """The most important sorts first."""
        return -self.priority, not self.in_group, -len(self.pods), self.start_time


class VictimFinder:
    """Remembers each whole group for one attempt, so that its members share one Victim."""

    def __init__(self, handle: Handle, preemptor: Pod, *, knows_groups: bool = True) -> None:
        self._handle, self._preemptor, self._knows_groups, self._pace = (
            handle,
            preemptor,
            knows_groups,
            Pacer(),
        )
        self._whole: dict[str, Victim] = {}

    async def of(self, pod: Pod) -> Victim:
        await self._pace()
        if known := self._whole.get(pod.uid):
            return known
        gang, pods = await self._handle.gang_of(pod) if self._knows_groups else None, [pod]
        if gang and gang.disruption == "all":
            pods += filter(None, (self._handle.placed(each) for each in gang.members if each.uid != pod.uid))
        together = [await self._handle.victims_with(each, self._preemptor) for each in pods]
        allowed = [each for each in together if not isinstance(each, Status)]
        pods = list({each.uid: each for each in chain(pods, *allowed)}.values())
        # A victim that a plugin has vetoed is out of reach, as one of the preemptor's own priority is.
        priority = (
            max(each.priority for each in pods) if len(allowed) == len(together) else self._preemptor.priority
        )
        if gang and gang.priority is not None:
            priority = max(priority, gang.priority)
        victim = Victim(pods, priority, gang is not None, min(map(started_at, pods)))
        if len(pods) > 1:
            self._whole.update(dict.fromkeys((each.uid for each in pods), victim))
        return victim


class Budgets:
    """What `over_budget` says of a node's pods, for victims that may span nodes."""

    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self._by_namespace = defaultdict[str, list[tuple[Selector, PodDisruptionBudget]]](list)
        self._allowed: dict[str, int] = {}
        self._charges: dict[Victim, list[list[str]]] = {}
        self._pace = Pacer()
        for budget in budgets:
            if (selector := Selector.compile(budget.spec.selector)).requirements:
                self._by_namespace[budget.namespace].append((selector, budget))
                self._allowed[budget.key] = budget.status.disruptions_allowed

    async def reprieve_order(self, victims: Iterable[Victim]) -> dict[Victim, int]:
        """Those that break a budget, then the others, each by importance. With how many pods break one."""
        used, violations = Counter[str](), dict[Victim, int]()
        for victim in sorted(victims, key=Victim.rank):
            await self._pace()
            if victim not in self._charges:
                self._charges[victim] = [*filter(None, map(self._covering, victim.pods))]
            violations[victim] = 0
            for keys in self._charges[victim]:
                used.update(keys)
                violations[victim] += any(used[key] > self._allowed[key] for key in keys)
        return dict(sorted(violations.items(), key=lambda each: not each[1]))

    def _covering(self, pod: Pod) -> list[str]:
        return [
            budget.key
            for selector, budget in self._by_namespace.get(pod.namespace, ())
            if pod.labels and selector.matches(pod.labels) and pod.name not in budget.status.disrupted_pods
        ]


def pods_of(victims: Iterable[Victim]) -> list[Pod]:
    return [pod for victim in sorted(victims, key=Victim.rank) for pod in victim.pods]
