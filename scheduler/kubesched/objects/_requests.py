"""How much of each resource a pod takes. Sums are in thousandths, and rounded once at the end."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, TypeAlias

from kubesched.objects._quantity import Resources

if TYPE_CHECKING:
    from kubesched.objects._pod import Container, Pod

_Amounts: TypeAlias = Mapping[str, int]

_WHEN_MISSING = Resources.parse({"cpu": "100m", "memory": "200Mi"})._milli


def is_pod_level(resource: str) -> bool:
    """Whether `spec.resources` may set this resource for the pod as a whole."""
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def pod_requests(pod: Pod) -> Resources:
    spec = pod.spec
    plain = not (spec.init_containers or spec.resources or spec.overhead or pod.status.container_statuses)
    if plain and len(spec.containers) == 1:
        return spec.containers[0].resources.requests
    return _total(pod, {})


def scoring_requests(pod: Pod) -> Resources:
    if _pod_level(pod):
        assumed = {name: amount for name, amount in _WHEN_MISSING.items() if name not in pod.requests}
        return _total(pod, assumed)
    for container in pod.spec.containers + pod.spec.init_containers:
        if not container.resources.requests.keys() >= _WHEN_MISSING.keys():
            return _total(pod, _WHEN_MISSING)
    # An infeasible resize leaves a container with what it had, which may have lacked a request.
    return _total(pod, _WHEN_MISSING) if _resize_is_infeasible(pod) else pod.requests


def _total(pod: Pod, when_missing: _Amounts) -> Resources:
    sidecars: _Amounts = {}
    start_up: _Amounts = {}
    for container in pod.spec.init_containers:
        if container.is_sidecar:
            sidecars = _sum(sidecars, {**when_missing, **_while_resizing(pod, container)})
        else:
            own = {**when_missing, **container.resources.requests._milli}
            start_up = _max(start_up, _sum(sidecars, own))
    running = sidecars
    for container in pod.spec.containers:
        running = _sum(running, {**when_missing, **_while_resizing(pod, container)})
    total = {**_max(running, start_up), **_pod_level(pod)}
    return Resources._from_milli(_sum(total, pod.spec.overhead._milli))


def _pod_level(pod: Pod) -> _Amounts:
    if pod.spec.resources is None:
        return {}
    return {name: amount for name, amount in pod.spec.resources.requests._milli.items() if is_pod_level(name)}


def _while_resizing(pod: Pod, container: Container) -> _Amounts:
    """Until the kubelet has carried out a resize, the larger of the two sizes is taken."""
    desired = container.resources.requests._milli
    for status in pod.status.container_statuses + pod.status.init_container_statuses:
        if status.name == container.name and status.resources is not None:
            held = _max(status.resources.requests._milli, status.allocated_resources._milli)
            return held if _resize_is_infeasible(pod) else _max(held, desired)
    return desired


def _resize_is_infeasible(pod: Pod) -> bool:
    pending = pod.condition("PodResizePending")
    return pending is not None and pending.reason == "Infeasible"


def _sum(left: _Amounts, right: _Amounts) -> _Amounts:
    return {**left, **{name: amount + left.get(name, 0) for name, amount in right.items()}}


def _max(left: _Amounts, right: _Amounts) -> _Amounts:
    return {**left, **{name: max(amount, left.get(name, 0)) for name, amount in right.items()}}
