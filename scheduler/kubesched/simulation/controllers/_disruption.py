"""PodDisruptionBudgets as the disruption controller works them out, and the Eviction API's use of them."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from kubesched.config._errors import counted
from kubesched.objects import Manifest, Pod, Selector
from kubesched.simulation._kinds import Deployment, PodDisruptionBudget, controller_of
from kubesched.simulation._problems import label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Owner, workload_of
from kubesched.simulation.controllers._workloads.model import share

_WITHOUT_SCALE = ("Job", "DaemonSet", "Node")
_WITH_SCALE = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")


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
        self._budgets: defaultdict[str, list[tuple[PodDisruptionBudget, Selector]]] = defaultdict(list)
        for each in map(PodDisruptionBudget.from_manifest, box.read(PodDisruptionBudget)):
            self._budgets[each.namespace].append((each, Selector.compile(each.spec.selector)))
        covered = [pod for pod in box.pods if pod.namespace in self._budgets]
        # A pod that is described without a phase is taken to be running well.
        unready = [pod for pod in covered if pod.node_name and not _is_ready(pod)]
        self._unready = {pod.uid for pod in unready if "phase" in pod.manifest().get("status", ())}
        self._sizes: defaultdict[Owner | None, int] = defaultdict(int)
        for pod in covered:
            self._sizes[workload_of(pod)] += not (pod.finished or pod.terminating)
        self._members: dict[str, list[Pod]] = {}
        self._states: dict[str, Budget] = {}

    def sync(self) -> None:
        """Work the budgets out again, from the pods as they are now."""
        self._states.clear()
        self._members = {namespace: [] for namespace in self._budgets}
        for pod in self._box.pods:
            if pod.namespace in self._members:
                self._members[pod.namespace].append(pod)

    def evict(self, pod: Pod) -> Sequence[Budget]:
        """Ask to evict the pod, and take it from its budget. Returns the budgets that refuse, if any do."""
        if pod.finished or (pod.uid in self._unready and pod.status.phase == "Pending"):
            return ()
        own = self._budgets.get(pod.namespace, ())
        budgets = [self._state(each, selector) for each, selector in own if selector.matches(pod.labels)]
        if len(budgets) != 1:
            return budgets
        (budget,), ready = budgets, pod.uid not in self._unready
        if not ready and (budget.evicts_unready or budget.healthy >= budget.desired > 0):
            return ()
        if budget.allowed <= 0:
            return budgets
        budget.allowed -= 1
        budget.healthy -= ready
        return ()

    def _state(self, budget: PodDisruptionBudget, selector: Selector) -> Budget:
        if budget.key not in self._states:
            pods = [pod for pod in self._members[budget.namespace] if selector.matches(pod.labels)]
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
