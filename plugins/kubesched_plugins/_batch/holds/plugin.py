"""NodeHolds' hooks."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from kubesched import (
    Change,
    CycleState,
    Demand,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Status,
    Topics,
    Unit,
    WakeOn,
)
from kubesched_plugins._batch.holds.holder import Holder
from kubesched_plugins._batch.holds.nearest import Held
from kubesched_plugins._batch.line import Job
from kubesched_plugins._batch.shapes import Shape, demands_in, encroaches, free_on
from kubesched_plugins._gangs.priority import SYSTEM_CRITICAL

_HELD = Status.unschedulable("node(s) were held for an earlier job")
_NAMED = 5


class _Obstacle(NamedTuple):
    """The hold that the unit of this scheduling cycle has to respect."""

    job: Job
    held: Held
    unit: Unit
    pods: Set[str]
    nominated: Set[str]
    """The nodes on which preemption has made room for it. No hold keeps it off those."""


@dataclass(frozen=True)
class _Size:
    """The topic of the pods that have equal demands."""

    amounts: Hashable
    shape: Shape = field(compare=False)


class NodeHolds(Plugin):
    timeout = None  # The plugins that it asks have their own timeouts.
    watches = (Node,)
    reusable = ()

    def setup(self) -> None:
        self._holder = self.handle.shared(Holder)
        self._obstacle: _Obstacle | None = None
        self._queues_ahead: Set[str] = set()

    def start(self) -> None:
        self._holder.handles[self] = self.handle

    def stop(self) -> None:
        del self._holder.handles[self]

    def sign(self, pod: Pod) -> Hashable:
        """The plugins that give the pod's demands have signed for them."""
        return ()

    async def pre_filter_unit(self, unit: Unit) -> None:
        holder, self._obstacle = self._holder.for_this_call(), None
        holder.kept_out = frozenset()
        holder.attempted(job := holder.line.job_of(unit.pods[0]), unit)
        if self._is_exempt(unit) or not (hold := await holder.ahead_of(job)):
            return
        if holder.job and hold.held and not (unit.gang and unit.gang.name == hold.gang):
            nominated = set(filter(None, map(self.handle.nominated_node, unit.pods)))
            self._obstacle = _Obstacle(holder.job, hold.held, unit, {pod.uid for pod in unit.pods}, nominated)
            holder.kept_out = frozenset() if nominated else self._obstacle.pods

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        if self._obstacle is None or pod.uid not in self._obstacle.pods:
            return []
        held_nodes, nominated = nodes.take(self._obstacle.held.nodes), self._obstacle.nominated
        positions = np.flatnonzero(held_nodes & ~nodes.named(nominated) if nominated else held_nodes)
        if not len(positions):
            return []
        demands, blocked = self._obstacle.unit.demands(pod), np.zeros(len(nodes), bool)
        amounts = {
            each.resource: nodes.take(held)[positions]
            for each in demands
            if (held := self._obstacle.held.amounts.get(each.resource)) is not None
        }
        blocked[positions] = encroaches(demands, nodes.select(positions), amounts)
        return [Rejection(blocked, _HELD)]

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[Objection]:
        if self._obstacle:
            yield Objection(
                f"held for {self._obstacle.job.name}, which is ahead of it and waits for room",
                code="node-held",
            )

    async def explain_pod(self, pod: Pod) -> Sequence[str]:
        holder = self._holder.for_this_call()
        job, hold = holder.line.job_of(pod), await holder.ahead_of(None)
        if not (hold and hold.held) or hold.held.ready:
            return []
        gang = await self.handle.gang_of(pod)
        if holder.job is not job and not (gang and gang.name == hold.gang):
            return []
        names = self._names(hold.held)
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")
        return [
            f"It is the first blocked job, and holds the nodes nearest to free against later ones: {listed}."
        ]

    async def describe_holds(self) -> Mapping[str, Sequence[str]]:
        holder = self._holder.for_this_call()
        hold, job = await holder.ahead_of(None), holder.job
        if not (job and hold and hold.held) or hold.held.ready:
            return {}
        return {hold.gang or job.name: self._names(hold.held)}

    def wake_on(self) -> Iterable[WakeOn]:
        by_size = Topics(self._size, self._helped)
        yield WakeOn(Pod, Change.ADD | Change.DELETE | Change.RESOURCES, topics=by_size)
        yield WakeOn(Node, Change.ADD | Change.DELETE | Change.LABELS | Change.TAINTS | Change.RESOURCES)

    def _names(self, held: Held) -> list[str]:
        return sorted(node.name for node in self.handle.nodes.select(np.flatnonzero(held.nodes)))

    def _is_exempt(self, unit: Unit) -> bool:
        """Critical pods are, and the rest of a partly bound gang."""
        gang, pod = unit.gang, unit.pods[0]
        if pod.priority >= SYSTEM_CRITICAL:
            return True
        if gang is None or unit.needed >= gang.min_members:
            return False
        return len(gang.members) - len(unit.pods) + len(gang.succeeded) < gang.min_members

    def _size(self, pod: Pod) -> list[_Size]:
        tried = self._obstacle if self._obstacle and pod.uid in self._obstacle.pods else None
        demands: Sequence[Demand] = tried.unit.demands(pod) if tried else self.handle.demands_of(pod)
        return [_Size(tuple(each[:2] for each in demands), Shape(pod, demands, 1))]

    def _helped(self, sizes: Set[_Size], old: Pod | None, new: Pod | None) -> Iterable[_Size]:
        holder, nodes = self._holder, self.handle.nodes
        job, hold = holder.job, holder.hold
        if not (job and hold) or hold.outdated or holder.first() is not job or self._was_overtaken(job):
            return sizes
        if old is None:
            return sizes if new and new.uid in job.pods else ()
        holder.move()
        if (held := hold.held) is None:
            return sizes
        free = free_on(nodes, demands_in(each.shape for each in sizes))
        unheld = {resource: each - held.amounts.get(resource, 0) for resource, each in free.items()}
        return [
            size
            for size in sizes
            if np.logical_and.reduce(
                [unheld[each.resource] >= each.amount for each in size.shape.demands]
            ).any()
        ]

    def _was_overtaken(self, job: Job) -> bool:
        """Whether another queue has come to be served before the holder's."""
        line = self._holder.line
        if len(line.jobs.by_queue) < 2:
            self._queues_ahead = {job.queue}
            return False
        ranks = line.queues.ranks()
        own = ranks[job.queue]
        before, self._queues_ahead = (
            self._queues_ahead,
            {queue for queue in line.jobs.by_queue if ranks[queue] <= own},
        )
        return not self._queues_ahead - {job.queue} <= before
