"""Flags that several commands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from kubesched.config._gates import parse_gates

if TYPE_CHECKING:
    Commands: TypeAlias = argparse._SubParsersAction[argparse.ArgumentParser]
else:
    Commands = Any


def add_engine_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--config", type=Path, metavar="FILE", help="a KubeSchedulerConfiguration")
    parser.add_argument("--feature-gates", action="append", default=[], metavar="GATE=BOOL,...")


def gates(options: argparse.Namespace) -> dict[str, bool]:
    return parse_gates(",".join(options.feature_gates))
