"""Finding what keeps nodes, searching among the others, and putting the answer together."""

import math
from collections.abc import Sequence
from contextlib import aclosing

import numpy as np

from kubesched.config._errors import InputError, counted
from kubesched.framework._nodes import Nodes
from kubesched.objects import Pod
from kubesched.planning._commands import Kubectl
from kubesched.planning._mobility import Mobility, Obstacle, volume_reach
from kubesched.planning._planner import Baseline, Planner, notes_of, problems_of
from kubesched.planning._prices import Prices, as_values, total
from kubesched.planning._results import KeptNode, ShrinkPlan
from kubesched.planning._trial import Trial, evictable, successor, trial, why_not
from kubesched.planning.packing._limits import Limits, Row
from kubesched.planning.packing._model import NOWHERE, FloatArray, Model
from kubesched.planning.packing._search import Search
from kubesched.planning.shrink._drains import Drains
from kubesched.simulation._lookup import find_nodes
from kubesched.simulation.controllers._pods import is_node_local
from kubesched.simulation.scenarios._simulate import Scenario

_TRIED_ALONE = 3000  # With up to so many pods, each node is first tried on its own.
_TOO_TIGHT = Obstacle("too-tight", "Its pods may fit elsewhere, but no plan without it passed every trial.")


async def shrink(
    planner: Planner, *, nodes: Sequence[str] = (), prices: Prices | None = None, headroom: float = 0.0
) -> ShrinkPlan:
    """`nodes` are the names or selectors of those that may go, and `headroom` a share from 0 up to 1."""
    if not (isinstance(headroom, int | float) and 0 <= headroom < 1):
        raise InputError(f"headroom must be a share from 0 up to 1, not {headroom!r}")
    async with planner.baseline(Scenario(cron_jobs=False)) as baseline:
        return await _Shrink(planner, baseline, prices, headroom).plan(nodes)


class _Shrink:
    def __init__(self, planner: Planner, baseline: Baseline, prices: Prices | None, headroom: float) -> None:
        self._planner, self._baseline, self._box = planner, baseline, baseline.box
        self._prices, self._headroom = prices, headroom
        self._entries = [*self._box.engine.cache.node_table.entries]
        if not self._entries:
            raise InputError("the input has no nodes; add them as files, or read a cluster's with --live")
        self._placed = baseline.placed()
        placed = {pod.uid for pod in self._placed}
        self._running = [
            [pod for pod in evictable(each.pods) if pod.uid not in placed] for each in self._entries
        ]
        self._kubectl = Kubectl(planner.kubectl_flags)
        self._kept: dict[int, Obstacle] = {}

    async def plan(self, wanted: Sequence[str]) -> ShrinkPlan:
        planner, entries, prices = self._planner, self._entries, self._prices
        await self._find_obstacles(wanted)
        candidates = np.array([row not in self._kept for row in range(len(entries))])
        costs = [
            1.0 if prices is None else prices.of(each.node) if may_go else prices.get(each.node) or 0.0
            for each, may_go in zip(entries, candidates, strict=True)
        ]
        values, nothing = as_values(costs), np.zeros(len(entries), bool)
        homed = [(pod, row) for row in np.flatnonzero(candidates).tolist() for pod in self._running[row]]
        pods = [*map(self._baseline.unplaced, self._placed), *(successor(pod) for pod, _ in homed)]
        async with trial(self._box) as tried:
            reserves = _reserves(tried.nodes, self._headroom)
            kept_free = [row for _, row in reserves]
            for pod in self._placed:
                tried.evict(pod)
            model = await Model.of(
                self._box, tried, pods, [NOWHERE] * len(self._placed) + [row for _, row in homed]
            )
            if len(pods) <= _TRIED_ALONE:
                await self._try_each(tried, np.flatnonzero(candidates).tolist(), "Without it")
        most = Limits.of(model, model.allowed, candidates, kept_free).relax(values, nothing)[0]

        candidates[[*self._kept]] = False
        search = Search(planner, model, Limits.of(model, model.likely, candidates, kept_free), values)
        drains = Drains(planner, self._baseline, model, pods, search.estimator)
        found = await search.run(drains.judge, drains.confirm, drains.judgements)
        gone = found.gone if found else nothing

        for resource, (weights, room) in reserves:
            text = f"Without it too, less than {self._headroom * 100:g}% of the {resource} would be free."
            for row in np.flatnonzero(~gone & (weights > 0) & (weights > room - weights @ gone)).tolist():
                self._kept.setdefault(row, Obstacle("headroom", text))
        async with trial(self._box, planner.seed) as tried:
            if gone.any():
                await drains.replay(tried, gone)
            rows = [row for row in np.flatnonzero(~gone).tolist() if row not in self._kept]
            await self._try_each(tried, rows, "Without it too" if gone.any() else "Without it")
        return self._result(drains, found.order.tolist() if found else [], np.array(costs), most)

    async def _find_obstacles(self, wanted: Sequence[str]) -> None:
        mobility = Mobility(self._planner, self._box)
        selected = {node.name for each in wanted for node in find_nodes(self._box, each)}
        async with trial(self._box) as tried:
            for row, entry in enumerate(self._entries):
                self._planner.on_progress("Looking at nodes", row, len(self._entries))
                found = mobility.of_node(entry.node)
                if wanted and entry.name not in selected:
                    found = Obstacle("not-selected", "It is not among the nodes that were asked about.")
                for pod in filter(is_node_local, entry.pods):
                    found = found or mobility.of_daemon(pod)
                for pod in self._running[row]:
                    found = found or await mobility.of_pod(pod) or self._local_volume(pod, row, tried.nodes)
                if found:
                    self._kept[row] = found

    def _local_volume(self, pod: Pod, row: int, nodes: Nodes) -> Obstacle | None:
        for claim, reach in volume_reach(self._box, pod, nodes).items():
            if np.count_nonzero(reach) <= reach[row]:
                return Obstacle("volume", f"No other node can reach the volume of {pod.key}'s claim {claim}.")
        return None

    async def _try_each(self, tried: Trial, rows: Sequence[int], start: str) -> None:
        """Drain each node in turn from the same state, and keep those of which a pod finds no node."""
        for done, row in enumerate(rows):
            self._planner.on_progress("Trying each node", done, len(rows))
            before, entry = tried.checkpoint(), self._entries[row]
            tried.cordon([entry.name])
            leaving = sorted(evictable(entry.pods), key=lambda pod: -_share(pod, entry.allocatable))
            for pod in leaving:
                tried.evict(pod)
            async with aclosing(tried.schedule_all(map(successor, leaving))) as decisions:
                async for decision in decisions:
                    if not decision.node:
                        text = f"{start}, {decision.pod.key} finds no node: {why_not(decision)}."
                        self._kept[row] = Obstacle("no-room", text)
                        break
            tried.rollback(before)

    def _result(self, drains: Drains, rows: Sequence[int], costs: FloatArray, most: float) -> ShrinkPlan:
        entries, gone = self._entries, np.isin(np.arange(len(costs)), rows)
        names = [entries[row].name for row in rows]
        cost, saving = total(costs[~gone]), total(costs[gone])
        bound = len(entries) - math.floor(most) if self._prices is None else round(cost + saving - most, 6)
        keep = [
            KeptNode(entries[row].name, *self._kept.get(row, _TOO_TIGHT))
            for row in np.flatnonzero(~gone).tolist()
        ]
        reports = [self._baseline.report, *(drains.reports if rows else ())]
        notes = notes_of(reports[-1])
        if pending := self._baseline.pending():
            notes.append(
                f"{counted(len(pending), 'pod')} cannot be placed even now, and no room is kept for that."
            )
        share = f"{len(names):,} of {counted(len(entries), 'node')}"
        return ShrinkPlan(
            ok=bool(names),
            verdict=f"{share} can go." if names else "No node can go.",
            remove=tuple(names),
            keep=tuple(sorted(keep, key=lambda each: each.node)),
            evicted_pods=sum(len(self._running[row]) for row in rows),
            lower_bound=max(min(bound, cost), 0) if self._prices else bound,
            cost=cost if self._prices else None,
            saving=saving if self._prices else None,
            commands=(
                *self._kubectl.cordon(names),
                *(self._kubectl.drain(entries[row].name, self._running[row]) for row in rows),
            ),
            seeds=self._planner.seeds(self._baseline) if names else (),
            timed_out=self._planner.timed_out,
            problems=problems_of(reports),
            notes=tuple(notes),
        )


def _share(pod: Pod, allocatable: dict[str, int]) -> float:
    return max((amount / (allocatable.get(name) or 1) for name, amount in pod.requests.items()), default=0)


def _reserves(nodes: Nodes, headroom: float) -> list[tuple[str, Row]]:
    """The headroom as limits, each with its resource.

    It is kept over all schedulable nodes, and again over those without taints, which any pod can use.
    """
    schedulable = np.array([not each.node.spec.unschedulable for each in nodes])
    tainted = np.array(
        [any(it.effect != "PreferNoSchedule" for it in each.node.spec.taints) for each in nodes]
    )
    extended = {name for each in nodes for name, amount in each.requested.items() if "/" in name and amount}
    rows = []
    for resource in ("cpu", "memory", *sorted(extended)) if headroom else ():
        moving = np.array(
            [sum(pod.requests[resource] for pod in evictable(each.pods)) for each in nodes], float
        )
        spare = (1 - headroom) * nodes.allocatable(resource) - nodes.requested(resource)
        for pool in (schedulable, schedulable & ~tainted):
            # The pods of a cordoned node would arrive from outside.
            weights = (spare * pool + moving * (pool | ~schedulable)).clip(0)
            rows.append((resource, (weights, float(spare @ pool))))
    return rows
