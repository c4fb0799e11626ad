"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from kubesched.config._gates import parse_gates
from kubesched.config._model import parse_boolean

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def boolean(text: str) -> bool:
    try:
        return parse_boolean(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_switch(parser: argparse._ActionsContainer, flag: str, help: str) -> None:
    """A flag that is `--flag` or `--flag=false`, as in Go. It is None if it was not given."""
    parser.add_argument(flag, type=boolean, nargs="?", const=True, metavar="BOOL", help=help)


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a KubeSchedulerConfiguration")
    parser.add_argument("--feature-gates", action="append", default=[], metavar="GATE=BOOL,...")


def gates(options: argparse.Namespace) -> dict[str, bool]:
    return parse_gates(",".join(options.feature_gates))
