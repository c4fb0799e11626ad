"""Which plugins run at which extension point: the defaults, and v1's rules for changing them."""

from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from kubesched.config._gates import OLDEST_VERSION, Gates, Version, enabled
from kubesched.config.v1._newer import too_new
from kubesched.config.v1._schema import (
    API_VERSION,
    ClassicPlugins,
    Configuration,
    ConvertedPlugins,
    PluginRef,
    Plugins,
    PluginSet,
)

POINTS = ("pre_enqueue", *ClassicPlugins.model_fields)

DEFAULT_WEIGHTS = {
    "SchedulingGates": 0,
    "PrioritySort": 0,
    "NodeUnschedulable": 0,
    "NodeName": 0,
    "TaintToleration": 3,
    "NodeAffinity": 2,
    "NodePorts": 0,
    "NodeResourcesFit": 1,
    "VolumeRestrictions": 0,
    "NodeVolumeLimits": 0,
    "VolumeBinding": 0,
    "VolumeZone": 0,
    "PodTopologySpread": 2,
    "InterPodAffinity": 2,
    "DynamicResources": 0,
    "DefaultPreemption": 0,
    "NodeResourcesBalancedAllocation": 1,
    "ImageLocality": 1,
    "DefaultBinder": 0,
}
"""The default `multiPoint` plugins, in order."""

ALWAYS_ADDED = ("SchedulingGates", "DynamicResources", "NodeDeclaredFeatures", "GangScheduling")
"""The defaults that join an old file's plugins too. They affect only pods that use newer fields."""

RETIRED = frozenset(
    {
        "AzureDiskLimits",
        "CinderLimits",
        "EBSLimits",
        "GCEPDLimits",
        "NodeLabel",
        "NodePreferAvoidPods",
        "NodeResourcesLeastAllocated",
        "NodeResourcesMostAllocated",
        "RequestedToCapacityRatio",
        "ResourceLimits",
        "SelectorSpread",
        "ServiceAffinity",
    }
)
"""The plugins that kubesched has and kube-scheduler 1.34 no longer does."""


def default_weights(gates: Gates, version: Version = OLDEST_VERSION) -> dict[str, int]:
    weights = dict(DEFAULT_WEIGHTS)
    if version >= (1, 35):
        weights["DynamicResources"] = 2
    if not enabled(gates, "PodSchedulingReadiness"):
        del weights["SchedulingGates"]
    if not enabled(gates, "DynamicResourceAllocation"):
        del weights["DynamicResources"]
    if enabled(gates, "NodeDeclaredFeatures", version):
        weights["NodeDeclaredFeatures"] = 0
    if enabled(gates, "GenericWorkload") and (version >= (1, 37) or enabled(gates, "GangScheduling")):
        weights["GangScheduling"] = 0
    if not enabled(gates, "DefaultPodTopologySpread"):
        weights["SelectorSpread"] = 1
    if enabled(gates, "ResourceLimitsPriorityFunction"):
        weights["ResourceLimits"] = 1
    return weights


def merge(defaults: Mapping[str, int], given: PluginSet) -> list[PluginRef]:
    """The defaults that are not disabled, then the added plugins. A reconfigured default keeps its place."""
    disabled = {ref.name for ref in given.disabled}
    own = list(given.enabled)
    merged = []
    for name, weight in defaults.items():
        if disabled.isdisjoint((name, "*")):
            again = next((index for index, ref in enumerate(own) if ref.name == name), None)
            merged.append(PluginRef(name=name, weight=weight) if again is None else own.pop(again))
    return merged + own


def multi_point(plugins: Plugins, gates: Gates, version: Version) -> list[PluginRef]:
    defaults, given = default_weights(gates, version), plugins.multi_point
    if isinstance(plugins, ConvertedPlugins):
        defaults = {name: weight for name, weight in defaults.items() if name in ALWAYS_ADDED}
        given = PluginSet(enabled=[ref for ref in given.enabled if ref.name not in ALWAYS_ADDED])
    return merge(defaults, given)


def expand(
    plugins: Plugins, points_of: Callable[[str], Collection[str]], gates: Gates, version: Version
) -> dict[str, list[str]]:
    """The plugins' names at each extension point, in running order."""
    implemented = {ref.name: points_of(ref.name) for ref in multi_point(plugins, gates, version)}
    expanded = {}
    for point in POINTS:
        given: PluginSet = getattr(plugins, point)
        named = [ref.name for ref in given.enabled if point in points_of(ref.name)]
        disabled = {ref.name for ref in given.disabled}
        inherited = [
            name
            for name, points in implemented.items()
            if point in points and disabled.isdisjoint((name, "*"))
        ]
        # Naming an inherited plugin again moves it to the front; any other goes to the back.
        front = [name for name in named if name in inherited]
        expanded[point] = list(dict.fromkeys(front + inherited + named))
    # kube-scheduler refuses two queue sorts. Here, enabling another one replaces the default.
    sorts = expanded["queue_sort"]
    if (
        len(sorts) > 1
        and "PrioritySort" in sorts
        and all(ref.name != "PrioritySort" for ref in plugins.queue_sort.enabled)
    ):
        sorts.remove("PrioritySort")
    return expanded


def gang_post_filters(plugins: Plugins, post_filters: Iterable[str]) -> list[str]:
    """`podGroupPostFilter` changes the list of `postFilter`, so preemption that is off there stays off."""
    return [ref.name for ref in merge(dict.fromkeys(post_filters, 0), plugins.pod_group_post_filter)]


def score_weights(plugins: Plugins, gates: Gates, version: Version) -> dict[str, int]:
    """A weight under `score` overrides one under `multiPoint`. An unset weight is 1."""
    refs = (*multi_point(plugins, gates, version), *plugins.score.enabled)
    return {ref.name: ref.weight or 1 for ref in refs}


def complete_arguments(
    name: str, written: Mapping[str, Any], config: Configuration, gates: Gates
) -> dict[str, Any]:
    """A plugin's arguments, plus the defaults that depend on extenders and feature gates."""
    args = {key: value for key, value in written.items() if key not in ("apiVersion", "kind")}
    if name == "NodeResourcesFit":
        managed = [resource for extender in config.extenders for resource in extender.managed_resources]
        if ignored := [resource.name for resource in managed if resource.ignored_by_scheduler]:
            args["ignoredResources"] = ignored
    elif name == "PodTopologySpread" and not enabled(gates, "DefaultPodTopologySpread"):
        args.setdefault("defaultingType", "List")  # SelectorSpread does the spreading by default.
    return args


def refused_arguments(
    name: str, written: Mapping[str, Any], gates: Gates, version: Version
) -> Iterable[tuple[str, str]]:
    """Yields (key, problem) for the checks that the plugin's own `Args` model cannot make."""
    if written.get("kind", f"{name}Args") != f"{name}Args":
        yield "kind", f"must be {name}Args"
    if name in DEFAULT_WEIGHTS and written.get("apiVersion", API_VERSION) != API_VERSION:
        yield "apiVersion", f"must be {API_VERSION}, like the file's"
    for key in written:
        if refusal := too_new(gates, version, "argument", name, key):
            yield key, refusal
    scores_capacity = version >= (1, 37) or enabled(gates, "StorageCapacityScoring")
    if name == "VolumeBinding" and written.get("shape") and not scores_capacity:
        yield "shape", "needs --feature-gates=StorageCapacityScoring=true, or --emulated-version=1.37"
