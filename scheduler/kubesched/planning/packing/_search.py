"""The most valuable nodes to do without, among the choices that a judge accepts.

It starts from the best set within the linear limits, which needs ideal packing, and gives nodes back until
the estimate and then the judge accept it. A local search under the estimate looks for more valuable sets
and for better orders, and the least risky of those go to the judge.
"""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from itertools import count, cycle, islice
from typing import TypeAlias

import numpy as np

from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.planning._planner import Planner
from kubesched.planning.packing._estimate import Choice, Estimator
from kubesched.planning.packing._limits import Limits
from kubesched.planning.packing._model import FloatArray, Model

_MAX_CELLS = 150_000_000  # The estimate's work in all. It is counted, not timed, so that answers repeat.
_GENERATIONS, _CHILDREN, _PARENTS, _RUNS = 12, 24, 5, 6
_SAFE, _BLAME = 0.005, 0.5  # Risks: one that needs no more search, and one more for each refusal.
_STRIDE = 0.005  # The least share to give back after a rejection, as judging hundreds of nodes is slow.
_SETBACKS = 3  # After so many choices have failed `confirm`, one that passed might only be lucky.
_PATIENCE = 8  # How many choices in a row may lack room before the search ends.


@dataclass(frozen=True)
class Rejection:
    """Why a choice does not do. It may have neither field."""

    crowded: Sequence[int] = ()
    """Pods that lacked room."""
    needed: Sequence[int] = ()
    """Nodes whose pods were refused for another reason."""


Judge: TypeAlias = Callable[[Choice], Awaitable[Rejection | None]]


@dataclass
class Search:
    planner: Planner
    model: Model
    limits: Limits
    values: FloatArray
    twins: Sequence[IntArray] = ()
    """Groups of nodes that are alike. Of each, the last ones go."""
    _rejected: dict[bytes, Rejection] = field(default_factory=dict)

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
        self._start = self.limits.fill(preferred)
        self.estimator = Estimator(model, ~self._start, self._rng)
        self._blame = np.zeros(len(self.values))
        self._judgements = 0

    async def run(self, judge: Judge, confirm: Judge, judgements: int) -> Choice | None:
        """`confirm` is slower than `judge`, and has the last word. None if not even the empty set passes.

        `judgements` limits the search for better choices than the first.
        """
        self._judgements = judgements
        nothing = self._choice(np.zeros(len(self.values), bool), self.estimator.turns)
        choice = await self._repair(self._choice(self._start, nothing.turns), self._estimated) or nothing
        accepted, ceiling = list[Choice](), np.inf
        for failures in count():
            if not accepted:
                if not (repaired := await self._repair(choice, judge)):
                    break
                accepted.append(repaired)
            while (
                failures < _SETBACKS
                and self._worth(accepted[-1]) < ceiling
                and (better := await self._improve(accepted[-1], judge))
            ):
                accepted.append(better)
            if not (rejection := await confirm(choice := accepted.pop())):
                return choice
            self._reject(choice, rejection)
            if not choice.gone.any():
                break
            choice, ceiling = self._give_back(choice, rejection, failures), self._worth(choice)
        return None

    def _worth(self, choice: Choice) -> float:
        return float(self.values @ choice.gone)

    def _choice(self, gone: BoolArray, turns: FloatArray) -> Choice:
        for group in self.twins:
            gone[group] = np.sort(gone[group])
        return Choice(gone, turns)

    async def _estimated(self, choice: Choice) -> Rejection | None:
        await asyncio.sleep(0)
        (crowded,) = self.estimator.estimate([choice], 2).crowded
        return Rejection(crowded.tolist()) if len(crowded) else None

    async def _repair(self, choice: Choice, judge: Judge) -> Choice | None:
        failures = 0
        while rejection := self._rejected.get(choice.key) or await judge(choice):
            if judge != self._estimated:
                self._reject(choice, rejection)
            if not choice.gone.any():
                return None
            choice, failures = self._give_back(choice, rejection, failures), failures + 1
        return choice

    def _reject(self, choice: Choice, rejection: Rejection) -> None:
        self._rejected[choice.key] = rejection
        self._blame[[*rejection.needed]] += _BLAME

    def _give_back(self, choice: Choice, rejection: Rejection, failures: int) -> Choice:
        """A smaller set: without the needed nodes, and the least valuable ones that make up for the lack.

        Steps grow with the failures so far, and faster after the deadline, since some choice must pass.
        """
        times = min((2 if self.planner.out_of_time() else 1.15) ** min(failures, 100), len(self.values))
        model, gone, smaller = self.model, choice.gone, choice.gone.copy()
        smaller[[*rejection.needed]] = False
        regained = model.free.copy()  # A node that stays brings its own pods' room too.
        (homed,) = (model.homes >= 0).nonzero()
        np.add.at(regained, (model.resources[homed], model.homes[homed, None]), model.amounts[homed])
        for pod in rejection.crowded:
            resources, amounts, lack = model.resources[pod], model.amounts[pod], times
            while lack > 0:
                slots = np.floor((regained[resources] / amounts[:, None]).min(axis=0))
                helps = gone & (slots > 0) & model.masks[model.likely[pod]]
                if not helps.any():
                    break
                node = np.where(helps, np.where(smaller, self._yields, -1), np.inf).argmin()
                smaller[node] = False
                regained[resources, node] -= amounts * min(lack, slots[node])
                lack -= slots[node]
        given = int(np.count_nonzero(gone & ~smaller))
        least = int(_STRIDE * len(choice.order) * (failures + 1)) if choice.key in self._rejected else 0
        helpful = model.masks[np.unique(model.likely[[*rejection.crowded]])].any(axis=0)
        more = np.lexsort((self._yields, ~helpful, ~smaller))[
            : max(least - given, 0 if given else int(times))
        ]
        smaller[more] = False
        return self._choice(smaller, choice.turns)

    async def _improve(self, best: Choice, judge: Judge) -> Choice | None:
        if self._judgements <= 0 or not self.limits.possible.any() or self.planner.out_of_time():
            return None
        additions, patience = self._additions(best), _PATIENCE
        for choice in (*await self._local_search(best, additions), *additions):
            if min(self._judgements, patience) <= 0 or self.planner.out_of_time():
                break
            if choice.key not in self._rejected:
                self._judgements -= 1
                if not (rejection := await judge(choice)):
                    return choice
                self._reject(choice, rejection)
                patience -= not rejection.needed
        return None

    def _additions(self, best: Choice) -> list[Choice]:
        """The sets with one node more. They are judged whatever the estimate says, as it may be wrong."""
        nodes = np.flatnonzero(self.limits.addable(best.gone))
        nodes = nodes[np.lexsort((-self._yields[nodes], self._blame[nodes]))]
        choices = (
            self._choice(best.gone | (np.arange(len(best.gone)) == node), best.turns) for node in nodes
        )
        return [*{each.key: each for each in choices}.values()]

    async def _local_search(self, best: Choice, additions: Sequence[Choice]) -> list[Choice]:
        """The least risky choices that were found to be worth more than `best`."""
        worth, parents = self._worth(best), list[Choice]()
        risks: dict[bytes, list[FloatArray]] = {}
        cells = len(self.model.moving(best.gone)) * int(np.count_nonzero(~best.gone)) * _CHILDREN * _RUNS
        memory = self.model.free.size * _CHILDREN * _RUNS

        def risk(choice: Choice) -> float:
            return float(np.mean(risks[choice.key], axis=0).sum() + self._blame @ choice.gone)

        for generation in range(_GENERATIONS):
            if max(self.estimator.cells + cells, 10 * memory) > _MAX_CELLS or self.planner.out_of_time():
                break
            self.planner.on_progress("Searching", self.estimator.cells, _MAX_CELLS)
            await asyncio.sleep(0)
            children = [*additions[: _PARENTS * (generation == 0)]]
            for number, parent in enumerate(islice(cycle(parents or [best]), _CHILDREN)):
                reordered = (
                    self._reordered(parent, risks[parent.key][-1]) if parents and number % 5 < 2 else None
                )
                children += filter(None, [reordered or self._exchanged(parent, worth)])
            choices = {each.key: each for each in (*parents, *children) if each.key not in self._rejected}
            if generation and choices.keys() <= risks.keys():
                break
            for key, each in zip(choices, self._risks([*choices.values()]), strict=True):
                risks.setdefault(key, []).append(each)
            parents = sorted(choices.values(), key=risk)[:_PARENTS]
            if generation and risk(parents[0]) < _SAFE:
                break
        return parents

    def _risks(self, choices: Sequence[Choice]) -> Sequence[FloatArray]:
        return [*self.estimator.estimate(choices, _RUNS).risk] if choices else []

    def _exchanged(self, parent: Choice, worth: float) -> Choice | None:
        """Give a few nodes back, and take others until the set is worth more than `worth`."""
        gone, rng = parent.gone.copy(), self._rng
        if gone.any():
            gone[rng.choice(parent.order, rng.integers(1, 4))] = False
        appeal = np.log(self._yields.clip(1e-300)) + rng.gumbel(size=len(gone)) * rng.choice((0.05, 0.3, 3))
        while self.values @ gone <= worth * (1 + 1e-12):
            if not (addable := self.limits.addable(gone)).any():
                return None
            gone[np.where(addable, appeal, -np.inf).argmax()] = True
        return self._choice(gone, parent.turns)

    def _reordered(self, parent: Choice, risks: FloatArray) -> Choice | None:
        """Drain a node or two earlier. The more at risk its pods are, the likelier a node is to be taken."""
        weights = self.model.by_home(risks)[0][parent.order[1:]]
        if not weights.sum():
            return None
        turns, rng = parent.turns.copy(), self._rng
        for node in rng.choice(parent.order[1:], rng.integers(1, 3), p=weights / weights.sum()):
            turns[node] = rng.uniform(parent.turns[parent.order[0]] - 2, parent.turns[node])
        return Choice(parent.gone, turns)


def _shares(amounts: FloatArray) -> FloatArray:
    return amounts / (amounts.max(initial=0) or 1)
