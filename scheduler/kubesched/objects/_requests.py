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
    """Sums are kept in place, so that each container costs only as much as it requests."""
    held, infeasible = _held(pod), _resize_is_infeasible(pod)

    def current(container: Container) -> _Amounts:
        """Until the kubelet has carried out a resize, the larger of the two sizes is taken."""
        amounts = container.resources.requests._milli
        if container.name in held:
            amounts = held[container.name] if infeasible else _max(held[container.name], amounts)
        return {**when_missing, **amounts}

    running: dict[str, int] = {}
    start_up: dict[str, int] = {}
    for container in pod.spec.init_containers:
        if container.is_sidecar:
            _add(running, current(container))
        else:
            for name, amount in {**when_missing, **container.resources.requests._milli}.items():
                start_up[name] = max(start_up.get(name, 0), running.get(name, 0) + amount)
    for container in pod.spec.containers:
        _add(running, current(container))
    total = {**_max(running, start_up), **_pod_level(pod)}
    _add(total, pod.spec.overhead._milli)
    return Resources._from_milli(total)


def _pod_level(pod: Pod) -> _Amounts:
    if pod.spec.resources is None:
        return {}
    return {name: amount for name, amount in pod.spec.resources.requests._milli.items() if is_pod_level(name)}


def _held(pod: Pod) -> Mapping[str, _Amounts]:
    """What the kubelet has given each container."""
    return {
        status.name: _max(status.resources.requests._milli, status.allocated_resources._milli)
        for status in reversed(pod.status.container_statuses + pod.status.init_container_statuses)
        if status.resources is not None
    }


def _resize_is_infeasible(pod: Pod) -> bool:
    pending = pod.condition("PodResizePending")
    return pending is not None and pending.reason == "Infeasible"


def _add(total: dict[str, int], amounts: _Amounts) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount


def _max(left: _Amounts, right: _Amounts) -> _Amounts:
    return {**left, **{name: max(amount, left.get(name, 0)) for name, amount in right.items()}}
