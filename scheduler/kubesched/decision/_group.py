"""A gang, and which of its members are bound or pending."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from kubesched.decision._decide import Failure
from kubesched.decision._decider import Decider
from kubesched.framework._gang import Gang
from kubesched.objects import Pod
from kubesched.runtime._profile import Profile
from kubesched.state.queue._pending import PendingPod, Pool


class Member(NamedTuple):
    pod: Pod
    profile: Profile


@dataclass(frozen=True)
class PodGroupState:
    decider: Decider
    gang: Gang
    plugin: str
    pods: Sequence[Pod]

    def bound(self) -> list[Pod]:
        """Members that are on a node to stay. A reservation does not count: it may yet be released."""
        cache, queue = self.decider.cache, self.decider.queue
        placed = (cache.pod(each.uid) for each in self.pods if not queue.get(each.uid))
        return [pod for pod in placed if pod and not pod.terminating and pod.uid not in cache.victims]

    def needed(self) -> int:
        return self.gang.min_members - len(self.bound())

    def available(self, pod: Pod) -> list[Member]:
        """The members that can be decided now, with `pod`. The hardest to place come first."""
        others = (each.pod for each in self._queued(pod) if each.pool not in (Pool.GATED, Pool.IN_FLIGHT))
        pods = [pod, *others]
        pods.sort(key=lambda each: (-each.priority, -len(each.requests), -each.requests["cpu"], each.name))
        return [Member(each, profile) for each in pods if (profile := self.decider.router.profile_of(each))]

    def obstacle(self, pod: Pod, available: int) -> Failure | None:
        """Why there is no point in trying to place the members."""
        if any(each.pool is Pool.IN_FLIGHT for each in self._queued(pod)):
            return self.failure("waiting for the members that are being placed")
        if (missing := self.needed() - available) > 0:
            return self.failure(
                f"waiting for {missing} more of the {self.gang.min_members} pods that it needs"
            )
        return None

    def failure(self, why: str, rejected_by: frozenset[str] = frozenset(), backoff: float = 0.0) -> Failure:
        """Nominations are kept only while their victims leave. Otherwise they would hold room for nothing."""
        nominated = None if self.victims_leaving() else ""
        return Failure(
            f"{self.gang.name}: {why}", rejected_by | {self.plugin}, nominated_node=nominated, backoff=backoff
        )

    def victims_leaving(self) -> bool:
        cache = self.decider.cache
        for nominee in filter(None, (cache.nominee(each.uid) for each in self.pods)):
            node = cache.node(nominee.node_name)
            if node and any(each.priority < nominee.priority and cache.is_victim(each) for each in node.pods):
                return True
        return False

    def _queued(self, but: Pod) -> list[PendingPod]:
        return [
            *filter(None, (self.decider.queue.get(each.uid) for each in self.pods if each.uid != but.uid))
        ]
