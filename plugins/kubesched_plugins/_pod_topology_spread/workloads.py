"""The group that default constraints spread: the pods that share a pod's Services and controller."""

from collections.abc import Iterable

from kubesched import Handle, Pod
from kubesched.objects import LabelSelector, Object, Selector, Struct


class _PlainSpec(Struct, frozen=True):
    selector: dict[str, str] = {}


class _SetSpec(Struct, frozen=True):
    selector: LabelSelector = LabelSelector()


class Service(Object, frozen=True):
    api_version, kind, plural = "v1", "Service", "services"
    spec: _PlainSpec = _PlainSpec()


class ReplicationController(Object, frozen=True):
    api_version, kind, plural = "v1", "ReplicationController", "replicationcontrollers"
    spec: _PlainSpec = _PlainSpec()


class ReplicaSet(Object, frozen=True):
    api_version, kind, plural = "apps/v1", "ReplicaSet", "replicasets"
    spec: _SetSpec = _SetSpec()


class StatefulSet(Object, frozen=True):
    api_version, kind, plural = "apps/v1", "StatefulSet", "statefulsets"
    spec: _SetSpec = _SetSpec()


CONTROLLERS = (ReplicationController, ReplicaSet, StatefulSet)
_CONTROLLERS = {(kind.api_version, kind.kind): kind for kind in CONTROLLERS}


def default_selector(handle: Handle, pod: Pod) -> Selector:
    """Empty if the pod belongs to nothing."""
    labels: dict[str, str] = {}
    if services := handle.store(Service):
        for label in pod.labels.items():
            for service in services.lookup(_by_one_label, (pod.namespace, label)):
                if service.spec.selector.items() <= pod.labels.items():
                    labels |= service.spec.selector
    owner = pod.controller
    kind = _CONTROLLERS.get((owner.api_version, owner.kind)) if owner else None
    controller = handle.store(kind).get(owner.name, pod.namespace) if owner and kind else None
    if isinstance(controller, ReplicaSet | StatefulSet):
        return Selector.of(labels) & Selector.compile(controller.spec.selector)
    if isinstance(controller, ReplicationController):
        labels |= controller.spec.selector
    return Selector.of(labels)


def _by_one_label(service: Service) -> Iterable[tuple[str, tuple[str, str]]]:
    return [(service.namespace, min(service.spec.selector.items()))] if service.spec.selector else []
