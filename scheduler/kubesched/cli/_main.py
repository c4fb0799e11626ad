"""`kubesched`. Only the command that is run is imported, and for its help only its flags.

A command is a package here. Its `_flags` has `add_flags(parser)` and an `EPILOG` with examples, and imports
nothing slow. Its `_command` has `async def run(options)`, which returns the exit status, and may name the
event loop that it needs as `new_loop`.
"""

import argparse
import gc
import io
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib import import_module

from kubesched.cli._flags import Parser, version_line

_COMMANDS = {
    "run": "schedule a cluster's pods",
    "explain": "say why a pod is pending, or where it goes and why",
    "simulate": "schedule pods on an in-memory copy of a cluster",
    "plan": "find which nodes can go, how many to add, what to move, or what an outage does",
    "queues": "show the tree of queues, with their use and shares",
    "ui": "show any cluster's nodes and pending pods, with causes and fixes, in your browser",
    "config": "check, show or migrate a configuration of any version, a Policy or a preset",
    "completion": "print a script that completes commands and flags in your shell",
}
_EPILOG = """\
examples:
  kubesched explain                           # why are pods pending?
  kubesched simulate --live -f release.yaml   # will this release start?
  kubesched plan shrink                       # which nodes can go?
  kubesched run --dry-run                     # judge what your scheduler does, and write nothing

`kubesched COMMAND --help` has more."""
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None, *, program: str = "kubesched") -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names can hold what the locale cannot print.
        sys.stdout.reconfigure(errors="backslashreplace")
    words = [*map(_dashed, sys.argv[1:] if arguments is None else arguments)]
    try:
        if words[:1] == ["__complete"]:
            return _complete(words[1:])
        options = _parser(words, program).parse_args(words)
        with (
            _long_lived() if arguments is None else nullcontext()
        ):  # With arguments, the process is not ours.
            from kubesched.cli._runner import run_command

            command = import_module(f"kubesched.cli.{options.command}._command")
        return run_command(command, options)
    except KeyboardInterrupt:
        return _INTERRUPTED


def kubectl_plugin() -> int:
    """`kubectl-sched`, which kubectl runs for `kubectl sched`."""
    return main(program="kubectl sched")


def kubectl_completion() -> int:
    """`kubectl_complete-sched`, which kubectl asks to complete that."""
    return _complete(sys.argv[1:])


@contextmanager
def _long_lived() -> Iterator[None]:
    """Keep the garbage collector off what is made here. It would take a tenth of the time of the imports."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.enable()


def _complete(words: Sequence[str]) -> int:
    from kubesched.cli.completion._candidates import completions

    print("\n".join(completions(_parser(words[:-1], "kubesched"), words)))
    return 0


def _parser(words: Sequence[str], program: str) -> argparse.ArgumentParser:
    """With the flags of the command that the words name."""
    parser = Parser(
        prog=program, description="The Kubernetes scheduler, in Python.", epilog=_EPILOG, allow_abbrev=True
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version and exit")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True, dest="command")
    chosen = next((each for each in words if not each.startswith("-")), None)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=f"{summary[0].upper()}{summary[1:]}.")
        if name == chosen:
            flags = import_module(f"kubesched.cli.{name}._flags")
            command.epilog = flags.EPILOG
            flags.add_flags(command)
    return parser


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(version_line())
        parser.exit()


def _dashed(argument: str) -> str:
    """Kubernetes' programs read `--log_dir` as `--log-dir`."""
    flag, equals, value = argument.partition("=")
    return flag.replace("_", "-") + equals + value if flag.startswith("--") else argument
