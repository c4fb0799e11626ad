"""How much of each resource a pod takes. Sums are in thousandths, and rounded once at the end."""

from collections.abc import Callable, Mapping
from functools import lru_cache, reduce
from typing import NamedTuple, TypeAlias

from kubesched.objects._pod_parts import Container, ContainerStatus, PodSpec, PodStatus, ResourceRequirements
from kubesched.objects._quantity import Resources, Spelling, as_spelled

_Amounts: TypeAlias = Mapping[str, int]
_Size: TypeAlias = Callable[[Container], _Amounts]

_MAX_PLAIN_CONTAINERS = 16
_WHEN_MISSING = Resources.parse({"cpu": "100m", "memory": "200Mi"})._milli


class ResizeRules(NamedTuple):
    """How a pod counts until the kubelet has carried out its resize. The defaults are those of 1.34."""

    pod_level: bool = False
    """Whether the pod's own `status.resources` and `status.allocatedResources` count."""
    by_totals: bool = False
    """Whether the largest of the pod's totals is taken, rather than the largest size of each container."""


def is_pod_level(resource: str) -> bool:
    """Whether `spec.resources` may set this resource for the pod as a whole."""
    return resource in ("cpu", "memory") or resource.startswith("hugepages-")


def plain_requests(spec: PodSpec, status: PodStatus) -> tuple[Resources, Resources] | None:
    """Both totals, for most pods: a few containers, and no resize under way. Replicas share the result."""
    containers = spec.containers + spec.init_containers
    if spec.resources or spec.overhead or status.resources or len(containers) > _MAX_PLAIN_CONTAINERS:
        return None
    sizes = {each.name: each.resources.requests for each in containers}
    for shown in status.container_statuses + status.init_container_statuses:
        size, allocated, actual = sizes.get(shown.name), shown.allocated_resources, shown.resources
        if (allocated and allocated is not size) or (actual and actual.requests is not size):
            return None
    spellings = [each._spelling for each in sizes.values()]
    if None in spellings or len(sizes) < len(containers) or _resize_is_infeasible(status):
        return None
    return _plain_totals(tuple([each.restart_policy for each in spec.init_containers]), *spellings)


@lru_cache(maxsize=4096)
def _plain_totals(init_policies: tuple[str, ...], *spellings: Spelling) -> tuple[Resources, Resources]:
    count = len(spellings) - len(init_policies)
    containers = tuple(
        Container(resources=ResourceRequirements(as_spelled(spelling)), restart_policy=policy)
        for spelling, policy in zip(spellings, ("",) * count + init_policies, strict=True)
    )
    spec = PodSpec(containers[:count], containers[count:])
    requests, scoring = (_sum(spec, _desired, _desired, each) for each in ({}, _WHEN_MISSING))
    total = Resources._from_milli(requests)
    return total, total if scoring == requests else Resources._from_milli(scoring)


def pod_requests(spec: PodSpec, status: PodStatus, rules: ResizeRules) -> Resources:
    return _total(spec, status, rules, {})


def scoring_requests(spec: PodSpec, status: PodStatus, rules: ResizeRules, requests: Resources) -> Resources:
    if spec.resources and _pod_level(spec.resources.requests._milli):
        assumed = {name: amount for name, amount in _WHEN_MISSING.items() if name not in requests}
        return _total(spec, status, rules, assumed)
    for container in spec.containers + spec.init_containers:
        if not container.resources.requests.keys() >= _WHEN_MISSING.keys():
            return _total(spec, status, rules, _WHEN_MISSING)
    # What a container had before its resize may have lacked a request.
    if _resize_is_infeasible(status) or (rules.by_totals and _has_resized_container(spec, status)):
        return _total(spec, status, rules, _WHEN_MISSING)
    return requests


def _total(spec: PodSpec, status: PodStatus, rules: ResizeRules, when_missing: _Amounts) -> Resources:
    if rules.by_totals:
        containers = _largest_total(spec, status, rules, when_missing)
    else:
        containers = _total_of_largest(spec, status, when_missing)
    total = {**containers, **_pod_level_requests(spec, status, rules)}
    _add(total, spec.overhead._milli)
    return Resources._from_milli(total)


def _total_of_largest(spec: PodSpec, status: PodStatus, when_missing: _Amounts) -> _Amounts:
    """Each container counts at the largest of its desired, allocated and actual sizes."""
    statuses, infeasible = _statuses(status), _resize_is_infeasible(status)

    def largest(container: Container) -> _Amounts:
        if (shown := statuses.get(container.name)) is None or shown.resources is None:
            return _desired(container)
        held = _max(shown.resources.requests._milli, shown.allocated_resources._milli)
        return held if infeasible else _max(held, _desired(container))

    return _sum(spec, largest, _desired, when_missing)


def _largest_total(spec: PodSpec, status: PodStatus, rules: ResizeRules, when_missing: _Amounts) -> _Amounts:
    """The largest of the desired, allocated and actual totals. Moving CPU between containers is free."""
    statuses, infeasible = _statuses(status), _resize_is_infeasible(status)

    def allocated(container: Container) -> _Amounts:
        if (shown := statuses.get(container.name)) and shown.allocated_resources:
            return shown.allocated_resources._milli
        return {} if infeasible else _desired(container)

    def actual(container: Container) -> _Amounts:
        if (shown := statuses.get(container.name)) and shown.resources and shown.resources.requests:
            return shown.resources.requests._milli
        return allocated(container)

    totals = [] if infeasible else [_sum(spec, _desired, _desired, when_missing)]
    if rules.pod_level and status.allocated_resources and status.resources and status.resources.requests:
        totals += status.allocated_resources._milli, status.resources.requests._milli
    elif infeasible or _has_resized_container(spec, status):
        totals += (_sum(spec, size, size, when_missing) for size in (allocated, actual))
    return reduce(_max, totals)


def _sum(spec: PodSpec, size: _Size, init_size: _Size, when_missing: _Amounts) -> _Amounts:
    """Sums are kept in place, so that each container costs only as much as it requests."""
    running: dict[str, int] = {}
    start_up: dict[str, int] = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            _add(running, {**when_missing, **size(container)})
        else:
            for name, amount in {**when_missing, **init_size(container)}.items():
                start_up[name] = max(start_up.get(name, 0), running.get(name, 0) + amount)
    for container in spec.containers:
        _add(running, {**when_missing, **size(container)})
    return _max(running, start_up)


def _pod_level_requests(spec: PodSpec, status: PodStatus, rules: ResizeRules) -> _Amounts:
    desired = _pod_level(spec.resources.requests._milli) if spec.resources else {}
    if not (desired and rules.pod_level and status.resources):
        return desired
    held = status.resources.requests._milli
    held = _pod_level(_max(held, status.allocated_resources._milli) if status.allocated_resources else held)
    return held if _resize_is_infeasible(status) else _max(held, desired)


def _pod_level(amounts: _Amounts) -> _Amounts:
    return {name: amount for name, amount in amounts.items() if is_pod_level(name)}


def _desired(container: Container) -> _Amounts:
    return container.resources.requests._milli


def _statuses(status: PodStatus) -> Mapping[str, ContainerStatus]:
    return {each.name: each for each in reversed(status.container_statuses + status.init_container_statuses)}


def _shows(status: ContainerStatus, requests: Resources) -> bool:
    """Whether every size that the status gives is this one."""
    allocated, actual = status.allocated_resources, status.resources.requests if status.resources else None
    return (not allocated or allocated._milli == requests._milli) and (
        not actual or actual._milli == requests._milli
    )


def _has_resized_container(spec: PodSpec, status: PodStatus) -> bool:
    statuses = _statuses(status)
    return bool(statuses) and any(
        each.name in statuses and not _shows(statuses[each.name], each.resources.requests)
        for each in spec.containers + spec.init_containers
    )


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
