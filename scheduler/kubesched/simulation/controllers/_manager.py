"""The controllers that scheduling waits for, run in rounds."""

import logging
from collections import Counter

from kubesched.objects import Manifest, Pod
from kubesched.simulation._kinds import Deployment, PersistentVolumeClaim
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Pods, RemovalCause, is_mirror, workload_of
from kubesched.simulation.controllers._workloads import CONTROLLERS, DaemonSet, Workload
from kubesched.simulation.controllers._workloads.model import Model
from kubesched.simulation.input._manifests import Source
from kubesched.simulation.input._unknown_fields import unknown_fields

logger = logging.getLogger(__name__)
# Stops a preemption plugin that evicts in a cycle. Default preemption ends, since priorities decrease.
_MAX_REPLACEMENTS = 100


class Controllers:
    """They make the pods of the files' workloads and their claims, and replace pods that are evicted."""

    def __init__(self, box: Sandbox) -> None:
        self.pods, self._box = Pods(box), box
        for source in box.applied:
            self._warn_of_unknown_fields(source)
        found = filter(None, map(self._workload, box.applied))
        # DaemonSets first, as on a node that has just joined.
        self.workloads = {
            each.key: each for each in sorted(found, key=lambda each: type(each) is not DaemonSet)
        }
        self._busy = list(self.workloads.values())
        self._victims: list[Manifest] = []
        self._replacements: Counter[tuple[str, str]] = Counter()
        box.cluster.on_delete = self._deleted
        for source in box.applied:
            if source.kind == Pod.kind and box.applier.is_new(Pod, source.name, source.namespace):
                self._provide(source)

    def bind_claims(self) -> None:
        """Bind the files' new claims. Claims that were pending in a cluster stay pending."""
        for source in self._box.applied:
            if source.kind == PersistentVolumeClaim.kind and not source.dumped:
                with source.naming_errors():
                    self.pods.claims.bind(source.name, source.namespace)

    def evict(self, pod: Pod, cause: RemovalCause, *, even_bare: bool = False) -> None:
        """Remove a pod, and replace it as its controller would."""
        key = workload_of(pod)
        workload = self.workloads.get(key) if key else None
        replacements = self._replacements[pod.namespace, pod.name] + 1
        replace = (even_bare or bool(key)) and not is_mirror(pod) and replacements <= _MAX_REPLACEMENTS
        # An outdated pod is replaced by its rollout instead.
        self.pods.remove(pod, cause, replace=replace and not (workload and pod.uid in workload.outdated))
        self._replacements[pod.namespace, self.pods.removed[-1].successor] = replacements

    async def step(self) -> bool:
        """One round. Returns whether it changed anything."""
        before = len(self.pods.made), len(self.pods.removed)
        while self._victims:
            self.evict(Pod.from_manifest(self._victims.pop(0)), "preempted")
        await self._box.catch_up()
        busy, self._busy = self._busy, []
        for workload in busy:
            with workload.source.naming_errors():
                if workload.step():
                    self._busy.append(workload)
        await self._box.catch_up()
        return before != (len(self.pods.made), len(self.pods.removed))

    def _deleted(self, manifest: Manifest) -> None:
        if manifest["kind"] == Pod.kind:
            self._victims.append(manifest)

    def _warn_of_unknown_fields(self, source: Source) -> None:
        is_workload = (source.manifest["apiVersion"], source.kind) in CONTROLLERS
        if not source.dumped and (is_workload or source.kind == Pod.kind):
            for problem in unknown_fields(Model if is_workload else Pod, source.manifest):
                logger.warning("%s", source.error(problem))

    def _workload(self, source: Source) -> Workload | None:
        controller = CONTROLLERS.get((source.manifest["apiVersion"], source.kind))
        metadata = source.manifest["metadata"]
        if controller is None or "deletionTimestamp" in metadata:
            return None
        for owner in metadata.get("ownerReferences", ()):
            if owner.get("kind") == Deployment.kind and self._box.cluster.get(
                Deployment, owner.get("name", ""), source.namespace
            ):
                return None
        with source.naming_errors():
            return controller(source, self.pods)

    def _provide(self, source: Source) -> None:
        pod = self._box.cluster.get(Pod, source.name, source.namespace) or {}
        if not pod["spec"].get("nodeName"):
            with source.naming_errors():
                self.pods.claims.provide(pod)
            if "resourceClaims" in pod["spec"]:
                self._box.cluster.put(pod)


async def expand(box: Sandbox) -> None:
    """Add to the pending pods those that the files' workloads would make at once."""
    controllers = Controllers(box)
    await controllers.step()
    known = [(pod.name, pod.namespace) for pod in box.pending]
    pods = (box.pod(*key) for key in dict.fromkeys((*known, *controllers.pods.made.values())))
    box.pending = [pod for pod in pods if pod and not pod.node_name]
