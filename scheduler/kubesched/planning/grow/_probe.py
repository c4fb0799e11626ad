"""A run with plenty of new nodes, which shows the pods that they help and those that they do not."""

from collections.abc import AsyncIterator, Sequence, Set
from contextlib import asynccontextmanager
from dataclasses import dataclass, field

import numpy as np

from kubesched.decision.gangs._unit import unit_of
from kubesched.framework._nodes import BoolArray
from kubesched.objects import Pod
from kubesched.planning._mobility import volume_reach
from kubesched.planning._planner import Baseline, Planner
from kubesched.planning._results import Cause, PendingPod
from kubesched.planning._trial import Trial, evictable, lacks_room, trial, why_not
from kubesched.planning.grow._templates import Template
from kubesched.simulation._problems import label
from kubesched.simulation.controllers._pods import is_node_local, workload_of
from kubesched.simulation.controllers._workloads.daemon_set import target_of
from kubesched.simulation.scenarios._simulate import Scenario

MAX_NEW_NODES = 10_000


@dataclass
class Probe:
    run: Baseline
    kinds: Sequence[Template]
    old: Set[str]
    """The names of the cluster's own nodes."""
    plenty: int
    """How many new nodes of each kind it has."""
    helped: list[PendingPod] = field(default_factory=list)
    """The pending pods that would fit an empty new node."""
    unhelped: list[PendingPod] = field(default_factory=list)
    too_large: list[PendingPod] = field(default_factory=list)
    """Pods that got onto a new node only by coming before its daemons."""

    def examples(self) -> list[int]:
        """The position of one new node of each kind."""
        entries = self.run.box.engine.cache.node_table.entries
        rows = {each.name.rpartition("-new-")[0]: each.row for each in entries if each.name not in self.old}
        return [rows[each.node.name] for each in self.kinds]

    def waiting_daemons(self) -> list[Pod]:
        """Those of new nodes. Pods that were pending already can take their room."""
        pods = filter(None, (self.run.pod(each.pod) for each in self.run.pending()))
        return [pod for pod in pods if is_node_local(pod) and target_of(pod) not in self.old]

    async def sort_pods(self) -> None:
        daemons = self.waiting_daemons()
        async with trial(self.run.box) as tried:
            robbed = tried.nodes.named({*map(target_of, daemons)})
            empty = robbed | np.isin(np.arange(len(tried.nodes)), self.examples())
            residents = {row: evictable(tried.nodes[row].pods) for row in np.flatnonzero(empty).tolist()}
            for pod in (pod for pods in residents.values() for pod in pods):
                tried.evict(pod)
            displaced = {pod.key for pod in daemons if (await tried.schedule(pod)).node}
            for each in self.run.pending():
                why = None if each.pod in displaced else await self._why(tried, self.run.pod(each.pod), empty)
                cause, message = why or ("room", "")
                found = PendingPod(
                    each.pod, each.workload, cause, message or each.message.partition(" preemption: ")[0]
                )
                (self.unhelped if why else self.helped).append(found)
            for pod in (pod for row, pods in residents.items() if robbed[row] for pod in pods):
                if why := await self._why(tried, self.run.unplaced(pod), empty):
                    owner = workload_of(pod)
                    self.too_large.append(PendingPod(pod.key, owner and label(*owner), *why))
        if self.too_large:  # More nodes would not end that.
            self.unhelped += [each for each in self.helped if each.pod in displaced]
            self.helped = [each for each in self.helped if each.pod not in displaced]

    async def _why(self, tried: Trial, pod: Pod | None, empty: BoolArray) -> tuple[Cause, str] | None:
        """Why it fits no node, although some new ones are `empty`. Without a text, the scheduler's stands."""
        profile = pod and tried.decider.router.profile_of(pod)
        if not (pod and profile) or pod.node_name or await profile.gate(pod):
            return "rules", ""
        if (unit := await unit_of(tried.decider, profile, pod)).obstacle:
            return "rules", unit.obstacle.message
        decision = await tried.decide(profile, pod, exhaustive=True)
        if decision.node:
            return None
        if is_node_local(pod):
            return "room" if "Insufficient" in why_not(decision) else "rules", ""
        verdicts = [decision.verdicts[row] for row in np.flatnonzero(empty).tolist()]
        text = f"On an empty new node: {'; '.join(dict.fromkeys(each.message for each in verdicts))}."
        if not all((reach & empty).any() for reach in volume_reach(self.run.box, pod, tried.nodes).values()):
            return "volume", text
        return "room" if any(map(lacks_room, verdicts)) else "rules", text


def with_nodes(kinds: Sequence[Template], counts: Sequence[int]) -> Scenario:
    return Scenario(added=[(each.like, count) for each, count in zip(kinds, counts, strict=True) if count])


@asynccontextmanager
async def probe(planner: Planner, kinds: Sequence[Template], old: Set[str]) -> AsyncIterator[Probe]:
    """Doubles the new nodes until more would not help. At most, each pod has one of each kind."""
    plenty, most = 1, max(MAX_NEW_NODES // len(kinds), 1)
    while True:
        async with planner.baseline(with_nodes(kinds, [plenty] * len(kinds))) as run:
            found = Probe(run, kinds, old, plenty)
            await found.sort_pods()
            pods = evictable(filter(None, (run.pod(each.pod) for each in run.report.pods)))
            if plenty >= min(len(pods), most) or not (found.helped or run.report.victims):
                yield found
                return
        plenty = min(max(2 * plenty, len(found.helped) // 8), most)
