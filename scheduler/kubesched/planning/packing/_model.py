"""The pods that may need a node, and the nodes' room, as arrays.

It is made from the plugins' `Demand`s, so it may find more room than the scheduler does, but never less.
"""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from kubesched.decision.gangs._bounds import Room, Shape
from kubesched.framework._demand import UNLIMITED, Demand
from kubesched.framework._nodes import BoolArray, IntArray, Nodes
from kubesched.objects import Pod
from kubesched.planning._mobility import volume_reach
from kubesched.planning._trial import Trial
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.volumes._provisioner import HOSTNAME

FloatArray: TypeAlias = NDArray[np.float64]
NOWHERE = -1
"""The home of a pod that needs a node whichever nodes go."""

_SCORED = ("cpu", "memory")
_MAX_RESOURCES, _MAX_DEMANDS = 512, 8  # Leaving some out only finds more room.
_SAMPLES = 8


@dataclass(frozen=True)
class Model:
    free: FloatArray
    """By resource and node. CPU and memory come first, and the last is unlimited."""
    allocatable: FloatArray
    """Likewise, for CPU and memory alone."""
    resources: IntArray
    """By pod, those that it needs. Rows are padded with the unlimited one."""
    amounts: FloatArray
    masks: BoolArray
    """Distinct sets of nodes."""
    allowed: IntArray
    """By pod, the mask outside which it cannot go."""
    likely: IntArray
    """A narrower one, which guesses at its spread and affinity rules. No bound may rest on it."""
    homes: IntArray
    spreads: bool
    """Whether the profile prefers emptier nodes."""

    @classmethod
    async def of(cls, box: Sandbox, trial: Trial, pods: Sequence[Pod], homes: Sequence[int]) -> Self:
        """The pods are `successor`s. Those without a home must have been evicted."""
        nodes, shapes = trial.nodes, [*trial.shapes(pods).values()]
        room, counts = Room({}, nodes), Counter(shapes)
        users = Counter[Hashable]()
        free: dict[Hashable, IntArray] = {name: np.zeros(len(nodes), np.int64) for name in _SCORED}
        for shape, count in counts.items():
            for each in shape.demands:
                free[each.resource] = room.free(each)
                users[each.resource] += count
        selecting = {name for name in users if np.isin(free[name], (0, UNLIMITED)).all()} - {*_SCORED}
        counted = (name for name, _ in users.most_common() if name not in selecting)
        rows = {name: row for row, name in enumerate([*dict.fromkeys((*_SCORED, *counted))][:_MAX_RESOURCES])}

        def needs(shape: Shape) -> list[Demand]:
            return [each for each in shape.demands if each.resource in rows][:_MAX_DEMANDS]

        width = max((len(needs(shape)) for shape in counts), default=0) or 1
        padded, everywhere, selected = {}, np.ones(len(nodes), bool), {}
        for shape in counts:
            own = [(rows[each.resource], each.amount) for each in needs(shape)]
            padded[shape] = own + [(len(rows), 1)] * (width - len(own))
            limits = [free[each.resource] > 0 for each in shape.demands if each.resource in selecting]
            selected[shape] = np.logical_and.reduce([everywhere, *limits])
        masks: dict[bytes, int] = {}
        allowed, likely = [], []
        for pod, shape, home in zip(pods, shapes, homes, strict=True):
            mask = selected[shape]
            for reach in volume_reach(box, pod, nodes).values():
                mask = mask & reach
            allowed.append(masks.setdefault(mask.tobytes(), len(masks)))
            likely.append(masks.setdefault(_near_home(mask, pod, home, nodes).tobytes(), len(masks)))
        table = np.array([padded[shape] for shape in shapes], float).reshape(len(pods), width, 2)
        return cls(
            np.array([*(free[name] for name in rows), np.full(len(nodes), UNLIMITED)], float),
            np.array([nodes.allocatable(name) for name in _SCORED], float).clip(1),
            table[:, :, 0].astype(np.int64),
            table[:, :, 1],
            np.frombuffer(b"".join(masks), bool).reshape(len(masks), len(nodes)),
            np.array(allowed, np.int64),
            np.array(likely, np.int64),
            np.array(homes, np.int64),
            await _spreads(trial, pods),
        )

    def with_nodes(self, positions: IntArray) -> Self:
        """A position may be repeated. No pod may have a home."""
        return replace(
            self,
            free=self.free[:, positions],
            allocatable=self.allocatable[:, positions],
            masks=self.masks[:, positions],
        )

    @property
    def node_count(self) -> int:
        return int(self.free.shape[1])

    @cached_property
    def sizes(self) -> FloatArray:
        """By pod, its CPU and memory."""
        return np.stack([self.amount_of(row) for row in range(len(_SCORED))], axis=1)

    @cached_property
    def kinds(self) -> tuple[IntArray, IntArray]:
        """One pod of each kind that the model can tell apart, and for each pod the number of its kind."""
        columns = np.column_stack((self.resources, self.amounts, self.allowed, self.likely))
        _, first, which = np.unique(columns, axis=0, return_index=True, return_inverse=True)
        return first, which.reshape(-1)

    def moving(self, gone: BoolArray) -> IntArray:
        """The pods that need a node if these nodes go."""
        return np.flatnonzero(np.append(gone, True)[self.homes])

    def amount_of(self, resource: int) -> FloatArray:
        """By pod."""
        amounts: FloatArray = (self.amounts * (self.resources == resource)).sum(axis=1)
        return amounts

    def by_home(self, amounts: FloatArray) -> tuple[FloatArray, float]:
        """The pods' amounts summed for each node, and for the pods without one."""
        sums = np.bincount(self.homes + 1, amounts, self.node_count + 1).astype(float)
        return sums[1:], float(sums[0])

    def slots(self, pod: int) -> FloatArray:
        """How many such pods each node has room for, whether or not they may go there."""
        slots: FloatArray = np.floor(
            (self.free[self.resources[pod]] / self.amounts[pod, :, None]).min(axis=0)
        )
        return slots

    def choices(self, kept: BoolArray) -> tuple[FloatArray, FloatArray]:
        """By pod: how many of these nodes it is likely to fit, and how many such pods they would take."""
        first, which = self.kinds
        found = np.zeros((len(first), 2))
        for kind, pod in enumerate(first.tolist()):
            slots = self.slots(pod)[self.masks[self.likely[pod]] & kept]
            found[kind] = np.count_nonzero(slots), slots.sum()
        return found[which, 0], found[which, 1]


def _near_home(mask: BoolArray, pod: Pod, home: int, nodes: Nodes) -> BoolArray:
    """A pod with a required rule about zones or the like mostly has to stay in its own."""
    spread = (
        each for each in pod.spec.topology_spread_constraints if each.when_unsatisfiable == "DoNotSchedule"
    )
    keys = {each.topology_key for each in spread} | {
        each.topology_key for each in pod.affinity_terms if each.required
    }
    for key in keys - {HOSTNAME} if home != NOWHERE else ():
        domains = nodes.domains(key)
        narrowed = mask & (domains == domains[home])
        mask = narrowed if np.count_nonzero(narrowed) > 1 else mask
    return mask


async def _spreads(trial: Trial, pods: Sequence[Pod]) -> bool:
    """Whether, for a few of the pods, the scores mostly fall as nodes get fuller."""
    nodes, trend = trial.nodes, 0.0
    fullness = sum(nodes.requested(name) / nodes.allocatable(name).clip(1) for name in _SCORED)
    for pod in pods[:: len(pods) // _SAMPLES + 1]:
        decision = await trial.decide(trial.profile(pod), pod, exhaustive=True)
        if len(decision.totals) > 1:
            trend += np.cov(decision.totals, np.asarray(fullness)[decision.feasible])[0, 1]
    return trend <= 0
