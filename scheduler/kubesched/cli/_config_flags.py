"""The flags of `kubesched run` that say what to schedule, and how."""

import argparse
from dataclasses import dataclass

from pydantic import ValidationError
from pydantic.alias_generators import to_camel

from kubesched.cli._options import add_engine_options, add_switch, gates
from kubesched.config._errors import InputError, describe
from kubesched.config._loading import OWN_SCHEDULER_NAME, default_configuration, load_configuration
from kubesched.config._v1 import Configuration, LeaderElection
from kubesched.engine._registry import Registry, resolve

_ELECTION_FLAGS = (
    "lease-duration",
    "renew-deadline",
    "retry-period",
    "resource-lock",
    "resource-name",
    "resource-namespace",
)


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
    add_switch(parser, "--leader-elect", "schedule only while holding a Lease (default: true)")
    for flag in _ELECTION_FLAGS:
        parser.add_argument(f"--leader-elect-{flag}")


async def run_settings(options: argparse.Namespace) -> RunSettings | None:
    """None if the flags asked for something other than running, and that is done."""
    config = (
        load_configuration(options.config)
        if options.config
        else default_configuration(options.scheduler_name)
    )
    names = [flag.replace("-", "_") for flag in _ELECTION_FLAGS]
    flagged = {to_camel(name): getattr(options, f"leader_elect_{name}") for name in names}
    flagged["leaderElect"] = options.leader_elect
    written = config.leader_election.model_dump(by_alias=True)
    try:
        election = LeaderElection.model_validate(
            written | {key: value for key, value in flagged.items() if value is not None}
        )
    except ValidationError as error:
        raise InputError(describe(error, "leaderElection")) from None
    config = config.model_copy(update={"leader_election": election})
    resolve(config, Registry(), gates(options))  # A mistake in the file should not wait for a connection.
    return RunSettings(config, gates(options), config.client_connection.kubeconfig or options.kubeconfig)
