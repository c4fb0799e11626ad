"""Flags that several commands share. Like each command's `_flags`, it imports nothing slow."""

import argparse
import re
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Any, TypeVar

from kubesched.config._formats import parse_boolean
from kubesched.config._presets import PRESETS

T = TypeVar("T")


class Parser(argparse.ArgumentParser):
    """Its subcommands' parsers are of this class too."""

    def __init__(self, *, allow_abbrev: bool = False, **settings: Any) -> None:
        super().__init__(allow_abbrev=allow_abbrev, formatter_class=_KeepingExamples, **settings)

    def format_help(self) -> str:
        """Examples are spelt as the program was called."""
        text = super().format_help()
        if self.prog.startswith("kubectl sched"):
            return re.sub(r"(?<=[ `])kubesched (?!completion)(?=[a-zA-Z])", "kubectl sched ", text)
        return text


class _KeepingExamples(argparse.HelpFormatter):
    def _fill_text(self, text: str, width: int, indent: str) -> str:
        """A paragraph of several lines is left as it is."""
        fill = super()._fill_text
        return "\n\n".join(each if "\n" in each else fill(each, width, indent) for each in text.split("\n\n"))


def version_line() -> str:
    from importlib.metadata import version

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


def allowance(text: str) -> object:
    from kubesched.simulation._problems import Allowance

    return Allowance.parse(text)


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


def add_scheduler_name(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument(
        "--scheduler-name", metavar="NAME", help=f"without a file, the profile's name (default: {default})"
    )


def add_input_flags(parser: argparse.ArgumentParser) -> None:
    """For the commands that work on a copy of a cluster. `_offline.read_input` reads them."""
    group = parser.add_argument_group(
        "input",
        "Without -f, the cluster of your kubeconfig is read. With -f alone, no cluster is. "
        "With -f and --live, the files are applied to a copy of the cluster. Nothing is ever written to it.",
    )
    group.add_argument(
        "-f", "--filename", nargs="+", action="extend", default=[], metavar="PATH", dest="files",
        help="YAML or JSON files, folders of them, or - for standard input",
    )  # fmt: skip
    group.add_argument("--live", action="store_true", help="read the cluster as well as the files")
    group.add_argument("--kubeconfig", metavar="FILE", help="implies --live")
    group.add_argument("--context", metavar="NAME", help="implies --live")
    group.add_argument("-n", "--namespace", help="where none is named; default: the context's, else default")
    group.add_argument(
        "--delete", action="append", default=[], metavar="KIND/NAME",
        help="delete this object and its pods, as when a Deployment is renamed; or KIND/NAMESPACE/NAME",
    )  # fmt: skip
    group.add_argument(
        "--replicas", choices=("min", "max"), default="min",
        help="with max, autoscalers are at their maximum; default: at least at their minimum",
    )  # fmt: skip
    group.add_argument(
        "--workload-kinds", action="append", default=[], type=Path, metavar="FILE",
        help="where further operators' objects keep their pod templates",
    )  # fmt: skip
    add_engine_options(parser)
    add_scheduler_name(parser, "it takes any")
    parser.add_argument(
        "-o", "--output", choices=("table", "json", "yaml"), default="table", help="default: table"
    )
    parser.add_argument("--seed", type=int, help="break ties the same way every time")


def port_number(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise argparse.ArgumentTypeError(f"{text!r} is not a port from 0 to 65535")
    return int(text)
