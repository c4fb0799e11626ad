"""Draining nodes."""

from collections.abc import Iterator, Sequence

import msgspec

from kubesched.cluster.memory._cluster import merge
from kubesched.objects import LabelSelector, Node, Pod, PodSelector, Selector
from kubesched.simulation._kinds import PodDisruptionBudget
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._manager import Controllers
from kubesched.simulation.controllers._pods import is_node_local

_CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}


def drain(box: Sandbox, controllers: Controllers, nodes: Sequence[Node]) -> None:
    """Cordon them all, and then evict what `kubectl drain --ignore-daemonsets` would."""
    for node in nodes:
        manifest = node.manifest()
        taints = [
            each for each in manifest.get("spec", {}).get("taints", ()) if each["key"] != _CORDON["key"]
        ]
        box.cluster.put(merge(manifest, {"spec": {"unschedulable": True, "taints": [*taints, _CORDON]}}))
    names = {node.name for node in nodes}
    evicted = [pod for pod in box.pods if pod.node_name in names and not (pod.finished or is_node_local(pod))]
    for pod in evicted:
        controllers.evict(pod, "drained", even_bare=True)
    if bare := [pod.key for pod in evicted if not pod.controller]:
        others = f" and {len(bare) - 1} more" if len(bare) > 1 else ""
        box.note(f"No controller would make {bare[0]}{others} again, so a real drain needs --force.")
    for name in _exhausted_budgets(box, evicted):
        box.note(f"The PodDisruptionBudget {name} allows no eviction now, and would block the drain.")


def _exhausted_budgets(box: Sandbox, evicted: Sequence[Pod]) -> Iterator[str]:
    for budget in box.cluster.all(PodDisruptionBudget):
        namespace, status = budget["metadata"]["namespace"], budget.get("status", {})
        if status.get("expectedPods") and not status.get("disruptionsAllowed"):
            labels = msgspec.convert(budget.get("spec", {}).get("selector"), LabelSelector | None)
            if any(map(PodSelector(Selector.compile(labels), frozenset({namespace})).matches, evicted)):
                yield f"{namespace}/{budget['metadata']['name']}"
