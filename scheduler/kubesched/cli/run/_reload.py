"""Reloading the configuration while the scheduler runs."""

import argparse
import asyncio
import logging
import signal
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from kubesched.cli.run._settings import FileVersion, RunSettings, file_version, load_settings
from kubesched.config._errors import InputError
from kubesched.config.v1._schema import Configuration
from kubesched.engine._engine import Engine
from kubesched.framework._plugin import Plugin

logger = logging.getLogger(__name__)

_POLL_SECONDS = 1
_RELOADABLE = (
    "profiles",
    "extenders",
    "percentage_of_nodes_to_score",
    "parallelism",
    "pod_initial_backoff_seconds",
    "pod_max_backoff_seconds",
)


class _PluginFiles:
    """The source files of `--plugin`. Their code is imported once, so a change to it needs a restart."""

    def __init__(self, plugins: Iterable[type[Plugin]]) -> None:
        modules = (sys.modules.get(base.__module__) for plugin in plugins for base in plugin.__mro__)
        paths = {Path(name) for module in modules if (name := getattr(module, "__file__", None))}
        self._versions = {path: file_version(path) for path in sorted(paths)}
        self._loaded = {path: _content(path) for path in paths}

    def warn(self, *, again: bool = False) -> None:
        # Contents are compared too, because a ConfigMap's update replaces all of its files.
        for path, before in self._versions.items():
            self._versions[path] = now = file_version(path)
            if (again or now != before) and _content(path) != self._loaded[path]:
                logger.warning("%s has changed, but a plugin's code is loaded only at a restart", path)


def _content(path: Path) -> bytes | None:
    with suppress(OSError):
        return path.read_bytes()
    return None


async def follow_configuration(options: argparse.Namespace, settings: RunSettings, engine: Engine) -> None:
    """Reload on SIGHUP and when a file changes, until cancelled. A bad file changes nothing."""
    loop, hung_up = asyncio.get_running_loop(), asyncio.Event()
    loop.add_signal_handler(signal.SIGHUP, hung_up.set)
    files, code = settings.files, _PluginFiles(settings.plugins)
    try:
        while True:
            files = await _changed(files, hung_up, code)
            code.warn(again=True)
            try:
                files = await _reload(options, settings, engine, files)
            except Exception as error:  # Whatever a plugin's model raises, scheduling must go on.
                logger.error(
                    "Keeping the old configuration: %s", error, exc_info=not isinstance(error, InputError)
                )
                engine.metrics.config_reloaded(False)
            else:
                logger.info("Reloaded the configuration; scheduling for %s", ", ".join(engine.profiles))
                engine.metrics.config_reloaded(True)
    finally:
        loop.remove_signal_handler(signal.SIGHUP)


async def _changed(
    files: Mapping[Path, FileVersion], hung_up: asyncio.Event, code: _PluginFiles
) -> Mapping[Path, FileVersion]:
    """Wait for the signal, or until the files have changed and then stayed the same for a poll.

    Half of a file that is being written can be a valid configuration, and a very different one.
    """
    before = files
    while True:
        with suppress(TimeoutError):
            async with asyncio.timeout(_POLL_SECONDS):
                await hung_up.wait()
        code.warn()
        now = {path: file_version(path) for path in files}
        if hung_up.is_set() or files != now == before:
            hung_up.clear()
            return now
        before = now


async def _reload(
    options: argparse.Namespace, started: RunSettings, engine: Engine, files: Mapping[Path, FileVersion]
) -> Mapping[Path, FileVersion]:
    _refuse_pipes(files)
    fresh = await load_settings(options, started.gates, started.plugins, engine.version)
    changes = {name: getattr(fresh.config, name) for name in _RELOADABLE}
    # The Lease's name would otherwise follow the profiles'.
    changes["leader_election"] = started.config.leader_election.model_copy(
        update={"resource_name": started.config.lease_name}
    )
    await engine.reconfigure(started.config.model_copy(update=changes))
    if waiting := list(_needing_restart(started, fresh)):
        logger.warning("These changes take effect only at a restart: %s", ", ".join(waiting))
    return fresh.files


def _refuse_pipes(paths: Iterable[Path]) -> None:
    """Opening a pipe again would block the scheduler."""
    for path in paths:
        if path.exists() and not path.is_file():
            raise InputError(f"{path}: not a regular file, so it cannot be read again")


def _needing_restart(started: RunSettings, fresh: RunSettings) -> Iterator[str]:
    old, new = started.config, fresh.config
    for name, field in Configuration.model_fields.items():
        if name not in _RELOADABLE and getattr(old, name) != getattr(new, name):
            yield str(field.alias)
    if old.leader_election.leader_elect and old.lease_name != new.lease_name:
        yield f"the Lease's name (now {old.lease_name}, then {new.lease_name})"
    if started.plain_listeners != fresh.plain_listeners:
        yield "healthzBindAddress and metricsBindAddress"
