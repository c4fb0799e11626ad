"""How much of each resource a pod takes. Sums are in thousandths, and rounded once at the end."""

from collections.abc import Mapping
from typing import TypeAlias

from kubesched.objects._pod_parts import Container, PodSpec, PodStatus
from kubesched.objects._quantity import Resources

_Amounts: TypeAlias = Mapping[str, int]

_WHEN_MISSING = Resources.parse({"cpu": "100m", "memory": "200Mi"})._milli


def is_pod_level(resource: str) -> bool:
    """Whether `spec.resources` may set this resource for the pod as a whole."""
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def pod_requests(spec: PodSpec, status: PodStatus) -> Resources:
    plain = not (spec.init_containers or spec.resources or spec.overhead or status.container_statuses)
    if plain and len(spec.containers) == 1:
        return spec.containers[0].resources.requests
    return _total(spec, status, {})


def scoring_requests(spec: PodSpec, status: PodStatus, requests: Resources) -> Resources:
    if _pod_level(spec):
        assumed = {name: amount for name, amount in _WHEN_MISSING.items() if name not in requests}
        return _total(spec, status, assumed)
    for container in spec.containers + spec.init_containers:
        if not container.resources.requests.keys() >= _WHEN_MISSING.keys():
            return _total(spec, status, _WHEN_MISSING)
    # An infeasible resize leaves a container with what it had, which may have lacked a request.
    return _total(spec, status, _WHEN_MISSING) if _resize_is_infeasible(status) else requests


def _total(spec: PodSpec, status: PodStatus, when_missing: _Amounts) -> Resources:
    """Sums are kept in place, so that each container costs only as much as it requests."""
    held, infeasible = _held(status), _resize_is_infeasible(status)

    def current(container: Container) -> _Amounts:
        """Until the kubelet has carried out a resize, the larger of the two sizes is taken."""
        amounts = container.resources.requests._milli
        if container.name in held:
            amounts = held[container.name] if infeasible else _max(held[container.name], amounts)
        return {**when_missing, **amounts}

    running: dict[str, int] = {}
    start_up: dict[str, int] = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            _add(running, current(container))
        else:
            for name, amount in {**when_missing, **container.resources.requests._milli}.items():
                start_up[name] = max(start_up.get(name, 0), running.get(name, 0) + amount)
    for container in spec.containers:
        _add(running, current(container))
    total = {**_max(running, start_up), **_pod_level(spec)}
    _add(total, spec.overhead._milli)
    return Resources._from_milli(total)


def _pod_level(spec: PodSpec) -> _Amounts:
    if spec.resources is None:
        return {}
    return {name: amount for name, amount in spec.resources.requests._milli.items() if is_pod_level(name)}


def _held(status: PodStatus) -> Mapping[str, _Amounts]:
    """What the kubelet has given each container."""
    return {
        each.name: _max(each.resources.requests._milli, each.allocated_resources._milli)
        for each in reversed(status.container_statuses + status.init_container_statuses)
        if each.resources is not None
    }


def _resize_is_infeasible(status: PodStatus) -> bool:
    for condition in status.conditions:
        if condition.type == "PodResizePending":
            return condition.reason == "Infeasible"
    return False


def _add(total: dict[str, int], amounts: _Amounts) -> None:
    for name, amount in amounts.items():
        total[name] = total.get(name, 0) + amount


def _max(left: _Amounts, right: _Amounts) -> _Amounts:
    return {**left, **{name: max(amount, left.get(name, 0)) for name, amount in right.items()}}
