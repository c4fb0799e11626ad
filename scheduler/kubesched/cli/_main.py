"""`kubesched`."""

import argparse
import asyncio
import io
import os
import sys
from collections.abc import Sequence

from kubesched.cli._exit import exit_after
from kubesched.cli._options import version_line
from kubesched.cli._output import printable
from kubesched.cli.config import _command as _config
from kubesched.cli.explain import _command as _explain
from kubesched.cli.queues import _command as _queues
from kubesched.cli.run import _command as _run
from kubesched.cli.simulate import _command as _simulate
from kubesched.config._errors import ConfigurationError, InputError

_BAD_INPUT = 2
_INTERRUPTED = 130
_CLEAN_UP_SECONDS = 3


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names can hold what the locale cannot print.
        sys.stdout.reconfigure(errors="backslashreplace")
    parser = argparse.ArgumentParser(prog="kubesched", description="The Kubernetes scheduler, in Python.")
    parser.add_argument("--version", action="version", version=version_line())
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _run.add_command(commands)
    _explain.add_command(commands)
    _simulate.add_command(commands)
    _queues.add_command(commands)
    _config.add_commands(commands)
    options = parser.parse_args([*map(_dashed, sys.argv[1:] if arguments is None else arguments)])
    runner, status = asyncio.Runner(loop_factory=getattr(options, "new_loop", _new_loop)), 1
    try:
        status = _status_of(runner, options)
    finally:
        deadline = exit_after(_CLEAN_UP_SECONDS, status, "a plugin's task or thread does not end")
        runner.close()
        deadline.cancel()
    return status


def _status_of(runner: asyncio.Runner, options: argparse.Namespace) -> int:
    try:
        status: int = runner.run(options.command(options))
        sys.stdout.flush()
    except InputError as error:
        for problem in error.problems if isinstance(error, ConfigurationError) else [str(error)]:
            print(f"kubesched: {printable(problem)}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _dashed(argument: str) -> str:
    """Kubernetes' programs read `--log_dir` as `--log-dir`."""
    flag, equals, value = argument.partition("=")
    return flag.replace("_", "-") + equals + value if flag.startswith("--") else argument


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
