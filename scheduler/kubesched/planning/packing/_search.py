"""The most valuable set of nodes to do without, among those that a judge accepts.

It starts from the best set within the linear limits, which needs ideal packing, and gives nodes back until
the estimate and then the judge accept it. A local search under the estimate looks for more valuable sets,
and the least risky of those go to the judge.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.planning._planner import Planner
from kubesched.planning.packing._estimate import Estimator
from kubesched.planning.packing._limits import Limits
from kubesched.planning.packing._model import FloatArray, Model

_MAX_CELLS = 150_000_000  # The estimate's work in all. It is counted, not timed, so that answers repeat.
_GENERATIONS, _CHILDREN, _PARENTS, _RUNS = 8, 32, 6, 4
_BLAME = 0.5


@dataclass(frozen=True)
class Rejection:
    """Why a set does not do. It may have neither field."""

    crowded: Sequence[int] = ()
    """Pods that lacked room."""
    needed: Sequence[int] = ()
    """Nodes whose pods were refused for another reason."""


Judge: TypeAlias = Callable[[BoolArray], Awaitable[Rejection | None]]


@dataclass
class Search:
    planner: Planner
    model: Model
    limits: Limits
    values: FloatArray
    twins: Sequence[IntArray] = ()
    """Groups of nodes that are alike. Of each, the last ones go."""
    rejected: dict[bytes, Rejection] = field(default_factory=dict)

    def __post_init__(self) -> None:
        model, nothing = self.model, np.zeros(len(self.values), bool)
        self._rng = np.random.default_rng(abs(self.planner.seed))
        # Among nodes that are about equal, those with small pods and few of them are easier to empty.
        largest = Estimator(model, ~nothing, self._rng).hardest
        load = model.by_home(np.ones(len(model.homes)))[0]
        preferred = self.values * (1 - 0.02 * _shares(largest) - 0.02 * _shares(load))
        for group in self.twins:  # Zones then get their nodes in turn.
            preferred[group] *= 1 + 1e-7 * np.arange(len(group))
        self._yields = self.limits.relax(preferred, nothing)[1]
        self._start = self._canonical(self.limits.fill(preferred))
        self.estimator = Estimator(model, ~self._start, self._rng)
        self._blame = np.zeros(len(self.values))
        self._judgements = 0

    async def run(self, judge: Judge, confirm: Judge, judgements: int) -> BoolArray | None:
        """`confirm` is slower than `judge`, and has the last word. None if not even the empty set passes.

        `judgements` limits the search for better sets than the first.
        """
        self._judgements = judgements
        chosen: BoolArray | None = await self._repair(self._start, self._estimated)
        chosen = np.zeros(len(self.values), bool) if chosen is None else chosen
        accepted: list[BoolArray] = []
        for failures in range(len(self.values) + judgements + 1):
            if not accepted:
                if (chosen := await self._repair(chosen, judge)) is None:
                    break
                accepted.append(chosen)
            while (better := await self._improve(accepted[-1], judge)) is not None:
                accepted.append(better)
            if not (rejection := await confirm(chosen := accepted.pop())):
                return chosen
            self._reject(chosen, rejection)
            if not (accepted or chosen.any()):
                break
            chosen = self._give_back(chosen, rejection, self._haste(failures))
        return None

    async def _estimated(self, chosen: BoolArray) -> Rejection | None:
        await asyncio.sleep(0)
        (crowded,) = self.estimator.estimate(chosen[None], 2).crowded
        return Rejection(crowded.tolist()) if len(crowded) else None

    async def _repair(self, chosen: BoolArray, judge: Judge) -> BoolArray | None:
        failures = 0
        while rejection := self.rejected.get(chosen.tobytes()) or await judge(chosen):
            if not chosen.any():
                return None
            if judge != self._estimated:
                self._reject(chosen, rejection)
            chosen, failures = self._give_back(chosen, rejection, self._haste(failures)), failures + 1
        return chosen

    def _haste(self, failures: int) -> float:
        """How many times over to make up for a lack of room. Some set must pass, even after the deadline."""
        return float(2 ** min(failures + 1, 30) if self.planner.out_of_time() else 1.15 ** min(failures, 100))

    def _reject(self, chosen: BoolArray, rejection: Rejection) -> None:
        self.rejected[chosen.tobytes()] = rejection
        self._blame[[*rejection.needed]] += _BLAME

    def _give_back(self, chosen: BoolArray, rejection: Rejection, times: float) -> BoolArray:
        """A smaller set: without the needed nodes, and the least valuable ones that make up for the lack."""
        model, smaller = self.model, chosen.copy()
        smaller[[*rejection.needed]] = False
        regained = model.free.copy()  # A node that stays brings its own pods' room too.
        (homed,) = (model.homes >= 0).nonzero()
        np.add.at(regained, (model.resources[homed], model.homes[homed, None]), model.amounts[homed])
        for pod in rejection.crowded:
            resources, amounts, lack = model.resources[pod], model.amounts[pod], times
            while lack > 0:
                slots = np.floor((regained[resources] / amounts[:, None]).min(axis=0))
                helps = chosen & (slots > 0) & model.masks[model.likely[pod]]
                if not helps.any():
                    break
                node = np.where(helps, np.where(smaller, self._yields, -1), np.inf).argmin()
                smaller[node] = False
                regained[resources, node] -= amounts * min(lack, slots[node])
                lack -= slots[node]
        if np.array_equal(smaller, chosen):
            smaller[np.where(chosen, self._yields, np.inf).argsort(kind="stable")[: int(times)]] = False
        return self._canonical(smaller)

    async def _improve(self, best: BoolArray, judge: Judge) -> BoolArray | None:
        if self._judgements <= 0 or self.planner.out_of_time():
            return None
        additions = self._additions(best)
        for chosen in (*await self._breed(best, additions), *additions):
            if self._judgements <= 0 or self.planner.out_of_time():
                break
            if chosen.tobytes() not in self.rejected:
                self._judgements -= 1
                if not (rejection := await judge(chosen)):
                    return chosen
                self._reject(chosen, rejection)
        return None

    def _additions(self, best: BoolArray) -> list[BoolArray]:
        """The sets with one node more. They are judged whatever the estimate says, as it may be wrong."""
        nodes = np.flatnonzero(self.limits.addable(best))
        nodes = nodes[np.lexsort((-self._yields[nodes], self._blame[nodes]))]
        sets = (self._canonical(best | (np.arange(len(best)) == node)) for node in nodes)
        return [*{each.tobytes(): each for each in sets}.values()]

    async def _breed(self, best: BoolArray, additions: Sequence[BoolArray]) -> list[BoolArray]:
        """The least risky sets that were found to be worth more than `best`."""
        worth, parents = float(self.values @ best), list[BoolArray]()
        risks: dict[bytes, list[float]] = {}
        moving = int(np.count_nonzero(np.append(best, True)[self.model.homes]))
        cells = moving * int(np.count_nonzero(~best)) * _CHILDREN * _RUNS
        memory = self.model.free.size * _CHILDREN * _RUNS
        for generation in range(_GENERATIONS):
            if max(self.estimator.cells + cells, 10 * memory) > _MAX_CELLS or self.planner.out_of_time():
                break
            self.planner.on_progress("Searching", self.estimator.cells, _MAX_CELLS)
            await asyncio.sleep(0)
            stock = parents or [best]
            children = [self._child(stock[each % len(stock)], worth) for each in range(_CHILDREN)]
            sets = {
                each.tobytes(): each
                for each in (*parents, *children, *(() if generation else additions[:_PARENTS]))
                if each is not None and each.tobytes() not in self.rejected
            }
            if not sets:
                continue
            batch = np.array([*sets.values()])
            for key, risk in zip(
                sets, self.estimator.estimate(batch, _RUNS).risk + batch @ self._blame, strict=True
            ):
                risks.setdefault(key, []).append(risk)
            parents = [sets[key] for key in sorted(sets, key=lambda key: np.mean(risks[key]))[:_PARENTS]]
            if generation and np.mean(risks[parents[0].tobytes()]) < 0.01:
                break
        return parents

    def _child(self, parent: BoolArray, worth: float) -> BoolArray | None:
        """Give a few nodes back, and take others until the set is worth more than `worth`."""
        child, rng = parent.copy(), self._rng
        if child.any():
            child[rng.choice(np.flatnonzero(child), rng.integers(1, 4))] = False
        appeal = np.log(self._yields.clip(1e-300)) + rng.gumbel(size=len(child)) * rng.choice((0.05, 0.3, 3))
        while self.values @ child <= worth * (1 + 1e-12):
            if not (addable := self.limits.addable(child)).any():
                return None
            child[np.where(addable, appeal, -np.inf).argmax()] = True
        return self._canonical(child)

    def _canonical(self, chosen: BoolArray) -> BoolArray:
        for group in self.twins:
            chosen[group] = np.sort(chosen[group])
        return chosen


def _shares(amounts: FloatArray) -> FloatArray:
    return amounts / (amounts.max(initial=0) or 1)
