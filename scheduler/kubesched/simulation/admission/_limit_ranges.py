"""The bounds of a LimitRange."""

from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import TypeAlias

from kubesched.objects import Manifest, Pod, parse_quantity
from kubesched.simulation.admission._validation import containers_of

Amounts: TypeAlias = dict[str, Fraction]

_BINARY = (("Ti", 1 << 40), ("Gi", 1 << 30), ("Mi", 1 << 20), ("Ki", 1 << 10))


def out_of_range(manifest: Manifest, limit_range: Manifest) -> Iterator[str]:
    """Why the LimitRange refuses this pod or PersistentVolumeClaim, which already has its defaults."""
    spec = manifest["spec"]
    for item in limit_range.get("spec", {}).get("limits", ()):
        match manifest["kind"], item.get("type"):
            case "Pod", "Container":
                for _, each in containers_of(spec):
                    sides = (
                        amounts(each.get("resources", {}).get(side, {})) for side in ("requests", "limits")
                    )
                    yield from _violations(f"container {each.get('name', '')}", item, *sides)
            case "Pod", "Pod":
                bare = {**spec, "overhead": {}}
                yield from _violations("the pod", item, totals(bare, "requests"), totals(bare, "limits"))
            case "PersistentVolumeClaim", "PersistentVolumeClaim":
                requests = amounts(spec.get("resources", {}).get("requests", {}))
                yield from _violations(f"the claim {manifest['metadata']['name']}", item, requests, requests)


def amounts(quantities: Mapping[str, str | float]) -> Amounts:
    return {name: parse_quantity(quantity) for name, quantity in quantities.items()}


def totals(spec: Manifest, side: str) -> Amounts:
    """The pod's `requests` or `limits`. Both are added up by the same rule."""

    def as_requests(holder: Manifest) -> Manifest:
        return {**holder, "resources": {"requests": holder.get("resources", {}).get(side, {})}}

    parts = {field: [*map(as_requests, spec.get(field, ()))] for field in ("containers", "initContainers")}
    pod = Pod.from_manifest(
        {"metadata": {}, "spec": as_requests(parts | {"resources": spec.get("resources", {})})}
    )
    total = {name: Fraction(milli, 1000) for name, milli in pod.requests._milli.items()}
    for name, overhead in amounts(spec.get("overhead", {})).items():
        if side == "requests" or name in total:  # Overhead does not give a limit to a pod without one.
            total[name] = total.get(name, 0) + overhead
    return total


def quantity(amount: Fraction) -> str:
    if amount.denominator != 1:
        return f"{-(-amount * 1000 // 1)}m"
    return next(
        (f"{amount // size}{unit}" for unit, size in _BINARY if amount and not amount % size), str(amount)
    )


def _violations(subject: str, item: Manifest, requests: Amounts, limits: Amounts) -> Iterator[str]:
    sides = ("request", requests), ("limit", limits)
    for name, least in amounts(item.get("min", {})).items():
        if name not in requests:
            yield f"{subject} has no {name} request, and the minimum is {quantity(least)}"
        for side, given in sides:
            if given.get(name, least) < least:
                yield f"the {name} {side} of {subject}, {quantity(given[name])}, is below {quantity(least)}"
    for name, most in amounts(item.get("max", {})).items():
        if name not in limits:
            yield f"{subject} has no {name} limit, and the maximum is {quantity(most)}"
        for side, given in sides:
            if given.get(name, most) > most:
                yield f"the {name} {side} of {subject}, {quantity(given[name])}, is above {quantity(most)}"
    for name, ratio in amounts(item.get("maxLimitRequestRatio", {})).items():
        if not (requests.get(name) and limits.get(name)) or limits[name] > ratio * requests[name]:
            yield f"{subject} needs a {name} limit of at most {float(ratio):g} times its request"
