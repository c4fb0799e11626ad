"""NodeResourcesFit's objections: which resource is short, and by how much."""

from collections.abc import Iterable, Iterator, Mapping
from fractions import Fraction

import numpy as np

from kubesched import BoolArray, Nodes, Objection, Pod, Remedy
from kubesched.objects import Manifest, Resources, parse_quantity
from kubesched_plugins._objections.wording import quantity


def shortages(
    pod: Pod, nodes: Nodes, resources: Iterable[str], served_by_devices: Mapping[str, BoolArray]
) -> Iterator[Objection | None]:
    for resource in resources:
        yield None
        wanted = 1 if resource == "pods" else pod.requests[resource]
        mask = nodes.allocatable(resource) - nodes.requested(resource) < wanted
        has_any = nodes.allocatable(resource) > 0
        if (mask & has_any).any():
            yield (_full if resource == "pods" else _short)(pod, resource, nodes, mask & has_any)
        if (lacking := mask & ~(has_any | served_by_devices.get(resource, False))).any():
            subject = "it has" if lacking.sum() == 1 else "they have"
            yield Objection(
                f"{_needs(pod, resource)}; {subject} none allocatable", mask=lacking, code="missing-resource"
            )


def _needs(pod: Pod, resource: str) -> str:
    if resource == "pods":
        return "needs room for a pod"
    return f"needs {quantity(resource, pod.requests[resource])} {_name(resource)}"


def _name(resource: str) -> str:
    return "CPU" if resource == "cpu" else resource


def _full(pod: Pod, resource: str, nodes: Nodes, mask: BoolArray) -> Objection:
    limits = nodes.allocatable(resource)[mask]
    span = f"{limits.min()}" if limits.min() == limits.max() else f"{limits.min()} to {limits.max()}"
    return Objection(f"full: at the limit of {span} pods", mask=mask, code="too-many-pods")


def _short(pod: Pod, resource: str, nodes: Nodes, mask: BoolArray) -> Objection:
    wanted, allocatable = pod.requests[resource], nodes.allocatable(resource)
    free = np.maximum(allocatable - nodes.requested(resource), 0)
    best = int(np.where(mask, free, -1).argmax())
    most, largest = quantity(resource, int(free[best])), int(allocatable[mask].max())
    alone, too_small = mask.sum() == 1, largest < wanted
    if alone and too_small and free[best] == largest:
        found = f"it has only {most}"
    elif alone:
        found = f"{most} of {quantity(resource, largest)} is free"
    else:
        found = f"the most free is {most}, on {nodes[best].name}" if free[best] else "none is free"
        found += ", and none is that large" * too_small
    if held := [each.key for each in nodes[best].added if each.requests[resource]]:
        found += f", with room held for the nominated pod {held[0]}"
    remedies = [*_lowered(pod, resource, most)]
    return Objection(
        f"{_needs(pod, resource)}; {found}",
        remedies,
        mask=mask,
        shortfall=1 - free / wanted,
        code="insufficient-resource",
    )


def _lowered(pod: Pod, resource: str, to: str) -> Iterator[Remedy]:
    """Lower the pod's request to `to`, by scaling every container's request by the same factor."""
    overhead, wanted = pod.spec.overhead[resource], pod.requests[resource]
    room = Resources.parse({resource: to})[resource] - overhead
    if room <= 0 or wanted <= overhead:
        return
    spec = pod.manifest()["spec"]
    for holder in (spec, *(spec.get("containers") or ()), *(spec.get("initContainers") or ())):
        requests: Manifest = (holder.get("resources") or {}).get("requests") or {}
        if resource in requests:
            share = parse_quantity(requests[resource]) * Fraction(room, wanted - overhead)
            requests[resource] = f"{int(share * 1000)}m" if resource == "cpu" else str(int(share))
    patch = {field: spec[field] for field in ("resources", "containers", "initContainers") if field in spec}
    whole = " in all" if len(pod.spec.containers + pod.spec.init_containers) > 1 or overhead else ""
    yield Remedy(f"lower the {_name(resource)} request to {to}{whole}", {"spec": patch}, code="lower-request")
