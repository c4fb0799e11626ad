"""The devices that one node reaches, and what is free of them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from kubesched import Node
from kubesched_plugins._dynamic_resources.devices.pools import Limit, PoolState, SliceState
from kubesched_plugins._dynamic_resources.features import Features
from kubesched_plugins._dynamic_resources.objects import Device, PoolId, ResourceSlice
from kubesched_plugins._dynamic_resources.work import BoundedCache, members

Amounts: TypeAlias = tuple[tuple[int, int], ...]
"""Numbers of a node's limits, each with an amount."""


class Usage(NamedTuple):
    """What claims hold of a node's devices. The sets are those of `SliceState`."""

    in_use: int = 0
    shared: int = 0
    overdrawn: int = 0
    left: tuple[int, ...] = ()
    """Of each of the node's limits."""


@dataclass(slots=True, eq=False)
class NodeDevices:
    """Devices are numbered across the slices, from each slice's offset, in the order that they are tried."""

    node: Node
    slices: list[tuple[SliceState, int]] = field(default_factory=list)
    size: int = 0
    elsewhere: int = 0
    """The devices in these slices that have a node selection of their own, for other nodes."""
    shareable: int = 0
    unusable: int = 0
    limits: dict[Limit, int] = field(default_factory=dict)
    """The counters and capacities that the devices draw on, each with its number."""
    draws: tuple[Amounts, ...] = ()
    """For each device, what it takes of counters. Empty if none takes any."""
    incomplete: PoolId | None = None
    """A pool that lacks some of its slices."""
    invalid: tuple[PoolId, str] | None = None
    """A pool that was left out, and why."""
    problems: BoundedCache[Any, Any] = field(default_factory=lambda: BoundedCache(1024))
    """The allocator's search problems for these devices, by demand."""

    @property
    def empty(self) -> bool:
        return not (self.slices or self.incomplete or self.invalid)

    @property
    def usage(self) -> Usage:
        in_use = shared = overdrawn = 0
        for state, offset in self.slices:
            in_use |= state.in_use << offset
            shared |= state.shared << offset
            overdrawn |= state.overdrawn << offset
        return Usage(in_use, shared, overdrawn, tuple([limit.left for limit in self.limits]))

    def __iter__(self) -> Iterator[tuple[ResourceSlice, Device]]:
        return ((state.slice, device) for state, _ in self.slices for device in state.slice.spec.devices)

    def __getitem__(self, number: int) -> tuple[ResourceSlice, Device]:
        state, offset = next(each for each in reversed(self.slices) if each[1] <= number)
        return state.slice, state.slice.spec.devices[number - offset]

    def usable(self, pool: PoolState, reached: Sequence[SliceState], features: Features) -> list[SliceState]:
        """Which of a pool's slices that the node reaches give devices. Notes a pool that is at fault."""
        newest = max(each.slice.spec.pool.generation for each in reached)
        slices = [each for each in reached if each.slice.spec.pool.generation == newest]
        name, expected = slices[0].slice.pool, slices[0].slice.spec.pool.resource_slice_count
        if len(slices) != expected:
            if features.version < (1, 35):
                self.incomplete = name
            elif newest < max(pool.generations):
                return []
            elif len(pool.generations[newest]) != expected:
                self.incomplete = name
                return []
        names = Counter(device.name for each in slices for device in each.slice.spec.devices)
        faults = [f"duplicate device name {name}" for name, count in names.items() if count > 1]
        faults += [pool.counters[each].fault for each in slices if each in pool.counters]
        if fault := next(filter(None, faults), None):
            self.invalid = name, fault
            return []
        return slices

    def add(self, state: SliceState, pool: PoolState, elsewhere: int) -> None:
        offset, devices, numbers = self.size, state.slice.spec.devices, self.limits
        state.node_names.add(self.node.name)
        self.slices.append((state, offset))
        self.size += len(devices)
        self.elsewhere |= elsewhere << offset
        self.shareable |= state.shareable << offset
        self.unusable |= state.unusable << offset
        for limit in (limit for each in state.capacities.values() for limit in each):
            numbers[limit] = len(numbers)
        if state.partitions or self.draws:
            draws: list[Amounts] = [()] * (self.size - len(self.draws))
            for position in members(state.partitions & ~elsewhere):
                drawn = pool.counters[state].draws(devices[position])
                draws[offset + position - len(self.draws)] = tuple(
                    [(numbers.setdefault(limit, len(numbers)), amount) for limit, amount in drawn]
                )
            self.draws += tuple(draws)
