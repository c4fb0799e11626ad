"""The pod that a controller makes in the place of one that was evicted."""

from kubesched.objects import Manifest, Pod
from kubesched.simulation._kinds import ReplicaSet, StatefulSet, controller_of, copied, from_template
from kubesched.simulation._sandbox import Sandbox
from kubesched.simulation.input._overlay import covers

REVISION = "controller-revision-hash"
_CONTAINERS = ("containers", "initContainers")
# What admission derives from a class. The class need not be in the input if the pod has shown its effect.
_FROM_CLASS = {"priorityClassName": ("priority", "preemptionPolicy"), "runtimeClassName": ("overhead",)}


def successor_of(box: Sandbox, pod: Pod, name: str) -> Manifest:
    """From its controller's template, with what was injected. Without that template, a copy of the pod."""
    successor = copy_of(pod, name)
    controller = controller_of(box.cluster, pod)
    if not controller or is_daemon(pod) or _is_held_back(controller, pod):
        return successor
    template = copied(controller["spec"]["template"])
    old, new = successor["spec"], template["spec"]
    if _is_current(box, controller, pod):
        # Keep all that webhooks changed, but undo a resize.
        for field in _CONTAINERS:
            sizes = {each.get("name"): each.get("resources", {}) for each in new.get(field, ())}
            for container in old.get(field, ()):
                container["resources"] = sizes.get(container.get("name"), container.get("resources", {}))
        old |= {key: new[key] for key in ("nodeName", "resources") if key in new}
        return successor
    keep_injected(new, old)
    for class_name, fields in _FROM_CLASS.items():
        if class_name in new and new[class_name] == old.get(class_name):
            new |= {field: old[field] for field in fields if field in old}
    successor["metadata"]["labels"] |= template.get("metadata", {}).get("labels", {})
    return successor | {"spec": new}


def why_lost(box: Sandbox, pod: Pod) -> str:
    """Why nothing would replace the pod if it were evicted, or the empty string."""
    if pod.controller is None:
        return "it has no controller"
    job = controller_of(box.cluster, pod) if pod.controller.kind == "Job" else None
    if not job or "podFailurePolicy" in job["spec"]:
        return ""
    spent = job.get("status", {}).get("failed", 0) >= job["spec"].get("backoffLimit", 6)
    return "its Job has no retry left under backoffLimit" if spent else ""


def keep_injected(spec: Manifest, earlier: Manifest) -> None:
    """Add the containers and volumes that an earlier pod has and this one lacks."""
    for field in (*_CONTAINERS, "volumes"):
        own = {each.get("name") for each in spec.get(field, ())}
        if injected := [each for each in earlier.get(field, ()) if each.get("name") not in own]:
            spec[field] = [*spec.get(field, ()), *injected]


def copy_of(pod: Pod, name: str) -> Manifest:
    """The pod as it was before it had a node."""
    manifest = pod.manifest()
    copy = from_template(Pod, name, pod.namespace, manifest)
    copy["metadata"] |= {
        key: value
        for key, value in manifest["metadata"].items()
        if key in ("generateName", "ownerReferences")
    }
    copy["spec"].pop("nodeName", None)
    copy["spec"].pop("ephemeralContainers", None)
    if is_daemon(pod) and pod.node_name:
        pin(copy, pod.node_name)
    return copy


def pin(pod: Manifest, node_name: str) -> None:
    """Replace the required node affinity with one for this node, as the DaemonSet controller does."""
    term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node_name]}]}
    affinity = pod["spec"].setdefault("affinity", {}).setdefault("nodeAffinity", {})
    affinity["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": [term]}


def is_daemon(pod: Pod) -> bool:
    return pod.controller is not None and pod.controller.kind == "DaemonSet"


def _is_held_back(controller: Manifest, pod: Pod) -> bool:
    """A StatefulSet's pods below its partition come back in their old revision."""
    spec, ordinal = controller["spec"], pod.name.rpartition("-")[2]
    partition = spec.get("updateStrategy", {}).get("rollingUpdate", {}).get("partition", 0)
    if controller["kind"] != StatefulSet.kind or not partition or not ordinal.isdecimal():
        return False
    return bool(int(ordinal) - spec.get("ordinals", {}).get("start", 0) < partition)


def _is_current(box: Sandbox, controller: Manifest, pod: Pod) -> bool:
    """Whether the pod was made from the template as it is now."""
    template = controller["spec"]["template"]
    if controller["kind"] == ReplicaSet.kind and controller["metadata"].get("ownerReferences"):
        return True  # Its owner makes another ReplicaSet for another template.
    before = box.applier.overlaid.get((controller["kind"], pod.namespace, controller["metadata"]["name"]))
    if before and before["spec"]["template"] != template:
        return False
    if revision := controller.get("status", {}).get("updateRevision"):
        return bool(revision == pod.labels.get(REVISION))
    rules = {key: value for key, value in template["spec"].items() if key not in _CONTAINERS}
    names = {
        field: [{"name": each.get("name")} for each in template["spec"].get(field, ())]
        for field in _CONTAINERS
    }
    return covers(pod.manifest()["spec"], rules | names, admitted=True)
