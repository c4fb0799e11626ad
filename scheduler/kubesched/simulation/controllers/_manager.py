"""The controllers that scheduling waits for, run in rounds."""

import logging
from collections import Counter

from kubesched.objects import Manifest, Pod
from kubesched.simulation._kinds import Deployment, PersistentVolumeClaim
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._pods import Cause, Pods, is_mirror, workload_of
from kubesched.simulation.controllers._workloads import CONTROLLERS, DaemonSet, Workload
from kubesched.simulation.controllers._workloads.model import Model
from kubesched.simulation.input._manifests import Source
from kubesched.simulation.input._unknown_fields import slips

logger = logging.getLogger(__name__)
# Each victim has a lower priority than the last, unless a plugin's preemption goes round in circles.
_MAX_SUCCESSORS = 100


class Controllers:
    """They make the pods of the files' workloads and their claims, and replace pods that are evicted."""

    def __init__(self, box: Sandbox) -> None:
        self.pods, self._box = Pods(box), box
        for source in box.applied:
            self._point_out_slips(source)
        found = filter(None, map(self._workload, box.applied))
        # DaemonSets first, as on a node that has just joined.
        self.workloads = {
            each.key: each for each in sorted(found, key=lambda each: type(each) is not DaemonSet)
        }
        self._busy = list(self.workloads.values())
        self._victims: list[Manifest] = []
        self._successions: Counter[tuple[str, str]] = Counter()
        box.cluster.on_delete = self._deleted
        for source in box.applied:
            if source.kind == Pod.kind and box.applier.is_new(Pod, source.name, source.namespace):
                self._provide(source)

    def bind_claims(self) -> None:
        """Bind the claims that the files bring. One that is pending in a cluster is so for a reason."""
        for source in self._box.applied:
            if source.kind == PersistentVolumeClaim.kind and not source.dumped:
                with source.blamed():
                    self.pods.claims.bind(source.name, source.namespace)

    def evict(self, pod: Pod, cause: Cause, *, even_bare: bool = False) -> None:
        """Remove a pod, and replace it as its controller would."""
        key = workload_of(pod)
        workload = self.workloads.get(key) if key else None
        successions = self._successions[pod.namespace, pod.name] + 1
        replace = (even_bare or bool(key)) and not is_mirror(pod) and successions <= _MAX_SUCCESSORS
        # The rollout makes a new pod in the place of an outdated one.
        self.pods.remove(pod, cause, replace=replace and not (workload and pod.uid in workload.outdated))
        self._successions[pod.namespace, self.pods.departures[-1].successor] = successions

    async def step(self) -> bool:
        """One round. Returns whether it changed anything."""
        before = len(self.pods.made), len(self.pods.departures)
        while self._victims:
            self.evict(Pod.from_manifest(self._victims.pop(0)), "preempted")
        await self._box.catch_up()
        busy, self._busy = self._busy, []
        for workload in busy:
            with workload.source.blamed():
                self._busy += [workload] if workload.step() else []
        await self._box.catch_up()
        return before != (len(self.pods.made), len(self.pods.departures))

    def _deleted(self, manifest: Manifest) -> None:
        if manifest["kind"] == Pod.kind:
            self._victims.append(manifest)

    def _point_out_slips(self, source: Source) -> None:
        is_workload = (source.manifest["apiVersion"], source.kind) in CONTROLLERS
        if not source.dumped and (is_workload or source.kind == Pod.kind):
            for slip in slips(Model if is_workload else Pod, source.manifest):
                logger.warning("%s", source.error(slip))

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
        with source.blamed():
            return controller(source, self.pods)

    def _provide(self, source: Source) -> None:
        pod = self._box.cluster.get(Pod, source.name, source.namespace) or {}
        if not pod["spec"].get("nodeName"):
            with source.blamed():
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
