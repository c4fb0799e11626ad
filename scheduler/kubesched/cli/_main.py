"""`kubesched`."""

import argparse
import asyncio
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version

from kubesched.cli import _offline, _run
from kubesched.cli._output import printable
from kubesched.config._errors import InputError

_BAD_INPUT = 2
_INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="kubesched", description="The Kubernetes scheduler, in Python.")
    parser.add_argument("--version", action="version", version=f"kubesched {version('kubesched')}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    _run.add_command(commands)
    _offline.add_commands(commands)
    options = parser.parse_args(arguments)
    try:
        with asyncio.Runner(loop_factory=_new_loop) as runner:
            status: int = runner.run(options.command(options))
        sys.stdout.flush()
    except InputError as error:
        print(f"kubesched: {printable(str(error))}", file=sys.stderr)
        return _BAD_INPUT
    except KeyboardInterrupt:
        return _INTERRUPTED
    except BrokenPipeError:  # As under `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 1
    return status


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
