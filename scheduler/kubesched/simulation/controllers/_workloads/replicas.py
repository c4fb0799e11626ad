"""ReplicaSets, ReplicationControllers and Deployments."""

from functools import cached_property
from typing import ClassVar

from kubesched.cluster.memory._cluster import merge
from kubesched.objects import Manifest, Object, Pod, Requirement, Selector
from kubesched.simulation import _kinds
from kubesched.simulation._kinds import reference_to
from kubesched.simulation.controllers._pods import TEMPLATE_HASH, Owner
from kubesched.simulation.controllers._workloads.base import Workload, same_template, scale_down_order
from kubesched.simulation.controllers._workloads.model import rolling_limits, rolling_step


class ReplicaSet(Workload):
    kind: ClassVar[type[Object]] = _kinds.ReplicaSet

    def step(self) -> bool:
        members = self._members()
        self._scale_down(members, self._spec.replicas)
        self.unmade = max(self._spec.replicas - len(members), 0)
        for _ in range(self.unmade):
            self._add(self._pod())
        return False

    def _is_outdated(self, pod: Pod) -> bool:
        return False  # A changed template affects only new pods.


class ReplicationController(ReplicaSet):
    kind = _kinds.ReplicationController

    def _readable(self) -> Manifest:
        spec = self._manifest["spec"]
        return {**self._manifest, "spec": {**spec, "selector": {"matchLabels": spec["selector"]}}}


class Deployment(Workload):
    kind = _kinds.Deployment

    def step(self) -> bool:
        replicas, members = self._spec.replicas, self._members()
        if self._spec.paused and not members:
            return False
        old = scale_down_order([pod for pod in members if pod.uid in self.outdated])
        new = [pod for pod in members if pod.uid not in self.outdated]
        self._scale_down(new, replicas)
        self.unmade = room = max(replicas - len(new), 0)
        leaving = len(old)
        if old and self._spec.strategy.type != "Recreate":
            rolling, ready = self._spec.strategy.rolling_update, sum(bool(pod.node_name) for pod in new)
            limits = rolling_limits(rolling.max_surge, rolling.max_unavailable, replicas)
            room, leaving = rolling_step(replicas, limits, old=len(old), new=len(new), ready=ready)
        owner = self._replica_set if room else None
        labels = {TEMPLATE_HASH: self._hash} if room else {}
        self._remove(old[:leaving], "updated")
        for _ in range(room):
            self._add(self._pod(labels=labels, owner=owner))
        return bool(self.unmade) or leaving < len(old)

    def _claim_pods(self) -> list[Owner]:
        """ReplicaSets are recognised by name and by their pods' labels, so the input need not have them."""
        hashed = Selector((Requirement(TEMPLATE_HASH, "Exists"),))
        self._pods.adopt(self.key, self._selector & hashed)
        return [self.key] + [
            owner
            for owner in self._pods.replica_sets(self.name, self.namespace)
            if all(self._selector.matches(pod.labels) for pod in self._pods.owned(owner))
        ]

    def _is_outdated(self, pod: Pod) -> bool:
        if self._spec.paused:
            return False
        matches = self._template_matches.get(pod.controller.name if pod.controller else "")
        return super()._is_outdated(pod) if matches is None else not matches

    @cached_property
    def _template_matches(self) -> dict[str, bool]:
        """Whether each ReplicaSet has the current template. During a rollout or rollback, only some do."""
        found = {
            name: self._box.cluster.get(_kinds.ReplicaSet, name, self.namespace)
            for *_, name in self._owners[1:]
        }
        unhashed = {"metadata": {"labels": {TEMPLATE_HASH: None}}}
        return {
            name: same_template(merge(each["spec"]["template"], unhashed), self._template)
            for name, each in found.items()
            if each
        }

    @cached_property
    def _hash(self) -> str:
        return self._revision(TEMPLATE_HASH)

    @cached_property
    def _replica_set(self) -> Manifest:
        """Created if missing, because PodTopologySpread's default constraints use its selector."""
        name, labels = f"{self.name}-{self._hash}", {TEMPLATE_HASH: self._hash}
        if ("ReplicaSet", self.namespace, name) not in self._owners:
            self._owners.append(("ReplicaSet", self.namespace, name))
        if found := self._box.cluster.get(_kinds.ReplicaSet, name, self.namespace):
            return found
        template = merge(self._template, {"metadata": {"labels": labels}})
        metadata = {
            "name": name,
            "namespace": self.namespace,
            "uid": f"{self._model.uid}-{self._hash}",
            "labels": template["metadata"]["labels"],
            "ownerReferences": [reference_to(self._manifest)],
        }
        selector = merge(self._manifest["spec"]["selector"], {"matchLabels": labels})
        spec = {"replicas": self._spec.replicas, "selector": selector, "template": template}
        replica_set = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": spec}
        self._pods.admitter.create(replica_set)
        return replica_set
