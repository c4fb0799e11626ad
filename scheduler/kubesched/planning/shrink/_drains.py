"""Judging a set of nodes to drain: by trials with the real scheduler, and at last by `simulate`."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count, groupby

import numpy as np

from kubesched.framework._nodes import BoolArray
from kubesched.objects import Pod
from kubesched.planning._planner import Baseline, Planner
from kubesched.planning._trial import Trial, trial
from kubesched.planning.packing._estimate import Choice, Estimator
from kubesched.planning.packing._model import NOWHERE, Model
from kubesched.planning.packing._search import Rejection
from kubesched.simulation._problems import label
from kubesched.simulation.controllers._pods import Owner, subject_of
from kubesched.simulation.scenarios._report import Report
from kubesched.simulation.scenarios._simulate import Scenario

# Effort is counted in decisions, and not timed, so that answers repeat.
_JUDGE, _CONFIRM, _SEARCH = 1600, 12_000, 15_000
_JUDGE_TRIALS, _CONFIRM_TRIALS, _JUDGEMENTS = 10, 100, 100
_FEW_JUDGEMENTS, _MANY_PODS = 10, 3000


class Drains:
    """The nodes are all cordoned, and then drained in turn. They stay domains for topology spread."""

    def __init__(
        self, planner: Planner, baseline: Baseline, model: Model, pods: Sequence[Pod], estimator: Estimator
    ) -> None:
        self._planner, self._baseline, self._model = planner, baseline, model
        self._pods, self._estimator = pods, estimator
        self._names = [each.name for each in baseline.box.engine.cache.node_table.entries]
        self._runs = count()
        self._only_need_room = len(model.masks) == 1 and not any(map(_has_rules, pods))
        self.judgements = min(_SEARCH // (len(pods) + 1) * 2, _JUDGEMENTS) * (len(pods) < 2 * _MANY_PODS)
        self.reports: list[Report] = []
        """Of the last set that was confirmed."""

    async def judge(self, choice: Choice) -> Rejection | None:
        if self._moving(choice) >= _MANY_PODS and self._only_need_room:
            # A trial would take half as long as `simulate`, and most likely agree with the estimate.
            return None
        return await self._try(choice, max(min(_JUDGE // self._moving(choice), _JUDGE_TRIALS), 1))

    async def confirm(self, choice: Choice) -> Rejection | None:
        if not choice.gone.any():
            return None
        moving = self._moving(choice)
        # With thousands of pods, the margins stand in for more trials.
        trials = min(_CONFIRM // moving, _CONFIRM_TRIALS, 5 * moving) if moving < _MANY_PODS else 0
        if rejection := await self._try(choice, trials):
            return rejection
        scenario, self.reports = Scenario(drained=[self._names[row] for row in choice.order]), []
        for seed in self._planner.seeds(self._baseline):
            self.reports.append(report := await self._planner.simulate(scenario, seed))
            if rejection := self._objections(report, choice):
                return rejection
        return None

    async def replay(self, tried: Trial, gone: BoolArray) -> None:
        """Leave the cluster as the first check of the confirmed choice did."""
        nodes = {each.pod: each.node for each in self.reports[0].pods}
        nodes |= {each.pod: nodes.get(each.successor or "") for each in self.reports[0].removed}
        moving = [self._pods[index] for index in self._model.moving(gone).tolist()]
        tried.cordon(self._names[row] for row in np.flatnonzero(gone))
        for pod in moving:
            tried.evict(pod)
        for pod in moving:
            if pod.spec.resource_claims or not (node := nodes.get(pod.key)):
                await tried.place(tried.profile(pod), pod, first_choice=nodes.get(pod.key))
            else:
                tried.put(pod, node)

    async def _carry_out(self, tried: Trial, choice: Choice, run: int) -> Rejection | None:
        model, queue = self._model, self._estimator.queue(choice, run)
        crowded, refused = list[int](), defaultdict[Owner, list[int]](list)
        tried.cordon(self._names[row] for row in choice.order)
        for home, turn in groupby(queue.tolist(), key=model.homes.item):
            self._planner.on_progress(
                f"Trying without {len(choice.order):,} nodes", tried.decisions, len(queue)
            )
            indexes = {self._pods[index].uid: index for index in turn}
            for pod in (pods := [self._pods[index] for index in indexes.values()]):
                tried.evict(pod)
            async for decision in tried.schedule_all(pods):
                pod, index = decision.pod, indexes[decision.pod.uid]
                margin = self._estimator.margins[index]
                if decision.node and len(decision.feasible) > margin:
                    continue
                room = tried.slots(pod) @ model.masks[model.likely[index]] + bool(decision.node)
                if room <= margin or (home == NOWHERE and not decision.node):
                    crowded.append(index)
                elif not decision.node:
                    refused[subject_of(pod)].append(home)
        # A lack of room in one zone makes spread rules refuse the others too, so that is mended first.
        if crowded or not refused:
            return Rejection(crowded) if crowded else None
        # One refusal may cause the next. Where trials are cheap, a few nodes are given back at a time.
        part = 3 if self.judgements > _FEW_JUDGEMENTS else 1
        return Rejection(
            needed=[home for homes in refused.values() for home in homes[: len(homes) // part or 1]]
        )

    def _moving(self, choice: Choice) -> int:
        return len(self._model.moving(choice.gone)) or 1

    async def _try(self, choice: Choice, trials: int) -> Rejection | None:
        for number in range(trials if choice.gone.any() else 0):
            if number >= _JUDGE_TRIALS and self._planner.out_of_time():
                break
            async with trial(self._baseline.box, self._planner.seed + next(self._runs)) as tried:
                if rejection := await self._carry_out(tried, choice, number):
                    return rejection
        return None

    def _objections(self, report: Report, choice: Choice) -> Rejection | None:
        """A pod that stays pending or preempts keeps its node. Other problems keep their workload's nodes."""
        pending, problems = self._baseline.newly_pending(report), self._baseline.new_problems(report)
        if not (pending or problems):
            return None
        homes, moved = self._model.homes, self._model.moving(choice.gone).tolist()
        earlier = {each.successor: each.pod for each in report.removed if each.successor}
        names = [*(each.pod for each in pending), *filter(None, (each.preemptor for each in report.removed))]
        keys, named = {earlier.get(name, name) for name in names}, {each.object for each in problems}
        at_fault = [each for each in moved if self._pods[each].key in keys] or [
            each for each in moved if homes[each] != NOWHERE and label(*subject_of(self._pods[each])) in named
        ]
        homeless = [each for each in at_fault if homes[each] == NOWHERE]
        return Rejection(homeless, [home for home in homes[at_fault].tolist() if home != NOWHERE])


def _has_rules(pod: Pod) -> bool:
    return bool(pod.affinity_terms or pod.spec.topology_spread_constraints or pod.spec.resource_claims)
