"""Plugins that are passed to a scheduler, rather than installed under the entry point."""

import logging
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import TypeAlias

from kubesched.config._errors import InputError
from kubesched.config._findings import Findings
from kubesched.config._gates import NEWEST_VERSION, Gates, Version
from kubesched.config.v1._schema import Configuration, PluginRef, PluginSet, Profile
from kubesched.framework._plugin import Plugin
from kubesched.runtime._plugin_checks import check_plugin
from kubesched.runtime._registry import ProfileSpec, Registry, resolve

logger = logging.getLogger(__name__)

GivenPlugin: TypeAlias = type[Plugin] | Plugin


def registry_of(plugins: Iterable[GivenPlugin]) -> Registry:
    """A registry of these plugins and the installed ones. These take precedence if the names clash."""
    classes: dict[str, type[Plugin]] = {}
    for plugin in plugins:
        check_plugin(plugin)
        kind = type(plugin) if isinstance(plugin, Plugin) else plugin
        if kind.name in classes:
            raise InputError(f"two plugins are called {kind.name}; give one of them another `name`")
        classes[kind.name] = kind
    return Registry(classes.values())


def enable_everywhere(config: Configuration, plugins: Iterable[GivenPlugin]) -> Configuration:
    """Add the plugins to every profile, at every point that they implement."""
    plugins = list(plugins)
    everywhere = [PluginRef(name=plugin.name) for plugin in plugins]
    # Also listed under `bind`, which puts them before the default binder. After it they would never run.
    binders = [PluginRef(name=plugin.name) for plugin in plugins if hasattr(plugin, "bind")]

    def extended(given: PluginSet, more: list[PluginRef]) -> PluginSet:
        listed = {ref.name for ref in given.enabled}  # A plugin may replace one of a preset's.
        return given.model_copy(
            update={"enabled": [*given.enabled, *(ref for ref in more if ref.name not in listed)]}
        )

    def with_them(profile: Profile) -> Profile:
        own = profile.plugins
        points = {"multi_point": extended(own.multi_point, everywhere), "bind": extended(own.bind, binders)}
        return profile.model_copy(update={"plugins": own.model_copy(update=points)})

    return config.model_copy(update={"profiles": [*map(with_them, config.profiles)]}) if plugins else config


class ConfigCheck:
    """Judges a configuration with the plugins that were passed: early, and once the version is known."""

    def __init__(
        self, config: Configuration, findings: Findings, plugins: Collection[GivenPlugin], gates: Gates
    ) -> None:
        self.config, self._findings, self._plugins, self._gates = config, findings, plugins, gates
        self._logged: set[str] = set()

    def __call__(self, version: Version | None) -> list[ProfileSpec]:
        """Raise every error, or log the new warnings. Without a version, what the newest accepts passes."""
        findings, registry = self._findings.fork(), registry_of(self._plugins)
        specs = resolve(self.config, registry, self._gates, findings, version or NEWEST_VERSION)
        for warning in (*findings.warnings, *_unused(self._plugins, specs)):
            if warning not in self._logged:
                logger.warning("%s", warning)
            self._logged.add(warning)
        return specs


def _unused(plugins: Iterable[GivenPlugin], specs: Sequence[ProfileSpec]) -> Iterator[str]:
    for plugin in plugins:
        if not any(plugin.name in spec.classes for spec in specs):
            yield f"plugin {plugin.name} has no effect: the configuration does not enable it"
