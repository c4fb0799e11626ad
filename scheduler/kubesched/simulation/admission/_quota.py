"""ResourceQuotas: what each object counts for, and how much is left."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from fractions import Fraction

from kubesched.objects import Manifest, Pod, Requirement
from kubesched.simulation._problems import RefusedError, label_of
from kubesched.simulation.admission._limit_ranges import Amounts, amounts, quantity, totals
from kubesched.simulation.admission._pods import affinity_terms
from kubesched.simulation.admission._storage import BETA_CLASS
from kubesched.simulation.admission._validation import containers_of

_ONE = Fraction(1)
_COMPUTE = ("cpu", "memory")
_MAX_DEVICES = 32  # What a request for all devices counts for.


class Quota:
    def __init__(self, manifest: Manifest, existing: Iterable[Manifest]) -> None:
        """`existing` are the namespace's objects. A dump may lack some, so a larger status counts."""
        spec = manifest.get("spec", {})
        self.label, self.hard = label_of(manifest), amounts(spec.get("hard", {}))
        self._scopes = [Requirement(each, "Exists") for each in spec.get("scopes", ())] + [
            Requirement(each["scopeName"], each["operator"], tuple(each.get("values", ())))
            for each in spec.get("scopeSelector", {}).get("matchExpressions", ())
        ]
        self.used: Amounts = dict.fromkeys(self.hard, Fraction(0))
        for each in existing:
            self.add(each)
        self.reported = amounts(manifest.get("status", {}).get("used", {}))
        for name, reported in self.reported.items():
            self.used[name] = max(self.used.get(name, reported), reported)

    def check(self, manifest: Manifest) -> None:
        """Raises RefusedError."""
        if not self._covers(manifest):
            return
        if manifest["kind"] == Pod.kind and (unstated := sorted({*self._unstated(manifest["spec"])})):
            raise RefusedError(
                "quota", f"{self.label} requires each container to state {', '.join(unstated)}"
            )
        over = [
            f"{name} needs {quantity(more)} more, and {quantity(self.used[name])} of {quantity(hard)} is used"
            for name, more in sorted(_usage(manifest).items())
            if more and (hard := self.hard.get(name)) is not None and self.used[name] + more > hard
        ]
        if over:
            raise RefusedError("quota", f"{self.label} would be exceeded: {'; '.join(over)}")

    def add(self, manifest: Manifest, sign: int = 1) -> None:
        for name, amount in _usage(manifest).items() if self._covers(manifest) else ():
            if name in self.hard:
                self.used[name] += sign * amount

    def _covers(self, manifest: Manifest) -> bool:
        if not self._scopes:
            return True
        values = _scope_values(manifest)
        return all(each.key in values and each.accepts(values[each.key]) for each in self._scopes)

    def _unstated(self, spec: Manifest) -> Iterator[str]:
        if _states_compute(spec):  # For the pod as a whole.
            return
        for name in self.hard:
            side, _, resource = name.rpartition(".")
            if resource in _COMPUTE and side in ("", "requests", "limits"):
                for _, each in containers_of(spec):
                    if resource not in each.get("resources", {}).get(side or "requests", ()):
                        yield name


def plural_of(kind: str) -> str:
    """The resource's name, by the API's convention."""
    word = kind.lower()
    return f"{word}es" if word.endswith("s") else re.sub(r"(?<![aeiou])y$", "ie", word) + "s"


def count_keys(manifest: Manifest) -> list[str]:
    """The names under which a quota counts objects of this kind."""
    group, plural = manifest["apiVersion"].rpartition("/")[0], plural_of(manifest["kind"])
    return [f"count/{plural}.{group}"] if group else [f"count/{plural}", plural]


def _usage(manifest: Manifest) -> Amounts:
    usage, spec = dict.fromkeys(count_keys(manifest), _ONE), manifest.get("spec", {})
    match manifest["kind"]:
        case "Pod" if manifest.get("status", {}).get("phase") in ("Succeeded", "Failed"):
            del usage["pods"]
        case "Pod":
            for name, amount in totals(spec, "requests").items():
                usage[name] = usage[f"requests.{name}"] = amount
            limited = totals(spec, "limits").items()
            usage |= {f"limits.{name}": each for name, each in limited if "/" not in name}
        case "PersistentVolumeClaim":
            size = amounts(spec.get("resources", {}).get("requests", {})).get("storage", Fraction(0))
            own = {"persistentvolumeclaims": _ONE, "requests.storage": size}
            name = manifest["metadata"].get("annotations", {}).get(BETA_CLASS, spec.get("storageClassName"))
            usage |= own | {f"{name}.storageclass.storage.k8s.io/{key}": each for key, each in own.items()}
        case "ResourceClaim":
            usage |= {
                f"{name}.deviceclass.resource.k8s.io/devices": n * _ONE for name, n in _devices(spec).items()
            }
        case "Service" if spec.get("type") in ("NodePort", "LoadBalancer"):
            usage["services.loadbalancers"] = _ONE * (spec["type"] == "LoadBalancer")
            every = spec.get("allocateLoadBalancerNodePorts", True)
            usage["services.nodeports"] = _ONE * sum(
                every or "nodePort" in each for each in spec.get("ports", ())
            )
    return usage


def _devices(spec: Manifest) -> Counter[str]:
    """Of a request's alternatives, the largest of each class counts."""
    total: Counter[str] = Counter()
    for request in spec.get("devices", {}).get("requests", ()):
        largest: Counter[str] = Counter()
        for each in request.get("firstAvailable") or [request.get("exactly", {})]:
            count = _MAX_DEVICES if each.get("allocationMode") == "All" else each.get("count", 1)
            largest |= Counter({each.get("deviceClassName", ""): count})
        total += largest
    return total


def _scope_values(manifest: Manifest) -> dict[str, str | None]:
    """The scopes that apply to the object's kind. Those that it is not in have no value."""
    spec = manifest.get("spec", {})
    if manifest["kind"] == "PersistentVolumeClaim":
        return {"VolumeAttributesClass": spec.get("volumeAttributesClassName")}
    if manifest["kind"] != Pod.kind:
        return {}
    ends = "activeDeadlineSeconds" in spec
    best_effort = not (_states_compute(spec) or any(_states_compute(each) for _, each in containers_of(spec)))
    held = {
        "Terminating": ends,
        "NotTerminating": not ends,
        "BestEffort": best_effort,
        "NotBestEffort": not best_effort,
        "CrossNamespacePodAffinity": any(
            each.get("namespaces") or "namespaceSelector" in each for each in affinity_terms(spec)
        ),
    }
    return {"PriorityClass": spec.get("priorityClassName") or None} | {
        scope: "" if holds else None for scope, holds in held.items()
    }


def _states_compute(holder: Manifest) -> bool:
    sides = (amounts(holder.get("resources", {}).get(side, {})) for side in ("requests", "limits"))
    return any(side.get(name) for side in sides for name in _COMPUTE)
