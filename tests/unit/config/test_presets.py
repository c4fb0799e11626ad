import json

import pytest
import yaml

from kubesched import InputError, Scheduler
from kubesched.testing import schedule
from tests.support.builders import node, pod
from tests.support.configs import kubesched, policy, saved, versioned
from tests.support.examples import ROOT

GANGS = ROOT / "examples/gangs/coscheduling.yaml"


@pytest.mark.parametrize("minor", [34, 37])
def test_the_preset_as_a_file_gives_the_same_scheduler(tmp_path, caplog, minor):
    version, preset = f"--emulated-version=1.{minor}", ("--preset=batch", "--scheduler-name=jobs")
    path = saved(tmp_path, kubesched("config", "migrate", *preset)[1])
    status, output, _ = kubesched("config", "show", *preset, version)
    assert (status, output) == kubesched("config", "show", path, version)[:2]
    assert output.startswith("Profile jobs\n")
    assert ("NodeDeclaredFeatures" in output) == (minor == 37)
    assert not caplog.messages

    for name, flags in (("a", preset), ("b", ("--config", path))):
        assert kubesched("run", *flags, version, "--write-config-to", tmp_path / name)[0] == 0
    first, second = (yaml.safe_load((tmp_path / name).read_text()) for name in "ab")
    assert first == second
    assert first["profiles"][0]["percentageOfNodesToScore"] == 100


def test_simulate_places_gangs_whole_under_the_preset():
    def nodes(*flags):
        return [
            each["node"]
            for each in json.loads(kubesched("simulate", "-f", GANGS, "-o", "json", *flags)[1])["pods"]
        ]

    assert nodes("--preset=batch") == nodes("--config", GANGS.with_name("config.yaml")) != nodes()


@pytest.mark.parametrize(("flags", "placed"), [([], ["n", "n"]), (["--scheduler-name=a"], ["n", None])])
def test_offline_the_preset_takes_any_pod_unless_it_is_named(tmp_path, flags, placed):
    objects = [node("n"), pod("p", schedulerName="a"), pod("q", schedulerName="b")]
    path = saved(tmp_path, yaml.safe_dump_all(objects))
    output = kubesched("explain", "-f", path, "--preset=batch", "-o", "json", *flags)[1]
    assert [each["node"] for each in json.loads(output)["pods"]] == placed


def test_the_preset_reads_kubernetes_own_groups_without_their_gates():
    objects = list(yaml.safe_load_all(GANGS.with_name("gang-scheduling.yaml").read_text()))
    assert list(schedule(*objects, preset="batch").values()) == [None, None, "gpu-1", "gpu-1"]


def test_the_harness_takes_the_preset():
    objects = list(yaml.safe_load_all(GANGS.read_text()))
    assert schedule(*objects, preset="batch") == schedule(*objects, config=GANGS.with_name("config.yaml"))
    assert schedule(*objects, preset="batch") != schedule(*objects)


@pytest.mark.parametrize("command", ["run --config", "explain --config", "simulate --config", "config show"])
def test_a_preset_does_not_go_with_a_file(tmp_path, command):
    status, _, errors = kubesched(*command.split(), saved(tmp_path, versioned("v1")), "--preset=batch")
    assert (status, "`kubesched config migrate --preset batch`" in errors) == (2, True)


def test_other_mistakes(tmp_path):
    assert (
        "a Policy" in kubesched("run", "--preset=batch", "--policy-config-file", saved(tmp_path, policy()))[2]
    )
    assert "name a FILE, or a --preset" in kubesched("config", "show")[2]
    with pytest.raises(InputError, match="not both"):
        Scheduler({}, preset="batch")
    with pytest.raises(InputError, match="unknown preset 'bulk'; the presets are: batch"):
        Scheduler(preset="bulk")
