"""Installs that work outside the checkout. They fetch the dependencies, so they run with `make test-all`."""

import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.extended

ROOT = Path(__file__).parents[2]
TYPED = """
import importlib.resources as resources, sys
for package in ("kubesched", "kubesched_plugins"):
    assert resources.files(package).joinpath("py.typed").is_file()
    assert str(resources.files(package)).startswith(sys.prefix)
"""


def run(*command, cwd):
    return subprocess.run(
        list(map(str, command)), cwd=cwd, check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_install(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        run(
            sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", tmp_path, cwd=ROOT
        )
        (requirement,) = tmp_path.glob("*.whl")
    run(sys.executable, "-m", "venv", "venv", cwd=tmp_path)
    bin = tmp_path / "venv" / "bin"
    run(bin / "pip", "install", "--quiet", "--no-compile", requirement, cwd=tmp_path)
    run(bin / "python", "-c", TYPED, cwd=tmp_path)
    output = run(bin / "kubesched", "explain", "-f", ROOT / "examples" / "cluster.yaml", cwd=tmp_path)
    assert "default/web-1: goes to east-1" in output
