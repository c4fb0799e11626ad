"""Errors and warnings, as `kubesched config check` gives them."""

import copy
import json
import os
import subprocess
from pathlib import Path

import pytest
import yaml

from kubesched.config._errors import InputError
from kubesched.config._loading import load_draft
from kubesched.config.v1._schema import Configuration
from kubesched.runtime._registry import Registry, resolve
from tests.support.builders import enabling
from tests.support.configs import custom, kubesched, policy, profiles, saved, shown, versioned
from tests.support.controlplane import KUBESCHED

MISTAKES = """\
parallelism: "8"
podInitialBackoffSeconds: 30
leaderElection:
  leaseDuration: 5s
  leaderElect: true
  leaderElect: true
profiles:
- schedulerName: a
  plugins:
    score:
      enabled:
      - name: ImageLocalty
    multipoint: {}
  pluginConfig:
  - name: NodeResourcesFit
    args:
      scoringStrategy:
        type: MostAllocated
        resources:
        - {name: cpu, wieght: 2}
- schedulerName: a
"""


def plugins(version="v1", **points):
    return versioned(version, profiles({"plugins": points}))


def arguments(name, version="v1", **args):
    return versioned(version, profiles({"pluginConfig": [{"name": name, "args": args}]}))


def named(*names):
    return [{"name": name} for name in names]


def test_every_error_comes_at_once_with_its_line(tmp_path):
    path = saved(tmp_path, versioned("v1", MISTAKES))
    status, out, err = kubesched("config", "check", path)
    assert (status, out) == (2, "")
    assert err.replace(f"kubesched: {path}:", "").splitlines() == [
        "1: podMaxBackoffSeconds: must be at least podInitialBackoffSeconds (30), not 10",
        "3: parallelism: must be a whole number, not '8'",
        "6: leaderElection.leaseDuration: must be longer than renewDeadline (10s), not 5s",
        "8: leaderElection.leaderElect: duplicate key, first given on line 7",
        "14: profiles[0].plugins.score.enabled[0]: unknown plugin 'ImageLocalty'; "
        "did you mean ImageLocality?",
        "15: profiles[0].plugins.multipoint: unknown field; did you mean multiPoint?",
        "22: plugin NodeResourcesFit: "
        "profiles[0].pluginConfig[0].args.scoringStrategy.resources[0].wieght: unknown field; "
        "did you mean weight?",
        "23: profiles[1].schedulerName: a is given twice",
    ]


RATIO = """\
profiles:
- plugins: {score: {disabled: [{name: '*'}], enabled: [{name: RequestedToCapacityRatio}]}}
  pluginConfig:
  - name: RequestedToCapacityRatio
    args:
      shape:
      - {utilization: 0, score: 0}
      - {utilization: 100, score: 100}
"""


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "empty"),
        ("- a", "expected a mapping"),
        ("kind: Config\napiVersion: v1", "--kubeconfig"),
        (versioned("v1beta"), "did you mean kubescheduler.config.k8s.io/v1beta"),
        (versioned("v1", "leaderElection: {retryPeriod: 9s}"), "longer than 1.2 x retryPeriod (9s)"),
        (versioned("v1", "leaderElection: {resourceLock: lease}"), "did you mean leases?"),
        (versioned("v1", "clientConnection: {burst: -1}"), "clientConnection.burst"),
        (versioned("v1", "parallelism: 3000000000"), "parallelism"),
        (versioned("v1", "profiles: [{schedulerName: a}, {}]"), "profiles[1].schedulerName: required"),
        (versioned("v1", "profiles: [{schedulerName: a}, {schedulerName: 1}]"), "must be text, not 1"),
        (versioned("v1beta2", "profiles: [{schedulerName: a}, {}]"), "profiles[1].schedulerName: required"),
        (versioned("v1", "extenders: [{urlPrefix: 'http://a', prioritizeVerb: p}]"), "extenders[0].weight"),
        (versioned("v1", "extenders: [{managedResources: [{name: kubernetes.io/x}]}]"), "extended resource"),
        (versioned("v1", "extenders: [{managedResources: [{name: a.io/x}, {name: a.io/x}]}]"), "given twice"),
        (versioned("v1", "extenders: [{tlsConfig: {keyData: '!'}}]"), "keyData: must be base64"),
        (versioned("v1", "extenders: [{enableHTTPS: true, tlsConfig: {caFile: /missing}}]"), "tlsConfig"),
        (versioned("v1beta3", "profiles: [{percentageOfNodesToScore: 5}]"), "unknown field"),
        (
            versioned("v1beta1", RATIO),
            ":10: plugin RequestedToCapacityRatio: "
            "profiles[0].pluginConfig[0].args.shape[1].score: must be less",
        ),
        (versioned("v1alpha1", "algorithmSource: {provider: Other}"), "algorithmSource.provider"),
        (plugins(queueSort={"disabled": named("*")}), "a queueSort plugin is needed"),
        (plugins(bind={"disabled": named("*"), "enabled": [{"weight": 1}]}), "enabled[0].name: required"),
        (
            plugins(bind={"disabled": named("*"), "enabled": named("DefaultBindr")}),
            "did you mean DefaultBinder?",
        ),
        (plugins(queueSort={"enabled": named("PrioritySort", "Coscheduling")}), "only one plugin can sort"),
        (
            plugins(multiPoint={"enabled": named("NodeName", "NodeName")}),
            "enabled[1]: NodeName is given twice",
        ),
        (
            plugins("v1beta1", filter={"enabled": named("NodeLable")}),
            "plugins.filter.enabled[0]: unknown plugin",
        ),
        (plugins("v1beta1", score={"enabled": named("NodeResourcesFit")}), "scores from v1beta2 on"),
        (plugins("v1beta1", score={"enabled": named("RequestedToCapacityRatio")}), "shape: required"),
        (arguments("NodeAffinity", apiVersion="kubescheduler.config.k8s.io/v1beta3"), "args.apiVersion"),
        (
            arguments("NodeResourcesFit", ignoredResources=["A_B/c"]),
            "ignoredResources[0]: 'A_B/c' is not a name",
        ),
        (arguments("NodeResourcesFit", ignoredResourceGroups=["a/b"]), "ignoredResourceGroups[0]"),
        (
            arguments(
                "PodTopologySpread",
                defaultingType="List",
                defaultConstraints=[
                    {"maxSkew": 1, "topologyKey": "a b", "whenUnsatisfiable": "ScheduleAnyway"}
                ],
            ),
            "topologyKey: 'a b' is not a name",
        ),
        (arguments("NodeResourcesFit", kind="Other"), "args.kind: must be NodeResourcesFitArgs"),
        (arguments("NodeResourcesLeastAllocated", "v1beta1", resources=named("cpu")), "resources[0].weight"),
        (
            versioned(
                "v1", profiles(enabling("Coscheduling") | {"schedulerName": "a"}, {"schedulerName": "b"})
            ),
            "share one queue",
        ),
        (
            policy(["PodFitsResource"]),
            "predicates[0]: unknown predicate 'PodFitsResource'; did you mean PodFitsResources?",
        ),
        (policy(["PodToleratesNodeNoExecuteTaints"]), "unknown predicate"),
        (policy([{"name": "x", "argument": {}}]), "needs exactly one of serviceAffinity, labelsPresence"),
        (
            policy([custom("labelsPresence", labels=["a"], presence=each) for each in (True, False)]),
            "a is in both",
        ),
        (policy([], [("RequestedToCapacityRatioPriority", 7)]), "needs argument"),
        (
            policy([], [custom("labelPreference", n, label=f"l{n}") for n in (2, 3)]),
            "priorities[1].weight: must be 2",
        ),
        (
            policy([], [custom("serviceAntiAffinity", n, label=f"l{n}") for n in (2, 3)]),
            "priorities[1].weight: must be 2",
        ),
        (
            policy([], [custom("requestedToCapacityRatioArguments", 7, shape=[{}], resources=named("cpu"))]),
            "requestedToCapacityRatioArguments.resources[0].weight",
        ),
        (policy([], [custom("requestedToCapacityRatioArguments", 7, shape=[{}])] * 2), "only one priority"),
    ],
    ids=lambda each: each[-30:],
)
def test_one_mistake_is_one_error(tmp_path, text, message):
    status, _, err = kubesched("config", "check", saved(tmp_path, text))
    (line,) = err.splitlines()
    assert status == 2
    assert message in line


def test_arguments_of_a_disabled_default_plugin_are_still_checked(tmp_path):
    profile = enabling(InterPodAffinity={"hardPodAffinityWeight": 500})
    profile["plugins"] = {"multiPoint": {"disabled": named("InterPodAffinity")}}
    _, _, err = kubesched("config", "check", saved(tmp_path, versioned("v1", profiles(profile))))
    assert "hardPodAffinityWeight: must be less than or equal to 100, not 500" in err


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (plugins(score={"disabled": named("PodTopologySpred")}), "did you mean PodTopologySpread?"),
        (
            plugins("v1beta1", score={"disabled": named("ImageLocalty")}),
            "score.disabled[0]: there is no plugin",
        ),
        (plugins("v1beta2", multiPoint={"disabled": named("NodeName")}), "no effect before v1beta3"),
        (plugins(preFilter={"disabled": named("NodePorts")}), "the filter of NodePorts may fail"),
        (arguments("NodeResourceFit", ignoredResources=["a/b"]), "did you mean NodeResourcesFit?"),
        (arguments("Coscheduling", permitWaitingTimeSeconds=1), "Coscheduling is not enabled"),
        (arguments("NodeName", x=1), "NodeName takes no arguments"),
        (versioned("v1", "leaderElection: {resourceLock: configmapsleases}"), "a Lease is used instead"),
        (versioned("v1", "extenders: [{urlPrefix: 'host:80', filterVerb: f}]"), "not an http://"),
        (
            policy(extenders=[{"urlPrefix": "http://a", "apiVersion": "v1beta1"}]),
            "apiVersion: unknown field, which is ignored",
        ),
        (policy(extenders=[{"urlPrefix": "http://a", "httpTimeout": 30}]), "nanoseconds"),
        (policy(alwaysCheckAllPredicates=True), "has no effect"),
        *(
            (policy([f"CheckNode{state}"]), "tainted")
            for state in ("Condition", "MemoryPressure", "DiskPressure", "PIDPressure")
        ),
    ],
    ids=lambda each: each[-30:],
)
def test_what_would_silently_do_nothing_gets_a_warning(tmp_path, caplog, text, message):
    assert kubesched("config", "check", saved(tmp_path, text))[0] == 0
    (warning,) = caplog.messages
    assert message in warning


@pytest.mark.parametrize("version", ["v1", "v1beta3", "v1beta2", "v1beta1", "v1alpha1"])
def test_defaults_draw_no_warning(tmp_path, caplog, version):
    assert kubesched("config", "check", saved(tmp_path, versioned(version)))[0] == 0
    assert not caplog.messages


@pytest.mark.parametrize(
    "text",
    [
        plugins(multiPoint={"enabled": named("Coscheduling")}),
        plugins(multiPoint={"enabled": named("Coscheduling"), "disabled": named("PrioritySort")}),
        plugins(queueSort={"enabled": named("Coscheduling"), "disabled": named("*")}),
        plugins("v1beta1", queueSort={"enabled": named("Coscheduling")}),
    ],
)
def test_an_enabled_queue_sort_replaces_the_default(tmp_path, text):
    assert shown(saved(tmp_path, text))[0]["queueSort"] == ["Coscheduling"]


def test_a_configuration_made_in_code_is_checked_too():
    config = Configuration.model_validate({"podMaxBackoffSeconds": 0, "profiles": [enabling("Missing")]})
    with pytest.raises(InputError, match=r"^podMaxBackoffSeconds: .*enabled\[0\]: unknown plugin 'Missing'"):
        resolve(config, Registry())


def test_a_name_that_the_locale_cannot_print(tmp_path):
    path = saved(tmp_path, versioned("v1", profiles({"schedulerName": "größe"})))
    environment = os.environ | {"PYTHONIOENCODING": "ascii"}
    run = subprocess.run([*KUBESCHED, "config", "check", path], env=environment, capture_output=True)
    assert run.stdout.endswith(rb"valid, for gr\xf6\xdfe" + b"\n")


def damaged(value):
    """Copies with one part replaced by something of another type."""
    yield from (7, "x", [[]], {"x": {}})
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        for part in damaged(value[key]):
            changed = copy.copy(value)
            changed[key] = part
            yield changed


@pytest.mark.parametrize(
    "path",
    sorted((Path(__file__).parents[3] / "examples/configuration").glob("*.*")),
    ids=lambda path: path.name,
)
def test_no_wrong_type_gives_a_traceback(tmp_path, monkeypatch, path):
    monkeypatch.chdir(path.parent)
    registry, refused = Registry(), 0
    for data in damaged(yaml.safe_load(path.read_text())):
        try:
            draft = load_draft(saved(tmp_path, json.dumps(data)), {})
            resolve(draft.config, registry, {}, draft.findings)
        except InputError:
            refused += 1
    assert refused > 10
