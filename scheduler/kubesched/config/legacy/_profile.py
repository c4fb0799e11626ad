"""Building a v1 profile from one list of plugins per extension point, as versions before v1beta3 had."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from pydantic.alias_generators import to_camel

from kubesched.config._findings import Findings, Place
from kubesched.config._gates import Gates
from kubesched.config.v1._plugins import ALWAYS_ADDED, POINTS, default_weights
from kubesched.config.v1._schema import ConvertedPlugins, PluginRef, Profile

_FIT = "NodeResourcesFit"
_STRATEGIES = {
    "NodeResourcesLeastAllocated": "LeastAllocated",
    "NodeResourcesMostAllocated": "MostAllocated",
    "RequestedToCapacityRatio": "RequestedToCapacityRatio",
}
_IN_TREE_LIMITS = ("EBSLimits", "GCEPDLimits", "AzureDiskLimits", "CinderLimits")
_NOW_ALSO_NEEDS = (
    ("filter", "pre_filter", ("VolumeRestrictions", "NodeVolumeLimits", "VolumeZone", *_IN_TREE_LIMITS)),
    ("score", "pre_score", (_FIT, "NodeResourcesBalancedAllocation", "VolumeBinding")),
    ("post_filter", "pre_enqueue", ("DefaultPreemption",)),
)
"""(point, other point, plugins): enabled at the first, these plugins now need the other too."""


class Entry(NamedTuple):
    name: str
    weight: int
    place: Place


class Arguments(NamedTuple):
    values: dict[str, Any]
    place: Place


@dataclass
class ProfileBuilder:
    place: Place
    points: dict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    disabled: dict[str, list[Entry]] = field(default_factory=lambda: defaultdict(list))
    """Entries under `disabled` that matched no default. They are kept to warn about misspellings."""
    arguments: dict[str, Arguments] = field(default_factory=dict)

    def names(self, point: str) -> list[str]:
        return [entry.name for entry in self.points[point]]

    def enable(self, name: str, *points: str, weight: int = 0, place: Place | None = None) -> None:
        for point in points:
            if name not in self.names(point):
                self.points[point].append(Entry(name, weight if point == "score" else 0, place or self.place))

    def args(self, name: str, place: Place | None = None) -> dict[str, Any]:
        """The plugin's arguments, which the caller may modify."""
        return self.arguments.setdefault(name, Arguments({}, place or self.place)).values

    def profile(self, name: str | None, index: int, gates: Gates, findings: Findings) -> Profile:
        """Build the v1 profile. `index` is its position in `profiles`."""
        root = ("profiles", index)
        findings.comes_from(root, self.place)
        moved = self._score_with_fit()
        for point, needed, names in _NOW_ALSO_NEEDS:
            for entry in self.points[point]:
                if entry.name in names:
                    self.enable(entry.name, needed, place=entry.place)

        newer = [{"name": name} for name in ALWAYS_ADDED if name in default_weights(gates)]
        plugins: dict[str, Any] = {"multiPoint": {"enabled": newer, "disabled": [{"name": "*"}]}}
        for point in POINTS:
            for key, entries in (("enabled", self.points[point]), ("disabled", self.disabled[point])):
                for number, entry in enumerate(entries):
                    findings.comes_from((*root, "plugins", to_camel(point), key, number), entry.place)
                    ref = PluginRef(name=entry.name, **({"weight": entry.weight} if entry.weight else {}))
                    plugins.setdefault(to_camel(point), {}).setdefault(key, []).append(ref)

        configs = []
        for number, (plugin, (values, place)) in enumerate(self.arguments.items()):
            path = (*root, "pluginConfig", number)
            findings.comes_from(path, place)
            findings.comes_from((*path, "args"), place)
            if moved and plugin == _FIT:
                findings.comes_from((*path, "args", "scoringStrategy"), moved)
                findings.comes_from((*path, "args", "scoringStrategy", "requestedToCapacityRatio"), moved)
            configs.append({"name": plugin, "args": values})
        fields = {
            "schedulerName": name,
            "plugins": ConvertedPlugins.model_validate(plugins),
            "pluginConfig": configs,
        }
        return Profile.model_validate({key: value for key, value in fields.items() if value})

    def _score_with_fit(self) -> Place | None:
        """Replace one old resource scorer with NodeResourcesFit, and return where its arguments were.

        NodeResourcesFit has a single strategy, so any other such scorer stays a separate plugin.
        """
        scorers = self.points["score"]
        for position, entry in enumerate(scorers if _FIT not in self.names("score") else ()):
            values, place = self.arguments.get(entry.name, ({}, entry.place))
            if entry.name in _STRATEGIES and (strategy := _strategy(entry.name, values)):
                scorers[position] = entry._replace(name=_FIT)
                self.arguments.pop(entry.name, None)
                self.args(_FIT, place)["scoringStrategy"] = strategy
                return place
        return None


def _strategy(plugin: str, args: Mapping[str, Any]) -> dict[str, Any] | None:
    """The equivalent `scoringStrategy`, or None if NodeResourcesFit would validate it differently."""
    rest = {key: value for key, value in args.items() if key not in ("apiVersion", "kind")}
    strategy: dict[str, Any] = {"type": _STRATEGIES[plugin]}
    if plugin == "RequestedToCapacityRatio":
        strategy["requestedToCapacityRatio"] = {"shape": rest.pop("shape", [])}
    if resources := rest.pop("resources", None):
        if not isinstance(resources, list) or not all(
            isinstance(each, dict) and each.get("weight") in range(1, 101) for each in resources
        ):
            return None
        strategy["resources"] = resources
    return None if rest else strategy
