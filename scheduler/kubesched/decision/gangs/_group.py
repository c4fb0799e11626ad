"""A gang, and how far its members have come."""

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubesched.decision._decide import Failure
from kubesched.decision._decider import Decider
from kubesched.framework._gang import Gang
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.state.queue._pending import PendingPod, Pool

_SYSTEM_CRITICAL = 2_000_000_000


class Member(NamedTuple):
    pod: Pod
    profile: Profile


@dataclass(frozen=True)
class Quorum:
    """How many more members a gang needs, in all and of each role."""

    total: int
    by_role: Mapping[str, int]
    role_of: Callable[[Pod], str]

    def missing(self, pods: Iterable[Pod] = ()) -> int:
        """How many it would still need with these."""
        pods = list(pods)
        return max(self.total - len(pods), sum(self.missing_roles(pods).values()))

    def missing_roles(self, pods: Iterable[Pod]) -> Counter[str]:
        return Counter(self.by_role) - Counter(map(self.role_of, pods) if self.by_role else ())


ONE_POD = Quorum(1, {}, lambda pod: "")


@dataclass(frozen=True)
class PodGroupState:
    decider: Decider
    gang: Gang
    plugin: str
    pods: Sequence[Pod]
    roles: Mapping[str, str]
    """By UID, if the gang has minimums by role."""

    def bound(self) -> list[Pod]:
        """Members that are on a node to stay. A reservation does not count: it may yet be released."""
        cache, queue = self.decider.cache, self.decider.queue
        placed = (cache.pod(each.uid) for each in self.pods if not queue.get(each.uid))
        return [pod for pod in placed if pod and not pod.terminating and pod.uid not in cache.victims]

    def quorum(self) -> Quorum:
        counted = {pod.uid: pod for pod in (*self.bound(), *self.gang.succeeded)}.values()
        whole = Quorum(self.gang.min_members, self.gang.min_per_role, lambda pod: self.roles.get(pod.uid, ""))
        return Quorum(whole.total - len(counted), whole.missing_roles(counted), whole.role_of)

    def member(self, pod: Pod, profile: Profile) -> Member:
        priority = self.gang.priority
        if priority not in (None, pod.priority) and pod.priority < _SYSTEM_CRITICAL:
            pod = pod.with_spec(priority=priority)
        if not self.gang.may_preempt and pod.priority < _SYSTEM_CRITICAL:
            pod = pod.with_spec(preemption_policy="Never")
        return Member(pod, profile)

    def queued(self, but: Pod) -> list[PendingPod]:
        others = (self.decider.queue.get(each.uid) for each in self.pods)
        return [each for each in others if each and each.pod.uid != but.uid]

    def available(self, pod: Pod) -> list[Member]:
        """The members that can be decided now, with `pod`."""
        others = (each.pod for each in self.queued(pod) if each.pool not in (Pool.GATED, Pool.IN_FLIGHT))
        profile_of = self.decider.router.profile_of
        return [self.member(each, profile) for each in (pod, *others) if (profile := profile_of(each))]

    def incomplete(self, quorum: Quorum, available: Sequence[Pod]) -> Failure | None:
        if (missing := quorum.total - len(available)) > 0:
            return self.failure(
                f"waiting for {missing} more of the {self.gang.min_members} pods that it needs"
            )
        for role, missing in quorum.missing_roles(available).items():
            needed = self.gang.min_per_role[role]
            return self.failure(f"waiting for {missing} more of the {needed} pods that it needs as {role}")
        return None

    def failure(self, why: str, rejected_by: frozenset[str] = frozenset(), backoff: float = 0.0) -> Failure:
        """Nominations are kept only while their victims leave. Otherwise they would hold room for nothing."""
        nominated = None if self.victims_leaving() else ""
        return Failure(
            f"{self.gang.name}: {why}", rejected_by | {self.plugin}, nominated_node=nominated, backoff=backoff
        )

    def nominees(self) -> list[Pod]:
        cache = self.decider.cache
        return (
            [*filter(None, (cache.nominee(each.uid) for each in self.pods))]
            if len(cache.nominated_slots)
            else []
        )

    def victims_leaving(self) -> bool:
        cache, nominees = self.decider.cache, self.nominees()
        if nominees and self.gang.name in cache.awaited.values():
            return True
        # After a failover, only the victims' own conditions are left to go by.
        nodes = filter(None, map(cache.node, {each.node_name for each in nominees}))
        return any(cache.is_victim(pod) for node in nodes for pod in node.pods)
