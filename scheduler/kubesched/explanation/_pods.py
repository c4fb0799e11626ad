"""What a pod says of its workload, and of its scheduler."""

from typing import TypeAlias

from kubesched.objects import Pod

Owner: TypeAlias = tuple[str, str, str]
"""A controller's kind, namespace and name."""

TEMPLATE_HASH = "pod-template-hash"
_MIRROR = "kubernetes.io/config.mirror"


def is_mirror(pod: Pod) -> bool:
    return _MIRROR in pod.annotations


def workload_of(pod: Pod) -> Owner | None:
    """The pod's controller, or the Deployment if that controller is its ReplicaSet."""
    if (owner := pod.controller) is None or is_mirror(pod):
        return None
    suffix = f"-{pod.labels.get(TEMPLATE_HASH)}"
    if owner.kind == "ReplicaSet" and owner.name.endswith(suffix):
        return "Deployment", pod.namespace, owner.name.removesuffix(suffix)
    return owner.kind, pod.namespace, owner.name


def is_untried(pod: Pod) -> bool:
    """A scheduler either binds a pod or says why not. The API server itself marks a gated pod."""
    return not (
        pod.node_name or pod.terminating or pod.spec.scheduling_gates or pod.condition("PodScheduled")
    )
