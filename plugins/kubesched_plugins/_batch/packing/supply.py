"""What each node has free of one kind of GPU, as columns that are read again only where nodes changed."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from kubesched import DeviceRequest, DeviceState, Handle, IntArray, NodeInfo, Nodes
from kubesched_plugins._batch.packing.measure import GPU, Floats, Free, Size
from kubesched_plugins._batch.packing.workload import Kind, Shape
from kubesched_plugins._shared.pacing import Pacer

_MAX_SHARED = 16
"""How many of a node's shared GPUs are told apart, the emptiest first."""
_NODES_PER_STEP = 64
_UNREAD = -1


class Supply:
    """Its columns have an entry for each node of the cluster."""

    def __init__(self, handle: Handle, kind: Kind) -> None:
        self._handle, self._kind = handle, kind
        self.unit: DeviceState | None = None
        """The largest shareable device. Shares of every device are measured as fractions of this one."""
        self.free = Free(np.zeros(0), np.zeros(0), np.zeros((1, 0)), np.zeros(0))
        self.gpus: IntArray = np.zeros(0, np.int64)
        self.best_fit: Floats = np.zeros(0)
        """From 0 to under 1, growing with the free GPU. A node without GPUs comes before one that is full."""
        self.clock = 0
        self.changed: IntArray = np.zeros(0, np.int64)
        """The `clock` at each node's last change."""
        self._generations: IntArray = np.zeros((2, 0), np.int64)
        """As last read: those of the nodes, and those of their devices."""

    async def refresh(self, nodes: Nodes) -> None:
        if len(nodes) != len(self.gpus):
            self._resize(len(nodes))
        own = devices = nodes.generations
        stale = own != self._generations[0]
        if self._kind.is_class:
            devices = self._handle.devices.generations(nodes)
            stale |= devices != self._generations[1]
        rows, unit, pace = stale.nonzero()[0].tolist(), self.unit, Pacer()
        self.clock += bool(rows)
        for number, row in enumerate(rows, 1):
            if not number % _NODES_PER_STEP:
                await pace()
            node = nodes[row]
            if not self._kind.is_class:
                self._read_resource(row, node)
            elif devices[row] != self._generations[1, row]:
                self._read_devices(row, node)
            self.free.cpu[row] = node.allocatable["cpu"] - node.requested["cpu"]
            self.free.memory[row] = node.allocatable["memory"] - node.requested["memory"]
            self.changed[row] = self.clock
            self._generations[0, row], self._generations[1, row] = own[row], devices[row]
            unit = unit or self.unit
        if self.unit is not unit:  # The other nodes were measured in the old unit.
            self._generations.fill(_UNREAD)
            await self.refresh(nodes)

    def size_of(self, shape: Shape) -> Size:
        share = GPU
        if self.unit and shape.gpus:
            charge = self.unit.charge(DeviceRequest(self._kind.name, shape.gpus, dict(shape.capacity)))
            share = max(1, max(self._fractions(charge or {}, self.unit), default=GPU))
        return Size(shape.cpu, shape.memory, shape.gpus, share)

    def pieces(
        self, devices: Sequence[DeviceState]
    ) -> tuple[list[DeviceState], list[tuple[int, DeviceState]]]:
        """The idle devices, and the shared ones with what is left of each, emptiest first."""
        idle = [each for each in devices if each.available and not each.reserved]
        shared = [(self.left_of(each), each) for each in devices if each.available and each.reserved]
        return idle, sorted((each for each in shared if each[0]), key=lambda each: -each[0])

    def left_of(self, device: DeviceState) -> int:
        return min(self._fractions(device.remaining, device), default=0)

    def _fractions(self, amounts: Mapping[str, float], device: DeviceState) -> list[int]:
        unit = self.unit.capacity if self.unit else {}
        wholes = ((amount, unit.get(name) or device.capacity[name]) for name, amount in amounts.items())
        return [min(round(GPU * amount / whole), GPU) for amount, whole in wholes if whole > 0]

    def _read_resource(self, row: int, node: NodeInfo) -> None:
        gpus = node.allocatable[self._kind.name]
        self.free.pieces[0, row] = free = float(max(gpus - node.requested[self._kind.name], 0) * GPU)
        self._count(row, gpus, free)

    def _read_devices(self, row: int, node: NodeInfo) -> None:
        devices = self._handle.devices.on(node, self._kind.name)
        if devices and _largest(devices[0]) > _largest(self.unit):
            self.unit = devices[0]
        idle, shared = self.pieces(devices)
        pieces = [len(idle) * GPU, *(left for left, _ in shared[:_MAX_SHARED])]
        if (missing := len(pieces) - len(self.free.pieces)) > 0:
            self.free = self.free._replace(pieces=np.pad(self.free.pieces, ((0, missing), (0, 0))))
        self.free.pieces[:, row] = pieces + [0] * -missing
        self.free.shareable[row] = self.left_of(idle[0]) if idle else 0
        self._count(row, len(devices), sum(pieces))

    def _count(self, row: int, gpus: int, free: float) -> None:
        self.gpus[row], self.best_fit[row] = gpus, (free + 1) / (free + 1 + GPU) if gpus else 0

    def _resize(self, size: int) -> None:
        """Rows that remain are kept: reading devices is slow, and most rows hold the same node as before."""
        self.free = Free(*(_resized(each, size, 0) for each in self.free))
        self.gpus, self.changed = _resized(self.gpus, size, 0), _resized(self.changed, size, 0)
        self.best_fit = _resized(self.best_fit, size, 0)
        self._generations = _resized(self._generations, size, _UNREAD)


def _resized(columns: NDArray[Any], size: int, fill: int) -> NDArray[Any]:
    resized = np.full((*columns.shape[:-1], size), fill, columns.dtype)
    resized[..., : columns.shape[-1]] = columns[..., :size]
    return resized


def _largest(device: DeviceState | None) -> float:
    return max(device.capacity.values(), default=0) if device else 0
