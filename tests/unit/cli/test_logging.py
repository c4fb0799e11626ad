"""Logging is set up once for a process, so each case runs in one of its own."""

import json
import subprocess
import sys
import time

import pytest

PROGRAM = r"""
import argparse, logging, warnings
from kubesched.cli._logging import add_logging_flags, log_as_flagged

parser = argparse.ArgumentParser()
add_logging_flags(parser)
log_as_flagged(parser.parse_args())
log = logging.getLogger("kubesched.example")
log.debug("a decision")
logging.getLogger("some.library").debug("a request with its headers")
log.info("pod %s", "a\nFORGED \x1b[31m")
log.warning("sent %s to https://me:hunter2@host/", {"Authorization": "Bearer abcdef.hunter2"})
warnings.warn("deprecated")
raise RuntimeError("refused eyJhbGci.eyJzdWIi." + "hunter" + "2\nFORGED")
"""


def logged(*flags):
    result = subprocess.run([sys.executable, "-c", PROGRAM, *flags], capture_output=True, text=True)
    assert result.returncode == 1
    assert "hunter2" not in result.stderr
    assert "headers" not in result.stderr
    return result.stderr.splitlines()


@pytest.mark.parametrize(
    ("flags", "verbose"),
    [([], False), (["-v=2"], True), (["--v=10"], True)],
)
def test_text(flags, verbose):
    lines = logged(*flags)
    assert any(line.endswith("DEBUG a decision") for line in lines) == verbose
    assert any(line.endswith(r"INFO pod a\nFORGED \x1b[31m") for line in lines)
    assert not any(line.startswith("FORGED") for line in lines)
    assert "  RuntimeError: refused REDACTED" in lines


def test_every_line_of_json_is_an_object_even_for_warnings_and_crashes():
    decision, forged, _, warning, crash = map(json.loads, logged("--logging-format=json", "-v", "2"))
    assert (decision["msg"], decision["v"], decision["level"]) == ("a decision", 2, "debug")
    assert decision["ts"] / 1000 == pytest.approx(time.time(), abs=300)
    assert (forged["msg"], forged["v"]) == ("pod a\nFORGED \x1b[31m", 0)
    assert "deprecated" in warning["msg"]
    assert ("v" in crash, crash["err"]) == (False, "refused REDACTED\nFORGED")
    assert crash["stacktrace"].startswith("Traceback")
