"""What forbids moving a pod or giving up a node, whatever room there is."""

from typing import NamedTuple

import numpy as np

from kubesched.decision.gangs._markings import unread_markings
from kubesched.decision.gangs._unit import group_of
from kubesched.framework._nodes import BoolArray, Nodes
from kubesched.objects import Manifest, Node, NodeSelector, NodeSelectorTerm, Pod, Requirement, Struct
from kubesched.objects._object import Object
from kubesched.planning._planner import EMPTY_DIR, Planner
from kubesched.planning._results import KeepCode
from kubesched.simulation._kinds import PersistentVolume, PersistentVolumeClaim, controller_of
from kubesched.simulation._problems import CODES, Problem, label
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.controllers._disruption import Disruptions
from kubesched.simulation.controllers._pods import subject_of
from kubesched.simulation.controllers._successors import why_lost
from kubesched.simulation.scenarios._drain import CORDON, has_empty_dir

_SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_KARPENTER = ("karpenter.sh/do-not-disrupt", "karpenter.sh/do-not-evict")
_KEEPS_NODE = (
    "cluster-autoscaler.kubernetes.io/scale-down-disabled",
    "karpenter.sh/do-not-disrupt",
    "karpenter.sh/do-not-consolidate",
)
_CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")
_ZONE_LABELS = ("topology.kubernetes.io/zone", "failure-domain.beta.kubernetes.io/zone")


class Obstacle(NamedTuple):
    code: KeepCode
    text: str


class Mobility:
    def __init__(self, planner: Planner, box: Sandbox) -> None:
        self._box, self._allowed = box, planner.allowed
        self.disruptions = Disruptions(box)
        self._gang_kinds = {
            (each.group, each.kind) for each in planner.inputs.release.descriptions if each.gang
        }
        self._unready = {
            node.name
            for node in box.nodes
            if any(each.type == "Ready" and each.status != "True" for each in node.status.conditions)
        }
        self._names_node: dict[object, bool] = {}

    def of_node(self, node: Node) -> Obstacle | None:
        if any(each in node.labels for each in _CONTROL_PLANE):
            return Obstacle("control-plane", "It is a control plane node.")
        if key := _switched_on(node, _KEEPS_NODE):
            return Obstacle("do-not-evict", f"It has the annotation {key}.")
        return None

    def of_daemon(self, pod: Pod) -> Obstacle | None:
        """Karpenter lets a daemon keep its node. Cluster Autoscaler does not."""
        key = _switched_on(pod, _KARPENTER)
        return Obstacle("do-not-evict", f"{pod.key} has the annotation {key}.") if key else None

    async def of_pod(self, pod: Pod) -> Obstacle | None:
        decider = self._box.engine.decider
        if pod.annotations.get(_SAFE_TO_EVICT, "").lower() == "false":
            return Obstacle("do-not-evict", f"{pod.key} has the annotation {_SAFE_TO_EVICT}=false.")
        if annotated := self.of_daemon(pod):
            return annotated
        if why := why_lost(self._box, pod):
            return Obstacle("pod-lost", f"{pod.key} would be lost: {why}.")
        if not (profile := decider.router.profile_of(pod)):
            return Obstacle(
                "no-profile", f"{pod.key} is placed by {pod.spec.scheduler_name}, which has no profile."
            )
        if unread_markings(profile, pod) or self._of_gang_kind(pod) or await group_of(decider, profile, pod):
            return Obstacle("gang", f"{pod.key} is a member of a gang, whose work its eviction would stop.")
        if pod.node_name in self._unready:
            return Obstacle("not-ready", f"{pod.key} would never finish terminating: its node is not ready.")
        return self._local_storage(pod) or self._budget(pod) or self._return(pod)

    def _of_gang_kind(self, pod: Pod) -> bool:
        owner = pod.controller
        return owner is not None and (owner.api_version.rpartition("/")[0], owner.kind) in self._gang_kinds

    def _local_storage(self, pod: Pod) -> Obstacle | None:
        if has_empty_dir(pod):
            problem = Problem(EMPTY_DIR, label(*subject_of(pod)), "", CODES[EMPTY_DIR])
            if not any(each.covers(problem) for each in self._allowed):
                text = f"{pod.key} would lose its emptyDir. --allow {EMPTY_DIR} accepts that."
                return Obstacle("local-storage", text)
        if b'"hostPath"' in pod._json and pod.annotations.get(_SAFE_TO_EVICT, "").lower() != "true":
            expendable = pod.annotations.get(f"{_SAFE_TO_EVICT}-local-volumes", "").split(",")
            for name in _writable_host_paths(pod.manifest()["spec"]):
                if name not in expendable:
                    return Obstacle(
                        "local-storage", f"{pod.key} would leave its hostPath volume {name} behind."
                    )
        return None

    def _budget(self, pod: Pod) -> Obstacle | None:
        budgets = self.disruptions.guarding(pod)
        if len(budgets) > 1:
            names = " and ".join(each.label for each in budgets)
            return Obstacle("budget", f"{names} each select {pod.key}, so the Eviction API refuses it.")
        if budgets and budgets[0].allowed <= 0:
            return Obstacle(
                "budget", f"The {budgets[0].label} allows no eviction of {pod.key}: {budgets[0].why}."
            )
        return None

    def _return(self, pod: Pod) -> Obstacle | None:
        if pod.tolerates(CORDON):
            return Obstacle("pod-returns", f"{pod.key} tolerates a cordon, so it may come back.")
        if self.names_its_node(pod):
            return Obstacle("pod-returns", f"The template of {pod.key} names its node.")
        return None

    def names_its_node(self, pod: Pod) -> bool:
        key = pod.namespace, pod.controller
        if key not in self._names_node:
            controller = controller_of(self._box.cluster, pod)
            self._names_node[key] = bool(
                controller and controller["spec"]["template"]["spec"].get("nodeName")
            )
        return self._names_node[key]


class _VolumeAffinity(Struct, frozen=True):
    required: NodeSelector | None = None


class _VolumeSpec(Struct, frozen=True):
    node_affinity: _VolumeAffinity = _VolumeAffinity()


class _Volume(Object, frozen=True):
    spec: _VolumeSpec = _VolumeSpec()


def volume_reach(box: Sandbox, pod: Pod, nodes: Nodes) -> dict[str, BoolArray]:
    """For each of the pod's claims whose volume is not everywhere, the nodes that can reach it."""
    found = {}
    for source in filter(None, (each.persistent_volume_claim for each in pod.spec.volumes)):
        claim = box.cluster.get(PersistentVolumeClaim, source.claim_name, pod.namespace) or {}
        stored = box.cluster.get(PersistentVolume, claim.get("spec", {}).get("volumeName", ""))
        if stored and (masks := [nodes.matches(each) for each in _selectors(_Volume.from_manifest(stored))]):
            found[source.claim_name] = np.logical_and.reduce(masks)
    return found


def _selectors(volume: _Volume) -> list[NodeSelector]:
    found = [volume.spec.node_affinity.required] if volume.spec.node_affinity.required else []
    unlabelled = NodeSelectorTerm(tuple(Requirement(key, "DoesNotExist") for key in _ZONE_LABELS))
    for zones in filter(None, map(volume.labels.get, _ZONE_LABELS)):
        terms = (
            NodeSelectorTerm((Requirement(key, "In", tuple(zones.split("__"))),)) for key in _ZONE_LABELS
        )
        found.append(NodeSelector((*terms, unlabelled)))
    return found


def _switched_on(obj: Object, keys: tuple[str, ...]) -> str | None:
    """Karpenter also takes a duration, which counts as on here."""
    return next((key for key in keys if obj.annotations.get(key, "false").lower() != "false"), None)


def _writable_host_paths(spec: Manifest) -> list[str]:
    containers = (*spec.get("containers", ()), *spec.get("initContainers", ()))
    mounts = [mount for each in containers for mount in each.get("volumeMounts", ())]
    read_only = {each.get("name") for each in mounts} - {
        each.get("name") for each in mounts if not each.get("readOnly")
    }
    return [
        each["name"]
        for each in spec.get("volumes", ())
        if "hostPath" in each and each["name"] not in read_only
    ]
