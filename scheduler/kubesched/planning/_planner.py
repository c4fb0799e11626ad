"""What all plans share: the cluster as it settles without a plan, the time budget, and the final check."""

import math
import time
from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Sequence, Set
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import TypeAlias

from kubesched.config._errors import InputError, suggestion
from kubesched.objects import Pod
from kubesched.planning._trial import successor
from kubesched.simulation._inputs import Inputs
from kubesched.simulation._kinds import PersistentVolumeClaim, StorageClass
from kubesched.simulation._problems import CODES, Allowance, Problem
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import is_node_local
from kubesched.simulation.scenarios._report import PodResult, Report
from kubesched.simulation.scenarios._simulate import Scenario, simulate
from kubesched.simulation.volumes._provisioner import HOSTNAME, ZONE

TIME_BUDGET = 300.0
EMPTY_DIR = "drain-empty-dir"
OnProgress: TypeAlias = Callable[[str, int, int], None]
"""Is told what is being done, how much of that is done, and of how much."""

_SHORT_NAMES = {"zone": ZONE, "region": "topology.kubernetes.io/region", "node": HOSTNAME, "host": HOSTNAME}
_FEWEST_SEEDS, _MOST_SEEDS = 2, 5
_PODS_TO_CHECK = 30_000  # Over all seeds. It decides how many there are.


@dataclass(frozen=True)
class Baseline:
    """A sandbox in which the scheduler has done all that it can."""

    box: Sandbox
    report: Report
    bound_claims: Set[tuple[str, str]]
    """The namespace and name of each claim that had a volume before the run."""

    def pod(self, key: str) -> Pod | None:
        namespace, _, name = key.partition("/")
        return self.box.pod(name, namespace)

    def node_label(self, given: str) -> str:
        """It may be given as `zone`, `region` or `node`. Raises InputError if no node has it."""
        known = {key for node in self.box.nodes for key in (*node.labels, HOSTNAME)}
        if (key := given if given in known else _SHORT_NAMES.get(given, given)) in known:
            return key
        ending = next((each for each in sorted(known) if each.endswith(f"/{given}")), None)
        hint = f"; did you mean {ending}?" if ending else suggestion(key, known)
        raise InputError(f"no node has the label {key}{hint}")

    def placed(self) -> list[Pod]:
        """The pods that got their node in this run, daemons aside, in the order of the queue."""
        pods = (self.pod(each.pod) for each in self.report.pods if each.node)
        scheduled = (pod for pod in pods if pod and pod.condition("PodScheduled") and not is_node_local(pod))
        return sorted(scheduled, key=lambda pod: -pod.priority)

    def unplaced(self, pod: Pod) -> Pod:
        """A pod that was `placed`, without the volumes that its node has decided."""
        claims = (each.persistent_volume_claim for each in pod.spec.volumes)
        names = [
            each.claim_name
            for each in claims
            if each and (pod.namespace, each.claim_name) not in self.bound_claims
        ]
        return successor(pod, [name for name in names if self._follows_its_pod(name, pod.namespace)])

    def _follows_its_pod(self, name: str, namespace: str) -> bool:
        spec = (self.box.cluster.get(PersistentVolumeClaim, name, namespace) or {}).get("spec", {})
        storage_class = self.box.cluster.get(StorageClass, spec.get("storageClassName", "")) or {}
        return storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"

    def pending(self) -> list[PodResult]:
        return [each for each in self.report.pods if not each.node]

    def newly_pending(self, report: Report) -> list[PodResult]:
        """Generated names can differ between runs, so pods are counted by workload."""
        known = Counter(each.workload or each.pod for each in self.pending())
        found = []
        for each in (each for each in report.pods if not each.node):
            known[each.workload or each.pod] -= 1
            found += [each] if known[each.workload or each.pod] < 0 else []
        return found

    def new_problems(self, report: Report) -> list[Problem]:
        """The errors and risks that a plan has brought about."""
        known = {(each.code, each.object) for each in self.report.problems}
        return [
            each
            for each in report.problems
            if each.severity != "not-simulated" and not each.allowed and (each.code, each.object) not in known
        ]


class Planner:
    """For one question. Needs a `VirtualLoop`."""

    def __init__(
        self,
        inputs: Inputs,
        *,
        allowed: Sequence[Allowance] = (),
        time_budget: float = TIME_BUDGET,
        on_progress: OnProgress = lambda *_: None,
        kubectl_flags: Sequence[str] = (),
    ) -> None:
        for each in allowed:
            if each.code != EMPTY_DIR and CODES[each.code] != "not-simulated":
                raise InputError(
                    f"a plan cannot allow {each.code}: only {EMPTY_DIR}, or what is not simulated"
                )
        if not (isinstance(time_budget, int | float) and 0 < time_budget < math.inf):
            raise InputError(f"the time budget must be above 0 seconds, not {time_budget!r}")
        self.inputs, self.allowed, self.on_progress = inputs, allowed, on_progress
        self.seed, self.kubectl_flags = inputs.seed or 0, kubectl_flags
        self.timed_out = False
        self._deadline = time.monotonic() + time_budget  # The event loop's clock is virtual.

    def out_of_time(self) -> bool:
        """Ask only before work that would otherwise be done."""
        self.timed_out = time.monotonic() >= self._deadline
        return self.timed_out

    def seeds(self, baseline: Baseline) -> tuple[int, ...]:
        """Those to check a plan under."""
        count = _PODS_TO_CHECK // max(len(baseline.box.pods), 1)
        return tuple(range(self.seed, self.seed + min(max(count, _FEWEST_SEEDS), _MOST_SEEDS)))

    @asynccontextmanager
    async def baseline(self, scenario: Scenario, seed: int | None = None) -> AsyncIterator[Baseline]:
        """Run `simulate`, with no time passing, and keep its sandbox open."""
        what = "Reading the cluster" if seed is None else f"Checking with seed {seed}"
        self.on_progress(what, 0, 1)
        scenario = replace(scenario, allowed=self.allowed, explained=0, timed=False)
        inputs = replace(self.inputs, seed=self.seed if seed is None else seed)
        async with inputs.prepared(scenario) as (box, completed):
            bound = {
                (each["metadata"]["namespace"], each["metadata"]["name"])
                for each in box.cluster.all(PersistentVolumeClaim)
                if each.get("spec", {}).get("volumeName")
            }
            report = await simulate(box, completed, lambda done, total: self.on_progress(what, done, total))
            for each in report.problems:
                if each.code == "cut-short":
                    raise InputError(each.text)
            yield Baseline(box, report, bound)

    async def simulate(self, scenario: Scenario, seed: int) -> Report:
        async with self.baseline(scenario, seed) as run:
            return run.report


def problems_of(reports: Iterable[Report]) -> tuple[Problem, ...]:
    """Each once."""
    found = {(each.code, each.object): each for report in reports for each in report.problems}
    return tuple(found.values())


def notes_of(report: Report) -> list[str]:
    """Its remarks, without the texts of its problems."""
    texts = {each.text for each in report.problems}
    return [each for each in report.notes if each not in texts]
