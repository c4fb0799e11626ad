"""The flags of `kubesched run`, and which of a flag and a file wins."""

import pytest

from kubesched.config._errors import InputError
from kubesched.runtime._registry import Registry, resolve
from tests.support.configs import kubesched, parse_flags, policy, saved, settings, versioned


async def spec(*flags):
    given = await settings(*flags)
    (only,) = resolve(given.config, Registry(), given.gates)
    return only


async def test_without_flags_it_is_a_second_scheduler():
    given = await settings()
    assert (given.config.profiles[0].scheduler_name, given.config.lease_name) == ("kubesched", "kubesched")
    assert given.plain_listeners == ()


async def test_flags_stand_for_a_file():
    flags = "--kube-api-qps=-1 --kube-api-burst 7 --profiling=false --lock-object-name=mine --kubeconfig=k"
    given = await settings(*flags.split(), "--master=https://127.0.0.1:1")
    connection = given.config.client_connection
    assert (connection.qps, connection.burst, given.config.enable_profiling) == (-1, 7, False)
    assert (given.config.lease_name, given.kubeconfig, given.master) == ("mine", "k", "https://127.0.0.1:1")
    arguments = (await spec("--hard-pod-affinity-symmetric-weight=7")).arguments
    assert arguments["InterPodAffinity"].hard_pod_affinity_weight == 7


async def test_only_the_election_flags_win_over_a_file(tmp_path, caplog):
    text = "leaderElection: {leaderElect: false, resourceName: mine}\nclientConnection: {kubeconfig: file}"
    flags = "--leader-elect --leader-elect-lease-duration=1m30s"
    flags += " --kube-api-qps=7 --scheduler-name=x --kubeconfig=k"
    given = await settings("--config", saved(tmp_path, versioned("v1", text)), *flags.split())
    config, election = given.config, given.config.leader_election
    assert (election.leader_elect, election.lease_duration, config.lease_name) == (True, 90, "mine")
    assert (config.client_connection.qps, given.kubeconfig) == (50, "file")
    assert config.profiles[0].scheduler_name == "default-scheduler"
    assert [message.split(":")[0] for message in caplog.messages] == [
        "--kube-api-qps",
        "--kubeconfig",
        "--scheduler-name",
    ]


async def test_a_flag_is_blamed_for_its_own_value(tmp_path):
    config = saved(tmp_path, versioned("v1", "leaderElection: {leaseDuration: 5s}"))
    with pytest.raises(
        InputError, match=r"^--leader-elect-lease-duration: must be longer than renewDeadline"
    ):
        await settings("--config", config, "--leader-elect-lease-duration=9s")
    assert not (
        await settings("--config", config, "--leader-elect=false")
    ).config.leader_election.leader_elect


@pytest.mark.parametrize(
    "flag",
    [
        "--leader-elect=maybe",
        "--leader-elect-retry-period=2",
        "--kube-api-qps=nan",
        "--port=70000",
        "--address=host",
        "--algorithm-provider=Other",
        "--leader-elct",
        "--kube-api-burst=-1",
    ],
)
def test_a_bad_flag_is_named(flag, capsys):
    with pytest.raises(SystemExit, match="2"):
        parse_flags(flag)
    assert flag.partition("=")[0] in capsys.readouterr().err.splitlines()[-1]


async def test_a_flag_without_meaning_gets_a_warning(caplog):
    await settings("--log-dir", "logs", "--logtostderr", "--skip-headers=true")
    assert [message.split()[0] for message in caplog.messages] == [
        "--log-dir",
        "--logtostderr",
        "--skip-headers",
    ]
    assert caplog.messages[0].endswith("has no effect here: logs go to stderr alone, unbuffered")


async def test_flags_for_fields_without_effect_get_a_warning_too(caplog):
    await settings("--kube-api-content-type=application/json", "--contention-profiling=false")
    assert not caplog.messages
    await settings("--kube-api-content-type=application/vnd.kubernetes.protobuf", "--contention-profiling")
    assert [message.split()[0] for message in caplog.messages] == [
        "--kube-api-content-type",
        "--contention-profiling",
    ]


@pytest.mark.parametrize(("text", "seconds"), [(None, 300), ("1m30s", 90), ("0s", 1), ("-5s", 1)])
def test_the_longest_stay_among_unschedulable_pods(text, seconds):
    flags = [f"--pod-max-in-unschedulable-pods-duration={text}"] if text else []
    assert parse_flags(*flags).pod_max_in_unschedulable_pods_duration == seconds


@pytest.mark.parametrize(
    ("text", "flags", "listeners"),
    [
        (None, "--address=127.0.0.1", [("127.0.0.1", 10251)]),
        (None, "--port=1234", [("0.0.0.0", 1234)]),
        (None, "--address=127.0.0.1 --port=0", []),
        ("", "", []),
        ("healthzBindAddress: 127.0.0.1\nmetricsBindAddress: '127.0.0.1:10251'", "", [("127.0.0.1", 10251)]),
        ("healthzBindAddress: '[::1]:1'\nmetricsBindAddress: '::1'", "", [("::1", 1), ("::1", 10251)]),
        ("healthzBindAddress: ':1'\nmetricsBindAddress: '127.0.0.1:1'", "--port=2", [("0.0.0.0", 1)]),
        ("healthzBindAddress: '127.0.0.1:0'", "", []),
        ("healthzBindAddress: '127.0.0.1:1'", "--port=0", []),
    ],
)
async def test_a_plain_listener_opens_only_when_asked_for(tmp_path, text, flags, listeners):
    config = [] if text is None else ["--config", saved(tmp_path, versioned("v1beta1", text))]
    assert list((await settings(*config, *flags.split())).plain_listeners) == listeners


async def test_gates_change_the_default_plugins(caplog):
    gates = "kube:DefaultPodTopologySpread=false,DynamicResourceAllocation=0,GangScheduling=true"
    changed = await spec("--feature-gates", gates)
    assert changed.weights["SelectorSpread"] == 1
    assert changed.arguments["PodTopologySpread"].defaulting_type == "List"
    assert changed.classes.keys().isdisjoint(("DynamicResources", "GangScheduling"))
    assert (
        "GangScheduling"
        in (await spec("--feature-gates", gates, "--feature-gates=GenericWorkload=T")).classes
    )
    assert not caplog.messages


async def test_a_gate_that_is_not_honoured_gets_a_warning(caplog):
    await settings("--feature-gates=PodLevelResources=false,SidecarContainers=true,GangSchedulng=true")
    assert caplog.messages == [
        "feature gate PodLevelResources is always on in kubesched",
        "feature gate GangSchedulng means nothing to the built-in plugins; did you mean GangScheduling?",
    ]


@pytest.mark.parametrize(
    ("provider", "strategy"),
    [("DefaultProvider", "LeastAllocated"), ("ClusterAutoscalerProvider", "MostAllocated")],
)
async def test_providers(tmp_path, provider, strategy):
    for flags in (
        ["--algorithm-provider", provider],
        ["--algorithm-provider", provider, "--config", saved(tmp_path, versioned("v1beta1"), "beta")],
        ["--config", saved(tmp_path, versioned("v1alpha1", f"algorithmSource: {{provider: {provider}}}"))],
    ):
        assert (await spec(*flags)).arguments["NodeResourcesFit"].scoring_strategy.type == strategy


async def test_a_policy_brings_plugins_and_extenders_to_a_file(tmp_path):
    extender = {"URLPrefix": "http://a", "BindVerb": "bind", "enableHttps": True, "httpTimeout": 1500000000}
    path = saved(tmp_path, policy([], [("ImageLocalityPriority", 4)], extenders=[extender]), "policy.json")
    flags = (
        "--policy-configmap=unused",
        "--use-legacy-policy-config",
        "--policy-config-file",
        path,
        "--config",
    )
    config = saved(tmp_path, versioned("v1beta1", "profiles: [{schedulerName: mine}]"))
    (read,) = (await settings(*flags, config)).config.extenders
    assert (read.url_prefix, read.bind_verb, read.enable_https, read.http_timeout) == (
        "http://a",
        "bind",
        True,
        1.5,
    )
    resolved = await spec(*flags, config)
    assert (resolved.name, resolved.weights) == ("mine", {"ImageLocality": 4})

    saved(tmp_path, versioned("v1beta1", "profiles: [{plugins: {score: {disabled: [{name: '*'}]}}}]"))
    with pytest.raises(InputError, match="with a Policy there can be one profile"):
        await settings(*flags, config)
    with pytest.raises(InputError, match="--policy-config-file"):
        await settings("--config", path)


async def test_a_file_from_1_13(tmp_path):
    path = saved(tmp_path, policy(None, [("InterPodAffinityPriority", 2)]), "policy.json")
    text = f"""\
schedulerName: old
algorithmSource: {{policy: {{file: {{path: {path}}}}}}}
disablePreemption: true
bindTimeoutSeconds: 30
hardPodAffinitySymmetricWeight: 9
failureDomains: kubernetes.io/hostname
leaderElection: {{leaseDuration: 1m, resourceLock: endpoints, lockObjectName: a, lockObjectNamespace: b}}
"""
    flags = "--config", saved(tmp_path, versioned("v1alpha1", text))
    election, resolved = (await settings(*flags)).config.leader_election, await spec(*flags)
    assert (election.resource_name, election.resource_namespace, election.lease_duration) == ("a", "b", 60)
    assert (resolved.name, resolved.weights) == ("old", {"InterPodAffinity": 2})
    assert "DefaultPreemption" not in resolved.classes
    assert resolved.arguments["VolumeBinding"].bind_timeout_seconds == 30
    assert resolved.arguments["InterPodAffinity"].hard_pod_affinity_weight == 9


@pytest.mark.parametrize("command", [["--version"], ["run", "--version"], ["run", "--version=raw"]])
def test_version(command):
    with pytest.raises(SystemExit) as stop:
        kubesched(*command)
    assert not stop.value.code
