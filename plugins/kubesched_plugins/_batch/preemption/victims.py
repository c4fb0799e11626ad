"""Sorting pods into victims: sets of pods that are evicted together or not at all."""

from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import NamedTuple

from kubesched import Gang, Handle, Pod, Status, Unit
from kubesched.objects import Selector
from kubesched_plugins._batch.preemption.policy import Policy, Rank
from kubesched_plugins._default_preemption.budgets import PodDisruptionBudget
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL

# A pod that stays this long past its grace period is stuck, and its room is not counted on.
_STUCK_AFTER = timedelta(minutes=1)


@dataclass(frozen=True, eq=False)
class Victim:
    pods: Sequence[Pod]
    rank: Rank = ()
    """Empty for a pod that is leaving anyway, or has left."""
    breaks: bool = False
    """Whether a job stops, which it does not for a member above its minimum."""
    gangs: frozenset[str] = frozenset()
    """The gangs that it breaks."""
    uses: Sequence[Hashable] = ()
    """For a surplus member, the allowances that it takes one of."""

    @property
    def started(self) -> float:
        times = [pod.status.start_time for pod in self.pods]
        return min(each.timestamp() if each else float("inf") for each in times)


class _Judged(NamedTuple):
    """A pod that may be evicted, as far as it alone is concerned."""

    rank: Rank
    gang: Gang | None
    together: Sequence[Pod]


@dataclass
class VictimFinder:
    """Remembers its answers, so it lasts for one scheduling cycle."""

    handle: Handle
    unit: Unit
    policy: Policy
    vetoes: Counter[str] = field(default_factory=Counter)
    allowances: dict[Hashable, int] = field(default_factory=dict)
    """How many members each gang can spare, and each of its roles."""
    _judged: dict[str, _Judged | None] = field(default_factory=dict)
    _members: dict[str, Sequence[Pod]] = field(default_factory=dict)
    _whole: dict[str, Victim | None] = field(default_factory=dict)
    _found: dict[str, list[Victim]] = field(default_factory=dict)

    async def of(self, pod: Pod) -> list[Victim]:
        """The ways in which a placed pod can be evicted."""
        if pod.uid not in self._found:
            self._found[pod.uid] = await self._find(pod)
        return self._found[pod.uid]

    async def _find(self, pod: Pod) -> list[Victim]:
        if self._is_leaving(pod):
            return [] if self.is_stuck(pod) else [Victim([pod])]
        if not (self.policy.considers(pod) and (judged := await self._judge(pod))):
            return []
        found, gang = [], judged.gang
        if gang and len(judged.together) == 1 and gang.disruption != "all":
            self._staying(gang)
            role = gang.role_of(pod) if gang.role_of else None
            uses = [key for key in (gang.name, (gang.name, role)) if key in self.allowances]
            if all(self.allowances[key] > 0 for key in uses):
                found.append(Victim([pod], judged.rank, uses=uses))
        if pod.uid not in self._whole:
            await self._close_over(pod)
        return [*found, *filter(None, [self._whole[pod.uid]])]

    async def _close_over(self, first: Pod) -> None:
        """Find all that must go with a pod once its job is broken."""
        pods, seen, ranks, gangs = [first], {first.uid}, [], dict[str, Gang]()
        victim = None
        for pod in pods:  # It grows.
            if (judged := await self._judge(pod)) is None:
                break
            ranks.append(judged.rank)
            others, gang = list(judged.together), judged.gang
            if gang and gang.name not in gangs and (gang.min_members > 1 or gang.disruption == "all"):
                gangs[gang.name] = gang
                others += self._staying(gang) if gang.disruption != "single" else ()
            for other in others:
                if other.uid not in seen and not self._is_leaving(other):
                    seen.add(other.uid)
                    pods.append(other)
        else:
            victim = Victim(pods, max(ranks), True, frozenset(gangs))
        # A gang's other members would each come to the same result.
        gang = judged.gang if (judged := self._judged[first.uid]) else None
        whole_gang = gang and gang.name in gangs and gang.disruption != "single"
        self._whole.update((pod.uid, victim) for pod in (self._staying(gang) if gang and whole_gang else ()))
        self._whole[first.uid] = victim

    async def _judge(self, pod: Pod) -> _Judged | None:
        if pod.uid not in self._judged:
            self._judged[pod.uid] = None
            gang, own = await self.handle.gang_of(pod), self.unit.gang
            critical = pod.priority >= SYSTEM_CRITICAL
            priority = pod.priority if critical or gang is None or gang.priority is None else gang.priority
            if (gang and own and gang.name == own.name) or (rank := self.policy.rank(pod, priority)) is None:
                return None
            together = await self.handle.victims_with(pod, self.unit.pods[0])
            if isinstance(together, Status):
                self.vetoes[together.message or f"are protected by {together.plugin}"] += 1
            else:
                self._judged[pod.uid] = _Judged(rank, gang, together)
        return self._judged[pod.uid]

    def _staying(self, gang: Gang) -> Sequence[Pod]:
        """Its members that are on a node and not leaving. The first call works out its allowances."""
        if gang.name not in self._members:
            placed = filter(None, map(self.handle.placed, gang.members))
            staying = self._members[gang.name] = [pod for pod in placed if not self._is_leaving(pod)]
            counted = [*staying, *gang.succeeded]
            self.allowances[gang.name] = len(counted) - max(gang.min_members, 1)
            roles = Counter(map(gang.role_of, counted) if gang.role_of and gang.min_per_role else ())
            for role, minimum in gang.min_per_role.items():
                self.allowances[gang.name, role] = roles[role] - minimum
        return self._members[gang.name]

    def _is_leaving(self, pod: Pod) -> bool:
        return pod.terminating or self.handle.is_victim(pod)

    def is_stuck(self, pod: Pod) -> bool:
        due = pod.metadata.deletion_timestamp
        return bool(due and datetime.fromisoformat(due) + _STUCK_AFTER < self.handle.now())


class Budgets:
    """Which PodDisruptionBudgets cover a pod, and how many disruptions each allows."""

    def __init__(self, handle: Handle) -> None:
        self._store = handle.store(PodDisruptionBudget)
        self._selectors: dict[str, list[tuple[PodDisruptionBudget, Selector]]] = {}
        self._covering: dict[str, list[str]] = {}
        self.allowed: dict[str, int] = {}

    def covering(self, pod: Pod) -> Sequence[str]:
        if pod.uid not in self._covering:
            self._covering[pod.uid] = [
                budget.key
                for budget, selector in self._of_namespace(pod.namespace)
                if selector.matches(pod.labels) and pod.name not in budget.status.disrupted_pods
            ]
        return self._covering[pod.uid]

    def violations(self, disrupted: Mapping[str, int]) -> int:
        return sum(max(count - self.allowed[key], 0) for key, count in disrupted.items())

    def _of_namespace(self, namespace: str) -> list[tuple[PodDisruptionBudget, Selector]]:
        if namespace not in self._selectors:
            budgets = self._store.lookup(_by_namespace, namespace)
            self.allowed.update((each.key, each.status.disruptions_allowed) for each in budgets)
            self._selectors[namespace] = [(each, Selector.compile(each.spec.selector)) for each in budgets]
        return self._selectors[namespace]


def _by_namespace(budget: PodDisruptionBudget) -> list[str]:
    return [budget.namespace] if budget.spec.selector is not None else []
