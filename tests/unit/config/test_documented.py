"""The examples in the documentation load, and print what it says they do."""

import re
from pathlib import Path

import pytest

from kubesched.config._gates import DEFAULT_GATES
from tests.support.configs import kubesched, saved

ROOT = Path(__file__).parents[3]
PAGE = "".join(
    (ROOT / f"docs/reference/{name}.md").read_text()
    for name in ("configuration", "older-configurations", "compatibility")
)
FILES = re.findall(r"^```(?:yaml|json)\n(.*?)^```", PAGE, re.M | re.S)
SESSIONS = re.findall(r"^```console\n\$ kubesched (config .*?)\n(.*?)^```", PAGE, re.M | re.S)


@pytest.mark.parametrize("text", FILES, ids=range(len(FILES)))
def test_a_file_on_the_page_is_valid(tmp_path, caplog, text):
    status, _, err = kubesched("config", "check", saved(tmp_path, text))
    assert (status, err, caplog.messages) == (0, "", [])


@pytest.mark.parametrize(("command", "output"), SESSIONS, ids=range(len(SESSIONS)))
def test_a_command_prints_what_the_page_shows(monkeypatch, command, output):
    monkeypatch.chdir(ROOT)
    _, out, err = kubesched(*command.split())
    assert re.fullmatch(".*".join(map(re.escape, output.split("..."))), out + err, re.S), out + err


@pytest.mark.parametrize(
    "path", sorted((ROOT / "examples/configuration").iterdir()), ids=lambda path: path.name
)
def test_an_example_is_valid_unless_it_is_the_one_with_mistakes(monkeypatch, caplog, path):
    monkeypatch.chdir(path.parent)
    assert (kubesched("config", "check", path)[0] == 0) == (path.name != "mistakes.yaml")
    assert not caplog.messages


def test_the_page_has_examples_and_every_gate():
    assert FILES
    assert SESSIONS
    assert [gate for gate in DEFAULT_GATES if f"`{gate}`" not in PAGE] == []
