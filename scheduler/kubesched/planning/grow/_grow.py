"""A first run has plenty of new nodes, and shows which pods they help. The search then does without most."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from kubesched.config._errors import InputError, counted
from kubesched.decision.gangs._unit import unit_of
from kubesched.framework._nodes import BoolArray, IntArray
from kubesched.objects import Pod
from kubesched.planning._mobility import volume_reach
from kubesched.planning._planner import Baseline, Planner, notes_of, problems_of
from kubesched.planning._prices import Prices, as_values, instance_type, total
from kubesched.planning._results import Cause, GrowPlan, NewNode, PendingPod
from kubesched.planning._trial import Trial, evictable, lacks_room, trial, why_not
from kubesched.planning.grow._templates import Template, templates
from kubesched.planning.packing._limits import Limits
from kubesched.planning.packing._model import NOWHERE, Model
from kubesched.planning.packing._search import Rejection, Search
from kubesched.simulation._problems import label
from kubesched.simulation.controllers._pods import subject_of
from kubesched.simulation.input._manifests import Source
from kubesched.simulation.scenarios._report import PodResult, Report
from kubesched.simulation.scenarios._simulate import Scenario
from kubesched.state.cache._node_table import zone_of

_MAX_NEW_NODES = 10_000
_JUDGEMENTS, _PODS_TO_SIMULATE = 40, 40_000  # For the search beyond the first answer.


async def grow(planner: Planner, like: Sequence[str | Source], *, prices: Prices | None = None) -> GrowPlan:
    """Each of `like` is a node's name, a selector, or the manifest of a Node."""
    if not like:
        raise InputError("name a node, a selector or a Node manifest that new nodes should be like")
    async with planner.baseline(Scenario()) as baseline:
        waiting = (baseline.pod(each.pod) for each in baseline.report.pods)
        kinds = templates(baseline.box, like, evictable(filter(None, waiting)))
        old = {node.name for node in baseline.box.nodes}
        costs = [prices.of(each.node) if prices else 1.0 for each in kinds]
    question = _Question(planner, kinds, costs, prices is not None, old)
    plenty, most = 1, max(_MAX_NEW_NODES // len(kinds), 1)
    while True:
        async with planner.baseline(question.scenario([plenty] * len(kinds))) as probe:
            helped, unhelped = await question.sort_pending(probe)
            enough = min(
                sum(not _is_daemon(each) for each in probe.report.pods), most
            )  # A node for each pod.
            if plenty >= enough or not (helped or probe.report.victims):
                return await _Search(question, probe, plenty).plan([*unhelped, *helped])
            plenty = min(max(2 * plenty, len(helped) // 8), most)


@dataclass(frozen=True)
class _Question:
    planner: Planner
    kinds: Sequence[Template]
    costs: Sequence[float]
    priced: bool
    old: set[str]
    """The names of the cluster's own nodes."""

    def scenario(self, counts: Sequence[int]) -> Scenario:
        return Scenario(
            added=[(each.like, count) for each, count in zip(self.kinds, counts, strict=True) if count]
        )

    def examples(self, probe: Baseline) -> list[int]:
        """The position of one new node of each kind."""
        entries = [each for each in probe.box.engine.cache.node_table.entries if each.name not in self.old]
        rows = {each.name.rpartition("-new-")[0]: each.row for each in entries}
        return [rows[each.node.name] for each in self.kinds]

    async def sort_pending(self, probe: Baseline) -> tuple[list[PendingPod], list[PendingPod]]:
        """The pending pods that would fit an empty new node, and those that would not."""
        helped, unhelped = list[PendingPod](), list[PendingPod]()
        async with trial(probe.box) as tried:
            empty = np.isin(np.arange(len(tried.nodes)), self.examples(probe))
            for pod in [
                pod for row in np.flatnonzero(empty).tolist() for pod in evictable(tried.nodes[row].pods)
            ]:
                tried.evict(pod)
            for each in probe.pending():
                cause, message = await _why_unhelped(probe, tried, probe.pod(each.pod), empty)
                found = PendingPod(
                    each.pod, each.workload, cause, message or each.message.partition(" preemption: ")[0]
                )
                (helped if cause == "room" and not message else unhelped).append(found)
        return helped, unhelped


async def _why_unhelped(
    probe: Baseline, tried: Trial, pod: Pod | None, empty: BoolArray
) -> tuple[Cause, str]:
    """A lack of room with no message if it would fit one of the `empty` nodes."""
    profile = pod and tried.decider.router.profile_of(pod)
    if not (pod and profile) or pod.node_name or await profile.gate(pod):
        return "rules", ""
    if (unit := await unit_of(tried.decider, profile, pod)).obstacle:
        return "rules", unit.obstacle.message
    decision = await tried.decide(profile, pod, exhaustive=True)
    if decision.node:
        return "room", ""
    reasons = [decision.verdicts[row] for row in np.flatnonzero(empty).tolist()]
    text = "; ".join(dict.fromkeys(each.message for each in reasons)) or why_not(decision)
    if not all((reach & empty).any() for reach in volume_reach(probe.box, pod, tried.nodes).values()):
        return "volume", f"On an empty new node: {text}."
    return "room" if any(map(lacks_room, reasons)) else "rules", f"On an empty new node: {text}."


class _Search:
    def __init__(self, question: _Question, probe: Baseline, plenty: int) -> None:
        self._question, self._planner, self._probe, self._plenty = question, question.planner, probe, plenty
        self._pods = [*map(probe.unplaced, probe.placed())]
        self._by_subject: defaultdict[str, list[int]] = defaultdict(list)
        for index, pod in enumerate(self._pods):
            self._by_subject[label(*subject_of(pod))].append(index)
        self._twins: list[IntArray] = []
        self._reports: dict[tuple[tuple[int, ...], int], Report] = {}

    async def plan(self, unhelped: Sequence[PendingPod]) -> GrowPlan:
        question, probe = self._question, self._probe
        model = await self._model()
        candidates, costs = np.zeros(model.node_count, bool), np.zeros(model.node_count)
        for group, cost in zip(self._twins, question.costs, strict=True):
            candidates[group], costs[group] = True, cost
        values, limits = as_values(costs.tolist()), Limits.of(model, model.allowed, candidates)
        least = float(values @ candidates) - limits.relax(values, np.zeros_like(candidates))[0]
        judgements = min(_PODS_TO_SIMULATE // (len(probe.box.pods) + 1) + 2, _JUDGEMENTS)
        search = Search(self._planner, model, limits, values, self._twins)
        spared = await search.run(self._judge, self._confirm, judgements)
        if spared is None:
            return GrowPlan(
                ok=False,
                verdict="No number of such nodes passed the checks.",
                add=(),
                lower_bound=0,
                unhelped=tuple(unhelped),
                problems=problems_of([probe.report, *[*self._reports.values()][-1:]]),
            )
        return self._result(self._counts(spared), least, unhelped)

    async def _model(self) -> Model:
        """The cluster's own nodes, and for each kind as many empty ones as could be of use."""
        question, probe = self._question, self._probe
        async with trial(probe.box) as tried:
            for pod in self._pods:
                tried.evict(pod)
            model = await Model.of(probe.box, tried, self._pods, [NOWHERE] * len(self._pods))
            positions = [row for row, each in enumerate(tried.nodes) if each.name in question.old]
        for row in question.examples(probe):
            shares = (model.amounts / model.free[model.resources, row].clip(1e-9)).max(axis=1)
            # Of more nodes than this, two could always be merged.
            useful = 2 * math.ceil(shares[(shares <= 1) & model.masks[model.allowed, row]].sum()) + 1
            count = max(self._plenty, min(useful, _MAX_NEW_NODES))
            self._twins.append(np.arange(count) + len(positions))
            positions += [row] * count
        return model.with_nodes(np.array(positions, np.int64))

    def _counts(self, spared: BoolArray) -> tuple[int, ...]:
        return tuple(int(np.count_nonzero(~spared[group])) for group in self._twins)

    async def _judge(self, spared: BoolArray) -> Rejection | None:
        return await self._check(spared, self._planner.seeds(self._probe)[:1])

    async def _confirm(self, spared: BoolArray) -> Rejection | None:
        return await self._check(spared, self._planner.seeds(self._probe))

    async def _check(self, spared: BoolArray, seeds: Sequence[int]) -> Rejection | None:
        counts = self._counts(spared)
        for seed in seeds:
            if (report := self._reports.get((counts, seed))) is None:
                report = await self._planner.simulate(self._question.scenario(counts), seed)
                self._reports[counts, seed] = report
            # A daemon that does not fit a new node would not fit any number of them.
            pending = [each for each in self._probe.newly_pending(report) if not _is_daemon(each)]
            if pending or self._probe.new_problems(report):
                names = [each.workload or f"Pod {each.pod}" for each in pending]
                return Rejection([pod for name in names for pod in self._by_subject[name][:1]])
        return None

    def _result(self, counts: tuple[int, ...], least: float, unhelped: Sequence[PendingPod]) -> GrowPlan:
        question, seeds = self._question, self._planner.seeds(self._probe)
        reports = [self._reports[counts, seed] for seed in seeds]
        pending = {each.pod: each for each in reports[0].pods if not each.node}
        known = {each.workload or each.pod: each for each in unhelped}
        left = [
            replace(known[each.workload or key], pod=key)
            for key, each in pending.items()
            if (each.workload or key) in known
        ]
        add = [
            NewNode(
                each.node.name,
                instance_type(each.node),
                zone_of(each.node)[1] or None,
                cost if question.priced else None,
            )
            for each, cost, count in zip(question.kinds, question.costs, counts, strict=True)
            for _ in range(count)
        ]
        cost, fits = total([each.price or 0 for each in add]), all(each.fits for each in reports)
        if fits:
            verdict = (
                f"Everything fits with {counted(len(add), 'new node')}."
                if add
                else "Everything fits already."
            )
        else:
            rest = f"The rest fits with {counted(len(add), 'new node')}." if add else "No new node is of use."
            verdict = f"No such nodes make everything fit. {rest}"
        return GrowPlan(
            ok=fits,
            verdict=verdict,
            add=tuple(add),
            lower_bound=min(max(round(least, 6), 0), cost)
            if question.priced
            else min(max(math.ceil(least), 0), len(add)),
            cost=cost if question.priced else None,
            unhelped=tuple(left),
            seeds=seeds,
            timed_out=self._planner.timed_out,
            problems=problems_of(reports),
            notes=tuple(notes_of(reports[0])),
        )


def _is_daemon(result: PodResult) -> bool:
    return (result.workload or "").startswith("DaemonSet ")
