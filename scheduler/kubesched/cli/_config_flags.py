"""The flags of `kubesched run` that say what to schedule, and how."""

import argparse
from dataclasses import dataclass

from kubesched.cli._options import add_engine_options, gates
from kubesched.config._loading import OWN_SCHEDULER_NAME, default_configuration, load_configuration
from kubesched.config._v1 import Configuration
from kubesched.engine._registry import Registry, resolve


@dataclass(frozen=True)
class RunSettings:
    """The configuration, with the flags applied."""

    config: Configuration
    gates: dict[str, bool]
    kubeconfig: str = ""
    master: str = ""
    plain_listeners: tuple[tuple[str, int], ...] = ()
    """Addresses and ports at which to serve health and metrics over plain HTTP, to anyone."""


def add_config_flags(parser: argparse.ArgumentParser) -> None:
    add_engine_options(parser)
    parser.add_argument(
        "--kubeconfig", default="", metavar="FILE", help="default: $KUBECONFIG, in-cluster, ~/.kube/config"
    )
    parser.add_argument(
        "--scheduler-name", default=OWN_SCHEDULER_NAME, metavar="NAME",
        help="the schedulerName to serve when there is no --config (default: %(default)s)",
    )  # fmt: skip


async def run_settings(options: argparse.Namespace) -> RunSettings | None:
    """None if the flags asked for something other than running, and that is done."""
    config = (
        load_configuration(options.config)
        if options.config
        else default_configuration(options.scheduler_name)
    )
    resolve(config, Registry())  # A mistake in the file should not wait for a connection.
    return RunSettings(config, gates(options), config.client_connection.kubeconfig or options.kubeconfig)
