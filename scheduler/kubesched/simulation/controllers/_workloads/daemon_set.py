"""DaemonSets."""

from collections import defaultdict
from functools import cached_property

from kubesched.objects import Node, Pod, Toleration
from kubesched.simulation import _kinds
from kubesched.simulation.controllers._pods import pin
from kubesched.simulation.controllers._workloads.base import REVISION, Workload

_TOLERATED = {
    "not-ready": "NoExecute",
    "unreachable": "NoExecute",
    "disk-pressure": "NoSchedule",
    "memory-pressure": "NoSchedule",
    "pid-pressure": "NoSchedule",
    "unschedulable": "NoSchedule",
}
_TOLERATED_ON_HOST_NETWORK = {**_TOLERATED, "network-unavailable": "NoSchedule"}


class DaemonSet(Workload):
    """All nodes are updated at once: that shows every node where the new pod does not fit."""

    kind = _kinds.DaemonSet

    def step(self) -> bool:
        by_node = defaultdict(list)
        for pod in self._members():
            by_node[_target(pod)].append(pod)
        surges = self._spec.update_strategy.rolling_update.max_surge not in (None, 0, "0%")
        waiting = False
        for node in self._box.nodes:
            pods = by_node[node.name]
            if not (self._selects(node) and self._tolerates(node, "NoExecute")):
                self._remove(self._removable(pods), "scaled down")
            elif self._tolerates(node, "NoSchedule"):
                old = [pod for pod in pods if pod.uid in self.outdated]
                new = [pod for pod in pods if pod.uid not in self.outdated]
                if surges and not any(pod.node_name for pod in new):
                    waiting |= bool(old)
                else:
                    self._remove(old, "updated")
                if not new:
                    self._start(node)
        return waiting

    def _start(self, node: Node) -> None:
        pod = self._pod(labels={REVISION: self._hash})
        added = [{"key": each.key, "operator": "Exists", "effect": each.effect} for each in self._added]
        pod["spec"]["tolerations"] = [*pod["spec"].get("tolerations", ()), *added]
        pin(pod, node.name)
        self._create(pod)

    def _selects(self, node: Node) -> bool:
        spec = self._spec.template.spec
        required = spec.affinity.node_affinity.required
        return (
            spec.node_name in ("", node.name)
            and spec.node_selector.items() <= node.labels.items()
            and (required is None or required.matches(node))
        )

    def _tolerates(self, node: Node, effect: str) -> bool:
        tolerations = (*self._spec.template.spec.tolerations, *self._added)
        taints = (taint for taint in node.spec.taints if taint.effect == effect)
        return all(any(each.tolerates(taint) for each in tolerations) for taint in taints)

    def _is_outdated(self, pod: Pod) -> bool:
        return self._spec.update_strategy.type != "OnDelete" and super()._is_outdated(pod)

    @cached_property
    def _added(self) -> list[Toleration]:
        effects = _TOLERATED_ON_HOST_NETWORK if self._template["spec"].get("hostNetwork") else _TOLERATED
        return [
            Toleration(f"node.kubernetes.io/{key}", "Exists", "", effect) for key, effect in effects.items()
        ]

    @cached_property
    def _hash(self) -> str:
        return self._revision(REVISION)


def _target(pod: Pod) -> str:
    required = pod.spec.affinity.node_affinity.required
    fields = (field for term in (required.terms if required else ()) for field in term.match_fields)
    return pod.node_name or next((name for field in fields for name in field.values), "")
