"""The flags of `kubesched config`."""

import argparse
from pathlib import Path

from kubesched.cli._flags import add_plugin_options, add_scheduler_name
from kubesched.config._presets import OWN_SCHEDULER_NAME

_ACTIONS = {
    "check": ("report every error and warning", "config.yaml --emulated-version 1.36"),
    "show": ("print the plugins at each extension point, with their weights and arguments", "--preset batch"),
    "migrate": (
        "print the file or the preset as v1, and list what could not be carried over",
        "policy.json > config.yaml",
    ),
}
_EXAMPLES = {name: f"  kubesched config {name} {example}" for name, (_, example) in _ACTIONS.items()}
EPILOG = "\n".join(["examples:", *_EXAMPLES.values()])


def add_flags(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, dest="action")
    for name, (summary, _) in _ACTIONS.items():
        action = actions.add_parser(
            name, help=summary, description=summary.capitalize() + ".", epilog=f"examples:\n{_EXAMPLES[name]}"
        )
        action.add_argument("file", type=Path, nargs="?", metavar="FILE")
        add_plugin_options(action)
        add_scheduler_name(action, OWN_SCHEDULER_NAME)
        if name == "migrate":
            action.add_argument(
                "--portable",
                action="store_true",
                help="leave out the plugins that kube-scheduler 1.34 no longer has",
            )
