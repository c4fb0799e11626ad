"""Finding plugins by name, and working out from a configuration which ones each profile runs."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points

from pydantic import BaseModel, ValidationError

from kubesched.config._errors import InputError, describe
from kubesched.config._plugins import POINTS, expand, plugin_arguments, score_weights
from kubesched.config._v1 import Configuration, Profile
from kubesched.framework._plugin import Plugin

ENTRY_POINT_GROUP = "kubesched.plugins"
COLUMN_FORMS = {"filter": "filter_nodes", "score": "score_nodes"}


class Registry:
    """The given plugin classes, and those installed under the entry point, which are loaded on demand."""

    def __init__(self, plugins: Iterable[type[Plugin]] = ()) -> None:
        self._installed = {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}
        self._classes = {plugin.name: plugin for plugin in plugins}

    def __getitem__(self, name: str) -> type[Plugin]:
        if name not in self._classes:
            self._classes[name] = self._load(name)
        return self._classes[name]

    def points(self, name: str) -> set[str]:
        """The extension points that the plugin implements."""
        plugin = self[name]
        points = {point for point in POINTS if hasattr(plugin, point)}
        for point, column_form in COLUMN_FORMS.items():
            if hasattr(plugin, column_form):
                if point in points:
                    raise InputError(f"plugin {name} defines both {point} and {column_form}; keep one")
                points.add(point)
        return points | ({"reserve"} if hasattr(plugin, "unreserve") else set())

    def _load(self, name: str) -> type[Plugin]:
        if name not in self._installed:
            close = difflib.get_close_matches(name, [*self._installed, *self._classes], 1)
            raise InputError(f"unknown plugin {name!r}" + (f"; did you mean {close[0]}?" if close else ""))
        entry = self._installed[name]
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(f"cannot load plugin {name} from {entry.value}: {error}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise InputError(f"plugin {name}: {entry.value} is not a subclass of kubesched.Plugin")
        return plugin


@dataclass(frozen=True)
class ProfileSpec:
    """A profile with its defaults merged in and its arguments validated. Nothing is instantiated yet."""

    name: str
    percentage: int
    points: Mapping[str, list[str]]
    weights: Mapping[str, int]
    classes: Mapping[str, type[Plugin]]
    arguments: Mapping[str, BaseModel]


def resolve(
    config: Configuration, registry: Registry, gates: Mapping[str, bool] | None = None
) -> list[ProfileSpec]:
    specs = []
    for profile in config.profiles:
        try:
            specs.append(_resolve(config, profile, registry, gates or {}))
        except InputError as error:
            raise InputError(f"profile {profile.scheduler_name}: {error}") from error.__cause__
    sorts = [(name, spec.arguments.get(name)) for spec in specs for name in spec.points["queue_sort"]]
    if any(sort != sorts[0] for sort in sorts):
        raise InputError("profiles share one queue, so they need the same queueSort plugin and arguments")
    return specs


def _resolve(
    config: Configuration, profile: Profile, registry: Registry, gates: Mapping[str, bool]
) -> ProfileSpec:
    points = expand(profile.plugins, registry.points, gates)
    if len(points["queue_sort"]) != 1:
        raise InputError(f"exactly one queueSort plugin is needed, not {len(points['queue_sort'])}")
    if not points["bind"]:
        raise InputError("at least one bind plugin is needed")
    classes = {name: registry[name] for names in points.values() for name in names}
    written, arguments = plugin_arguments(config, profile), {}
    for name, plugin in classes.items():
        try:
            if hasattr(plugin, "Args"):
                arguments[name] = plugin.Args.model_validate(written.get(name, {}))
        except ValidationError as error:
            raise InputError(f"pluginConfig of {name}: {describe(error, 'args')}") from None
    weights = score_weights(profile.plugins, gates)
    own = profile.percentage_of_nodes_to_score
    return ProfileSpec(
        name=profile.scheduler_name,
        percentage=config.percentage_of_nodes_to_score if own is None else own,
        points=points,
        weights={name: weights[name] for name in points["score"]},
        classes=classes,
        arguments=arguments,
    )
