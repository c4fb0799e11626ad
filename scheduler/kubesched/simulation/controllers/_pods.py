"""Creating and removing pods for the controllers, and recording those changes."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Literal, TypeAlias

from kubesched.explanation._pods import TEMPLATE_HASH as TEMPLATE_HASH
from kubesched.explanation._pods import Owner as Owner
from kubesched.explanation._pods import is_mirror as is_mirror
from kubesched.explanation._pods import workload_of as workload_of
from kubesched.objects import Manifest, Pod, Selector
from kubesched.simulation._kinds import PersistentVolumeClaim, controller_kind
from kubesched.simulation._problems import RefusedError, label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._admitter import Admitter
from kubesched.simulation.controllers._claims import Claims
from kubesched.simulation.controllers._names import Names
from kubesched.simulation.controllers._successors import is_daemon, successor_of

RemovalCause: TypeAlias = Literal[
    "preempted", "drained", "scaled down", "updated", "deleted", "finished", "terminating"
]


@dataclass(slots=True)
class RemovedPod:
    pod: Pod
    cause: RemovalCause
    successor: str = ""
    """The name of the pod that took its place."""
    refusal: RefusedError | None = None
    """Why no pod could."""


class Pods:
    """Changes appear in `owned` only after `Sandbox.catch_up`."""

    def __init__(self, box: Sandbox, admitter: Admitter) -> None:
        self.box, self.names, self.admitter = box, Names(box.cluster), admitter
        self.claims = Claims(box, self.names, admitter)
        self.made: dict[str, tuple[str, str]] = {}
        """The name and namespace of each new pod, by UID."""
        self.unscheduled: set[str] = set()
        """The UIDs of new pods whose template sets `nodeName`."""
        self.refused: dict[str, str] = {}
        """Of those, the ones that a kubelet refused in the course of a timed run, with the reason."""
        self.in_grace: set[str] = set()
        """The UIDs of a timed run's terminating victims. Each is replaced when it has left."""
        self.removed: list[RemovedPod] = []
        self.on_created: Callable[[Manifest], None] = lambda _: None
        self.on_removed: Callable[[Pod], None] = lambda _: None
        self._serials = count(1)
        self._owned: defaultdict[Owner, dict[str, None]] = defaultdict(dict)
        self._orphans: defaultdict[str, list[Pod]] = defaultdict(list)
        self._controlled: defaultdict[str, list[Pod]] = defaultdict(list)
        for pod in box.pods:
            if owner := pod.controller:
                self._controlled[pod.namespace].append(pod)
                self._owned[owner.kind, pod.namespace, owner.name][pod.name] = None
            else:
                self._orphans[pod.namespace].append(pod)
        self._by_name_prefix: defaultdict[tuple[str, str], list[Owner]] = defaultdict(list)
        for kind, namespace, name in self._owned:
            if kind == "ReplicaSet":
                self._by_name_prefix[namespace, name.rpartition("-")[0]].append((kind, namespace, name))

    def replica_sets(self, deployment: str, namespace: str) -> list[Owner]:
        """The ReplicaSets that have pods and are named `DEPLOYMENT-HASH`."""
        return self._by_name_prefix[namespace, deployment]

    def owned(self, owner: Owner) -> Iterator[Pod]:
        """The owner's pods that are neither finished nor terminating, and those that are `in_grace`."""
        for name in self._owned.get(owner, ()):
            pod = self.box.pod(name, owner[1])
            if pod and (pod.uid in self.in_grace or not (pod.finished or pod.terminating)):
                yield pod

    def controlled(self, namespace: str) -> Iterator[Pod]:
        """The namespace's pods that were active at the start, and had a controller."""
        return (pod for pod in self._controlled[namespace] if not (pod.finished or pod.terminating))

    def adopt(self, owner: Owner, selector: Selector) -> None:
        """Give this owner the matching pods that have no controller."""
        orphans = self._orphans[owner[1]]
        if adopted := {pod.name: None for pod in orphans if selector.matches(pod.labels)}:
            self._owned[owner] |= adopted
            orphans[:] = [pod for pod in orphans if pod.name not in adopted]

    def create(
        self, pod: Manifest, *, like: Pod | None = None, devices: dict[str, Manifest] | None = None
    ) -> None:
        """Store a new pod and its claims. `like` is the pod that it is modelled on. Raises RefusedError."""
        self.box.applier.add_defaults(pod, again=like is not None)
        if not (like and is_mirror(like)):  # A static pod runs whether or not its mirror is admitted.
            self.admitter.check(pod)
        metadata = pod["metadata"]
        metadata["uid"] = f"uid-pod-{next(self._serials)}"
        namespace = metadata["namespace"]
        self.claims.provide(pod, devices)
        for volume in pod["spec"].get("volumes", ()):
            claim_name = volume.get("persistentVolumeClaim", {}).get("claimName", "")
            if self.box.applier.is_new(PersistentVolumeClaim, claim_name, namespace):
                self.claims.bind(claim_name, namespace)
        self.admitter.put(pod)
        self.record(pod, static=like is not None and is_mirror(like))

    def record(self, pod: Manifest, *, static: bool = False) -> None:
        """Count a pod that has been stored among the new ones."""
        metadata = pod["metadata"]
        name, namespace = metadata["name"], metadata["namespace"]
        self.made[metadata["uid"]] = name, namespace
        if pod["spec"].get("nodeName") and not static:
            self.unscheduled.add(metadata["uid"])
        for owner in metadata.get("ownerReferences", ()):
            self._owned[owner["kind"], namespace, owner["name"]][name] = None
        self.on_created(pod)

    def finish(self, pod: Pod) -> None:
        """The pod succeeds. It stays in the cluster, and gives up its quota and devices."""
        manifest = self.box.cluster.get(Pod, pod.name, pod.namespace) or {}
        self.admitter.policies.refund(manifest)
        manifest["status"] = {**manifest.get("status", {}), "phase": "Succeeded"}
        self.box.cluster.put(manifest)
        self.admitter.policies.charge(manifest)  # It still counts as an object.
        self.claims.release(pod)
        if owner := pod.controller:
            self._owned[owner.kind, pod.namespace, owner.name].pop(pod.name, None)

    def remove(self, pod: Pod, cause: RemovalCause, *, replace: bool = False) -> None:
        """With `replace`, also create the pod that its controller would make next."""
        devices = self.claims.device_templates(pod)
        stored = self.box.cluster.get(Pod, pod.name, pod.namespace)
        if stored and stored["metadata"]["uid"] == pod.uid:
            self.box.cluster.remove(stored)
        if pod.namespace in self.admitter.policies.quotas:
            self.admitter.policies.refund(pod.manifest())
        self.claims.release(pod)
        self.removed.append(removal := RemovedPod(pod, cause))
        self.on_removed(pod)
        if replace:
            generated = pod.controller is not None and pod.controller.kind != "StatefulSet"
            name = self.name_like(pod) if generated else pod.name
            self.box.need(*filter(None, [controller_kind(pod)]))
            try:
                self.create(successor_of(self.box, pod, name), like=pod, devices=devices)
                removal.successor = name
            except RefusedError as refusal:
                removal.refusal = refusal

    def name_like(self, pod: Pod) -> str:
        prefix = pod.manifest()["metadata"].get("generateName")
        return self.names.generate(Pod, prefix or f"{(pod.controller or pod).name}-", pod.namespace)


def is_unready(pod: Pod) -> bool:
    """Whether the input shows it running and not ready. Nothing here would change that."""
    ready = pod.condition("Ready")
    return pod.status.phase == "Running" and ready is not None and ready.status != "True"


def is_node_local(pod: Pod) -> bool:
    """DaemonSet pods and static pods exist once per node, and a drain leaves them alone."""
    return is_daemon(pod) or is_mirror(pod)


def subject_of(pod: Pod) -> Owner:
    """What a problem with the pod is reported under: its workload, or else itself."""
    return workload_of(pod) or (Pod.kind, pod.namespace, pod.name)


def by_workload(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    """By the label of each pod's subject."""
    groups = defaultdict(list)
    for pod in pods:
        groups[label(*subject_of(pod))].append(pod)
    return groups
