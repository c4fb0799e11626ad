"""A depth-first search for the fewest moves, which prunes by the best plan so far.

Pods move in stages. The first to be planned make room for the pending pods. If some that it moves find no
node, another stage makes room for those, and is carried out earlier. The nodes on which a stage makes room
are cordoned until its pods have left.
"""

import math
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass, replace

import numpy as np

from kubesched.decision.gangs._bounds import Room
from kubesched.framework._nodes import BoolArray
from kubesched.objects import Pod
from kubesched.planning._planner import Planner
from kubesched.planning._trial import Trial, successor
from kubesched.planning.room._openings import Opening, openings
from kubesched.simulation.controllers._disruption import Disruptions

_DECISIONS = 10_000  # For one search. It is counted, not timed, so that answers repeat.
_MAX_OPENED = 200  # Each node takes three frames of the stack.


@dataclass(frozen=True)
class Step:
    evicted: tuple[Pod, ...] = ()
    reserved: frozenset[str] = frozenset()
    """The nodes that the pods which need room are going to."""


@dataclass(frozen=True)
class _Goal:
    pods: Sequence[Pod]
    """Those that still need a node."""
    allowed: BoolArray
    done: tuple[Step, ...] = ()
    step: Step = Step()
    explored: frozenset[tuple[str, ...]] = frozenset()
    """Sets of evictions whose every extension has been looked at."""

    @property
    def moves(self) -> list[Pod]:
        return [pod for step in (*self.done, self.step) for pod in step.evicted]


@dataclass
class MoveSearch:
    planner: Planner
    tried: Trial
    movable: Mapping[str, Pod]
    """By UID."""
    accepts: Callable[[Sequence[Step]], Awaitable[bool]]
    """Is given the steps in the order of their planning."""
    disruptions: Disruptions | None
    """If given, no budget may have to wait for a successor."""
    stages: int
    best: Sequence[Step] | None = None
    fewest: float = math.inf
    gave_up: bool = False
    """Whether it left anything out for lack of effort or time."""

    def __post_init__(self) -> None:
        self._limit = self.tried.decisions + _DECISIONS
        self._shapes = self.tried.shapes([*map(successor, self.movable.values())])
        self._examples = {shape: self.movable[uid] for uid, shape in self._shapes.items()}

    def _exhausted(self) -> bool:
        exhausted = self.tried.decisions > self._limit or self.planner.out_of_time()
        self.gave_up |= exhausted
        return exhausted

    async def run(self, pods: Sequence[Pod], domains: Sequence[BoolArray]) -> None:
        """The pods must all go to one of the domains. Each gets a share of the effort."""
        end = self._limit
        for number, domain in enumerate(domains):
            share = max((end - self.tried.decisions) // (len(domains) - number), 0)
            self._limit = min(self.tried.decisions + max(share, _DECISIONS // 4), end)
            await self._reach(_Goal(pods, domain))

    async def _reach(self, goal: _Goal) -> None:
        tried, before = self.tried, self.tried.checkpoint()
        left, reserved = [*goal.pods], {*goal.step.reserved}
        while left and (node := await self._place(left[0], goal.allowed, reserved)):
            reserved.add(node)
            del left[0]
        goal = replace(goal, pods=left, step=replace(goal.step, reserved=frozenset(reserved)))
        homeless = await self._homeless(goal)
        if not homeless or len(goal.done) + 1 < self.stages:
            if left:
                await self._open(goal)
            elif homeless:
                await self._next_stage(goal)
            elif len(goal.moves) < self.fewest and await self.accepts(steps := [*goal.done, goal.step]):
                self.best, self.fewest = steps, len(goal.moves)
        tried.rollback(before)

    async def _place(self, pod: Pod, allowed: BoolArray, reserved: set[str]) -> str | None:
        """On a node that is reserved already, if possible, which leaves more to the pods that move."""
        if reserved and (
            node := (await self.tried.schedule(pod, allowed & self.tried.nodes.named(reserved))).node
        ):
            return node
        return (await self.tried.schedule(pod, allowed)).node

    def _unreserved(self, goal: _Goal) -> BoolArray:
        return ~self.tried.nodes.named({name for step in (*goal.done, goal.step) for name in step.reserved})

    async def _homeless(self, goal: _Goal, *, keep: bool = False) -> list[Pod]:
        """The step's pods that find no node. With `keep`, the others stay placed."""
        before, allowed = self.tried.checkpoint(), self._unreserved(goal)
        pods = map(successor, largest_first(goal.step.evicted))
        homeless = [pod for pod in pods if not (await self.tried.schedule(pod, allowed)).node]
        if not keep:
            self.tried.rollback(before)
        return homeless

    async def _next_stage(self, goal: _Goal) -> None:
        homeless = await self._homeless(goal, keep=True)
        await self._reach(_Goal(homeless, self._unreserved(goal), (*goal.done, goal.step)))

    async def _open(self, goal: _Goal) -> None:
        tried, pod, moves, explored = self.tried, goal.pods[0], goal.moves, {*goal.explored}
        if (
            len(moves) + 1 >= self.fewest
            or len({each.node_name for each in moves}) > _MAX_OPENED
            or self._exhausted()
        ):
            return
        wanted = sum(each.requests == pod.requests for each in goal.pods)
        moved = {each.uid for each in moves}
        last_stage, room, unreserved = (
            len(goal.done) + 1 == self.stages,
            Room(self._shapes, tried.nodes),
            self._unreserved(goal),
        )
        destinations = {
            shape: np.flatnonzero(room.slots(example) * unreserved)[:2].tolist()
            for shape, example in (self._examples if last_stage else {}).items()
        }

        def movable(row: int) -> list[Pod]:
            """In the last stage, only those that another node has room for."""
            pods = (
                each for each in tried.nodes[row].pods if each.uid in self.movable and each.uid not in moved
            )
            return [each for each in pods if destinations.get(self._shapes[each.uid]) not in ([], [row])]

        async with aclosing(openings(tried, pod, wanted, goal.allowed, movable)) as found:
            async for opening in found:
                self.planner.on_progress("Searching", tried.decisions, self._limit)
                # No later opening has fewer evictions for each pod.
                if (
                    len(moves) + -(-wanted * len(opening.evicted) // opening.gain) >= self.fewest
                    or self._exhausted()
                ):
                    break
                key = tuple(each.uid for each in opening.evicted)
                if key not in explored and self._within_budgets([*moves, *opening.evicted]):
                    await self._take(replace(goal, explored=frozenset(explored)), opening)
                    explored.add(key)

    async def _take(self, goal: _Goal, opening: Opening) -> None:
        before = self.tried.checkpoint()
        for pod in opening.evicted:
            self.tried.evict(pod)
        step = Step(
            (*goal.step.evicted, *opening.evicted), goal.step.reserved | {opening.evicted[0].node_name}
        )
        await self._reach(replace(goal, step=step))
        self.tried.rollback(before)

    def _within_budgets(self, moves: Sequence[Pod]) -> bool:
        budgets = (
            [each for pod in moves for each in self.disruptions.guarding(pod)] if self.disruptions else []
        )
        counts = Counter(each.label for each in budgets)
        return all(counts[each.label] <= each.allowed for each in budgets)


def largest_first(pods: Sequence[Pod]) -> list[Pod]:
    """By each pod's greatest share of what they request together, with devices before all else."""
    totals = sum((Counter(pod.requests) for pod in pods), Counter[str]())

    def shares(pod: Pod) -> tuple[float, float]:
        own = {name: amount / totals[name] for name, amount in pod.requests.items() if amount}
        devices = [share for name, share in own.items() if "/" in name]
        return max(devices, default=len(pod.spec.resource_claims)), max(own.values(), default=0)

    return sorted(pods, key=shares, reverse=True)


def roomiest_first(tried: Trial, pod: Pod, domains: Sequence[BoolArray]) -> list[BoolArray]:
    """By the room for this pod, and then by what is free of the resources that it requests."""
    nodes, slots = tried.nodes, tried.slots(pod)
    shares = [
        (nodes.allocatable(name) - nodes.requested(name)) / amount
        for name, amount in pod.requests.items()
        if amount
    ]
    nearly = np.min([*shares, np.ones(len(nodes))], axis=0).clip(0) ** 2
    return sorted(domains, key=lambda domain: -(np.maximum(slots, nearly) @ domain))
