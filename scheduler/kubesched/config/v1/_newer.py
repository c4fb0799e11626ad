"""What a v1 file may hold only under a version after 1.34, or with the gate that brought it."""

from kubesched.config._gates import OLDEST_VERSION, Gates, Version
from kubesched.config._versions import dotted

PLACEMENT_PLUGINS = {
    "placement_generate": ("TopologyPlacementGenerator",),
    "placement_score": ("PodGroupPodsCount", "NodeResourcesFit"),
}
"""kube-scheduler's plugins at the two extension points that kubesched accepts and does not run."""

PLACEMENT_NOTE = "kubesched's own search puts a gang into the tightest domain that it fits"

NOT_RUN = {
    "TopologyPlacementGenerator": PLACEMENT_NOTE,
    "PodGroupPodsCount": PLACEMENT_NOTE,
    "DeferredPodScheduling": "kubesched does not preempt for a running pod's resize",
}
"""kube-scheduler's plugins that are accepted by name alone, each with the reason."""

_SINCE: dict[tuple[str, ...], tuple[Version, str]] = {
    ("point", "placement_generate"): ((1, 36), ""),
    ("point", "placement_score"): ((1, 36), ""),
    ("point", "pod_group_post_filter"): ((1, 37), ""),
    ("plugin", "NodeDeclaredFeatures"): ((1, 35), "NodeDeclaredFeatures"),
    ("plugin", "TopologyPlacementGenerator"): ((1, 36), ""),
    ("plugin", "PodGroupPodsCount"): ((1, 36), ""),
    ("plugin", "DeferredPodScheduling"): ((1, 37), ""),
    ("plugin", "DynamicResources", "pre_score"): ((1, 35), ""),
    ("plugin", "DynamicResources", "score"): ((1, 35), ""),
    ("argument", "DynamicResources", "bindingTimeout"): ((1, 35), "DRADeviceBindingConditions"),
}
"""The first version with each, and the gate that allows it under an earlier one."""


def too_new(gates: Gates, version: Version, *what: str) -> str:
    """Why this version refuses a key of `_SINCE`, or the empty string."""
    since, gate = _SINCE.get(what, (OLDEST_VERSION, ""))
    if version >= since or gates.get(gate):
        return ""
    return f"needs Kubernetes {dotted(since)}, not {dotted(version)}; pass --emulated-version={dotted(since)}"
