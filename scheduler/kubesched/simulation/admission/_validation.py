"""The commonest reasons for which the API server finds a pod or a template invalid."""

import re
from collections import Counter
from collections.abc import Iterator

from kubesched.objects import Manifest, Pod, Resources, parse_quantity

_LABEL_VALUE = re.compile(r"(?:[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?)?", re.ASCII)
_EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")


def containers_of(spec: Manifest) -> Iterator[tuple[str, Manifest]]:
    """Each container, with its path in the pod."""
    for field in ("containers", "initContainers"):
        for index, container in enumerate(spec.get(field, ())):
            yield f"spec.{field}[{index}]", container


def is_extended(resource: str) -> bool:
    return "/" in resource and "kubernetes.io/" not in resource


def bad_resources(spec: Manifest) -> Iterator[str]:
    for path, holder in (*containers_of(spec), ("spec", spec)):
        resources = holder.get("resources", {})
        for name, limit in resources.get("limits", {}).items():
            request = resources.get("requests", {}).get(name, limit)
            if request == limit:
                continue
            where = f"{path}.resources: the {name} request of {request}"
            if parse_quantity(request) > parse_quantity(limit):
                yield f"{where} is above its limit of {limit}"
            elif _needs_limit(name) and parse_quantity(request) != parse_quantity(limit):
                yield f"{where} must equal its limit of {limit}"
    if spec.get("resources"):
        yield from _above_pod_level(spec)


def _above_pod_level(spec: Manifest) -> Iterator[str]:
    own = spec["resources"]
    parts = Pod.from_manifest({"metadata": {}, "spec": spec}).with_spec(
        resources=None, overhead=Resources.parse({})
    )
    for name, stated in (own.get("limits", {}) | own.get("requests", {})).items():
        if parts.requests[name] > Resources.parse({name: stated})[name]:
            yield f"spec.resources: the containers request more {name} than the pod's {stated}"
    for path, container in containers_of(spec):
        for name, limit in container.get("resources", {}).get("limits", {}).items():
            if parse_quantity(limit) > parse_quantity(own.get("limits", {}).get(name, limit)):
                yield f"{path}.resources: the {name} limit of {limit} is above the pod's"


def missing_limits(spec: Manifest) -> Iterator[str]:
    for path, container in containers_of(spec):
        resources = container.get("resources", {})
        for name in resources.get("requests", ()):
            if _needs_limit(name) and name not in resources.get("limits", ()):
                yield f"{path}.resources: a request for {name} needs an equal limit"


def validate_template(template: Manifest, *, claims: tuple[str, ...] = ()) -> None:
    """Raises ValueError. `claims` names the volumes that the template's controller adds."""
    spec = template["spec"]
    if not spec.get("containers"):
        raise ValueError("spec.containers is empty")
    checks = bad_resources(spec), _bad_names(spec, claims), _bad_rules(spec), _bad_labels(template)
    for check in checks:
        for problem in check:
            raise ValueError(problem)


def _needs_limit(resource: str) -> bool:
    """These cannot be overcommitted."""
    return is_extended(resource) or resource.startswith("hugepages-")


def _bad_names(spec: Manifest, claims: tuple[str, ...]) -> Iterator[str]:
    volumes = [each["name"] for each in spec.get("volumes", ())]
    containers = [each["name"] for _, each in containers_of(spec) if "name" in each]
    for field, names in (("containers", containers), ("volumes", volumes)):
        yield from (f"spec.{field}: two are named {name}" for name, n in Counter(names).items() if n > 1)
    known = {*volumes, *claims}
    for path, container in containers_of(spec):
        for mount in container.get("volumeMounts", ()):
            if mount.get("name") not in known:
                yield f"{path}.volumeMounts: there is no volume {mount.get('name')}"


def _bad_rules(spec: Manifest) -> Iterator[str]:
    for index, each in enumerate(spec.get("tolerations", ())):
        where, exists = f"spec.tolerations[{index}]", each.get("operator") == "Exists"
        if exists and each.get("value"):
            yield f"{where}: the operator Exists takes no value"
        if not exists and not each.get("key"):
            yield f"{where}: without a key, the operator must be Exists"
        if each.get("effect", "") not in _EFFECTS:
            yield f"{where}: {each['effect']} is not an effect"
    for index, each in enumerate(spec.get("topologySpreadConstraints", ())):
        if not (each.get("maxSkew") and each.get("topologyKey") and each.get("whenUnsatisfiable")):
            yield f"spec.topologySpreadConstraints[{index}] needs maxSkew, topologyKey and whenUnsatisfiable"


def _bad_labels(template: Manifest) -> Iterator[str]:
    labels, selector = (
        template.get("metadata", {}).get("labels", {}),
        template["spec"].get("nodeSelector", {}),
    )
    for key, value in (*labels.items(), *selector.items()):
        if not _LABEL_VALUE.fullmatch(value):
            yield f"{value!r} is not a valid value for the label {key}"
