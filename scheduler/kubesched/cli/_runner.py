"""Running a command in an event loop, and turning its errors into an exit status."""

import argparse
import asyncio
import os
import sys
from collections.abc import Coroutine
from types import ModuleType
from typing import Any

from kubesched.cli._exit import exit_after
from kubesched.cli._output import printable
from kubesched.config._errors import ConfigurationError, InputError

_BAD_INPUT = 2
_INTERRUPTED = 130
_CLEAN_UP_SECONDS = 3


def run_command(command: ModuleType, options: argparse.Namespace) -> int:
    runner, status = asyncio.Runner(loop_factory=getattr(command, "new_loop", _new_loop)), 1
    try:
        status = _status_of(runner, command.run(options))
    finally:
        deadline = exit_after(_CLEAN_UP_SECONDS, status, "a plugin's task or thread does not end")
        runner.close()
        deadline.cancel()
    return status


def _status_of(runner: asyncio.Runner, work: Coroutine[Any, Any, int]) -> int:
    try:
        status = runner.run(work)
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


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()
