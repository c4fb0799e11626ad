"""The API server's defaults and admission plugins for pods, as far as they bear on scheduling."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TypeAlias

from kubesched.objects import Manifest, Pod, Resources
from kubesched.objects._requests import is_pod_level
from kubesched.objects._selectors import PREFERRED, REQUIRED

_ByKind: TypeAlias = Mapping[str, Sequence[Manifest]]

_NODE_FAILURE_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_SYSTEM_CLASSES = (
    {"metadata": {"name": "system-cluster-critical"}, "value": 2_000_000_000},
    {"metadata": {"name": "system-node-critical"}, "value": 2_000_001_000},
)


def admit_pod(pod: Manifest, others: _ByKind, *, again: bool = False) -> None:
    metadata, spec = pod["metadata"], pod["spec"]
    if not spec["containers"]:
        raise ValueError("spec.containers is empty")
    if "uid" in metadata and "resourceVersion" in metadata:
        return  # A dumped pod has already been admitted.
    spec["schedulerName"] = spec.get("schedulerName") or "default-scheduler"
    containers = (*spec["containers"], *spec.get("initContainers", ()))
    for container in containers:
        resources = container.setdefault("resources", {})
        resources["requests"] = {**resources.get("limits", {}), **resources.get("requests", {})}
        for port in container.get("ports", ()) if spec.get("hostNetwork") else ():
            port["hostPort"] = port.get("hostPort") or port["containerPort"]
    _pod_level_requests(pod)
    for container in containers:
        _limit_ranges(container["resources"], metadata["namespace"], others["LimitRange"])
    if again:  # A missing priority is zero, and a known overhead stays.
        spec.setdefault("priority", (_priority_class(spec, others["PriorityClass"]) or {}).get("value", 0))
    _priority(spec, others["PriorityClass"])
    _default_tolerations(spec)
    if not again or _named(spec.get("runtimeClassName", ""), others["RuntimeClass"]):
        _runtime_class(spec, others["RuntimeClass"])
    for rule in (*spec.get("topologySpreadConstraints", ()), *affinity_terms(spec)):
        _merge_label_keys(rule, metadata.get("labels", {}))


def _limit_ranges(resources: Manifest, namespace: str, ranges: Sequence[Manifest]) -> None:
    for limit_range in ranges:
        if limit_range["metadata"].get("namespace", "default") == namespace:
            for item in limit_range.get("spec", {}).get("limits", ()):
                if item.get("type") == "Container":
                    limits = {**item.get("max", {}), **item.get("default", {})}
                    requests = {**item.get("min", {}), **limits, **item.get("defaultRequest", {})}
                    resources["limits"] = {**limits, **resources.get("limits", {})}
                    resources["requests"] = {**requests, **resources["requests"]}


def _pod_level_requests(pod: Manifest) -> None:
    """With pod-level limits, a missing pod-level request is the containers' sum, or else the limit."""
    resources = pod["spec"].get("resources", {})
    if resources.get("limits"):
        containers = Pod.from_manifest(pod).with_spec(resources=None, overhead=Resources.parse({}))
        summed = {
            name: f"{amount}m"
            for name, amount in containers.requests._milli.items()
            if name in ("cpu", "memory")
        }
        limits = {name: limit for name, limit in resources["limits"].items() if is_pod_level(name)}
        resources["requests"] = {**limits, **summed, **resources.get("requests", {})}


def _priority_class(spec: Manifest, classes: Sequence[Manifest]) -> Manifest | None:
    if name := spec.get("priorityClassName"):
        return _named(name, (*classes, *_SYSTEM_CLASSES))
    defaults = [each for each in classes if each.get("globalDefault")]
    return min(defaults, key=lambda each: each.get("value", 0), default=None)


def _priority(spec: Manifest, classes: Sequence[Manifest]) -> None:
    found, name = _priority_class(spec, classes), spec.get("priorityClassName")
    if name and found is None and "priority" not in spec:
        raise ValueError(f"spec.priorityClassName: there is no PriorityClass {name!r}")
    if found:
        spec["priorityClassName"] = found["metadata"]["name"]
        spec.setdefault("priority", found.get("value", 0))
        spec.setdefault("preemptionPolicy", found.get("preemptionPolicy", "PreemptLowerPriority"))


def _default_tolerations(spec: Manifest) -> None:
    """As DefaultTolerationSeconds: tolerate not-ready and unreachable, unless the pod already does."""
    own = spec.get("tolerations", [])
    named = {each.get("key", "") for each in own if each.get("effect", "") in ("", "NoExecute")}
    missing = [key for key in _NODE_FAILURE_TAINTS if named.isdisjoint((key, ""))]
    spec["tolerations"] = own + [{"key": key, "operator": "Exists", "effect": "NoExecute"} for key in missing]


def _runtime_class(spec: Manifest, classes: Sequence[Manifest]) -> None:
    if not (name := spec.get("runtimeClassName")):
        return
    found = _named(name, classes)
    if found is None:
        raise ValueError(f"spec.runtimeClassName: there is no RuntimeClass {name!r}")
    scheduling = found.get("scheduling", {})
    spec.setdefault("overhead", found.get("overhead", {}).get("podFixed", {}))
    spec["nodeSelector"] = {**scheduling.get("nodeSelector", {}), **spec.get("nodeSelector", {})}
    spec["tolerations"] = [*spec.get("tolerations", ()), *scheduling.get("tolerations", ())]


def affinity_terms(spec: Manifest) -> Iterator[Manifest]:
    for kind in ("podAffinity", "podAntiAffinity"):
        rules = spec.get("affinity", {}).get(kind, {})
        yield from rules.get(REQUIRED, ())
        yield from (weighted["podAffinityTerm"] for weighted in rules.get(PREFERRED, ()))


def _merge_label_keys(rule: Manifest, labels: Mapping[str, str]) -> None:
    for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn")):
        for key in rule.get(field, ()):
            if key in labels and "labelSelector" in rule:
                requirement = {"key": key, "operator": operator, "values": [labels[key]]}
                if requirement not in (merged := rule["labelSelector"].setdefault("matchExpressions", [])):
                    merged.append(requirement)


def _named(name: str, manifests: Sequence[Manifest]) -> Manifest | None:
    return next((each for each in manifests if each["metadata"]["name"] == name), None)
