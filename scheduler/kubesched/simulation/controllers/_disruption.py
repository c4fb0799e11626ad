"""PodDisruptionBudgets as the disruption controller works them out, and the Eviction API's use of them."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TypeAlias

from kubesched.config._errors import counted
from kubesched.objects import Manifest, Pod, Selector
from kubesched.simulation._kinds import Deployment, PodDisruptionBudget, controller_of
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Owner, workload_of
from kubesched.simulation.controllers._workloads.model import share

_WITHOUT_SCALE = ("Job", "DaemonSet", "Node")
_WITH_SCALE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_Selecting: TypeAlias = tuple[PodDisruptionBudget, Selector]


@dataclass
class Budget:
    label: str
    healthy: int
    desired: int
    allowed: int
    why: str
    """Why it allows no eviction, if it allows none."""
    evicts_unready: bool


class Disruptions:
    """Remembers which pods were bound at the start. All that are bound later count as ready."""

    def __init__(self, box: Sandbox) -> None:
        self._box = box
        # By namespace, and then by one label that a budget's pods must have, if there is one.
        self._budgets: dict[str, dict[tuple[str, str] | None, list[_Selecting]]] = {}
        for each in map(PodDisruptionBudget.from_manifest, box.read(PodDisruptionBudget)):
            needed = next(iter(each.spec.selector.match_labels.items()), None) if each.spec.selector else None
            filed = self._budgets.setdefault(each.namespace, {}).setdefault(needed, [])
            filed.append((each, Selector.compile(each.spec.selector)))
        covered = [pod for pod in box.pods if pod.namespace in self._budgets]
        # A pod that is described without a phase is taken to be running well.
        unready = [pod for pod in covered if pod.node_name and not _is_ready(pod)]
        self._unready = {pod.uid for pod in unready if "phase" in pod.manifest().get("status", ())}
        self._sizes: defaultdict[Owner | None, int] = defaultdict(int)
        for pod in covered:
            self._sizes[workload_of(pod)] += not (pod.finished or pod.terminating)
        self._members: defaultdict[str, dict[str, None]] = defaultdict(dict)
        """By budget, the names of the pods that it has selected at any time."""
        self._states: dict[str, Budget] = {}
        self._seen = 0
        self._file(covered)

    def sync(self, made: Mapping[str, tuple[str, str]]) -> None:
        """Work the budgets out again, from the pods as they are now. `made` is as in `Pods`."""
        self._states.clear()
        new = islice(made.values(), self._seen, None)
        self._file(filter(None, (self._box.pod(*key) for key in new)))
        self._seen = len(made)

    def evict(self, pod: Pod) -> Sequence[Budget]:
        """Ask to evict the pod, and take it from its budget. Returns the budgets that refuse, if any do."""
        budgets = self.guarding(pod)
        if len(budgets) != 1 or budgets[0].allowed <= 0:
            return budgets
        budgets[0].allowed -= 1
        budgets[0].healthy -= pod.uid not in self._unready
        return ()

    def guarding(self, pod: Pod) -> Sequence[Budget]:
        """The budgets that have a say in the pod's eviction."""
        if pod.finished or (pod.uid in self._unready and pod.status.phase == "Pending"):
            return ()
        budgets = [self._state(*each) for each in self._selecting(pod)]
        if len(budgets) == 1 and pod.uid in self._unready:
            (budget,) = budgets
            if budget.evicts_unready or budget.healthy >= budget.desired > 0:
                return ()
        return budgets

    def _selecting(self, pod: Pod) -> list[_Selecting]:
        filed = self._budgets.get(pod.namespace, {})
        likely = (each for key in (None, *pod.labels.items()) for each in filed.get(key, ()))
        return [(budget, selector) for budget, selector in likely if selector.matches(pod.labels)]

    def _file(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            for budget, _ in self._selecting(pod):
                self._members[budget.key][pod.name] = None

    def _state(self, budget: PodDisruptionBudget, selector: Selector) -> Budget:
        if budget.key not in self._states:
            present = (self._box.pod(name, budget.namespace) for name in self._members[budget.key])
            pods = [pod for pod in present if pod and selector.matches(pod.labels)]
            self._states[budget.key] = self._work_out(budget, pods)
        return self._states[budget.key]

    def _work_out(self, budget: PodDisruptionBudget, pods: Sequence[Pod]) -> Budget:
        spec, name = budget.spec, label(budget.kind, budget.namespace, budget.name)
        always = spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
        healthy = sum(
            bool(pod.node_name) and not pod.finished and pod.uid not in self._unready for pod in pods
        )
        if spec.max_unavailable is None and spec.min_available is None:
            return Budget(name, healthy, 0, 0, "it has neither minAvailable nor maxUnavailable", always)
        if isinstance(spec.min_available, int):
            expected, desired = len(pods), spec.min_available
        else:
            if unscaled := self._without_scale(budget, pods):
                why = f"{unscaled} has no scale, so only a whole number in minAvailable can work"
                return Budget(name, 0, 0, 0, why, always)
            if not (expected := self._scale(budget, pods)):
                why = "its pods have no controller, so only a whole number in minAvailable can work"
                return Budget(name, healthy, 0, 0, why, always)
            if spec.min_available is None:
                desired = max(expected - share(spec.max_unavailable or 0, expected, up=True), 0)
            else:
                desired = share(spec.min_available, expected, up=True)
        why = f"it needs {counted(desired, 'ready pod')}, and has {healthy:,}"
        return Budget(name, healthy, desired, healthy - desired, why, always)

    def _without_scale(self, budget: PodDisruptionBudget, pods: Iterable[Pod]) -> str:
        """The first controller of these pods that has no scale subresource."""
        failed = any(each.reason == "SyncFailed" for each in budget.status.conditions)
        for owner in dict.fromkeys(pod.controller for pod in pods):
            if owner is None or owner.kind in _WITH_SCALE:
                continue
            name = label(owner.kind, budget.namespace, owner.name)
            if owner.kind in _WITHOUT_SCALE or failed:
                return name
            if not budget.status.expected_pods:
                text = f"The budget {budget.key} works only if {name} has a scale, which is assumed."
                self._box.problems.add("missing-object", name, text)
        return ""

    def _scale(self, budget: PodDisruptionBudget, pods: Iterable[Pod]) -> int:
        """The replicas of the pods' controllers. One that is not in the input is as large as it was found."""
        total, guessed = 0, False
        for key, pod in {workload_of(pod): pod for pod in pods if pod.controller}.items():
            found: Manifest | None = None
            if key and key[0] == Deployment.kind:
                found = self._box.get(Deployment, key[2], key[1])
            found = found or controller_of(self._box.cluster, pod)
            total += found["spec"].get("replicas", 1) if found else self._sizes[key]
            guessed |= not found
        return max(total, budget.status.expected_pods) if guessed else total


def _is_ready(pod: Pod) -> bool:
    return (ready := pod.condition("Ready")) is not None and ready.status == "True"
