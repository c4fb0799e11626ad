"""DaemonSets."""

from collections import defaultdict
from collections.abc import Container
from functools import cached_property

from kubesched.objects import Manifest, Node, Pod, Toleration
from kubesched.simulation import _kinds
from kubesched.simulation.controllers._successors import REVISION, keep_injected, pin
from kubesched.simulation.controllers._workloads.base import Workload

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
    only_on: Container[str] | None = None
    """The names of the nodes to act on, if not all."""

    def missing(self) -> int:
        return max(sum(map(self.runs_on, self._nodes())) - len(self._members()), 0) + len(self.outdated)

    def runs_on(self, node: Node) -> bool:
        return self._selects(node) and all(
            self._tolerates(node, each) for each in ("NoExecute", "NoSchedule")
        )

    def step(self) -> bool:
        by_node = defaultdict(list)
        for pod in self._members():
            by_node[target_of(pod)].append(pod)
        surges = self._spec.update_strategy.rolling_update.max_surge not in (None, 0, "0%")
        waiting, due = False, []
        for node in self._nodes():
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
                    due.append(node)
        self.unmade = len(due)
        for node in due:
            self._start(node)
        return waiting

    def _nodes(self) -> list[Node]:
        return [node for node in self._box.nodes if self.only_on is None or node.name in self.only_on]

    def _start(self, node: Node) -> None:
        pod = self._pod(labels={REVISION: self._hash})
        added = [{"key": each.key, "operator": "Exists", "effect": each.effect} for each in self._added]
        pod["spec"]["tolerations"] = [*pod["spec"].get("tolerations", ()), *added]
        pin(pod, node.name)
        keep_injected(pod["spec"], self._current_spec)
        self._add(pod)

    @cached_property
    def _current_spec(self) -> Manifest:
        """That of a pod which a cluster made from this template, and which shows what webhooks inject."""
        current = (pod for pod in self._members() if pod.uid not in self._pods.made)
        return next((pod.manifest()["spec"] for pod in current if not Workload._is_outdated(self, pod)), {})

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


def target_of(pod: Pod) -> str:
    """The node that a DaemonSet's pod is on or waits for."""
    required = pod.spec.affinity.node_affinity.required
    fields = (field for term in (required.terms if required else ()) for field in term.match_fields)
    return pod.node_name or next((name for field in fields for name in field.values), "")
