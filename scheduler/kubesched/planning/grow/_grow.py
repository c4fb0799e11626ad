"""Of plenty of new nodes, the search does without as many as it can. `simulate` is its judge."""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import partial

import numpy as np
from msgspec.structs import replace

from kubesched.config._errors import InputError, counted
from kubesched.framework._nodes import IntArray
from kubesched.planning._planner import Planner, notes_of, problems_of
from kubesched.planning._prices import Prices, as_values, instance_type, total
from kubesched.planning._results import GrowPlan, NewNode, PendingPod
from kubesched.planning._trial import evictable, trial
from kubesched.planning.grow._probe import MAX_NEW_NODES, Probe, probe, with_nodes
from kubesched.planning.grow._templates import templates
from kubesched.planning.packing._estimate import Choice, Estimator
from kubesched.planning.packing._limits import Limits
from kubesched.planning.packing._model import NOWHERE, Model
from kubesched.planning.packing._search import Rejection, Search
from kubesched.simulation._problems import label
from kubesched.simulation.controllers._pods import subject_of
from kubesched.simulation.input._manifests import Source
from kubesched.simulation.scenarios._report import PodResult, Report
from kubesched.simulation.scenarios._simulate import Scenario
from kubesched.state.cache._node_table import zone_of

_JUDGEMENTS, _PODS_TO_SIMULATE = 40, 40_000  # For the search beyond the first answer.
_ESTIMATES, _CLOSE = 24, 0.1  # It is close if, over so many runs of the estimate, a pod has this risk.
_PODS_TO_CONFIRM, _MOST_SEEDS = 8000, 40  # When it is close.
_FAR_FROM_BOUND = (
    "That is well above the lower bound, as when small pods are spread over the new nodes before large ones "
    "arrive. It may take fewer with a profile that packs, or if you add some and then plan again."
)


async def grow(planner: Planner, like: Sequence[str | Source], *, prices: Prices | None = None) -> GrowPlan:
    """Each of `like` is a node's name, a selector, or the manifest of a Node."""
    if not like:
        raise InputError("name a node, a selector or a Node manifest that new nodes should be like")
    async with planner.baseline(Scenario()) as baseline:
        waiting = (baseline.pod(each.pod) for each in baseline.report.pods)
        kinds = templates(baseline.box, like, evictable(filter(None, waiting)))
        old = {node.name for node in baseline.box.nodes}
    costs = [prices.of(each.node) for each in kinds] if prices else None
    async with probe(planner, kinds, old) as probed:
        return await _Grow(planner, probed, costs).plan()


class _Grow:
    def __init__(self, planner: Planner, probed: Probe, prices: Sequence[float] | None) -> None:
        self._planner, self._probe, self._run, self._prices = planner, probed, probed.run, prices
        too_large = {each.pod for each in probed.too_large}
        self._pods = [self._run.unplaced(pod) for pod in self._run.placed() if pod.key not in too_large]
        self._by_subject: defaultdict[str, list[int]] = defaultdict(list)
        for index, pod in enumerate(self._pods):
            self._by_subject[label(*subject_of(pod))].append(index)
        # How many of these are pending depends on the number of nodes, and more would not help.
        daemons = {pod.key for pod in probed.waiting_daemons()}
        self._given_up = {
            _subject(each)
            for each in (*probed.too_large, *probed.unhelped)
            if each.pod in daemons | too_large
        }
        self._twins: list[IntArray] = []
        self._seeds = planner.seeds(self._run)
        self._reports: dict[tuple[tuple[int, ...], int], Report] = {}

    async def plan(self) -> GrowPlan:
        model = await self._model()
        candidates, costs = np.zeros(model.node_count, bool), np.zeros(model.node_count)
        for kind, group in enumerate(self._twins):
            candidates[group], costs[group] = True, self._prices[kind] if self._prices else 1
        values, limits = as_values(costs.tolist()), Limits.of(model, model.allowed, candidates)
        least = float(values @ candidates) - limits.relax(values, np.zeros_like(candidates))[0]
        search = Search(self._planner, model, limits, values, self._twins)
        judgements = min(_PODS_TO_SIMULATE // (len(self._run.box.pods) + 1) + 2, _JUDGEMENTS)
        if spared := await search.run(self._judge, partial(self._confirm, search.estimator), judgements):
            return self._result(self._counts(spared), max(least, 0))
        return GrowPlan(
            ok=False,
            verdict="No number of such nodes passed the checks.",
            add=(),
            lower_bound=0,
            unhelped=(*self._probe.too_large, *self._probe.unhelped),
            problems=problems_of([self._run.report, *[*self._reports.values()][-1:]]),
        )

    async def _model(self) -> Model:
        """The cluster's own nodes, and for each kind as many empty ones as could be of use."""
        async with trial(self._run.box) as tried:
            for pod in self._run.placed():
                tried.evict(pod)
            for daemon in self._probe.waiting_daemons():
                await tried.schedule(daemon)
            model = await Model.of(self._run.box, tried, self._pods, [NOWHERE] * len(self._pods))
            positions = [row for row, each in enumerate(tried.nodes) if each.name in self._probe.old]
        for row in self._probe.examples():
            shares = (model.amounts / model.free[model.resources, row].clip(1e-9)).max(axis=1)
            # Of more nodes than this, two could always be merged.
            useful = 2 * math.ceil(shares[(shares <= 1) & model.masks[model.allowed, row]].sum()) + 1
            count = max(self._probe.plenty, min(useful, MAX_NEW_NODES))
            self._twins.append(np.arange(count) + len(positions))
            positions += [row] * count
        return model.with_nodes(np.array(positions, np.int64))

    def _counts(self, spared: Choice) -> tuple[int, ...]:
        return tuple(int(np.count_nonzero(~spared.gone[group])) for group in self._twins)

    async def _judge(self, spared: Choice) -> Rejection | None:
        return await self._check(spared, self._seeds[:1])

    async def _confirm(self, estimator: Estimator, spared: Choice) -> Rejection | None:
        """Where a pod may get the last room for it, the tie-breaks matter, so there are more seeds."""
        planner, effort = self._planner, len(self._pods) + len(self._run.box.pods) // 5 + 1
        self._seeds = planner.seeds(self._run)
        more = min(_PODS_TO_CONFIRM // effort, _MOST_SEEDS, len(self._pods) // 2)
        if more > len(self._seeds) and estimator.estimate([spared], _ESTIMATES).risk.max() > _CLOSE:
            self._seeds = (
                self._seeds if planner.out_of_time() else tuple(range(planner.seed, planner.seed + more))
            )
        return await self._check(spared, self._seeds)

    async def _check(self, spared: Choice, seeds: Sequence[int]) -> Rejection | None:
        counts = self._counts(spared)
        for seed in seeds:
            if (report := self._reports.get((counts, seed))) is None:
                report = await self._planner.simulate(with_nodes(self._probe.kinds, counts), seed)
                self._reports[counts, seed] = report
            names = [
                name for name in map(_subject, self._run.newly_pending(report)) if name not in self._given_up
            ]
            if names or any(each.object not in self._given_up for each in self._run.new_problems(report)):
                return Rejection([pod for name in names for pod in self._by_subject[name][:1]])
        return None

    def _result(self, counts: tuple[int, ...], least: float) -> GrowPlan:
        reports, add = [self._reports[counts, seed] for seed in self._seeds], list[NewNode]()
        for kind, (node, _) in enumerate(self._probe.kinds):
            price = self._prices[kind] if self._prices else None
            add += [NewNode(node.name, instance_type(node), zone_of(node)[1] or None, price)] * counts[kind]
        cost = total([each.price or 0 for each in add]) if self._prices else None
        fits = all(each.fits for each in reports) and not self._probe.too_large
        bound = min(math.ceil(least), len(add)) if cost is None else min(round(least, 6), cost)
        wasteful = len(add) > 2 and (len(add) if cost is None else cost) * (1 - 1 / len(add)) > 1.1 * bound
        return GrowPlan(
            ok=fits,
            verdict=_verdict(len(add), fits=fits),
            add=tuple(add),
            lower_bound=bound,
            cost=cost,
            unhelped=self._unhelped(reports[0]),
            seeds=self._seeds,
            timed_out=self._planner.timed_out,
            problems=problems_of(reports),
            notes=(*notes_of(reports[0]), *[_FAR_FROM_BOUND] * wasteful),
        )

    def _unhelped(self, report: Report) -> tuple[PendingPod, ...]:
        """By the names that they have in this run, with the reasons from the probe."""
        probed = self._probe
        known = {_subject(each): each for each in (*probed.helped, *probed.unhelped, *probed.too_large)}
        pending = (each for each in report.pods if not each.node and _subject(each) in known)
        found = {each.pod: replace(known[_subject(each)], pod=each.pod) for each in pending}
        return tuple(({each.pod: each for each in probed.too_large} | found).values())


def _subject(pod: PodResult | PendingPod) -> str:
    return pod.workload or f"Pod {pod.pod}"


def _verdict(added: int, *, fits: bool) -> str:
    if fits:
        return f"Everything fits with {counted(added, 'new node')}." if added else "Everything fits already."
    rest = f"The rest fits with {counted(added, 'new node')}." if added else "No new node is of use."
    return f"No such nodes make everything fit. {rest}"
