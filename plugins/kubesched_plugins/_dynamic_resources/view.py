"""The devices and claims, as other plugins see them in `handle.devices`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from kubesched import DeviceRequest, DeviceState, IntArray, Node, NodeInfo, Nodes, Pod
from kubesched_plugins._dynamic_resources.allocation.capacity import charges
from kubesched_plugins._dynamic_resources.amounts import ONE, amount
from kubesched_plugins._dynamic_resources.claims.lookup import claim_keys
from kubesched_plugins._dynamic_resources.devices.node_devices import NodeDevices
from kubesched_plugins._dynamic_resources.devices.pools import SliceState
from kubesched_plugins._dynamic_resources.extended.resources import expressions_of
from kubesched_plugins._dynamic_resources.objects import Device, ResourceSlice
from kubesched_plugins._dynamic_resources.shared import SharedState
from kubesched_plugins._dynamic_resources.work import Work, bits, members, run_if_quick


class _Device(NamedTuple):
    """Implements `DeviceState`."""

    owner: ResourceSlice
    spec: Device
    reserved: bool
    available: bool
    capacity: Mapping[str, float]
    remaining: Mapping[str, float]

    @property
    def name(self) -> str:
        return self.owner.name_of(self.spec)

    def charge(self, request: DeviceRequest) -> Mapping[str, float] | None:
        amounts = charges(self.spec, request.capacity)
        if isinstance(amounts, str):
            return None
        return {name: each / ONE for name, each in zip(self.capacity, amounts, strict=False)}


class DeviceView:
    """Implements `Devices`."""

    def __init__(self, shared: SharedState) -> None:
        self._shared = shared

    def on(self, node: NodeInfo, device_class: str | None = None) -> Sequence[DeviceState]:
        expressions: tuple[str, ...] = ()
        if device_class is not None:
            if (found := self._shared.classes.get(device_class)) is None:
                return ()
            expressions = expressions_of(found)
        reachable = self._shared.inventory.devices_on(node.node)
        devices: list[DeviceState] = []
        for state, offset in reachable.slices:
            if own := _own(state, node.node):
                # Compiling a selector can use up the first try. One that stays slow selects nothing here.
                sets = run_if_quick(self._select(expressions, state), None)
                selected, tainted = sets or run_if_quick(self._select(expressions, state), (0, 0))
                blocked = state.in_use | state.unusable | tainted | _overlapped(reachable, state, offset)
                devices += [_device(state, position, blocked) for position in members(own & selected)]
        return devices

    def generations(self, nodes: Nodes) -> IntArray:
        # Each term only grows, so the sum changes whenever one does.
        inventory = self._shared.inventory
        return inventory.fit_cache.generations(
            nodes, inventory.earlier_changes + self._shared.classes.version
        )

    def requests(self, pod: Pod) -> Sequence[DeviceRequest]:
        served = self._shared.extended.wanted_by(pod)
        found = [DeviceRequest(each.name, pod.requests[resource]) for resource, each in served.items()]
        for namespace, name in dict.fromkeys(claim_keys(pod)) if pod.spec.resource_claims else ():
            claim = self._shared.claims.get(name, namespace) if name else None
            allocated = bool(claim and claim.status.allocation)
            for request in claim.spec.devices.requests if claim else ():
                spec = request.exactly or next(iter(request.first_available), None)
                if spec and not spec.admin_access:
                    asked = spec.capacity.requests if spec.capacity else {}
                    capacity = {name: amount(each) / ONE for name, each in asked.items()}
                    found.append(DeviceRequest(spec.device_class_name, spec.count or 1, capacity, allocated))
        return found

    def _select(self, expressions: Sequence[str], state: SliceState) -> Work[tuple[int, int]]:
        """The slice's devices that the expressions select, and those that are tainted."""
        selection, tainted = (yield from self._shared.selectors.select(expressions, state)), 0
        for _, devices in (yield from self._shared.taints.untolerated(state, ())):
            tainted |= devices
        return selection.matching, tainted


def _own(state: SliceState, node: Node) -> int:
    spec = state.slice.spec
    if spec.per_device_node_selection:
        return bits(each.node_name == node.name for each in spec.devices)
    return state.selectable if spec.node_name else 0


def _overlapped(reachable: NodeDevices, state: SliceState, offset: int) -> int:
    """The slice's partitions for which too little is left of some counter."""
    if not state.partitions:
        return 0
    left = [limit.left for limit in reachable.limits]
    draws = reachable.draws[offset : offset + len(state.slice.spec.devices)]
    short = bits(any(drawn > left[limit] for limit, drawn in each) for each in draws)
    return (short | state.overdrawn) & ~state.shared


def _device(state: SliceState, position: int, blocked: int) -> _Device:
    limits = state.capacities.get(position, ())
    return _Device(
        state.slice,
        state.slice.spec.devices[position],
        bool((state.in_use | state.shared) >> position & 1),
        not blocked >> position & 1,
        {each.name: each.total / ONE for each in limits},
        {each.name: max(each.left, 0) / ONE for each in limits},
    )
