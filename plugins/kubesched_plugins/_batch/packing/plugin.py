"""The extension points of GpuPacking."""

import heapq
from dataclasses import dataclass

import numpy as np

from kubesched import (
    MAX_SCORE,
    CycleState,
    DevicePreference,
    Handle,
    IntArray,
    NodeInfo,
    Nodes,
    Plugin,
    Pod,
    Settings,
    Status,
)
from kubesched_plugins._batch.packing.measure import Floats
from kubesched_plugins._batch.packing.packer import Packer
from kubesched_plugins._batch.packing.workload import MAX_KINDS, Kind, Shape, Workload

# Scores go by rank: 100, 80, 67, 57, 50 and so on. The best nodes often differ by a thousandth of the range
# of costs, which a linear scale from 0 to 100 would round away.
_BY_RANK = np.rint(4 * MAX_SCORE / (4 + np.arange(8 * MAX_SCORE))).astype(np.int64)
(_LAST_RANKS,) = np.diff(_BY_RANK).nonzero()
_SCORES = np.unique(_BY_RANK)[::-1].copy()


@dataclass(frozen=True, slots=True)
class _Costs:
    values: Floats
    """For each node of the cluster."""


class GpuPacking(Plugin):
    class Args(Settings):
        ignored: list[str] = []
        """Extended resources and DeviceClasses that are not worth packing."""

    args: Args
    timeout = None  # It awaits only to let the event loop run.

    def setup(self) -> None:
        self._workload = self.handle.shared(Workload)
        self._packers = self.handle.shared(_packers)

    def pre_filter(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status:
        if pod.spec.resource_claims:
            orders: dict[str, list[str]] = {}

            async def order(node: NodeInfo) -> list[str]:
                # Remembered, so that a gang's members get the devices with which they were found to fit.
                if node.name not in orders:
                    orders[node.name] = await self._devices_for(state, pod, node)
                return orders[node.name]

            state.write(DevicePreference(order))
        return Status.skip()

    async def pre_score(self, state: CycleState, pod: Pod, nodes: Nodes) -> Status | None:
        if not (packers := await self._refreshed(nodes.cluster)):
            return Status.skip()
        shapes = self._workload.shapes_of(pod, allocated=False)
        without_gpus = Shape(pod.requests["cpu"], pod.requests["memory"])
        costs = [each.costs(shapes.get(each.kind, without_gpus)) for each in packers]
        if len(costs) > 1:  # A full node of each kind counts the same, whether it has 8 units or 1,000.
            costs = [np.sum([it / each.most_gpus for it, each in zip(costs, packers, strict=True)], axis=0)]
        state.write(_Costs(costs[0]))
        return None

    def score_nodes(self, state: CycleState, pod: Pod, nodes: Nodes) -> IntArray:
        costs = nodes.take(state.read(_Costs).values)
        ordered = np.sort(costs)
        worse = ordered[1:][ordered[1:] != ordered[:-1]]  # The distinct costs but the least.
        steps = worse[_LAST_RANKS[: _LAST_RANKS.searchsorted(len(worse))]]
        scores: IntArray = _SCORES.take(steps.searchsorted(costs, "right"))
        return scores

    async def _devices_for(self, state: CycleState, pod: Pod, node: NodeInfo) -> list[str]:
        if state.get(_Costs) is None:  # Nothing is scored when only one node fits.
            await self._refreshed(self.handle.nodes)
        shapes = self._workload.shapes_of(pod, allocated=False)
        packers = (self._packers[kind] for kind in shapes if kind.is_class and kind in self._packers)
        return [name for each in packers for name in each.devices_for(shapes[each.kind], node)]

    async def _refreshed(self, nodes: Nodes) -> list[Packer]:
        """The packers of the kinds that most pods ask for, if any node has them."""
        self._workload.catch_up()
        kinds, packers = self._workload.kinds, self._packers
        wanted = [kind for kind in kinds if kind.name not in self.args.ignored]
        if len(wanted) > MAX_KINDS:
            wanted = heapq.nlargest(MAX_KINDS, wanted, key=lambda kind: kinds[kind].size)
        for kind in wanted:
            if kind not in packers:
                packers[kind] = Packer(self.handle, kind)
            await packers[kind].refresh(nodes, self._workload)
        if len(packers) > 2 * MAX_KINDS:  # Idle ones are kept until then, since reading devices is slow.
            for kind in packers.keys() - wanted:
                del packers[kind]
        return [packers[kind] for kind in wanted if packers[kind].most_gpus]


def _packers(handle: Handle) -> dict[Kind, Packer]:
    return {}
