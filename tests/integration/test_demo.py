import os
import subprocess
import sys
from pathlib import Path

from examples import demo
from tests.support import binaries


def test_the_demo_binds_explains_and_cleans_up(tmp_path):
    command, environment = [sys.executable, "-m", "examples.demo"], {**os.environ, "TMPDIR": str(tmp_path)}
    root = Path(__file__).parents[2]
    output = subprocess.run(
        command, cwd=root, env=environment, capture_output=True, text=True, check=True
    ).stdout
    assert "pod web-1 -> east-1\npod web-2 -> west-1\n" in output
    assert "default/analytics fits none of 3 nodes" in output
    assert list(tmp_path.iterdir()) == []


def test_without_the_binaries_it_says_so_and_runs_in_memory(monkeypatch, capfd):
    def unavailable(version):
        raise binaries.UnavailableError("no such platform")

    monkeypatch.setattr(binaries, "kubernetes", unavailable)
    monkeypatch.setattr(demo.signal, "signal", lambda *_: None)
    demo.main()
    output = capfd.readouterr().out
    assert "in-memory cluster (no such platform)" in output
    assert "2 of 3 pods placed." in output
