"""`kubesched queues`."""

import json

import pytest
import yaml

from kubesched.cli._main import main
from tests.support.batch import queue, work
from tests.support.builders import configuration
from tests.support.gangs import GPU, gpu_node


@pytest.fixture
def cluster(tmp_path):
    tree = (
        queue("org", capability=8),
        queue("a", parent="org", weight=3),
        queue("b", parent="org"),
        queue("bad", parent="gone"),
    )
    path = tmp_path / "cluster.yaml"
    path.write_text(
        yaml.safe_dump_all([gpu_node("x"), *tree, *work("a", 8, on="x"), *work("b", 3), *work("typo", 1)])
    )
    return str(path)


def test_it_prints_the_tree(cluster, capsys):
    assert main(["queues", "-f", cluster]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[0] for line in lines[1:6]] == ["root", "default", "org", "a", "b"]
    assert lines[4].startswith("    a ")
    assert lines[4].split() == ["a", "3", "0", "1.33", "0", GPU, "8", "6", "-", "-", "-"]
    assert lines[-2:] == [
        "bad takes no work: its parent gone does not exist",
        "typo takes no work: it does not exist",
    ]


def test_its_json_has_the_numbers(cluster, capsys):
    assert main(["queues", "-f", cluster, "-o", "json"]) == 0
    queues = {each["name"]: each for each in json.loads(capsys.readouterr().out)["queues"]}
    assert (queues["b"]["entitled"], queues["b"]["waiting"], queues["b"]["parent"]) == ({GPU: 2}, 3, "org")
    assert (queues["org"]["allocated"]["cpu"], queues["org"]["capability"]) == (8000, {GPU: 8})


def test_a_configuration_without_queues_is_refused(cluster, tmp_path, capsys):
    (config := tmp_path / "config.yaml").write_text(yaml.safe_dump(configuration()))
    assert main(["queues", "-f", cluster, "--config", str(config)]) == 2
    assert "FairQueues" in capsys.readouterr().err
