"""Configuration against the real binaries: what they accept and default, and a scheduler that runs on it."""

import json
import signal
import socket
import subprocess
from pathlib import Path

import pytest
import yaml

from tests.support import binaries
from tests.support.admin import eventually
from tests.support.builders import manifest, node, pod
from tests.support.configs import custom, kubesched, policy, profiles, saved, shown, versioned
from tests.support.controlplane import KUBESCHED, free_port, stop
from tests.support.policies import ROWS

ROOT = Path(__file__).parents[2]
RECORDED = [*map(json.loads, (ROOT / "tests/data/configs.jsonl").read_text().splitlines())]
UNUSABLE = ("v1-two-yaml-documents", "v1-out-of-tree-args-not-enabled")
MIGRATED = {
    **{case["name"]: case["text"] for case in RECORDED if case["accepted"] and case["name"] not in UNUSABLE},
    **{version: versioned(version) for version in ("v1alpha1", "v1beta2", "v1beta3")},
    **{f"policy-{number}": text for number, (text, _, _) in enumerate(ROWS)},
}


def written_by(version, folder, *flags):
    """The configuration that kube-scheduler writes. Its API server is a closed port of ours."""
    written = folder / "written.yaml"
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        master = f"--master=https://127.0.0.1:{nobody.getsockname()[1]}"
        command = [binaries.kubernetes(version) / "kube-scheduler", master, "--secure-port=0", *flags]
        run = subprocess.run(
            [*command, f"--write-config-to={written}"], capture_output=True, text=True, timeout=120
        )
    assert run.returncode == 0, run.stderr[-1000:]
    return yaml.safe_load(written.read_text())


@pytest.mark.parametrize("name", MIGRATED)
def test_kube_scheduler_accepts_a_migrated_file(tmp_path, name):
    original = saved(tmp_path, MIGRATED[name], "original.yaml")
    _, text, notes = kubesched("config", "migrate", original)
    if "kube-scheduler 1.34 lacks" in notes:
        _, text, _ = kubesched("config", "migrate", "--portable", original)
    assert written_by(binaries.VERSION, tmp_path, f"--config={saved(tmp_path, text)}")["profiles"]


def spelt_out(written):
    """An old kube-scheduler's effective profile as a file that leaves nothing to our defaults."""
    (profile,) = written["profiles"]
    points = (
        ["multiPoint"]
        if written["apiVersion"].endswith("v1beta3")
        else profile["plugins"].keys() - {"multiPoint"}
    )
    for point in points:
        profile["plugins"][point]["disabled"] = [{"name": "*"}]
    return yaml.safe_dump(written)


def changing(version, **points):
    return versioned(version, profiles({"plugins": points}))


REWEIGHTED = {"enabled": [{"name": "ImageLocality", "weight": 5}, {"name": "SelectorSpread"}]}
LAST = {"disabled": [{"name": "NodeName"}, {"name": "EBSLimits"}], "enabled": [{"name": "NodeName"}]}
SPREAD = {"enabled": [{"name": "SelectorSpread"}]}
OLD_SPREAD = "--feature-gates=DefaultPodTopologySpread=false"


@pytest.mark.extended
@pytest.mark.parametrize(
    ("version", "flag", "text", "gates"),
    [
        *(("1.21.2", "--policy-config-file", text, ()) for text, _, _ in ROWS if "ignoredBy" not in text),
        ("1.21.2", "--policy-config-file", policy(None, None), ()),
        ("1.21.2", "--policy-config-file", policy(None, None), (OLD_SPREAD,)),
        *(
            ("1.21.2", "--config", case["text"], ())
            for case in RECORDED
            if case["accepted"] and case["dialect"] == "v1beta1"
        ),
        ("1.21.2", "--config", changing("v1beta1", filter=LAST), (OLD_SPREAD,)),
        ("1.25.3", "--config", versioned("v1beta2"), ()),
        ("1.25.3", "--config", changing("v1beta2", filter=LAST, score=REWEIGHTED, preScore=SPREAD), ()),
        ("1.25.3", "--config", versioned("v1beta3"), ()),
        ("1.25.3", "--config", changing("v1beta3", filter=LAST, multiPoint=REWEIGHTED), ()),
    ],
    ids=lambda each: str(each)[:8],
)
def test_defaults_and_merging_are_those_of_the_old_binary(tmp_path, version, flag, text, gates):
    original = saved(tmp_path, text, "original.yaml")
    written = written_by(
        version, tmp_path, f"{flag}={original}", *gates, *["--port=0"] * (version == "1.21.2")
    )
    ours, theirs = shown(original, *gates), shown(saved(tmp_path, spelt_out(written)), *gates)
    if "v1beta3" in text:  # We add the plugins that came later, and run the in-tree volume limits last.
        later = {"SchedulingGates", "DynamicResources"}
        ours, theirs = (
            {point: kept for point, names in each[0].items() if (kept := set(names) - later)}
            for each in (ours, theirs)
        )
    assert ours == theirs


def labelled(label):
    return policy([custom("labelsPresence", labels=[label], presence=True)])


async def test_a_policy_from_a_config_map_is_read_again_on_sighup(plane, admin, processes):
    source = manifest("v1", "ConfigMap", "policy", "default", data={"policy.cfg": labelled("ssd")})
    first, second = pod("first", schedulerName="old"), pod("second", schedulerName="old")
    await admin.create(source, node("plain", labels={"hdd": ""}), node("fast", labels={"ssd": ""}), first)
    scheduler = plane.start(
        "scheduler", *KUBESCHED, "run", f"--kubeconfig={plane.kubeconfig}", "--scheduler-name=old",
        "--policy-configmap=policy", "--policy-configmap-namespace=default", "--leader-elect=false",
        "--secure-port=0",
    )  # fmt: skip
    processes.append(scheduler)
    assert await admin.bound(first) == "fast"

    await admin.patch(source, {"data": {"policy.cfg": '{"kind": "Policy",\n"predicats": []}'}})
    scheduler.send_signal(signal.SIGHUP)
    refusal = "Keeping the old configuration: ConfigMap default/policy:2: predicats: unknown field"
    await eventually(lambda: refusal in scheduler.log.read_text())

    await admin.patch(source, {"data": {"policy.cfg": labelled("hdd")}})
    scheduler.send_signal(signal.SIGHUP)
    await eventually(lambda: "Reloaded" in scheduler.log.read_text())
    await admin.create(second)
    assert await admin.bound(second) == "plain"


async def test_a_missing_config_map_is_named(plane):
    flags = f"--kubeconfig={plane.kubeconfig}", "--policy-configmap=absent", "--secure-port=0"
    process = plane.start("scheduler", *KUBESCHED, "run", *flags)
    await eventually(lambda: process.poll() is not None)
    assert process.returncode == 2
    assert "cannot read the Policy in ConfigMap kube-system/absent" in process.log.read_text()


async def test_the_flags_of_a_kubeadm_static_pod(plane, admin, processes):
    lease = manifest("coordination.k8s.io/v1", "Lease", "kube-scheduler", "kube-system")
    await admin.delete(lease)
    await admin.create(node("n"), waiting := pod("p"))
    kubeconfigs = [
        f"--{prefix}kubeconfig={plane.kubeconfig}" for prefix in ("authentication-", "authorization-", "")
    ]
    processes.append(
        plane.start(
            "scheduler", *KUBESCHED, "run", "--scheduler-name=default-scheduler", *kubeconfigs,
            "--bind-address=127.0.0.1", "--leader-elect=true", "--port=0", "--log_dir=/var/log",
            f"--secure-port={free_port()}",
        )
    )  # fmt: skip
    assert await admin.bound(waiting) == "n"
    assert (await admin.get(lease))["spec"]["holderIdentity"]
    assert "--log-dir is kube-scheduler's and has no effect here" in processes[0].log.read_text()
    stop(processes[0])
    await admin.delete(lease)


async def test_the_flag_for_unschedulable_pods_retries_them_without_an_event(plane, admin, processes):
    await admin.create(node("a"), pod("big", "64"))
    processes.append(plane.start_scheduler("--pod-max-in-unschedulable-pods-duration=1s"))

    async def repeated():
        events = await admin.list("events.k8s.io/v1", "Event", "default")
        return any(each["regarding"]["uid"] == uid and "series" in each for each in events)

    uid = (await admin.get(pod("big")))["metadata"]["uid"]
    await eventually(repeated, 20)
