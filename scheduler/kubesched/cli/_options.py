"""Flags that several commands share, and loading what they name."""

import argparse
import logging
from collections.abc import Callable, Collection
from functools import wraps
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from kubesched.cli._plugin_files import load_plugins
from kubesched.config._errors import InputError
from kubesched.config._gates import Gates, gate_warnings, parse_gates
from kubesched.config._loading import Draft, load_draft, preset_draft
from kubesched.config._model import parse_boolean
from kubesched.config._presets import PRESETS
from kubesched.config._versions import Emulation, requested
from kubesched.framework._plugin import Plugin
from kubesched.runtime._out_of_tree import ConfigCheck, enable_everywhere, registry_of

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any

logger = logging.getLogger(__name__)
T = TypeVar("T")


def version_line() -> str:
    return f"kubesched {version('kubesched')}"


def flag_type(parse: Callable[[str], T]) -> Callable[[str], T]:
    """Convert ValueError to ArgumentTypeError, the only error whose message argparse shows."""

    @wraps(parse)
    def convert(text: str) -> T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(str(error)) from None

    return convert


def add_switch(parser: argparse._ActionsContainer, flag: str, help: str) -> None:
    """A flag that is `--flag` or `--flag=false`, as in Go. It is None if it was not given."""
    parser.add_argument(flag, type=flag_type(parse_boolean), nargs="?", const=True, metavar="BOOL", help=help)


def add_plugin_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--preset", choices=PRESETS, help="a built-in configuration, in place of a file; batch is for gangs"
    )
    parser.add_argument(
        "--plugin", action="append", default=[], metavar="FILE|MODULE",
        help="load the plugins that it defines; without --config they are enabled at every point",
    )  # fmt: skip
    parser.add_argument(
        "--feature-gates", action="append", default=[], metavar="GATE=BOOL,...",
        help="switch features, such as StorageCapacityScoring=true",
    )  # fmt: skip
    parser.add_argument(
        "--emulated-version", metavar="1.N",
        help="decide as this version of kube-scheduler does (default: the cluster's, else 1.34)",
    )  # fmt: skip


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--config", type=Path, metavar="FILE", help="a KubeSchedulerConfiguration of any version"
    )
    add_plugin_options(parser)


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


def add_scheduler_name(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--scheduler-name", metavar="NAME", help=f"without a file, the profile's name (default: {default})"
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
