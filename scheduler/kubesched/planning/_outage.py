"""The loss of each zone, rack or node in turn."""

import random
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
from msgspec.structs import replace

from kubesched.config._errors import counted, some
from kubesched.decision._decide import Decision, Within
from kubesched.decision._decide_unit import decide_unit, own_domain
from kubesched.decision.gangs._group import PodGroupState
from kubesched.decision.gangs._unit import SchedulingUnit, group_of
from kubesched.framework._nodes import BoolArray
from kubesched.framework._status import Status
from kubesched.objects import Pod, Taint
from kubesched.planning._mobility import Mobility, volume_reach
from kubesched.planning._planner import Baseline, Planner, notes_of, problems_of
from kubesched.planning._results import Cause, DomainLoss, OutagePlan, PendingPod, Survivors
from kubesched.planning._trial import (
    Trial,
    depends_on_others,
    evictable,
    lacks_room,
    successor,
    trial,
    why_not,
)
from kubesched.simulation._problems import label
from kubesched.simulation.controllers._pods import is_unready, workload_of
from kubesched.simulation.controllers._successors import why_lost
from kubesched.simulation.scenarios._simulate import Scenario
from kubesched.simulation.volumes._provisioner import HOSTNAME

_UNREACHABLE = tuple(Taint("node.kubernetes.io/unreachable", each) for each in ("NoSchedule", "NoExecute"))
_LOST = Status.unresolvable("node(s) were lost")._from("plan")


async def outage(planner: Planner, by: str) -> OutagePlan:
    """`by` is a node label, or `zone`, `region` or `node`."""
    async with planner.baseline(Scenario(cron_jobs=False)) as baseline:
        domains = _domains(baseline, key := baseline.node_label(by))
        losses, seeds, results = _Losses(planner, baseline), planner.seeds(baseline), list[DomainLoss]()
        for name, nodes in sorted(domains.items()):
            planner.on_progress("Losing each domain", len(results), len(domains))
            skipped = bool(results) and planner.out_of_time()
            results.append(
                DomainLoss(name, None, len(nodes)) if skipped else await losses.judge(name, nodes, seeds)
            )
        notes = notes_of(baseline.report)
        if outside := len(baseline.box.nodes) - sum(map(len, domains.values())):
            notes.append(
                f"The label {key} is missing on {counted(outside, 'node')}, whose loss was not tried."
            )
        if pending := baseline.pending():
            notes.append(f"{counted(len(pending), 'pod')} cannot be placed even now, which does not count.")
        return OutagePlan(
            ok=all(each.fits for each in results),
            verdict=_verdict(results),
            label=key,
            domains=tuple(results),
            seeds=seeds,
            timed_out=planner.timed_out,
            problems=problems_of([baseline.report]),
            notes=tuple(notes),
        )


def _domains(baseline: Baseline, key: str) -> dict[str, list[str]]:
    domains = defaultdict(list)
    for node in baseline.box.nodes:
        if (value := node.labels.get(key, node.name if key == HOSTNAME else None)) is not None:
            domains[value].append(node.name)
    return domains


def _verdict(results: Sequence[DomainLoss]) -> str:
    failing, untried = (
        [each.domain for each in results if each.fits is outcome] for outcome in (False, None)
    )
    text = f"The loss of {some(failing)} does not fit." if failing else ""
    if untried:
        return f"{text} The time budget left {counted(len(untried), 'domain')} untried.".strip()
    narrow = [each.domain for each in results if each.narrowly]
    but = f", but that of {some(narrow)} only if its pods come back in a lucky order" if narrow else ""
    return text or f"The loss of any one of {counted(len(results), 'domain')} fits{but}."


@dataclass
class _Outcome:
    surviving: BoolArray
    stopped: dict[str, Pod] = field(default_factory=dict)
    """By UID: the domain's pods, and those that are preempted for them."""
    preempted: list[Pod] = field(default_factory=list)
    pending: dict[str, PendingPod] = field(default_factory=dict)
    close: bool = False
    """Whether another order might end otherwise."""


class _Losses:
    """Lost nodes stay in the cluster, unreachable, so they still count as domains for topology spread."""

    def __init__(self, planner: Planner, baseline: Baseline) -> None:
        self._box, self._mobility = baseline.box, Mobility(planner, baseline.box)
        running = evictable(self._box.engine.cache.pods())
        self._order = {pod.uid: number for number, pod in enumerate(self._box.pods)}
        self._sizes = Counter(map(workload_of, running))
        self._unready = Counter(workload_of(pod) for pod in running if is_unready(pod))

    async def judge(self, domain: str, nodes: Sequence[str], seeds: Sequence[int]) -> DomainLoss:
        """The pods come back in the order that `simulate` takes. If that is close, they are shuffled too."""
        for shuffled, seed in product((False, True), seeds):
            async with trial(self._box, seed) as tried:
                outcome = await self._lose(tried, nodes, random.Random(seed) if shuffled else None)
            if not shuffled:
                reported = outcome
            if outcome.pending or not outcome.close:
                break
        return replace(
            self._result(domain, len(nodes), reported), narrowly=bool(shuffled and outcome.pending)
        )

    async def _lose(self, tried: Trial, nodes: Sequence[str], shuffler: random.Random | None) -> _Outcome:
        outcome, queue = _Outcome(~tried.nodes.named(nodes)), list[Pod]()
        for entry in filter(None, map(tried.decider.cache.node, nodes)):
            spec = replace(entry.node.spec, taints=(*entry.node.spec.taints, *_UNREACHABLE))
            tried.change_node(replace(entry.node, spec=spec))
            queue += evictable(entry.pods)
        for pod in queue:
            tried.evict(pod)
        queue.sort(key=lambda pod: self._order[pod.uid])
        if shuffler:
            shuffler.shuffle(queue)
        # As in `simulate`, a pod that nothing makes again needs room too, after all the others.
        while queue:
            outcome.stopped |= {pod.uid: pod for pod in queue}
            queue.sort(key=lambda pod: (bool(why_lost(self._box, pod)), -pod.priority))
            victims = len(outcome.preempted)
            await self._place(tried, queue, outcome)
            queue = outcome.preempted[victims:]
        return outcome

    async def _place(self, tried: Trial, pods: Sequence[Pod], outcome: _Outcome) -> None:
        """A pod that fails is tried again after others have been placed, since it may need them."""
        while True:
            failed: dict[str, Decision] = {}
            for pod in pods:
                if pod.uid not in failed and not tried.decider.cache.pod(pod.uid):
                    failed |= await self._place_unit(tried, pod, outcome)
            if len(failed) in (0, len(pods)) or not any(
                depends_on_others(each.pod) for each in failed.values()
            ):
                break
            pods = [pod for pod in pods if pod.uid in failed]
        for uid, decision in failed.items():
            outcome.pending[uid] = self._pending(tried, decision, outcome.surviving)

    async def _place_unit(self, tried: Trial, stopped: Pod, outcome: _Outcome) -> dict[str, Decision]:
        """Place the pod's successor, with the rest of its gang if that is needed. Returns the failures."""
        pod, profile = member = tried.member(successor(stopped))
        group = await group_of(tried.decider, profile, pod)
        unit = SchedulingUnit([member], group if isinstance(group, PodGroupState) else None)
        if unit.group and (quorum := unit.group.quorum()).missing() > 0:
            own = (
                outcome.stopped.get(each.uid)
                for each in unit.group.pods
                if not tried.decider.cache.pod(each.uid)
            )
            members = [unit.group.member(successor(each), profile) for each in own if each]
            if members and not unit.group.incomplete(quorum, [each.pod for each in members]):
                return await self._place_gang(tried, SchedulingUnit(members, unit.group, quorum), outcome)
        allowed = outcome.surviving
        if self._mobility.names_its_node(pod):
            allowed = outcome.surviving & tried.nodes.named([stopped.node_name])
        if domain := own_domain(tried.decider, unit):
            allowed = allowed & domain.allowed
        preempting = () if why_lost(self._box, stopped) else profile.post_filter
        decision = await tried.decide(profile, pod, within=Within(allowed, _LOST), post_filter=preempting)
        if (plan := decision.plan) and plan.nominated_node and plan.victims:
            self._preempt(tried, plan.victims, outcome)
            decision = await tried.decide(
                profile, pod, within=decision.within, first_choice=plan.nominated_node
            )
        decision = await tried.apply(decision) if decision.node else decision
        outcome.close |= len(decision.feasible) < len(outcome.stopped)
        return {} if decision.node else {pod.uid: decision}

    async def _place_gang(self, tried: Trial, unit: SchedulingUnit, outcome: _Outcome) -> dict[str, Decision]:
        result, outcome.close = await decide_unit(tried.decider, unit), True
        if not result.failure:
            self._preempt(tried, result.tried.victims, outcome)
            for decision in result.tried.placements:
                await tried.apply(decision)
        return {uid: each for uid, each in result.decisions.items() if not tried.decider.cache.pod(uid)}

    def _preempt(self, tried: Trial, victims: Sequence[Pod], outcome: _Outcome) -> None:
        for victim in victims:
            tried.evict(victim)
        outcome.preempted += evictable(victims)

    def _pending(self, tried: Trial, decision: Decision, surviving: BoolArray) -> PendingPod:
        pod, message = decision.pod, f"{why_not(decision)}."
        usable = surviving.copy()
        cause: Cause = "rules"
        for claim, reach in volume_reach(self._box, pod, tried.nodes).items():
            usable &= reach
            if not (reach & surviving).any():
                cause, message = "volume", f"No surviving node can reach the volume of its claim {claim}."
        if self._mobility.names_its_node(pod):
            message = "Its template names its node."
        elif (
            any(
                lacks_room(decision.verdicts[row])
                for row in np.flatnonzero(usable & ~decision.verdicts.feasible).tolist()
            )
            or (usable & decision.verdicts.feasible).any()
        ):
            cause = "room"
        owner = workload_of(pod)
        return PendingPod(pod.key, owner and label(*owner), cause, message)

    def _result(self, domain: str, nodes: int, outcome: _Outcome) -> DomainLoss:
        lost = [pod for pod in outcome.stopped.values() if why_lost(self._box, pod)]
        gone = {*outcome.pending, *(pod.uid for pod in lost)}
        by_workload = defaultdict(list)
        for pod in outcome.stopped.values():
            by_workload[workload_of(pod)].append(pod)
        workloads = []
        for owner, pods in by_workload.items():
            size = self._sizes[owner]
            left = size - len(pods) - (self._unready[owner] - sum(map(is_unready, pods)))
            if owner:
                workloads.append(
                    Survivors(label(*owner), size, left, left + sum(pod.uid not in gone for pod in pods))
                )
        return DomainLoss(
            domain,
            not outcome.pending,
            nodes,
            tuple(sorted(outcome.pending.values(), key=lambda each: each.pod)),
            tuple(sorted(pod.key for pod in lost)),
            tuple(sorted({pod.key for pod in outcome.preempted})),
            tuple(
                sorted(
                    workloads,
                    key=lambda each: (each.recovered / each.pods, each.survivors / each.pods, each.workload),
                )
            ),
        )
