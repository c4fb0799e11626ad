"""Which plugins run at which extension point: the defaults, and v1's rules for changing them."""

from collections.abc import Callable, Collection, Mapping
from typing import Any

from pydantic.alias_generators import to_camel

from kubesched.config._errors import InputError
from kubesched.config._v1 import Configuration, PluginRef, Plugins, PluginSet, Profile

POINTS = tuple(point for point in Plugins.model_fields if point != "multi_point")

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


def default_weights(gates: Mapping[str, bool]) -> dict[str, int]:
    gangs = gates.get("GenericWorkload") and gates.get("GangScheduling")
    return DEFAULT_WEIGHTS | ({"GangScheduling": 0} if gangs else {})


def multi_point(plugins: Plugins, gates: Mapping[str, bool]) -> list[PluginRef]:
    """The defaults that are not disabled, changed in place where they are named again, then the rest."""
    disabled = {ref.name for ref in plugins.multi_point.disabled}
    own = list(plugins.multi_point.enabled)
    merged = []
    for name, weight in default_weights(gates).items():
        if disabled.isdisjoint((name, "*")):
            again = next((index for index, ref in enumerate(own) if ref.name == name), None)
            merged.append(PluginRef(name=name, weight=weight) if again is None else own.pop(again))
    return merged + own


def expand(
    plugins: Plugins, points_of: Callable[[str], Collection[str]], gates: Mapping[str, bool]
) -> dict[str, list[str]]:
    """The plugins' names at each extension point, in running order."""
    everywhere = _names(multi_point(plugins, gates), "multi_point")
    implemented = {name: points_of(name) for name in everywhere}
    expanded = {}
    for point in POINTS:
        given: PluginSet = getattr(plugins, point)
        enabled = _names(given.enabled, point)
        for name in enabled:
            if point not in points_of(name):
                raise InputError(f"plugins.{to_camel(point)}: {name} does not implement this extension point")
        disabled = {ref.name for ref in given.disabled}
        inherited = [
            name for name in everywhere if point in implemented[name] and disabled.isdisjoint((name, "*"))
        ]
        # Naming an inherited plugin again moves it to the front; any other goes to the back.
        front = [name for name in enabled if name in inherited]
        expanded[point] = list(dict.fromkeys(front + inherited + enabled))
    return expanded


def score_weights(plugins: Plugins, gates: Mapping[str, bool]) -> dict[str, int]:
    """A weight under `score` wins over one under `multiPoint`, and none means 1."""
    return {ref.name: ref.weight or 1 for ref in (*multi_point(plugins, gates), *plugins.score.enabled)}


def _names(refs: list[PluginRef], point: str) -> list[str]:
    names = [ref.name for ref in refs]
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"plugins.{to_camel(point)}: {name} is enabled twice")
    return names


def plugin_arguments(config: Configuration, profile: Profile) -> dict[str, dict[str, Any]]:
    """Each plugin's arguments as written, and what the extenders' settings imply for them."""
    arguments = {entry.name: dict(entry.args) for entry in profile.plugin_config}
    for name, args in arguments.items():
        args.pop("apiVersion", None)
        if (kind := args.pop("kind", None)) not in (None, f"{name}Args"):
            raise InputError(f"pluginConfig: the arguments of {name} have kind {name}Args, not {kind}")
    managed = [resource for extender in config.extenders for resource in extender.managed_resources]
    if ignored := [resource.name for resource in managed if resource.ignored_by_scheduler]:
        arguments.setdefault("NodeResourcesFit", {})["ignoredResources"] = ignored
    return arguments
