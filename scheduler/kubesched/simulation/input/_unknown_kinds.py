"""Recognising objects of unknown kinds that an operator would make pods for, or change pods by."""

import re
from collections.abc import Iterator

from kubesched.objects import Manifest

_COUNT = re.compile(r"replica|^instances$", re.IGNORECASE)
_AMOUNTS = ("requests", "limits", "cpu", "memory")
# They hold a schema or a copy of a template, and make nothing.
_INERT = ("CustomResourceDefinition", "ControllerRevision")


def why_it_matters(manifest: Manifest) -> str:
    """What in the object suggests that it has pods, such as "a pod template at spec.worker". Else empty."""
    group, kind = manifest["apiVersion"].rpartition("/")[0], manifest["kind"]
    if kind in _INERT:
        return ""
    if kind == "VerticalPodAutoscaler":
        return "" if "Off" in _mode(manifest) else "a policy that changes its pods' requests"
    found = [
        each
        for key, value in manifest.items()
        if key not in ("metadata", "status")
        for each in _signs(key, value, key)
    ]
    templates = [each for each in found if each.startswith("a pod template")]
    return next(iter(templates or (found if "." in group and not group.endswith(".k8s.io") else ())), "")


def _mode(manifest: Manifest) -> list[object]:
    try:
        return [manifest["spec"]["updatePolicy"]["updateMode"]]
    except (KeyError, TypeError):
        return []


def _signs(key: str, value: object, path: str) -> Iterator[str]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _signs("", item, f"{path}[{index}]")
    elif isinstance(value, dict):
        containers = value.get("containers")
        if isinstance(containers, list) and any(isinstance(each, dict) for each in containers):
            yield f"a pod template at {path}"
        if key.lower().endswith("resources") and (not value or not value.keys().isdisjoint(_AMOUNTS)):
            yield path
        for name, inner in value.items():
            yield from _signs(str(name), inner, f"{path}.{name}")
    elif _COUNT.search(key) and type(value) in (int, str) and str(value).isdecimal():
        yield path
