"""Whom a job may evict."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from typing import NamedTuple, TypeAlias

from kubesched import BoolArray, Handle, Nodes, Pod, Unit
from kubesched_plugins._gangs.job_sort import JobOrder

Rank: TypeAlias = tuple[float, ...]
"""Victims of a lower rank are taken first."""


class Policy:
    """Pods of lower priority may be evicted. A group's priority takes the place of its members'."""

    over_quota = False
    """Whether a victim may help even on a node that the job cannot use."""
    nobody = "no pod has a lower priority"

    def __init__(self, handle: Handle, unit: Unit) -> None:
        self.priority = min(pod.priority for pod in unit.pods)
        self._demoted = handle.shared(DemotedPods).below(self.priority)

    @property
    def priority_limit(self) -> int:
        """Every pod that `considers` accepts has an own priority below this."""
        return max([self.priority, *(pod.priority + 1 for pod in self._demoted.values())])

    def nodes(self, nodes: Nodes) -> BoolArray:
        """Those that may have a victim."""
        found: BoolArray = nodes.lowest_priority() < self.priority
        return (
            found | nodes.named({pod.node_name for pod in self._demoted.values()}) if self._demoted else found
        )

    def considers(self, pod: Pod) -> bool:
        """A quick check, which may say yes where `rank` says no."""
        return pod.priority < self.priority or pod.uid in self._demoted

    def rank(self, pod: Pod, priority: int) -> Rank | None:
        """None if it may not be evicted."""
        return (priority,) if priority < self.priority else None

    def yields_to(self, nominee: Pod) -> bool:
        """Whether the job must leave the nominee its room."""
        return nominee.priority >= self.priority

    def count(self, pods: Sequence[Pod], sign: int) -> bool:
        """Add victims to the running total with 1, or take them off with -1. Whether it is allowed."""
        return True


class Evicted(NamedTuple):
    pods: Sequence[Pod]
    until: float
    """When they can be forgotten, by the event loop's clock."""


class Policies:
    """What JobPreemption shares with a plugin that has policies of its own. For `handle.shared`."""

    def __init__(self, handle: Handle) -> None:
        self.by_profile: dict[str, Callable[[Unit], Sequence[Policy]]] = {}
        """The policies to try in turn."""
        self.evicted: dict[str, Evicted] = {}
        """Each job's latest victims."""
        self.thwarted = deque[Pod](maxlen=32)
        """The latest preemptors whose victims had enough room, but which a filter refused even so."""
        self._handle = handle
        self._undeleted: dict[str, tuple[Pod, float]] = {}

    def remember(self, job: str, evicted: Evicted) -> None:
        self.evicted[job] = evicted
        self._undeleted |= {pod.uid: (pod, evicted.until) for pod in evicted.pods}

    def undeleted_victims(self) -> list[Pod]:
        """Those that are being evicted, and whose deletion the watch has not shown yet."""
        now, found = asyncio.get_running_loop().time(), []
        for uid, (pod, until) in list(self._undeleted.items()):
            placed = self._handle.placed(pod)
            if until < now or placed is None or placed.terminating:
                if not self._handle.only_asking:  # A question may have removed it only tentatively.
                    del self._undeleted[uid]
            elif self._handle.is_victim(placed):
                found.append(placed)
        return found


class DemotedPods:
    """The placed pods whose group has a lower priority than they have themselves."""

    def __init__(self, handle: Handle) -> None:
        self._order = handle.shared(JobOrder)
        self._unchecked: dict[str, Pod] = {}  # Their groups may not have been listed yet.
        self._demoted: dict[str, tuple[Pod, int]] = {}
        handle.observe(Pod, self._changed)

    def below(self, priority: int) -> dict[str, Pod]:
        for uid, pod in self._unchecked.items():
            if (of_group := -self._order.key(pod).negated_priority) < pod.priority:
                self._demoted[uid] = pod, of_group
        self._unchecked.clear()
        return {uid: pod for uid, (pod, each) in self._demoted.items() if each < priority <= pod.priority}

    def _changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            self._unchecked.pop(old.uid, None)
            self._demoted.pop(old.uid, None)
        if new and self._order.is_member(new):
            self._unchecked[new.uid] = new
