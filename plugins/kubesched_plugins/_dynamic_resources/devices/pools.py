"""A pool's slices, and the counters and capacities that their devices draw on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from kubesched_plugins._dynamic_resources.amounts import amount
from kubesched_plugins._dynamic_resources.devices.holdings import Holdings
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import Device, DeviceTaint, ResourceSlice
from kubesched_plugins._dynamic_resources.work import BoundedCache, bits, members


@dataclass(slots=True, eq=False)
class Limit:
    """A counter of a counter set, or a capacity of a shareable device."""

    kind: str
    owner: str
    name: str
    total: int
    left: int = 0


class SliceState:
    """One version of a slice, with sets of its devices. Bit `n` stands for its `n`th device."""

    def __init__(self, resource_slice: ResourceSlice, features: Features) -> None:
        self.slice = resource_slice
        devices = resource_slice.spec.devices
        waiting = bits(bool(each.binding_conditions) for each in devices)
        partitions = bits(bool(each.consumes_counters) for each in devices)
        # With the gates off, kube-scheduler hides devices with binding conditions, and refuses partitions.
        self.has_binding_conditions = features.binding_conditions and bool(waiting)
        self.selectable = ((1 << len(devices)) - 1) & ~(0 if features.binding_conditions else waiting)
        self.partitions, self.unusable = (partitions, 0) if features.partitions else (0, partitions)
        self.shareable = bits(each.allow_multiple_allocations for each in devices) if features.capacity else 0
        self.capacities = {position: _capacities(devices[position]) for position in members(self.shareable)}
        self.taints: dict[DeviceTaint, int] = {}
        for position, device in enumerate(devices if features.taints else ()):
            for taint in device.taints:
                self.taints[taint] = self.taints.get(taint, 0) | 1 << position
        self.in_use = 0
        """The devices that nobody else can have."""
        self.shared = 0
        """The shareable devices of which a claim has a share."""
        self.overdrawn = 0
        """The partitions that are refused because claims already hold more than some counter allows."""
        self.selections: BoundedCache[bytes, tuple[int, int]] = BoundedCache(64)
        """By the digest of an expression."""
        self.node_names: set[str] = set()
        """The nodes that reach this slice, or once did."""

    def count(self, position: int, holdings: Holdings) -> None:
        device, bit = (self.slice.pool, self.slice.spec.devices[position].name), 1 << position
        shared = bit if device in holdings.shares else 0
        whole = bit if device in holdings.whole else shared & ~self.shareable
        self.in_use = self.in_use & ~bit | whole
        self.shared = self.shared & ~bit | shared & self.shareable
        for limit in self.capacities.get(position, ()):
            limit.left = limit.total - holdings.consumed[device, limit.name]


class Counters:
    """The counter sets that some slices have in common."""

    def __init__(self, slices: Sequence[SliceState]) -> None:
        self._slices = slices
        self._sets: dict[str, dict[str, Limit]] = {}
        self.fault = ""
        """What makes the pool invalid."""
        for each in (each for state in slices for each in state.slice.spec.shared_counters):
            if each.name in self._sets:
                self.fault = f"duplicate counter set name {each.name}"
            self._sets[each.name] = {
                name: Limit("counter", each.name, name, amount(counter.value))
                for name, counter in each.counters.items()
            }
        self.fault = self.fault or next(self._missing(), "")
        self.count()

    def draws(self, device: Device) -> Iterator[tuple[Limit, int]]:
        for each in device.consumes_counters:
            limits = self._sets[each.counter_set]
            for name, counter in each.counters.items():
                yield limits[name], amount(counter.value)

    def count(self) -> None:
        if self.fault:
            return
        limits = [limit for each in self._sets.values() for limit in each.values()]
        for limit in limits:
            limit.left = limit.total
        for state in self._slices:
            for position in members(state.partitions & (state.in_use | state.shared)):
                for limit, drawn in self.draws(state.slice.spec.devices[position]):
                    limit.left -= drawn
        overdrawn = any(limit.left < 0 for limit in limits)
        for state in self._slices:
            state.overdrawn = state.partitions if overdrawn else 0

    def _missing(self) -> Iterator[str]:
        for device in (device for state in self._slices for device in state.slice.spec.devices):
            for each in device.consumes_counters:
                if (limits := self._sets.get(each.counter_set)) is None:
                    yield f"counter set {each.counter_set} not found"
                elif not each.counters.keys() <= limits.keys():
                    name = min(each.counters.keys() - limits.keys())
                    yield f"counter {name} not found in counter set {each.counter_set}"


class PoolState:
    """All slices of a pool, of any generation and for any node."""

    def __init__(self, slices: Iterable[SliceState], features: Features, holdings: Holdings) -> None:
        self.slices = {state.slice.name: state for state in slices}
        self.node_names: set[str] = set()
        """The nodes that reach one of the slices, or once did."""
        self.generations: dict[int, list[SliceState]] = {}
        self.counters: dict[SliceState, Counters] = {}
        self._places: defaultdict[str, list[tuple[SliceState, int]]] = defaultdict(list)
        for state in self.slices.values():
            self.generations.setdefault(state.slice.spec.pool.generation, []).append(state)
            for position, device in enumerate(state.slice.spec.devices):
                self._places[device.name].append((state, position))
                state.count(position, holdings)
        for generation in self.generations.values() if features.partitions else ():
            for scope in _counter_scopes(generation, features):
                if any(state.partitions or state.slice.spec.shared_counters for state in scope):
                    self.counters |= dict.fromkeys(scope, Counters(scope))

    def count(self, devices: Iterable[str], holdings: Holdings) -> set[str]:
        """After a change to what is held of these devices. Returns the nodes that it concerns."""
        changed = set()
        for state, position in (place for name in devices for place in self._places.get(name, ())):
            state.count(position, holdings)
            changed.add(state)
        counters = {self.counters[state] for state in changed if state.partitions}
        for each in counters:
            each.count()
        return self.node_names if counters else {name for state in changed for name in state.node_names}


def _counter_scopes(slices: list[SliceState], features: Features) -> list[list[SliceState]]:
    """In 1.34, a slice's counters are for its own devices. Later they have slices of their own."""
    specs = [state.slice.spec for state in slices]
    if features.version < (1, 35) and any(each.shared_counters and each.devices for each in specs):
        return [[state] for state in slices]
    return [slices]


def _capacities(device: Device) -> list[Limit]:
    return [Limit("capacity", device.name, name, amount(it.value)) for name, it in device.capacity.items()]
