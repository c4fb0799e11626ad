"""The emulated version: where it comes from, and how a configuration is judged under it."""

import json

import pytest
import yaml

from kubesched import Configuration, InputError, Scheduler
from kubesched.config._versions import requested
from tests.support.builders import node, pod
from tests.support.configs import kubesched, profiles, saved, shown, versioned


def under(minor):
    return f"--emulated-version=1.{minor}"


def file_with(tmp_path, **profile):
    return saved(tmp_path, versioned("v1", profiles(profile)))


def enabled(point, *names):
    return {"plugins": {point: {"enabled": [{"name": name} for name in names]}}}


def written(tmp_path, *flags):
    assert kubesched("run", "--write-config-to", tmp_path / "out", *flags)[0] == 0
    return yaml.safe_load((tmp_path / "out").read_text())


def defaults(tmp_path, *flags):
    refs = written(tmp_path, *flags)["profiles"][0]["plugins"]["multiPoint"]["enabled"]
    return {ref["name"]: ref["weight"] for ref in refs}


@pytest.mark.parametrize(
    ("text", "minor", "warnings"),
    [("1.36", 36, 0), ("kube=1.35", 35, 0), ("v1.37.2", 37, 0), ("1.9", 34, 0), ("1.40", 37, 1)],
)
def test_a_version_decides_as_the_nearest_known_one(caplog, text, minor, warnings):
    assert (requested(text, "flag").version, len(caplog.messages)) == ((1, minor), warnings)


@pytest.mark.parametrize("text", ["36", "latest", "2.0", "wardle=1.2", 1.36])
def test_what_is_not_a_version_is_refused(text):
    with pytest.raises(InputError, match="emulated_version: expected a Kubernetes version"):
        Scheduler(emulated_version=text)


@pytest.mark.parametrize("command", ["explain", "simulate"])
@pytest.mark.parametrize(
    ("kubelets", "flags", "said"),
    [
        ([None, "unknown"], [], "1.34 (the default)"),
        (["v1.9.1", "v1.36.2-eks-4f2d", "v1.35.0+k3s1"], [], "1.36 (from the newest kubelet)"),
        (["v1.30.1"], [], "1.34 (the newest kubelet is 1.30)"),
        (["v1.36.0"], [under(35)], "1.35 (from --emulated-version)"),
    ],
)
def test_files_are_decided_as_their_newest_kubelet(tmp_path, command, kubelets, flags, said):
    nodes = [node(f"n{number}") for number in range(len(kubelets))]
    for each, version in zip(nodes, kubelets, strict=True):
        each["status"]["nodeInfo"] = {"kubeletVersion": version}
    needs_a_feature = pod("p", hostNetwork=True, hostUsers=False)
    arguments = command, "-f", saved(tmp_path, yaml.safe_dump_all([*nodes, needs_a_feature])), *flags
    assert f"kubesched: decided as Kubernetes {said}\n" in kubesched(*arguments)[2]
    answer = json.loads(kubesched(*arguments, "-o", "json")[1])
    assert (answer["emulatedVersion"], answer["pods"][0]["node"] is None) == (said[:4], said[:4] == "1.36")


def test_the_default_plugins_by_version(tmp_path):
    lists = [defaults(tmp_path), *(defaults(tmp_path, under(minor)) for minor in (35, 36))]
    assert [each["DynamicResources"] for each in lists] == [0, 2, 2]
    assert ["NodeDeclaredFeatures" in each for each in lists] == [False, False, True]
    gate = "--feature-gates=NodeDeclaredFeatures="
    assert "NodeDeclaredFeatures" in defaults(tmp_path, under(35), f"{gate}true")
    assert "NodeDeclaredFeatures" not in defaults(tmp_path, under(36), f"{gate}false")


def test_dynamic_resources_scores_from_1_35(tmp_path):
    path = file_with(tmp_path)
    scores = [
        [each for each in shown(path, under(minor))[0]["score"] if "Dynamic" in each] for minor in (34, 35)
    ]
    assert scores == [[], ["DynamicResources x2"]]


@pytest.mark.parametrize("minor", [34, 35, 36, 37])
def test_gang_scheduling_needs_its_own_gate_until_1_37(tmp_path, minor):
    path, gate = file_with(tmp_path), "--feature-gates=GenericWorkload=true"
    joins = [
        "GangScheduling" in shown(path, under(minor), *flags)[0]["preFilter"]
        for flags in ([], [gate], [f"{gate},GangScheduling=true"])
    ]
    assert joins == [False, minor == 37, True]


def test_an_old_file_gains_a_newer_default_that_guards_newer_fields(tmp_path):
    path = saved(tmp_path, versioned("v1beta1"))
    assert "NodeDeclaredFeatures" not in shown(path, under(35))[0]["filter"]
    assert "NodeDeclaredFeatures" in shown(path, under(36))[0]["filter"]
    migrated = saved(tmp_path, kubesched("config", "migrate", path, under(36))[1], "v1.yaml")
    assert shown(migrated, under(36)) == shown(path, under(36))


SHAPE = {"name": "VolumeBinding", "args": {"shape": [{"utilization": 0, "score": 1}]}}


@pytest.mark.parametrize(
    ("minor", "profile", "has_effect"),
    [
        (35, enabled("multiPoint", "NodeDeclaredFeatures"), True),
        (35, enabled("score", "DynamicResources"), True),
        (35, {"pluginConfig": [{"name": "DynamicResources", "args": {"bindingTimeout": "1m"}}]}, True),
        (36, enabled("multiPoint", "TopologyPlacementGenerator"), False),
        (36, enabled("multiPoint", "PodGroupPodsCount"), False),
        (36, enabled("placementGenerate", "TopologyPlacementGenerator"), False),
        (36, enabled("placementScore", "PodGroupPodsCount", "NodeResourcesFit"), False),
        (37, enabled("multiPoint", "DeferredPodScheduling"), False),
        (37, enabled("podGroupPostFilter", "DefaultPreemption"), True),
        (37, {"pluginConfig": [SHAPE]}, True),
    ],
)
def test_a_file_is_judged_by_the_version(tmp_path, caplog, minor, profile, has_effect):
    path = file_with(tmp_path, **profile)
    status, _, errors = kubesched("config", "check", path, under(minor - 1))
    assert (status, under(minor) in errors) == (2, True)
    assert kubesched("run", "--config", path, "--write-config-to", tmp_path / "out")[0] == 2
    status, output, _ = kubesched("config", "check", path, under(minor))
    assert (status, f"Kubernetes 1.{minor}" in output) == (0, True)
    assert ["no effect" in each for each in caplog.messages] == ([] if has_effect else [True])


@pytest.mark.parametrize("point", ["placementGenerate", "placementScore", "podGroupPostFilter"])
def test_a_plugin_is_refused_at_a_newer_point_that_it_lacks(tmp_path, point):
    path = file_with(tmp_path, **enabled(point, "NodePorts"))
    assert f"NodePorts has no {point}" in kubesched("config", "check", path, under(37))[2]


def test_the_files_version_judges_the_configuration(tmp_path):
    path, newer = file_with(tmp_path, **enabled("multiPoint", "NodeDeclaredFeatures")), node("n")
    old = saved(tmp_path, json.dumps(newer), "old.json")
    newer["status"]["nodeInfo"] = {"kubeletVersion": "v1.35.1"}
    new = saved(tmp_path, json.dumps(newer), "new.json")
    assert [kubesched("explain", "-f", each, "--config", path)[0] for each in (old, new)] == [2, 0]


@pytest.mark.parametrize("minor", [34, 35, 36, 37])
def test_what_is_written_is_read_back_in_silence(tmp_path, caplog, minor):
    first = written(tmp_path, under(minor))
    assert written(tmp_path, under(minor), "--config", saved(tmp_path, json.dumps(first))) == first
    assert not [each for each in caplog.records if each.levelname != "INFO"]


def test_a_dumped_configuration_is_valid_under_the_oldest_version():
    Scheduler(Configuration().model_dump(by_alias=True), emulated_version="1.34")


@pytest.mark.parametrize(
    ("gate", "said"),
    [
        ("DRAListTypeAttributes=true", "is always off"),
        ("CompositePodGroup=true", "is always off"),
        ("TopologyAwareWorkloadScheduling=true", "has no effect"),
        ("DRAResourceClaimGranularStatusAuthorization=false", "it is the API server's"),
    ],
)
def test_a_newer_gate_says_what_it_does_here(tmp_path, caplog, gate, said):
    assert kubesched("config", "check", file_with(tmp_path), f"--feature-gates={gate}")[0] == 0
    assert [said in each for each in caplog.messages] == [True]
