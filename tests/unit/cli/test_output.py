"""JSON, tables and the progress bar."""

import io
import json
import subprocess
import sys
import threading

import pytest

from kubesched.cli._output import print_json, table
from kubesched.cli.simulate._progress import progress_bar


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
        show(1200, 3000)
        assert set(threading.enumerate()) <= before
    assert "1,200 of 3,000 pods" in errors.getvalue() if drawn else errors.getvalue() == ""


def test_rich_is_not_imported_at_startup():
    check = "import sys, kubesched.cli._main; sys.exit('rich' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
