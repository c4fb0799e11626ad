"""Loading what the shared flags name."""

import argparse
import logging
from collections.abc import Collection
from pathlib import Path

from kubesched.cli._plugin_files import load_plugins
from kubesched.config._errors import InputError
from kubesched.config._gates import Gates, gate_warnings, parse_gates
from kubesched.config._loading import Draft, load_draft, preset_draft
from kubesched.config._versions import Emulation, requested
from kubesched.framework._plugin import Plugin
from kubesched.runtime._out_of_tree import ConfigCheck, enable_everywhere, registry_of

logger = logging.getLogger(__name__)


def gates(options: argparse.Namespace) -> dict[str, bool]:
    """Parse `--feature-gates`, and warn about each gate that has no effect."""
    given = parse_gates(",".join(options.feature_gates))
    for warning in gate_warnings(given):
        logger.warning("%s", warning)
    return given


def emulation(options: argparse.Namespace) -> Emulation | None:
    return requested(options.emulated_version, "--emulated-version")


def plugins(options: argparse.Namespace) -> list[type[Plugin]]:
    found = [plugin for source in dict.fromkeys(options.plugin) for plugin in load_plugins(source)]
    registry_of(found)  # Validate now, so that errors in plugins are reported first.
    return found


def refuse_preset_with(options: argparse.Namespace, what: str) -> None:
    if options.preset:
        raise InputError(
            f"--preset is a whole configuration, so it does not go with {what}; "
            f"`kubesched config migrate --preset {options.preset}` prints it as a file to edit"
        )


def draft_of(
    options: argparse.Namespace, path: Path | None, gates: Gates, plugins: Collection[type[Plugin]]
) -> Draft:
    """The file, or else the one profile that the flags describe."""
    if not path:
        draft = preset_draft(options.preset, options.scheduler_name, gates)
        draft.config = enable_everywhere(draft.config, plugins)
        return draft
    refuse_preset_with(options, "a configuration file")
    if options.scheduler_name is not None:
        logger.warning("--scheduler-name: ignored, since there is a configuration file")
    return load_draft(path, gates)


def check_of(draft: Draft, plugins: Collection[type[Plugin]]) -> ConfigCheck:
    return ConfigCheck(draft.config, draft.findings, plugins, draft.gates)
