"""NodeResourcesFit: a node must have room for the pod, and the strategy scores the nodes that do."""

from collections.abc import Hashable, Iterable, Mapping
from functools import partial
from itertools import islice
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from kubesched import (
    BoolArray,
    Change,
    CycleState,
    Demand,
    IntArray,
    Node,
    Nodes,
    Objection,
    Plugin,
    Pod,
    Rejection,
    Rejections,
    Settings,
    Status,
    Topics,
    WakeOn,
)
from kubesched.objects import Resources
from kubesched_plugins._dynamic_resources import (
    DeviceClass,
    ExtendedResources,
    ServedByDevices,
    scored_columns,
)
from kubesched_plugins._node_resources.free_resources import FreeResources, PodRequest
from kubesched_plugins._node_resources.names import (
    BASIC,
    DEFAULT_RESOURCES,
    MANY_RESOURCES,
    MAX_SIGNED_RESOURCES,
    WeightedResource,
    is_extended,
    is_scalar,
    is_scored,
)
from kubesched_plugins._node_resources.shortage import combined
from kubesched_plugins._objections.limit import first_few
from kubesched_plugins._objections.resources import shortages
from kubesched_plugins._shared.label_syntax import LabelKey, LabelValue
from kubesched_plugins._shared.scores import percent, rounded
from kubesched_plugins._shared.shape import Shape, score_table

_TOO_MANY_PODS = Status.unschedulable("Too many pods")


class _Ratio(Settings):
    shape: Shape


class _ScoringStrategy(Settings):
    type: Literal["LeastAllocated", "MostAllocated", "RequestedToCapacityRatio"]
    resources: list[WeightedResource] = DEFAULT_RESOURCES
    requested_to_capacity_ratio: _Ratio | None = None

    @model_validator(mode="after")
    def _has_shape(self) -> Self:
        if self.type == "RequestedToCapacityRatio" and self.requested_to_capacity_ratio is None:
            raise ValueError("requestedToCapacityRatio: required for this type")
        return self


class NodeResourcesFit(Plugin):
    class Args(Settings):
        ignored_resources: list[LabelKey] = []
        ignored_resource_groups: list[Annotated[LabelValue, Field(min_length=1)]] = []
        scoring_strategy: _ScoringStrategy = _ScoringStrategy(type="LeastAllocated")

    args: Args
    reusable = ("score",)  # Filtering all nodes again is faster than finding those that changed.
    timeout = None  # It does no I/O, and awaits only to yield to the event loop.

    def setup(self) -> None:
        strategy = self.args.scoring_strategy
        self._weights = [(each.name, each.weight) for each in strategy.resources or DEFAULT_RESOURCES]
        ratio = strategy.requested_to_capacity_ratio if strategy.type == "RequestedToCapacityRatio" else None
        self._shape = score_table(ratio.shape) if ratio else None
        isolated = self.handle.feature_enabled("LocalStorageCapacityIsolation")
        self._basic = BASIC if isolated else ("cpu", "memory")
        self._weights = [each for each in self._weights if isolated or each[0] != "ephemeral-storage"]
        self._spreads = strategy.type == "LeastAllocated"
        self._extended = self.handle.shared(ExtendedResources)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        """Nothing to prepare, but configurations enable the plugin here."""

    async def filter_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> Rejections:
        wanted = self._wanted(pod)
        if len(wanted) > MANY_RESOURCES:
            return await combined(nodes, _full(nodes), wanted, _served_by_devices(state, nodes))
        return _rejections(nodes, wanted, _served_by_devices(state, nodes))

    def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> None:
        """Nothing to prepare, but configurations enable the plugin here."""

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        requests = _scored_requests(pod)
        total, weights = np.zeros(len(nodes), np.int64), np.zeros(len(nodes), np.int64)
        for resource, weight in self._weights:
            if is_scored(resource, requests[resource]):
                capacity, requested = scored_columns(state, nodes, resource, scoring=True)
                used = np.minimum(requested + requests[resource], capacity)
                scores = percent(capacity - used if self._spreads else used, capacity)
                counts = capacity > 0
                if self._shape is not None:
                    scores = self._shape[scores] * counts
                    counts = scores > 0
                total += scores if weight == 1 else scores * weight
                weights += counts if weight == 1 else counts * weight
        np.maximum(weights, 1, out=weights)
        return total // weights if self._shape is None else rounded(total / weights)

    async def explain(self, state: CycleState, pod: Pod, nodes: Nodes) -> Iterable[Objection]:
        names = ["pods", *(name for name, _ in self._wanted(pod))]
        return await first_few(shortages(pod, nodes, names, _served_by_devices(state, nodes)), "resources")

    def node_demands(self, pod: Pod) -> Iterable[Demand]:
        amounts = (*self._wanted(pod, MANY_RESOURCES), ("pods", 1))
        return [Demand(name, amount, partial(self._free, name)) for name, amount in amounts]

    def sign(self, pod: Pod) -> Hashable:
        if len(pod.requests) > MAX_SIGNED_RESOURCES:
            return None
        served = self._extended.wanted_by(pod)
        if served and any(name in served for name, _ in self._weights):
            return None  # The score depends on devices, which can change while the node does not.
        return *pod.requests.items(), None, *_scored_requests(pod).items()

    def wake_on(self) -> Iterable[WakeOn]:
        sizes = Topics(self._size_class, self._with_room)
        yield WakeOn(Node, Change.ADD | Change.RESOURCES, self._node_grew, sizes)
        yield WakeOn(Pod, Change.DELETE | Change.RESOURCES, self._room_freed, sizes)
        if all(map(self.handle.feature_enabled, ("DynamicResourceAllocation", "DRAExtendedResource"))):
            yield WakeOn(DeviceClass, Change.ADD | Change.UPDATE, self._class_changed)

    def _free(self, resource: str, nodes: Nodes) -> IntArray:
        allocatable = nodes.allocatable(resource)
        free = allocatable - nodes.requested(resource)
        if resource in self._extended.classes:
            return np.where(allocatable == 0, self._extended.at_most_free(resource, nodes), free)
        return free

    def _class_changed(self, pod: Pod, old: DeviceClass | None, new: DeviceClass) -> bool:
        if old and old.spec.extended_resource_name == new.spec.extended_resource_name:
            return False
        return any(each.name == new.name for each in self._extended.wanted_by(pod).values())

    def _wanted(self, pod: Pod, limit: int | None = None) -> list[tuple[str, int]]:
        return [
            (resource, amount)
            for resource, amount in islice(pod.requests.items(), limit)
            if self._counts(resource, amount)
        ]

    def _counts(self, resource: str, amount: int) -> bool:
        return amount > 0 and (
            resource in self._basic or (is_scalar(resource) and not self._ignored(resource))
        )

    def _ignored(self, resource: str) -> bool:
        args = self.args
        listed = (
            resource in args.ignored_resources or resource.partition("/")[0] in args.ignored_resource_groups
        )
        return listed and is_extended(resource)

    def _request(self, pod: Pod) -> PodRequest:
        """Only the first `MANY_RESOURCES` requests: a node that fails those also fails the whole pod."""
        return PodRequest(pod.priority, (*self._wanted(pod, MANY_RESOURCES), ("pods", 1)))

    def _size_class(self, pod: Pod) -> list[PodRequest]:
        return [PodRequest(0, ()) if self.handle.nominated_node(pod) else self._request(pod).rounded_down()]

    def _node_grew(self, pod: Pod, old: Node | None, new: Node) -> bool:
        request, now = self._request(pod), new.status.allocatable
        grew = (
            old is None
            or len(pod.requests) > MANY_RESOURCES
            or any(now[name] > old.status.allocatable[name] for name, _ in request.amounts)
            or any(name in old.status.allocatable and not now[name] for name in self._extended.wanted_by(pod))
        )
        return grew and self._has_room(pod, new.name, request)

    def _room_freed(self, pod: Pod, old: Pod, new: Pod | None) -> bool:
        if self.handle.nominated_node(pod) == old.node_name:
            return True  # Even if it does not fit: it may have to give up its nomination.
        request = self._request(pod)
        freed = (
            new is None
            or len(pod.requests) > MANY_RESOURCES
            or any(new.requests[name] < old.requests[name] for name, _ in request.amounts)
        )
        return freed and self._has_room(pod, old.node_name, request)

    def _has_room(self, pod: Pod, node_name: str, request: PodRequest) -> bool:
        room = FreeResources(self.handle.node(node_name), self._extended.classes)
        if len(pod.requests) <= MANY_RESOURCES:
            return room.fits(request)
        each = ((name, amount) for name, amount in pod.requests.items() if self._counts(name, amount))
        return room.fits(request) and all(room.fits(PodRequest(pod.priority, (one,))) for one in each)

    def _with_room(
        self, requests: Iterable[PodRequest], old: Node | Pod | None, new: Node | Pod | None
    ) -> list[PodRequest]:
        changed = new or old
        assert changed
        node = self.handle.node(changed.node_name if isinstance(changed, Pod) else changed.name)
        room = FreeResources(node, self._extended.classes)
        return [request for request in requests if room.fits(request)]


def _served_by_devices(state: CycleState, nodes: Nodes) -> Mapping[str, BoolArray]:
    """By resource, the nodes on which it is left to DynamicResources."""
    served = state.get(ServedByDevices)
    return served.masks(nodes) if served else {}


def _full(nodes: Nodes) -> Rejection:
    return Rejection(nodes.requested("pods") >= nodes.allocatable("pods"), _TOO_MANY_PODS)


def _rejections(
    nodes: Nodes, wanted: Iterable[tuple[str, int]], served: Mapping[str, BoolArray]
) -> list[Rejection]:
    rejections = [_full(nodes)]
    for resource, amount in wanted:
        allocatable = nodes.allocatable(resource)
        short = allocatable - nodes.requested(resource) < amount
        if resource in served:
            short &= ~served[resource]
        if np.count_nonzero(short):
            reason, too_small = f"Insufficient {resource}", short & (allocatable < amount)
            rejections.append(Rejection(too_small, Status.unresolvable(reason), cumulative=True))
            rejections.append(Rejection(short & ~too_small, Status.unschedulable(reason), cumulative=True))
    return rejections


def _scored_requests(pod: Pod) -> Resources:
    """kube-scheduler 1.34 filters by pod-level requests, but scores by the containers'."""
    return (pod.with_spec(resources=None) if pod.spec.resources else pod).scoring_requests
