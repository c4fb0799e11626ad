"""StatefulSets."""

from functools import cached_property

from kubesched.objects import Pod
from kubesched.simulation import _kinds
from kubesched.simulation._kinds import PersistentVolumeClaim, from_template
from kubesched.simulation.controllers._pods import is_unready
from kubesched.simulation.controllers._successors import REVISION
from kubesched.simulation.controllers._workloads.base import Workload


class StatefulSet(Workload):
    kind = _kinds.StatefulSet

    def step(self) -> bool:
        spec = self._spec
        members = {ordinal: pod for pod in self._members() if (ordinal := self._ordinal(pod)) is not None}
        wanted = range(spec.ordinals.start, spec.ordinals.start + spec.replicas)
        ordered = spec.pod_management_policy != "Parallel"
        missing = [ordinal for ordinal in wanted if ordinal not in members]
        ready = {ordinal for ordinal, pod in members.items() if pod.node_name and not is_unready(pod)}
        unready = [ordinal for ordinal in wanted if ordinal not in ready]
        due = [ordinal for ordinal in missing if not ordered or ordinal == unready[0]]
        self.unmade = len(missing)
        for ordinal in due:
            self._start(ordinal)
        surplus = self._removable(pod for ordinal, pod in members.items() if ordinal not in wanted)
        if not (ordered and unready):
            self._remove(surplus, "scaled down")
            surplus = []
        old = [ordinal for ordinal in wanted if ordinal in members and members[ordinal].uid in self.outdated]
        # Update one pod at a time, highest ordinal first. With OrderedReady, any pending pod blocks this.
        if old and not any(ordered or ordinal > old[-1] for ordinal in unready):
            self._pods.remove(members[old[-1]], "updated")
            self.unmade += 1
            self._start(old.pop())
        self.unmade += len(old)
        return bool(self.unmade or surplus)

    def _start(self, ordinal: int) -> None:
        name = f"{self.name}-{ordinal}"
        if holder := self._box.cluster.get(Pod, name, self.namespace):
            if not (previous := Pod.from_manifest(holder)).finished:
                return
            self._pods.remove(previous, "terminating")
        labels = {"statefulset.kubernetes.io/pod-name": name, "apps.kubernetes.io/pod-index": str(ordinal)}
        pod = self._pod(name, {**labels, REVISION: self._hash})
        volumes = {}
        for template in self._manifest["spec"].get("volumeClaimTemplates", ()):
            volume = template["metadata"].get("name", "")
            claim = from_template(PersistentVolumeClaim, f"{volume}-{name}", self.namespace, template)
            claim["metadata"]["labels"] |= self._manifest["spec"]["selector"].get("matchLabels", {})
            self._pods.claims.ensure(claim)
            volumes[volume] = {"name": volume, "persistentVolumeClaim": {"claimName": f"{volume}-{name}"}}
        own = [each for each in pod["spec"].get("volumes", ()) if each["name"] not in volumes]
        pod["spec"] |= {
            "volumes": [*volumes.values(), *own],
            "hostname": name,
            "subdomain": self._spec.service_name,
        }
        self._add(pod)

    def _ordinal(self, pod: Pod) -> int | None:
        name, _, digits = pod.name.rpartition("-")
        return int(digits) if name == self.name and digits.isdecimal() else None

    def _is_outdated(self, pod: Pod) -> bool:
        strategy = self._spec.update_strategy
        held = (self._ordinal(pod) or 0) - self._spec.ordinals.start < strategy.rolling_update.partition
        return strategy.type != "OnDelete" and not held and super()._is_outdated(pod)

    @cached_property
    def _hash(self) -> str:
        return self._revision(REVISION, f"{self.name}-")
