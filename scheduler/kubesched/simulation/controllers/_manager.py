"""The controllers that scheduling waits for, run in rounds."""

from collections import Counter
from collections.abc import Iterable

from kubesched.config._errors import InputError
from kubesched.objects import Manifest, Node, Pod
from kubesched.simulation._kinds import PersistentVolumeClaim, from_template
from kubesched.simulation._problems import RefusedError
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.admission._validation import missing_limits
from kubesched.simulation.controllers._admitter import Admitter
from kubesched.simulation.controllers._deletion import delete
from kubesched.simulation.controllers._kubelet import unbound_volume
from kubesched.simulation.controllers._pods import Pods, RemovalCause, is_mirror, workload_of
from kubesched.simulation.controllers._release import Release, ReleaseOptions
from kubesched.simulation.controllers._successors import why_lost
from kubesched.simulation.controllers._workloads import DaemonSet, PodMaker
from kubesched.simulation.controllers._workloads.model import MAX_PODS
from kubesched.simulation.input._source import Source

# Stops a preemption plugin that evicts in a cycle. Default preemption ends, since priorities decrease.
_MAX_REPLACEMENTS = 100


class Controllers:
    """They make the pods of the workloads that have been started, and replace pods that are evicted."""

    def __init__(
        self, box: Sandbox, options: ReleaseOptions | None = None, *, enforcing: bool = True
    ) -> None:
        options = options or ReleaseOptions()
        self._box = box
        self.deleted_pods = {pod.uid: pod for wanted in options.deleted for pod in delete(box, wanted)}
        self.pods = Pods(box, Admitter(box, enforcing=enforcing))
        self.pods.admitter.admit_files()
        self.release = release = Release(self.pods, options)
        self.workloads, self.asked = release.workloads, release.asked
        self._busy: list[PodMaker] = []
        self.starts = 0
        self._victims: list[Manifest] = []
        self._replacements: Counter[tuple[str, str]] = Counter()
        box.cluster.on_delete = self._deleted

    @property
    def busy(self) -> bool:
        return bool(self._busy or self._victims)

    def check_size(self, more: int = 0) -> None:
        """Raises InputError if the workloads lack too many pods, together with `more`."""
        total = more + sum(each.missing() for each in self.workloads.values())
        if total > MAX_PODS:
            raise InputError(f"the input asks for {total:,} new pods, and the limit is {MAX_PODS:,}")

    def start(self, workloads: Iterable[PodMaker]) -> None:
        """Let these act from the next step on: DaemonSets first, as on a node that has just joined."""
        self._busy += sorted(workloads, key=lambda each: type(each) is not DaemonSet)
        self.starts += 1

    def stop(self, workload: PodMaker) -> None:
        self._busy = [each for each in self._busy if each is not workload]

    def remove_deleted_pods(self) -> None:
        for pod in self.deleted_pods.values():
            if self._box.cluster.get(Pod, pod.name, pod.namespace):
                self.pods.remove(pod, "deleted")

    def admit_pod(self, source: Source) -> Manifest | None:
        """Put a new pod of the files, which is stored already, to admission. None if it is refused."""
        box, admitter = self._box, self.pods.admitter
        pod = box.cluster.get(Pod, source.name, source.namespace) or {}
        node = pod["spec"].get("nodeName")
        try:
            with source.naming_errors():
                changed = admitter.check(pod)
                if not node:
                    self.pods.claims.provide(pod)
        except RefusedError as refusal:
            box.cluster.remove(pod)
            self._refused(source, refusal)
            return None
        admitter.policies.charge(pod)
        for reason in missing_limits(pod["spec"]) if admitter.enforcing and not node else ():
            box.problems.add(
                "missing-limit", source.label, f"{source.label} is not valid as it is: {reason}."
            )
        # Where the nodes are written by hand too, a pod with a node describes the cluster.
        if node and not box.applier.is_new(Node, node, "") and self._has_real_nodes():
            self.pods.unscheduled.add(pod["metadata"]["uid"])
        if changed or "resourceClaims" in pod["spec"]:
            box.cluster.put(pod)
        return pod

    def create_pod(self, source: Source) -> None:
        """Create a pod of the files that was held back."""
        try:
            with source.naming_errors():
                self.pods.create(from_template(Pod, source.name, source.namespace, source.manifest))
        except RefusedError as refusal:
            self._refused(source, refusal)

    def bind_claims(self) -> None:
        """Bind the files' new claims. Claims that were pending in a cluster stay pending."""
        for source in self._box.applied:
            if source.kind == PersistentVolumeClaim.kind and not source.dumped:
                with source.naming_errors():
                    self.pods.claims.bind(source.name, source.namespace)

    def evict(self, pod: Pod, cause: RemovalCause) -> None:
        """Remove a pod, and replace it as its controller would."""
        key = workload_of(pod)
        workload = self.workloads.get(key) if key else None
        replacements = self._replacements[pod.namespace, pod.name] + 1
        replace = not (self.why_lost(pod) or is_mirror(pod)) and replacements <= _MAX_REPLACEMENTS
        # An outdated pod is replaced by its rollout instead.
        leaves_anyway = pod.uid in self.deleted_pods or bool(workload and pod.uid in workload.outdated)
        self.pods.remove(pod, cause, replace=replace and not leaves_anyway)
        self._replacements[pod.namespace, self.pods.removed[-1].successor] = replacements

    def finish(self, pod: Pod) -> None:
        """The pod has run for its time."""
        self.pods.finish(pod)
        if workload := self.workloads.get(key) if (key := workload_of(pod)) else None:
            self.start([workload]) if workload.pod_succeeded(pod) else self.stop(workload)

    def why_lost(self, pod: Pod) -> str:
        return why_lost(self._box, pod)

    async def step(self) -> bool:
        """One round. Returns whether it changed anything."""
        before = len(self.pods.made), len(self.pods.removed)
        self._evict_victims()
        await self._box.catch_up()
        self._sync()
        await self._box.catch_up()
        return before != (len(self.pods.made), len(self.pods.removed))

    def act(self) -> None:
        """Half a round, for when the watches have caught up."""
        self._evict_victims() if self._victims else self._sync()

    def _evict_victims(self) -> None:
        while self._victims:
            self.evict(Pod.from_manifest(self._victims.pop(0)), "preempted")

    def _sync(self) -> None:
        current = (each for each in dict.fromkeys(self._busy) if self.workloads.get(each.key, each) is each)
        self._busy = [each for each in current if each.sync()]

    def _has_real_nodes(self) -> bool:
        return any(not self._box.applier.is_new(Node, each.name, "") for each in self._box.nodes)

    def _refused(self, source: Source, refusal: RefusedError) -> None:
        self._box.problems.add(refusal.code, source.label, f"{source.label} would be refused: {refusal}.")

    def _deleted(self, manifest: Manifest) -> None:
        if manifest["kind"] == Pod.kind:
            self._victims.append(manifest)


async def expand(box: Sandbox, options: ReleaseOptions | None = None) -> None:
    """Add to the pending pods those that the files' workloads would make at once, refused or not."""
    controllers = Controllers(box, options, enforcing=False)
    controllers.check_size()
    for source in controllers.pods.admitter.new_pods:
        controllers.admit_pod(source)
    workloads = controllers.workloads.values()
    controllers.start(each for each in workloads if not (each.waits_for_its_time and each.source.dumped))
    await controllers.step()
    box.applier.made |= {(Pod.kind, namespace, name) for name, namespace in controllers.pods.made.values()}
    given = {each.key for each in box.applied}
    bound = (pod for pod in box.pods if not given or (Pod.kind, pod.namespace, pod.name) in given)
    known = [
        (pod.name, pod.namespace)
        for pod in (*box.pending, *(pod for pod in bound if unbound_volume(box, pod)))
    ]
    pods = (box.pod(*key) for key in dict.fromkeys((*known, *controllers.pods.made.values())))
    box.pending = [pod for pod in pods if pod and (not pod.node_name or unbound_volume(box, pod))]
    for _, text in controllers.pods.admitter.policies.optional.doubts(box.pending, box.nodes):
        box.note(text)
