"""FairQueues' hooks."""

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence, Set
from functools import partial
from typing import Any

import numpy as np

from kubesched import (
    Change,
    CycleState,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    QueuedPod,
    QueueInfo,
    Rejection,
    Rejections,
    Status,
    Topics,
    Unit,
    WakeOn,
)
from kubesched_plugins._batch.line import Line, lowest
from kubesched_plugins._batch.nominees import NominatedRoom
from kubesched_plugins._batch.preemption.policy import Policies
from kubesched_plugins._batch.queues.accounting.ledger import queue_named_by
from kubesched_plugins._batch.queues.accounting.limits import Request
from kubesched_plugins._batch.queues.accounting.tree import DEFAULT, Queue
from kubesched_plugins._batch.queues.accounting.usage import MAX_RESOURCES, summed
from kubesched_plugins._batch.queues.reclaim import policies
from kubesched_plugins._batch.queues.report import Metrics, describe, standing
from kubesched_plugins._batch.queues.state import QueueState
from kubesched_plugins._batch.queues.upkeep import Upkeep
from kubesched_plugins._batch.shapes import needed_pods
from kubesched_plugins._dynamic_resources.objects import DeviceClass, ResourceClaim, ResourceSlice
from kubesched_plugins._gangs.readers.volcano import VolcanoReader
from kubesched_plugins._gangs.readers.volcano_phase import Admission, PodGroup

_RECLAIMED = Status.unschedulable("node(s) had room that was freed for another queue")


class FairQueues(Plugin):
    pending_reason = "WaitingForQueue"
    watches = (Node, Pod, ResourceClaim, ResourceSlice, DeviceClass)
    reusable = ()

    def setup(self) -> None:
        self.handle.watch(Queue)
        VolcanoReader.watch(self.handle)
        self._state, self._line = self.handle.shared(QueueState), self.handle.shared(Line)
        self._metrics = self.handle.shared(Metrics)
        self._nominated = NominatedRoom(self.handle)
        self._policies = partial(policies, self.handle, self._state)
        self._needed: Sequence[Pod] = ()  # Of the unit that is being decided.
        self._members: Set[str] = set()
        self._is_nominated = False
        self._whole: tuple[int, Request | str] | None = None  # What they ask, at a version of the ledger.
        self._refused: set[str] = set()

    def start(self) -> None:
        self._state.handles[self] = self.handle
        self.handle.shared(Policies).by_profile[self.handle.profile] = self._policies
        self._take_effect()

    def stop(self) -> None:
        del self._state.handles[self]
        by_profile = self.handle.shared(Policies).by_profile
        if by_profile.get(self.handle.profile) is self._policies:  # A reload starts the new one first.
            del by_profile[self.handle.profile]
        self._take_effect()

    async def while_leading(self) -> None:
        self._state.reset()  # Only now is it known which scheduler names are ours.
        async with self._state.upkeep:  # One profile does it for all.
            await Upkeep(self.handle, self._state, self._metrics).run()

    def queue_of(self, pod: Pod) -> str:
        return self._state.queue_of(pod)

    def next_queue(self, heads: Mapping[str, QueuedPod]) -> list[str]:
        return lowest(heads, self._state.ranks()) if len(heads) > 1 else list(heads)

    def sign(self, pod: Pod) -> Hashable:
        """Pods that only lack nodes are alike across queues. `next_queue` chooses which one is retried."""
        if pod.uid not in self._refused:
            return ()
        return (
            self._state.queue_of(pod),
            VolcanoReader.key_of(pod),
            *self._state.ledger.needed_by([pod])[0].items(),
        )

    def pre_filter_unit(self, unit: Unit) -> None:
        self._needed, self._whole, self._refused = needed_pods(unit), None, set()
        self._members = {pod.uid for pod in unit.pods}
        self._is_nominated = any(map(self.handle.nominated_node, self._needed))

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if not self._state.is_open(self._state.queue_of(pod)) or len(pod.requests) > MAX_RESOURCES:
            request = self._request(pod)
            if why := request if isinstance(request, str) else self._state.limits.excess(request):
                self._refused.add(pod.uid)
                return Status.unresolvable(why) if isinstance(why, str) else Status.unschedulable(str(why))
        return None

    def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        """More nodes would cure what is refused here, so the pod's reason stays `Unschedulable`."""
        if not (queue := self._state.queue_of(pod)):
            return []
        if why := self._kept_for_others(pod):
            self._refused.add(pod.uid)
            return [Rejection(np.ones(len(nodes), bool), Status.unschedulable(why))]
        claimants = [
            each
            for each in self.handle.nominees()
            if each.priority < pod.priority and self._state.queue_of(each) != queue
        ]
        return [Rejection(self._nominated.taken(pod, nodes, claimants), _RECLAIMED)] if claimants else []

    def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterator[Objection]:
        if self._state.queue_of(pod) and isinstance(request := self._request(pod), Request):
            excess = self._state.limits.excess(request)
            yield from [Objection(excess.in_numbers(), code="queue-limit")] if excess else ()

    def explain_pod(self, pod: Pod) -> Iterable[str]:
        return standing(self._state, self._line, pod) if len(self._state.store) else ()

    def describe_queues(self) -> Iterable[QueueInfo]:
        return describe(self._state, self._line)

    def wake_on(self) -> Iterable[WakeOn]:
        def by_queue(pod: Pod) -> list[str]:
            return [self._state.queue_of(pod)]

        def pod_left(waiting: Set[str], old: Pod, new: Pod | None) -> Iterable[str]:
            return self._helped_by(waiting, self._state.queue_of(old))

        def group_changed(waiting: Set[str], old: PodGroup, new: PodGroup | None) -> Iterable[str]:
            if new and old.spec != new.spec:
                return waiting
            ended = not new or new.status.phase == "Completed"
            return self._helped_by(waiting, queue_named_by(old) or DEFAULT) if ended else ()

        def queue_changed(waiting: Set[str], old: Any, new: Any) -> Iterable[str]:
            return () if old and new and (old.spec, old.closed) == (new.spec, new.closed) else waiting

        yield WakeOn(Pod, Change.DELETE | Change.RESOURCES, topics=Topics(by_queue, pod_left))
        yield WakeOn(PodGroup, Change.UPDATE | Change.DELETE, topics=Topics(by_queue, group_changed))
        yield WakeOn(Queue, topics=Topics(by_queue, queue_changed))
        yield WakeOn(Node, Change.ADD | Change.RESOURCES | Change.TAINTS, lambda *_: self._keeps_room())
        yield self._nominated.wake_on()

    def _take_effect(self) -> None:
        enabled = bool(self._state.handles)
        self._state.reset()
        self._line.use(self._state if enabled else None)
        self.handle.shared(Admission).admits = self._state.admits if enabled else None

    def _request(self, pod: Pod) -> Request | str:
        """Until one of a gang's members is placed, each asks for all that are needed."""
        if len(self._needed) < 2 or pod.uid not in self._members:
            return self._state.request([pod])
        if self._whole is None or self._whole[0] != self._state.version:
            if any(map(self.handle.placed, self._needed)):
                return self._state.request([pod])
            self._whole = self._state.version, self._state.request(self._needed)
        return self._whole[1]

    def _keeps_room(self) -> bool:
        """Whether any room in the cluster is kept for a guarantee, or for a group that has started."""
        return bool(self._state.tree.guaranteed) or any(self._state.groups.started())

    def _kept_for_others(self, pod: Pod) -> str:
        if not self._keeps_room() or isinstance(request := self._request(pod), str):
            return ""
        limits, groups = self._state.limits, self._state.groups
        # Two nominees must not wait for each other. The later one made its room beside the earlier.
        nominees = [] if self._is_nominated else list(limits.nominated(self._state.tree.root, request))
        self._nominated.follow(each.pod for each in nominees)
        if resource := limits.lent_guarantee(request, nominees):
            return f"node(s) had only {resource} free that other queues are guaranteed"
        starting = summed(map(groups.needed_to_start, {each.group for each in nominees} - {request.group}))
        waits = starting or groups.needed_to_start(request.group)
        if waits and (resource := limits.shortage(request, groups.started(), starting)):
            return f"node(s) had only {resource} free that started groups need for their minResources"
        return ""

    def _helped_by(self, waiting: Set[str], freed: str) -> Iterable[str]:
        """The queues that share a capability with one in which something has been freed."""
        if self._keeps_room():
            return waiting
        branches = self._state.tree.branches
        limited = {each for each in branches[freed].path if each.capability} if freed in branches else set()
        return (
            [each for each in waiting if each in branches and not limited.isdisjoint(branches[each].path)]
            if limited
            else ()
        )
