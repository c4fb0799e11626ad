import json
from pathlib import Path

import pytest
import yaml

from kubesched.cli._main import main
from tests.support.builders import configuration, enabling, manifest, node, pod, priority_class
from tests.support.controlplane import free_port

EXAMPLES = Path(__file__).parents[3] / "examples"


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds the given files, and returns status, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("logging.basicConfig", lambda **_: None)

    def run(*arguments, **files):
        for name, content in files.items():
            Path(name).write_text(content if isinstance(content, str) else yaml.safe_dump_all(content))
        return main(list(map(str, arguments))), *capsys.readouterr()

    return run


def test_explain_judges_each_pod_alone_and_simulate_one_after_another(cli):
    cluster = [node("n", "1"), pod("a", schedulerName="any"), pod("b")]
    answers = json.loads(cli("explain", "-f", "f", "-o", "json", f=cluster)[1])["pods"]
    assert [each["node"] for each in answers] == ["n", "n"]
    status, output, _ = cli("simulate", "-f", "f", "-o", "json")
    assert (status, [each["node"] for each in json.loads(output)["pods"]]) == (1, ["n", None])


@pytest.mark.parametrize("command", ["explain", "simulate"])
def test_pods_that_are_never_tried_say_why(cli, command):
    cluster = [
        node("n"),
        pod("foreign", schedulerName="other"),
        pod("gated", schedulingGates=[{"name": "quota"}]),
    ]
    output = "".join(
        cli(command, *name, "-f", "f", "--config", "c", f=cluster, c=[configuration()])[1]
        for name in ([["foreign"], ["gated"]] if command == "explain" else [[]])
    )
    assert "no profile has the schedulerName 'other'" in output
    assert "waiting for scheduling gates: [quota]" in output


def test_lists_folded_in_files_and_other_kinds(cli):
    nodes = {
        "apiVersion": "v1",
        "kind": "NodeList",
        "items": [{"metadata": {"name": "n"}, "status": {"capacity": {"cpu": 1, "pods": 1}}}],
    }
    rest = {"apiVersion": "v1", "kind": "List", "items": [pod("p"), manifest("v1", "ConfigMap", "c")]}
    assert cli("simulate", "-f", "a", "b", a=json.dumps(nodes), b=[rest])[0] == 0


@pytest.mark.parametrize(
    ("field", "value"), [("kind", "NODE"), ("kind", "Ndoe"), ("kind", "nodes"), ("apiVersion", "core/v1")]
)
def test_an_object_that_was_meant_to_be_read_is_not_dropped_in_silence(cli, caplog, field, value):
    cli("explain", "-f", "f", f=[{**node("n"), field: value}, manifest("v1", "ServiceAccount", "other")])
    (message,) = caplog.messages
    assert message.endswith("is not read; did you mean Node of v1?")


def test_names_cannot_steer_the_terminal(cli):
    assert "\x1b" not in cli("explain", "-f", "f", f=[node("n\x1b[2J"), pod("p")])[1]


@pytest.mark.parametrize(
    ("arguments", "file"),
    [
        (["--config", EXAMPLES / "gangs/config.yaml"], "coscheduling.yaml"),
        (["--feature-gates=GenericWorkload=true,GangScheduling=true"], "gang-scheduling.yaml"),
    ],
)
def test_gang_examples(cli, arguments, file):
    output = cli("simulate", *arguments, "-f", EXAMPLES / "gangs" / file, "-o", "json")[1]
    assert [each["node"] for each in json.loads(output)["pods"]] == [None, None, "gpu-1", "gpu-1"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("a: [", "f:"),
        ("just text", "f: a document is not a Kubernetes object"),
        ([{"apiVersion": "v1", "kind": "Pod"}], "f: a Pod has no metadata.name"),
        ([pod("p", namespace=5)], "metadata.namespace that is not text"),
        (
            [pod("p", priorityClassName="c"), priority_class("c", "high")],
            "f: PriorityClass c: Expected `int`",
        ),
        ([pod("")], "f: a Pod has no metadata.name"),
        ([manifest("v1", "Pod", "p")], "f: Pod p: the field 'spec' is missing"),
        (
            [pod("p", cpu="lots")],
            "f: Pod p: cpu: 'lots' is not a quantity such as 2, 250m or 1.5Gi - at `spec.containers[0]",
        ),
        ([pod("p", cpu="-1")], "cpu: -1 is negative"),
        ([pod("p", labels={"version": 1})], "f: Pod p: Expected `str`, got `int` - at `metadata.labels"),
        ([pod("p", priorityClassName="gold")], "no PriorityClass 'gold'"),
        ([pod("p", priority=10**12)], "at `spec.priority`"),
        ([node("n"), node("n")], "f: Node n: already defined in f"),
    ],
)
def test_a_bad_manifest_gets_one_line(cli, content, complaint):
    status, output, errors = cli("explain", "-f", "f", f=content)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert complaint in errors


def kubeconfig(server):
    return {
        "current-context": "c",
        "clusters": [{"name": "c", "cluster": {"server": server}}],
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
    }


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["explain", "-f", "missing"], "missing: No such file"),
        (["run", "--config", "missing", "--kubeconfig", "closed"], "missing: No such file"),
        (["run", "--config", "unknown", "--kubeconfig", "closed"], "did you mean NodePorts?"),
        (["run", "--kubeconfig", "missing"], "missing: no such kubeconfig file"),
        (["run", "--kubeconfig", "unknown"], "unknown: not a usable kubeconfig"),
        (
            ["run", "--kubeconfig", "closed", "--secure-port=0"],
            "cannot reach the API server at http://127.0.0.1:",
        ),
    ],
)
def test_a_failure_at_start_gets_one_line(cli, arguments, complaint):
    files = {
        "unknown": [configuration(profiles=[enabling("NodePort")])],
        "closed": [kubeconfig(f"http://127.0.0.1:{free_port()}")],
    }
    status, _, errors = cli(*arguments, **files)
    assert (status, errors.count("\n")) == (2, 1)
    assert complaint in errors
