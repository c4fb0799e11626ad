import json
from pathlib import Path

import pytest
import yaml

from kubesched.cli._main import main


@pytest.fixture
def command(capsys, tmp_path, monkeypatch):
    """Runs `kubesched` in a folder that holds the given files, and returns status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def run(*arguments, **files):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text(content if isinstance(content, str) else yaml.safe_dump_all(content))
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


@pytest.fixture
def simulate(command):
    """The JSON report, and by pod's name the nodes of those `placed` and the reasons of those `pending`.

    `codes` are those of its problems.
    """

    def run(objects, *flags, **files):
        status, output, errors = command(
            "simulate", "-f", "f", "-o=json", "--seed=0", *flags, f=objects, **files
        )
        assert errors == ""
        report = json.loads(output)
        assert status == (0 if report["fits"] else 1)
        pods = {each["pod"].partition("/")[2]: each for each in report["pods"]}
        return report | {
            "codes": [each["code"] for each in report["problems"]],
            "placed": {name: each["node"] for name, each in pods.items() if each["node"]},
            "pending": {name: each["message"] for name, each in pods.items() if not each["node"]},
        }

    return run
