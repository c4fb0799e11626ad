"""Short ways to write Node and Pod manifests in tests."""

from collections.abc import Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from kubesched.objects import Manifest


def node(
    name: str,
    cpu: str = "4",
    memory: str = "16Gi",
    *,
    zone: str | None = None,
    labels: Mapping[str, str] | None = None,
    allocatable: Mapping[str, str] | None = None,
    **spec: Any,
) -> Manifest:
    """A Node with room for 110 pods. Other keywords are fields of its `spec`, such as `taints`."""
    topology = {"kubernetes.io/hostname": name, **({"topology.kubernetes.io/zone": zone} if zone else {})}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": name, "labels": {**topology, **(labels or {})}},
        "spec": _checked_spelling(spec),
        "status": {"allocatable": {"cpu": cpu, "memory": memory, "pods": "110", **(allocatable or {})}},
    }


def pod(
    name: str,
    cpu: str | None = "1",
    *,
    on: str | None = None,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    namespace: str = "default",
    requests: Mapping[str, str] | None = None,
    status: Manifest | None = None,
    **spec: Any,
) -> Manifest:
    """A Pod with one container, pending unless it is `on` a node. Other keywords are fields of its `spec`."""
    resources = {"requests": {**({"cpu": cpu} if cpu else {}), **(requests or {})}}
    metadata = {"name": name, "namespace": namespace, "labels": dict(labels or {})}
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {**metadata, **({"annotations": dict(annotations)} if annotations else {})},
        "spec": {
            "containers": [{"name": "main", "image": "pause", "resources": resources}],
            **_checked_spelling(spec),
            **({"nodeName": on} if on else {}),
        },
        **({"status": status} if status else {}),
    }


def _checked_spelling(spec: Manifest) -> Manifest:
    """Refuse snake_case: the scheduler ignores unknown fields, so `node_selector` would have no effect."""
    for field in spec:
        if "_" in field:
            raise TypeError(f"fields of `spec` are spelt as in a manifest: {to_camel(field)}, not {field}")
    return spec
