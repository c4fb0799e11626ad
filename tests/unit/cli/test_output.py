"""JSON, tables and the progress bar."""

import io
import json
import re
import threading

import pytest

from kubesched.cli._main import main
from kubesched.cli._output import print_json, table
from kubesched.cli._progress import progress_bar
from tests.support.examples import EXAMPLES
from tests.support.in_process import run_command


def test_json_is_utf_8_in_any_locale(monkeypatch):
    monkeypatch.setattr("sys.stdout", output := io.TextIOWrapper(io.BytesIO(), "ascii", "backslashreplace"))
    print_json(["Größe"])
    output.flush()
    assert json.loads(output.buffer.getvalue()) == ["Größe"]


def test_cells_are_never_markup_or_control_codes(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    assert table([("[bold]a[/]", ":smile:"), ("[/oops]", "\x1b[2J\n")]) == [
        "[bold]a[/]  :smile:",
        r"[/oops]     \x1b[2J\n",
    ]


def test_a_table_is_aligned_and_never_cut(monkeypatch):
    monkeypatch.setenv("COLUMNS", "20")
    long = "word " * 500 + "end"
    assert table([(1, "東京", long), (100, "a", "")], " ", right=[0]) == [f"   1  東京  {long}", " 100  a"]


@pytest.mark.parametrize(
    ("terminal", "term", "drawn"), [(True, "xterm", True), (True, "dumb", False), (False, "xterm", False)]
)
def test_the_progress_bar_is_for_terminals_and_starts_no_thread(monkeypatch, terminal, term, drawn):
    monkeypatch.setenv("TERM", term)
    monkeypatch.setattr("sys.stderr", errors := io.StringIO())
    errors.isatty = lambda: terminal
    before = set(threading.enumerate())
    with progress_bar() as show:
        show("Placing pods", 1200, 3000)
        assert set(threading.enumerate()) <= before
    assert "1,200 of 3,000" in errors.getvalue() if drawn else errors.getvalue() == ""


@pytest.mark.parametrize(
    ("terminal", "environment", "coloured"),
    [(True, {}, True), (True, {"NO_COLOR": "1"}, False), (True, {"TERM": "dumb"}, False), (False, {}, False)],
)
@pytest.mark.parametrize(
    "arguments", ["explain -f outage.yaml", "explain -f pending.yaml", "simulate --seed=0 -f pending.yaml"]
)
def test_colour_is_for_terminals_and_changes_no_word(monkeypatch, arguments, terminal, environment, coloured):
    monkeypatch.chdir(EXAMPLES)
    plain = run_command(*arguments.split())[1]
    for name, value in {"TERM": "xterm", "NO_COLOR": "", **environment}.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setattr("sys.stdout", output := io.StringIO())
    output.isatty = lambda: terminal
    main(arguments.split())
    assert ("\x1b[1;31m" in output.getvalue()) == coloured
    assert (re.sub(r"\x1b\[[\d;]*m", "", output.getvalue()) if coloured else output.getvalue()) == plain
