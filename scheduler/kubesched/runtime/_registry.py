"""Finding plugins by name, and working out from a configuration which ones each profile runs."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property, partial
from importlib.metadata import EntryPoint, entry_points

from pydantic import BaseModel, ValidationError
from pydantic.alias_generators import to_camel

from kubesched.config._errors import FieldPath, InputError, field_path, suggestion
from kubesched.config._findings import Findings
from kubesched.config._gates import OLDEST_VERSION, Gates, Version
from kubesched.config._model import explain
from kubesched.config.v1._newer import NOT_RUN, PLACEMENT_NOTE, PLACEMENT_PLUGINS, too_new
from kubesched.config.v1._plugins import (
    DEFAULT_WEIGHTS,
    POINTS,
    complete_arguments,
    expand,
    gang_post_filters,
    multi_point,
    refused_arguments,
    score_weights,
)
from kubesched.config.v1._rules import check_rules, require_unique
from kubesched.config.v1._schema import Configuration, Plugins, PluginSet
from kubesched.framework._plugin import Plugin
from kubesched.runtime._plugin_checks import check_plugin

ENTRY_POINT_GROUP = "kubesched.plugins"
COLUMN_FORMS = {"filter": "filter_nodes", "score": "score_nodes"}
_ALSO_BY = {
    "pre_enqueue": ("next_queue",),
    "pre_filter": ("gang",),
    "filter": ("filter_nodes",),
    "post_filter": ("post_filter_gang", "as_victim"),
    "score": ("score_nodes",),
    "reserve": ("unreserve",),
}


class Registry:
    """The given plugin classes, and those installed under the entry point, which are loaded on demand."""

    def __init__(self, plugins: Iterable[type[Plugin]] = ()) -> None:
        self._classes = {plugin.name: plugin for plugin in plugins}

    @cached_property
    def _installed(self) -> dict[str, EntryPoint]:
        return {entry.name: entry for entry in entry_points(group=ENTRY_POINT_GROUP)}

    def __getitem__(self, name: str) -> type[Plugin]:
        if name not in self._classes:
            self._classes[name] = self._load(name)
        return self._classes[name]

    @property
    def names(self) -> list[str]:
        return [*self._installed, *self._classes]

    def points(self, name: str) -> set[str]:
        """The extension points that the plugin implements."""
        plugin = self[name]
        return {
            point
            for point in POINTS
            if any(hasattr(plugin, method) for method in (point, *_ALSO_BY.get(point, ())))
        }

    def _load(self, name: str) -> type[Plugin]:
        if name not in self._installed:
            raise InputError(f"unknown plugin {name!r}{suggestion(name, self.names)}")
        entry = self._installed[name]
        try:
            plugin = entry.load()
        except Exception as error:
            raise InputError(f"cannot load plugin {name} from {entry.value}: {error}") from error
        if not (isinstance(plugin, type) and issubclass(plugin, Plugin)):
            raise InputError(f"plugin {name}: {entry.value} is not a subclass of kubesched.Plugin")
        check_plugin(plugin)
        return plugin


@dataclass(frozen=True)
class ProfileSpec:
    """A profile with its defaults merged in and its arguments validated. Nothing is instantiated yet."""

    name: str
    percentage: int
    points: Mapping[str, list[str]]
    gang_post_filters: list[str]
    """The plugins that may make room for a gang."""
    weights: Mapping[str, int]
    classes: Mapping[str, type[Plugin]]
    arguments: Mapping[str, BaseModel]
    """Includes `multiPoint` plugins that are disabled at all of their points, which `classes` lacks."""


def resolve(
    config: Configuration,
    registry: Registry,
    gates: Gates | None = None,
    findings: Findings | None = None,
    version: Version = OLDEST_VERSION,
) -> list[ProfileSpec]:
    """Check all of the configuration, and raise every error at once, those already in `findings` too."""
    findings = findings or Findings()
    check_rules(config, findings)
    specs = [
        _Resolver(config, index, registry, gates or {}, version, findings).spec()
        for index in range(len(config.profiles))
    ]
    sorts = [[(name, spec.arguments.get(name)) for name in spec.points["queue_sort"]] for spec in specs]
    for index, sort in enumerate(sorts):
        if len(sort) == len(sorts[0]) == 1 and sort != sorts[0]:
            findings.error(
                findings.place("profiles", index, "plugins", "queueSort"),
                "profiles share one queue, so they need the same queueSort plugin and arguments",
            )
    findings.raise_errors()
    return specs


class _Resolver:
    def __init__(
        self,
        config: Configuration,
        index: int,
        registry: Registry,
        gates: Gates,
        version: Version,
        findings: Findings,
    ) -> None:
        self._config, self._profile = config, config.profiles[index]
        self._registry, self._gates, self._findings = registry, gates, findings
        self._version, self._too_new = version, partial(too_new, gates, version)
        self._not_run = NOT_RUN.keys() - registry.names
        self._place = partial(findings.place, "profiles", index)
        self._implemented: dict[str, set[str]] = {}
        self._unusable: dict[str, str] = {}

    def spec(self) -> ProfileSpec:
        plugins = self._profile.plugins
        points = expand(plugins, self._points_of, self._gates, self._version)
        for point in Plugins.model_fields:
            self._check_list(point, getattr(plugins, point))
        self._check_whole(points)
        for_gangs = [
            name for name in gang_post_filters(plugins, points["post_filter"]) if self._points_of(name)
        ]
        classes = {name: self._registry[name] for names in (*points.values(), for_gangs) for name in names}
        weights = score_weights(plugins, self._gates, self._version)
        own = self._profile.percentage_of_nodes_to_score
        return ProfileSpec(
            name=self._profile.scheduler_name,
            percentage=self._config.percentage_of_nodes_to_score if own is None else own,
            points=points,
            gang_post_filters=for_gangs,
            weights={name: weights[name] for name in points["score"]},
            classes=classes,
            arguments=self._arguments(classes),
        )

    def _points_of(self, name: str) -> set[str]:
        if name not in self._implemented:
            try:
                if refusal := self._too_new("plugin", name):
                    raise InputError(f"{name} {refusal}")
                points = () if name in self._not_run else self._registry.points(name)
                self._implemented[name] = {each for each in points if not self._too_new("plugin", name, each)}
            except InputError as error:
                self._implemented[name], self._unusable[name] = set(), str(error)
        return self._implemented[name]

    def _check_list(self, point: str, given: PluginSet) -> None:
        findings, place = self._findings, partial(self._place, "plugins", to_camel(point))
        enabled = [(ref.name, place("enabled", number)) for number, ref in enumerate(given.enabled)]
        if point in self._profile.plugins.model_fields_set and (refusal := self._too_new("point", point)):
            findings.error(place(), refusal)
            return
        if point in PLACEMENT_PLUGINS and (given.enabled or given.disabled):
            findings.warn(place(), f"no effect: {PLACEMENT_NOTE}")
        require_unique(enabled, findings)
        for name, here in enabled:
            if problem := self._misplaced(name, point):
                findings.error(here, problem)
            elif name in self._not_run and point not in PLACEMENT_PLUGINS:
                findings.warn(here, f"{name} has no effect: {NOT_RUN[name]}")
        for number, ref in enumerate(given.disabled):
            if ref.name not in ("*", *self._registry.names, *NOT_RUN):
                hint = suggestion(ref.name, self._registry.names)
                findings.warn(place("disabled", number), f"there is no plugin {ref.name!r} to disable{hint}")

    def _misplaced(self, name: str, point: str) -> str:
        """Why the plugin cannot be enabled at this point, or the empty string."""
        points = self._points_of(name)
        if name in self._unusable:
            return self._unusable[name]
        if refusal := self._too_new("plugin", name, point):
            return f"the {to_camel(point)} of {name} {refusal}"
        if point in PLACEMENT_PLUGINS:
            fits = name in PLACEMENT_PLUGINS[point]
        else:
            needed = "post_filter" if point == "pod_group_post_filter" else point
            fits = point == "multi_point" or needed in points or name in self._not_run
        its = ", ".join(to_camel(each) for each in POINTS if each in points)
        return "" if fits else f"{name} has no {to_camel(point)}" + (f", only {its}" if its else "")

    def _check_whole(self, points: Mapping[str, list[str]]) -> None:
        findings, plugins = self._findings, self._profile.plugins
        place = partial(self._place, "plugins")
        named = {ref.name for point in Plugins.model_fields for ref in getattr(plugins, point).enabled}
        for ref in multi_point(plugins, self._gates, self._version):
            if ref.name in self._unusable and ref.name not in named:
                findings.error(place(), self._unusable[ref.name])
        if len(sorts := points["queue_sort"]) > 1:
            findings.error(
                place("queueSort"),
                f"only one plugin can sort the queue; disable all but one of {', '.join(sorts)}",
            )
        for point in ("queue_sort", "bind"):
            if not points[point] and not self._unusable:  # An unknown name may be a typo for it.
                findings.error(place(), f"a {to_camel(point)} plugin is needed")
        for point, before in (("filter", "pre_filter"), ("score", "pre_score")):
            if bare := [
                name
                for name in points[point]
                if before in self._points_of(name) and name not in points[before]
            ]:
                findings.warn(
                    place(to_camel(before)),
                    f"without {to_camel(before)}, the {point} of {', '.join(bare)} may fail for every pod",
                )

    def _arguments(self, classes: Mapping[str, type[Plugin]]) -> dict[str, BaseModel]:
        findings, entries = self._findings, self._profile.plugin_config
        paths = {entry.name: ("pluginConfig", number) for number, entry in enumerate(entries)}
        written = {entry.name: entry.args for entry in entries}
        require_unique(
            ((entry.name, self._place("pluginConfig", number)) for number, entry in enumerate(entries)),
            findings,
        )
        for name, entry_path in paths.items():
            place = self._place(*entry_path)
            if name not in self._registry.names:
                hint = suggestion(name, self._registry.names)
                findings.warn(place, f"there is no plugin {name!r} to take these arguments{hint}")
            elif written[name] and name not in classes:
                findings.warn(place, f"no effect, since {name} is not enabled")
            elif written[name] and not hasattr(classes[name], "Args"):
                findings.warn(place, f"no effect, since {name} takes no arguments")

        # Like kube-scheduler, validate the default plugins' arguments even where they are disabled.
        listed = [
            *classes,
            *(ref.name for ref in multi_point(self._profile.plugins, self._gates, self._version)),
        ]
        arguments = {}
        for name in filter(self._points_of, dict.fromkeys([*listed, *(written.keys() & DEFAULT_WEIGHTS)])):
            if model := getattr(self._registry[name], "Args", None):
                args = written.get(name, {})
                problems: list[tuple[FieldPath, str]] = [
                    ((key,), text) for key, text in refused_arguments(name, args, self._gates, self._version)
                ]
                try:
                    arguments[name] = model.model_validate(
                        complete_arguments(name, args, self._config, self._gates)
                    )
                except ValidationError as error:
                    problems += explain(error, model)
                for path, text in problems:
                    if name in paths:
                        findings.error(self._place(*paths[name], "args", *path), text)
                    else:
                        findings.error(self._place(), f"{name} needs arguments: {field_path(path)}: {text}")
        return {name: args for name, args in arguments.items() if name in listed}
