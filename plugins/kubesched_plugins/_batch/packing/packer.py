"""What placing a pod on each node costs one kind of GPU."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from kubesched import Handle, IntArray, NodeInfo, Nodes
from kubesched_plugins._batch.packing.measure import GPU, Floats, Free, Measure, Size
from kubesched_plugins._batch.packing.supply import Supply
from kubesched_plugins._batch.packing.workload import DRIFT, Kind, Shape, ShapeCounts, Workload

_KEPT_SHAPES = 256
_MEASURED_SHAPES = 4096


@dataclass(slots=True)
class _Column:
    values: Floats
    clock: int = -1
    """That of the supply, when the values were last brought up to date."""


class Packer:
    def __init__(self, handle: Handle, kind: Kind) -> None:
        self._handle, self.kind = handle, kind
        self._supply = Supply(handle, kind)
        self._measure: Measure | None = None
        """None while pods ask for whole GPUs and nothing else, so that no GPU can be stranded."""
        self._basis: object = None
        self._weighed_at = self._weighed_free = self._tolerance = 0.0
        self._usable = _Column(np.zeros(0))
        self._costs: dict[Shape, _Column] = {}
        self.most_gpus = 0
        """On any one node."""

    async def refresh(self, nodes: Nodes, workload: Workload) -> None:
        supply, counts = self._supply, workload.kinds[self.kind]
        await supply.refresh(nodes)
        columns = nodes.allocatable("cpu"), nodes.allocatable("memory"), supply.gpus
        cpu, memory, self.most_gpus = (each.item(each.argmax()) for each in columns)  # Faster than max().
        largest = Shape(cpu, memory, self.most_gpus)
        if learn := (basis := (largest, len(nodes), supply.unit)) != self._basis or counts.drifted:
            self._basis, self._measure = basis, self._learn(counts, largest)
            counts.mark()
        if self._measure and (learn or self._supply_drifted()):
            self._weigh(self._measure, nodes, workload)

    def costs(self, shape: Shape) -> Floats:
        """For each node of the cluster: the usable GPU that is lost, plus a fraction that breaks ties."""
        supply, measure = self._supply, self._measure
        if measure is None:
            return supply.best_fit
        usable = self._updated(self._usable, lambda rows: measure.usable(supply.free.at(rows)))

        def compute(rows: IntArray) -> Floats:
            after = measure.usable_after(supply.free.at(rows), supply.size_of(shape)).max(axis=0)
            lost: Floats = np.rint(usable[rows] - after)
            return lost

        column = self._costs.pop(shape) if shape in self._costs else _Column(np.zeros(len(usable)))
        self._costs[shape] = column
        if len(self._costs) > _KEPT_SHAPES:
            del self._costs[next(iter(self._costs))]  # The least recently used.
        return self._updated(column, compute) + supply.best_fit

    def devices_for(self, shape: Shape, node: NodeInfo) -> list[str]:
        """For a share of one GPU: the node's devices, best first. The node counts the pod already."""
        supply = self._supply
        if not (size := supply.size_of(shape)).is_share:
            return []
        idle, shared = supply.pieces(self._handle.devices.on(node, self.kind.name))
        pieces = [len(idle) * GPU, *(left for left, _ in shared)]
        after = [0.0] * len(pieces)
        if self._measure and shared:
            cpu, memory = (node.allocatable[name] - node.requested[name] for name in ("cpu", "memory"))
            values = [cpu], [memory], [[each] for each in pieces], [supply.left_of(idle[0]) if idle else 0]
            free = Free(*(np.array(each, float) for each in values))
            after = np.rint(self._measure.usable_after(free, Size(0, 0, 1, size.share))[:, 0]).tolist()
        groups = [idle, *([device] for _, device in shared)]
        order = sorted(range(len(pieces)), key=lambda piece: (-after[piece], not piece, pieces[piece]))
        return [device.name for piece in order for device in groups[piece]]

    def _learn(self, counts: ShapeCounts, largest: Shape) -> Measure | None:
        """Pods that are too large for any node say nothing about how to fill one."""
        sizes, pods = [], []
        shapes = list(counts.pods.items())
        if len(shapes) > _MEASURED_SHAPES:  # The commonest half of the limit, and a sample of the rest.
            shapes, half = counts.pods.most_common(), _MEASURED_SHAPES // 2
            step = len(shapes) // half
            shapes[half:] = [(shape, count * step) for shape, count in shapes[half::step]]
        for shape, count in shapes:
            if shape.cpu <= largest.cpu and shape.memory <= largest.memory and shape.gpus <= largest.gpus:
                sizes.append(self._supply.size_of(shape))
                pods.append(count)
        if any(size.cpu or size.memory or size.share < GPU for size in sizes):
            return Measure(sizes, pods)
        return None

    def _supply_drifted(self) -> bool:
        """In a steady state the total stays while the pieces change, so enough cycles count as well."""
        supply = self._supply
        moved = abs(supply.free.pieces.sum() - self._weighed_free)
        return moved > self._tolerance or supply.clock - self._weighed_at > max(len(supply.gpus), 1 / DRIFT)

    def _weigh(self, measure: Measure, nodes: Nodes, workload: Workload) -> None:
        supply = self._supply
        has_gpus, total = supply.gpus > 0, supply.gpus.sum(dtype=float) * GPU
        allocatable = np.array([nodes.allocatable("cpu"), nodes.allocatable("memory")], float)
        others = np.array([workload.other_cpu, workload.other_memory], float)
        overflow = np.maximum(others - allocatable.sum(axis=1, where=~has_gpus), 0)
        measure.weigh(supply.free, overflow, allocatable.sum(axis=1, where=has_gpus) / total)
        self._weighed_at, self._weighed_free = supply.clock, supply.free.pieces.sum()
        # With a floor, or a cluster that is nearly full would be weighed again for every pod.
        self._tolerance = DRIFT * max(self._weighed_free, DRIFT * total)
        self._usable = _Column(np.zeros(len(nodes)))
        self._costs.clear()

    def _updated(self, column: _Column, compute: Callable[[IntArray], Floats]) -> Floats:
        if column.clock != self._supply.clock:
            stale = self._supply.changed > column.clock
            column.values[stale] = 0
            (rows,) = (stale & (self._supply.gpus > 0)).nonzero()
            if len(rows):
                column.values[rows] = compute(rows)
            column.clock = self._supply.clock
        return column.values
