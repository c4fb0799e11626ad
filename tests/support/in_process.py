"""The command's entry point for a worker process, which saves starting Python for each run."""

import io
from contextlib import redirect_stderr, redirect_stdout

from kubesched.cli._main import main


def run_command(*arguments):
    """Returns the exit status, the output and the errors."""
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(io.StringIO()) as errors:
        return main(list(map(str, arguments))), output.getvalue(), errors.getvalue()
