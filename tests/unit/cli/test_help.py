"""Help, completion, and how little they import."""

import re
import shlex
import subprocess
import sys

import pytest

import kubesched
from kubesched.cli._main import _COMMANDS, _parser
from tests.support.in_process import run_command

SLOW = {"aiohttp", "asyncio", "cryptography", "numpy", "prometheus_client", "pydantic", "rich", "yaml"}


def imported(program):
    code = f"import sys\n{program}\nprint(*sys.modules, file=sys.stderr)"
    return set(
        subprocess.run([sys.executable, "-c", code], capture_output=True, check=True).stderr.decode().split()
    )


def test_help_imports_nothing_slow():
    program = f"""
import contextlib
from kubesched.cli._main import main
helps = [[each, "--help"] for each in {[*_COMMANDS]}]
for words in [["--version"], ["--help"], ["__complete", "run", "-"], *helps]:
    with contextlib.suppress(SystemExit):
        main(words)
"""
    assert imported(program) & SLOW == set()


def test_run_imports_nothing_that_it_may_not_need():
    program = """
import kubesched.cli.run._command, kubesched.cluster.http._api_server
from kubesched.config._loading import default_configuration
from kubesched.runtime._out_of_tree import ConfigCheck, Findings
assert ConfigCheck(default_configuration(), Findings(), [], {})(None)
"""
    spare = {
        "aiohttp_socks",
        "cel_expr_python",
        "cryptography",
        "kubernetes_asyncio",
        "rich",
        "kubesched.simulation",
    }
    assert imported(program) & spare == set()


def test_a_misspelt_public_name_is_an_error():
    assert set(kubesched.__all__) <= set(dir(kubesched))
    with pytest.raises(AttributeError, match="Snapshop"):
        _ = kubesched.Snapshop


@pytest.mark.parametrize("command", ["", *_COMMANDS])
def test_each_command_has_examples_that_parse(command, capsys):
    with pytest.raises(SystemExit):
        _parser([command], "kubesched").parse_args([*command.split(), "--help"])
    examples = re.findall(
        r"kubesched ([^#|>)\n]+)", capsys.readouterr().out.partition("examples:")[2].split("\n\n")[0]
    )
    assert examples
    for words in map(shlex.split, examples):
        assert _parser(words, "kubesched").parse_args(words).command == (command or words[0])


@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("exp", "explain :4"),
        ("--v", "--version :4"),
        ("explain --al", "--all-namespaces :4"),
        ("explain -o ", "table json yaml :4"),
        ("explain --output=j", "json :4"),
        ("explain -f ", ":0"),
        ("explain -f a.yaml --no", "--node :4"),
        ("config m", "migrate :4"),
        ("config migrate --po", "--portable :4"),
        ("run --logtostd", ":4"),
        ("run --dry-run --preset ", "batch :4"),
        ("completion z", "zsh :4"),
        ("nonsense --he", "--help :4"),
    ],
)
def test_completion(line, expected):
    status, output, _ = run_command("__complete", *line.split(" "))
    assert (status, [each.partition("\t")[0] for each in output.splitlines()]) == (0, expected.split())
