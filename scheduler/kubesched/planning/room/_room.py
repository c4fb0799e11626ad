"""Finding the pod, searching, and checking the moves through `simulate`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np
from msgspec.structs import replace

from kubesched.config._errors import InputError, counted, some
from kubesched.decision.gangs._markings import unread_markings
from kubesched.decision.gangs._unit import SchedulingUnit, unit_of
from kubesched.objects import Pod
from kubesched.planning._commands import Kubectl
from kubesched.planning._mobility import Mobility
from kubesched.planning._planner import Baseline, Planner, notes_of, problems_of
from kubesched.planning._results import Move, RoomPlan
from kubesched.planning._trial import Trial, evictable, successor, trial, why_not
from kubesched.planning.room._fragmentation import fragmentation
from kubesched.planning.room._search import MoveSearch, Step, largest_first, roomiest_first
from kubesched.runtime._profile import held_back
from kubesched.runtime._router import no_profile
from kubesched.simulation._lookup import find_pods
from kubesched.simulation.scenarios._report import Report
from kubesched.simulation.scenarios._simulate import Scenario, Stage

_MAX_CHECKS, _MAX_RIVAL_ROUNDS, _OBSTACLES = 20, 4, 10


async def room(planner: Planner, pod: str, *, by: str | None = None) -> RoomPlan:
    """`pod` is NAME, NAMESPACE/NAME or KIND/NAME. Free room is summed up `by` a node label."""
    async with planner.baseline(Scenario(cron_jobs=False)) as baseline:
        by = baseline.node_label(by) if by else None
        found = _find(baseline, pod, planner.inputs.namespace)
        async with trial(baseline.box, planner.seed) as tried:
            unit = await unit_of(tried.decider, tried.profile(found), found)
            topology = unit.gang and unit.gang.topology
            plan = RoomPlan(
                ok=False, verdict="", pod=found.key,
                fragmentation=fragmentation(tried, found, by or (topology.key if topology else None)),
                problems=problems_of([baseline.report]), notes=tuple(notes_of(baseline.report)),
            )  # fmt: skip
            if found.node_name:
                return _without_moves(plan, found, baseline)
            if hopeless := await _held_back(tried, found, unit):
                return replace(plan, verdict=f"No move would help {found.key}: {hopeless}.")
            return await _Room(planner, baseline, tried, found, unit).complete(plan)


def _find(baseline: Baseline, name: str, namespace: str) -> Pod:
    """Of a workload's pods, the first that is pending."""
    prefix, _, last = name.rpartition("/")
    try:
        _, pods = find_pods(baseline.box, name, namespace)
    except InputError:
        # It may be a gang.
        kind = prefix.lower() in ("podgroup", "podgroups", "pg")
        own = [
            pod for pod in baseline.box.pods if pod.namespace == (namespace if kind else prefix or namespace)
        ]
        if not (pods := [pod for pod in own if last in _group_names(pod)]):
            raise
    return min(pods, key=lambda pod: (pod.finished, bool(pod.node_name)))


def _group_names(pod: Pod) -> set[str]:
    marks = {**pod.labels, **pod.annotations}
    names = {value for key, value in marks.items() if key.endswith(("pod-group", "group-name"))}
    return names | ({pod.spec.scheduling_group.pod_group_name} if pod.spec.scheduling_group else set())


def _without_moves(plan: RoomPlan, pod: Pod, baseline: Baseline) -> RoomPlan:
    verdict = f"{pod.key} is on {pod.node_name} already."
    if any(each.pod == pod.key for each in baseline.report.pods):
        victims = [each.pod for each in baseline.report.removed if each.preemptor == pod.key]
        how = f", by preempting {some(victims)}" if victims else ""
        verdict = f"{pod.key} fits on {pod.node_name} with no move{how}."
    return replace(plan, ok=True, verdict=verdict, placed={pod.key: pod.node_name})


async def _held_back(tried: Trial, pod: Pod, unit: SchedulingUnit) -> str:
    if not (profile := tried.decider.router.profile_of(pod)):
        return no_profile(pod)
    gate = await profile.gate(pod)
    return held_back(gate) if gate else unit.obstacle.message if unit.obstacle else ""


def _lacking(tried: Trial, pods: Sequence[Pod]) -> str:
    """A resource of which the pods need more than is free on all nodes together. Moves do not change that."""
    needs, free = Counter[str](), dict[str, float]()
    for demand in (each for pod in pods for each in tried.demands(pod)):
        if isinstance(name := demand.resource, str):
            needs[name] += demand.amount
            free[name] = demand.free(tried.nodes).clip(0).sum(dtype=float)
    return next((name for name in needs if needs[name] > free[name]), "")


@dataclass
class _Room:
    planner: Planner
    baseline: Baseline
    tried: Trial
    pod: Pod
    unit: SchedulingUnit
    _rivals: dict[str, Pod] = field(default_factory=dict)
    """Other pending pods that are ahead in the queue, and take room that is made."""
    _reports: list[Report] = field(default_factory=list)
    _checks: int = 0
    _gave_up: bool = False

    async def complete(self, plan: RoomPlan) -> RoomPlan:
        mobility, notes = Mobility(self.planner, self.baseline.box), [*plan.notes]
        placed, movable, obstacles = {pod.uid for pod in self.baseline.placed()}, {}, {}
        for pod in evictable(self.tried.decider.cache.pods()):
            if obstacle := await mobility.of_pod(pod):
                obstacles[pod.uid] = obstacle.text
            elif pod.uid not in placed:  # Those have no node yet to be moved from.
                movable[pod.uid] = pod
        if not self.unit.group:
            notes += [
                each.warning(self.pod) for each in unread_markings(self.tried.profile(self.pod), self.pod)
            ]
        if lacking := _lacking(self.tried, self._members()):
            verdict = f"No move would help {self.pod.key}: the cluster has too little {lacking} free in all."
            return replace(plan, verdict=verdict, notes=tuple(notes))
        for _ in range(_MAX_RIVAL_ROUNDS):
            rivals = len(self._rivals)
            if (steps := await self._search(mobility, movable)) or rivals == len(self._rivals):
                break
        if self._gave_up:
            notes.append(
                f"The search stopped at its limit, so there may be a{' shorter' * bool(steps)} plan."
            )
        plan = replace(plan, timed_out=self.planner.timed_out)
        if not steps:
            verdict, reasons = await self._why_none(movable, obstacles)
            return replace(plan, verdict=verdict, obstacles=reasons, notes=tuple(notes))
        return self._result(plan, steps, notes)

    async def _search(self, mobility: Mobility, movable: dict[str, Pod]) -> Sequence[Step] | None:
        """Plans within what the budgets allow at once come first. A chain must be shorter to count."""
        members, rivals = self._members(), [*self._rivals.values()]
        domains = roomiest_first(self.tried, members[0], self.unit.domains(self.tried.nodes))
        guarded = any(map(mobility.disruptions.guarding, movable.values()))
        best, self._gave_up = None, False
        for disruptions in (mobility.disruptions, None) if guarded else (None,):
            fewest = float("inf")
            for stages in (1, 2):
                search = MoveSearch(
                    self.planner, self.tried, movable, self._accepts, disruptions, stages, best, fewest
                )
                await search.run([*rivals, *members], domains)
                best, fewest, self._gave_up = search.best, search.fewest, self._gave_up or search.gave_up
            if best:
                break
        return best

    def _members(self) -> list[Pod]:
        """As few of its gang as make a quorum, the largest first."""
        quorum, chosen = self.unit.quorum, [next(each for each in self.unit.pods if each.uid == self.pod.uid)]
        for pod in reversed(largest_first(self.unit.pods)):
            if pod.uid != self.pod.uid and quorum.missing([*chosen, pod]) < quorum.missing(chosen):
                chosen.append(pod)
        return largest_first(chosen)

    async def _accepts(self, steps: Sequence[Step]) -> bool:
        if self._checks >= _MAX_CHECKS:
            self._gave_up = True
            return False
        self._checks += 1
        scenario, reports = Scenario(stages=[*self._stages(steps)], cron_jobs=False), []
        for seed in self.planner.seeds(self.baseline):
            reports.append(report := await self.planner.simulate(scenario, seed))
            if not self._succeeds(report, steps):
                return False
        self._reports = reports
        return True

    def _stages(self, steps: Sequence[Step]) -> Iterator[Stage]:
        for step in reversed(steps):
            yield Stage(
                [(pod.name, pod.namespace) for pod in largest_first(step.evicted)], sorted(step.reserved)
            )

    def _succeeds(self, report: Report, steps: Sequence[Step]) -> bool:
        nodes = {each.pod: each.node for each in report.pods}
        if not nodes.get(self.pod.key):
            own = {pod.key for pod in self.unit.pods}
            ahead = (self.baseline.pod(each.pod) for each in self.baseline.pending() if nodes.get(each.pod))
            self._rivals |= {pod.key: pod for pod in ahead if pod and pod.key not in own}
            return False
        moves = _moves(report)
        return (
            len(moves) == sum(len(step.evicted) for step in steps)
            and all(each.to_node not in ("", each.from_node) for each in moves)
            and not self.baseline.newly_pending(report)
            and not self.baseline.new_problems(report)
        )

    async def _why_none(
        self, movable: dict[str, Pod], obstacles: dict[str, str]
    ) -> tuple[str, tuple[str, ...]]:
        tried, key = self.tried, self.pod.key
        residents = [evictable(node.pods) for node in tried.nodes]
        before = tried.checkpoint()
        for pod in (pod for pods in residents for pod in pods):
            tried.evict(pod)
        decision = await tried.decide(tried.profile(self.pod), self.pod, exhaustive=True)
        tried.rollback(before)
        if not decision.node:
            return f"No move would help {key}. Even with every other pod gone: {why_not(decision)}.", ()
        reasons = []
        for row in sorted(decision.feasible.tolist(), key=lambda row: len(residents[row]))[:_OBSTACLES]:
            for pod in largest_first(residents[row]):
                reason = obstacles.get(pod.uid) or (pod.uid in movable and await self._stranded(pod, row))
                if reason:
                    reasons.append(f"On {pod.node_name}: {reason}")
                    break
        return f"No moves were found after which {key} fits.", tuple(reasons)

    async def _stranded(self, pod: Pod, row: int) -> str:
        tried, before = self.tried, self.tried.checkpoint()
        tried.evict(pod)
        decision = await tried.schedule(successor(pod), np.arange(len(tried.nodes)) != row)
        tried.rollback(before)
        return "" if decision.node else f"{pod.key} finds no other node: {why_not(decision)}."

    def _result(self, plan: RoomPlan, steps: Sequence[Step], notes: list[str]) -> RoomPlan:
        report, own = self._reports[0], {pod.key for pod in self.unit.pods}
        moves, what = (
            _moves(report),
            self.unit.gang.name if self.unit.together and self.unit.gang else self.pod.key,
        )
        nodes = {each.pod: each.node for each in report.pods if each.node}
        if rivals := [key for key in self._rivals if key in nodes]:
            notes.append(f"Room is also made for {some(rivals)}, which would take it first.")
        elif any(each.pod not in own for each in self.baseline.pending()):
            notes.append("Other pods are pending too. One that the scheduler tries first may take the room.")
        return replace(
            plan,
            ok=True,
            verdict=f"{what} fits after {counted(len(moves), 'move')}.",
            moves=tuple(moves),
            placed={key: node for key, node in nodes.items() if key in own},
            commands=tuple(self._commands(steps)),
            seeds=self.planner.seeds(self.baseline),
            problems=problems_of(self._reports),
            notes=tuple(notes),
        )

    def _commands(self, steps: Sequence[Step]) -> Iterator[str]:
        cache, kubectl = self.tried.decider.cache, Kubectl(self.planner.kubectl_flags)
        cordoned = {node.name for node in self.baseline.box.nodes if node.spec.unschedulable}
        yield from kubectl.cordon(sorted({name for step in steps for name in step.reserved} - cordoned))
        for step in reversed(steps):
            for pod in largest_first(step.evicted):
                node = cache.node(pod.node_name)
                yield from kubectl.evict(
                    pod, [each for each in (node.pods if node else ()) if each.uid != pod.uid]
                )
            yield from kubectl.cordon(sorted(step.reserved - cordoned), "uncordon")


def _moves(report: Report) -> list[Move]:
    nodes = {each.pod: each.node for each in report.pods}
    drained = (each for each in report.removed if each.cause == "drained")
    return [Move(each.pod, each.node or "", nodes.get(each.successor or "") or "") for each in drained]
