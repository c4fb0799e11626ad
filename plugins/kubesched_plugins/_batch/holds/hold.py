"""One job's hold: which nodes it could use, and which of those it holds at present."""

from collections.abc import Sequence

import numpy as np

from kubesched import BoolArray, Handle, IntArray, Nodes, Pod, Transaction, Unit
from kubesched_plugins._batch.holds.ceilings import Ceilings, only_selects, stays
from kubesched_plugins._batch.holds.nearest import Held, nearest
from kubesched_plugins._batch.shapes import Amounts, Shape, demands_in, free_on, needed_pods, shapes_of
from kubesched_plugins._shared.pacing import Pacer

_WIDER = (4, 16)
"""If the filters refuse the nearest nodes, so many times as many are tried."""
_MAX_EVICTIONS_TRIED = 10_000


class Hold:
    def __init__(self, handle: Handle, ceilings: Ceilings, unit: Unit) -> None:
        self._handle, self._ceilings = handle, ceilings
        self.gang = unit.gang.name if unit.gang else None
        self.pods = needed_pods(unit)
        self._min_resources = unit.gang.min_resources if unit.gang else {}
        self.shapes: Sequence[Shape] = shapes_of(unit)
        self._demands = demands_in(self.shapes)
        topology = unit.gang.topology if unit.gang else None
        self._topology_key = topology.key if topology and topology.required else None
        self._unusable: list[IntArray] = [np.empty(0, np.int64)] * len(self.shapes)  # Node numbers.
        self._usable: list[BoolArray] = []
        self._limits: Amounts = {}
        # Demands that only select nodes are applied once, as masks. The others are counted at each move.
        self._selected: list[BoolArray] = []
        self._counted: Sequence[Shape] = self.shapes
        self.is_plain = not self._topology_key and all(map(_is_plain, self.pods))
        """Whether the built-in filters judge its pods by nothing but the nodes and their free room."""
        self._version = -1
        self.held: Held | None = None

    @property
    def outdated(self) -> bool:
        """Whether nodes have changed, so that `move` is not enough."""
        return self._version != self._ceilings.version

    async def update(self) -> None:
        if self.outdated:
            nodes, version = self._handle.nodes, self._ceilings.version
            self._limits, numbers = (
                await self._ceilings.of(nodes, self._demands),
                self._ceilings.numbers(nodes),
            )
            self._usable = [~np.isin(numbers, each) for each in self._unusable]
            self._split_demands(len(nodes))
            self._version = version  # Last, so that it stays outdated if the wait above is cancelled.
        self.move()

    def move(self) -> None:
        self.held = self._nearest(self._handle.nodes)

    def pass_to(self, unit: Unit) -> bool:
        """A confirmed hold serves the next job that is like it. Returns whether this is one."""
        gang, pods = unit.gang, needed_pods(unit)
        if self.outdated or not self.is_plain or len(pods) != len(self.pods):
            return False
        if (gang and gang.topology) or self._min_resources != (gang.min_resources if gang else {}):
            return False
        for mine, pod in zip(self.pods, pods, strict=True):
            if (mine.spec, mine.labels, mine.namespace) != (pod.spec, pod.labels, pod.namespace):
                return False
        self.gang, self.pods = gang.name if gang else None, pods
        self.move()
        return True

    async def confirm(self, unit: Unit) -> bool:
        """Whether every filter would pass the job once the held nodes are free."""
        await self.update()
        nodes, minimums = self._handle.nodes, self._min_resources.items()
        if self.held is None or any(
            nodes.allocatable(name).sum(dtype=float) < each for name, each in minimums
        ):
            return False
        if self._topology_key:  # Its bound members may have fixed the domain.
            self._exclude(~np.logical_or.reduce([*unit.domains(nodes), np.zeros(len(nodes), bool)]))
        if self.held and await self._placed_on(self.held.nodes, unit):
            return True
        await self._exclude_refused(nodes)
        if self.held and await self._placed_on(self.held.nodes, unit):
            return True
        # Some rule ties the members' nodes to one another. Hold the nodes of a placement that satisfies it.
        for times in _WIDER if self.held else ():
            wider = self._nearest(nodes, times)
            if names := await self._placed_on(
                wider.nodes if wider else np.logical_or.reduce(self._usable), unit
            ):
                self._exclude(~nodes.named(names))
                return self.held is not None
            if wider is None:
                break
        return False

    def _split_demands(self, size: int) -> None:
        limits = self._limits
        selecting = {each.resource for each in self._demands if only_selects(each, limits[each.resource])}
        self._selected = [np.ones(size, bool) for _ in self.shapes]
        for shape, selected in zip(self.shapes, self._selected, strict=True):
            for resource in selecting.intersection(each.resource for each in shape.demands):
                selected &= limits[resource] > 0
        self._counted = [
            shape._replace(demands=[each for each in shape.demands if each.resource not in selecting])
            for shape in self.shapes
        ]

    def _nearest(self, nodes: Nodes, times: int = 1) -> Held | None:
        """For so many times the job's pods."""
        shapes = [Shape(pod, demands, number * times) for pod, demands, number in self._counted]
        usable = [each & selected for each, selected in zip(self._usable, self._selected, strict=True)]
        domains = nodes.domains(self._topology_key) if self._topology_key else None
        return nearest(shapes, free_on(nodes, demands_in(shapes)), self._limits, usable, domains)

    def _exclude(self, *masks: BoolArray) -> None:
        """One mask for all shapes, or one for each."""
        numbers = self._ceilings.numbers(self._handle.nodes)
        self._usable = [each & ~masks[at % len(masks)] for at, each in enumerate(self._usable)]
        self._unusable = [numbers[~each] for each in self._usable]
        self.move()

    async def _exclude_refused(self, nodes: Nodes) -> None:
        """Drop the nodes that a filter refuses for good, such as for a volume's zone.

        A node's first verdict hides the others, so the nearest nodes are emptied before they are judged.
        """
        wider = self._nearest(nodes, _WIDER[-1])
        emptied = wider.nodes if wider else np.logical_or.reduce(self._usable)
        with self._handle.transaction() as transaction:
            if not await self._empty(transaction, emptied):
                return
            verdicts = [await transaction.verdicts(shape.pod) for shape in self.shapes]
        self._exclude(*(emptied & ~each.feasible for each in verdicts))

    async def _placed_on(self, within: BoolArray, unit: Unit) -> set[str]:
        """The nodes that the job would get, were these emptied."""
        with self._handle.transaction() as transaction:
            placements = (
                await transaction.place(unit, within) if await self._empty(transaction, within) else None
            )
        return set(placements.values()) if placements else set()

    async def _empty(self, transaction: Transaction, which: BoolArray) -> bool:
        nodes, pace = transaction.nodes.select(np.flatnonzero(which)), Pacer()
        if nodes.requested("pods").sum() > _MAX_EVICTIONS_TRIED + 100 * sum(
            each.number for each in self.shapes
        ):
            return False
        for pod in [pod for node in nodes for pod in node.pods if not stays(pod)]:
            await pace()
            transaction.evict(pod)
        return True


def _is_plain(pod: Pod) -> bool:
    spec, affinity = pod.spec, pod.spec.affinity
    has_claims = any(each.persistent_volume_claim or each.ephemeral is not None for each in spec.volumes)
    follows_pods = (
        affinity.pod_affinity.required
        or affinity.pod_anti_affinity.required
        or spec.topology_spread_constraints
    )
    return not (has_claims or spec.resource_claims or follows_pods)
