"""`kubectl sched` under the real kubectl, and completion in real shells."""

import os
import subprocess
import sys
import tomllib

import pytest

from tests.support import binaries
from tests.support.builders import node, pod
from tests.support.examples import ROOT


@pytest.fixture
def run(tmp_path):
    """Runs a program that finds the scripts of pyproject.toml, and no cluster."""
    for name, target in tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["scripts"].items():
        module, _, function = target.partition(":")
        script = tmp_path / name
        script.write_text(
            f"#!{sys.executable}\nfrom {module} import {function}\nraise SystemExit({function}())\n"
        )
        script.chmod(0o755)
    path = os.pathsep.join(map(str, (tmp_path, binaries.kubernetes(), os.defpath)))
    environment = {"PATH": path, "HOME": str(tmp_path), "KUBECONFIG": str(tmp_path / "none")}

    def run(*command, status=0):
        done = subprocess.run(command, env=environment, cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == status, done.stderr
        return done.stdout

    return run


async def test_kubectl_runs_it(run, plane, admin):
    await admin.create(node("n", "1"), pod("web", "2"))
    assert "needs 2 CPU" in run("kubectl", "sched", "explain", "web", f"--kubeconfig={plane.kubeconfig}")
    run("kubectl", "sched", "explain", status=2)
    shown = run("kubectl", "sched", "explain", "--help")
    assert shown.startswith("usage: kubectl sched explain")
    assert "  kubectl sched explain deployment/web" in shown


def test_kubectl_completes_it(run):
    def offered(*words):
        return [each.partition("\t")[0] for each in run("kubectl", "__complete", *words).splitlines()]

    assert "sched" in offered("sch")
    assert offered("sched", "exp") == ["explain", ":4"]
    assert offered("sched", "explain", "-o", "") == ["table", "json", "yaml", ":4"]


@pytest.mark.parametrize(
    ("line", "expected"), [("sim", "simulate"), ("explain --output=y", "yaml"), ("run --config ", "")]
)
def test_bash(run, line, expected):
    script = """source <(kubesched completion bash)
        COMP_LINE="kubesched $0"; COMP_POINT=${#COMP_LINE}
        _kubesched; echo "${COMPREPLY[@]}"; complete -p kubesched"""
    assert run("bash", "-c", script, line) == f"{expected}\ncomplete -o default -F _kubesched kubesched\n"


@pytest.mark.extended
def test_fish(run):
    fish = binaries.install("shells", "fish", "zsh") / "fish"
    script = "kubesched completion fish | source; complete -C $argv[1]"
    for line, expected in (
        ("sim", "simulate"),
        ("explain --output=y", "--output=yaml"),
        ("run --config kubes", "kubesched"),
    ):
        assert run(fish, "-c", script, f"kubesched {line}").split()[0] == expected


@pytest.mark.extended
def test_zsh(run):
    zsh = binaries.install("shells", "fish", "zsh") / "zsh"
    script = r"""zmodload zsh/zpty; zpty z $0 -f
        zpty -w z 'autoload compinit; compinit -u -D; source <(kubesched completion zsh); bindkey -e'
        zpty -w z "kubesched $1"$'\t\C-aecho ready-$((1+1)) '
        zpty -r z seen '*ready-2*'$'\n'; print -r -- ${seen##*ready-2}"""
    for line, expected in (
        ("sim", "simulate"),
        ("explain --output=y", "--output=yaml"),
        ("run --config kubes", "kubesched"),
    ):
        assert run(zsh, "-fc", script, zsh, line).split()[-1] == expected
