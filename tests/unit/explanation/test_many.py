"""`kubesched explain` on a dump with many pending pods, and with workloads that lack pods."""

import json
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from kubesched.snapshot._reported import _causes_in
from kubesched.testing import explain as explain_offline
from tests.support.builders import manifest, node, pod
from tests.unit.explanation.test_command import deployment, explain  # noqa: F401 (a fixture)

TRIED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
QUOTA = 'pods "web-1" is forbidden: exceeded quota: small, requested: pods=1, used: pods=2, limited: pods=2'


def dumped(each, hours=5, **metadata):
    created = (datetime.now(UTC) - timedelta(hours=hours)).strftime("%Y-%m-%dT%H:%M:%SZ")
    own = {"uid": each["metadata"]["name"], "resourceVersion": "1", "creationTimestamp": created}
    return {**each, "metadata": {"namespace": "default", **each["metadata"], **own, **metadata}}


def replicas(name, count, cpu="9", hours=5, status=TRIED, **fields):
    owner = {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": f"{name}-h",
        "uid": "u",
        "controller": True,
    }
    labels = {"app": name, "pod-template-hash": "h"}
    pods = (pod(f"{name}-{at}", cpu, labels=labels, status=status, **fields) for at in range(count))
    return [dumped(each, hours, ownerReferences=[owner]) for each in pods]


@pytest.fixture
def run(explain):  # noqa: F811
    def output(*arguments, objects):
        status, text, errors = explain(*arguments, objects=objects)
        assert status == 0, errors
        return json.loads(text) if "json" in arguments else text

    return output


@pytest.mark.parametrize(("width", "height"), [(110, 40), (80, 24), (60, 20)])
def test_the_largest_come_first_within_a_screen(run, monkeypatch, width, height):
    monkeypatch.setenv("COLUMNS", str(width))
    monkeypatch.setenv("LINES", str(height))
    small = [each for at in range(45) for each in replicas(f"small-{at}", 2)]
    lines = run(objects=[node("n"), *small, *replicas("web", 60, hours=3)]).splitlines()
    assert lines[0] == "150 pods pending, in 46 workloads."
    assert lines[3].split()[:6] == ["60", "3h", "deployment/web", "needs", "9", "CPU;"]
    assert len(lines) < height
    assert max(map(len, lines)) <= width
    shown = sum(each.split()[:2] == ["2", "5h"] for each in lines)
    assert f"and {45 - shown} more, with {2 * (45 - shown)} pods" in " ".join(lines)


def test_the_main_cause_is_that_of_the_nearest_miss(run):
    nodes = [*(node(f"cpu-{at}") for at in range(5)), node("gpu", allocatable={"example.com/gpu": "1"})]
    output = run(objects=[*nodes, *replicas("train", 2, "1", requests={"example.com/gpu": "2"}), pod("x")])
    assert "needs 2 example.com/gpu; it has only 1" in output


def test_one_pod_that_fits_does_not_speak_for_all(run):
    output = run(objects=[node("n"), *replicas("web", 9, "3"), pod("x")])
    assert ("one of them fits n now" in output, "none: it fits n" in output) == (True, True)


def test_identical_bare_pods_share_a_row_and_keep_their_entries(run):
    objects = [node("n"), pod("other", "8"), *(pod(f"bare-{at}", "9") for at in range(3))]
    assert run(objects=objects).splitlines()[3].split()[:4] == ["3", "-", "bare-0", "(+2)"]
    assert len(run("-o", "json", objects=objects)["pods"]) == 4


@pytest.mark.parametrize(
    ("flags", "expected"),
    [
        ("", "web-0 web-1 db-0"),
        ("-A", "web-0 web-1 db-0"),
        ("-n shop", "web-0 web-1 db-0"),  # With files it only gives the default namespace.
        ("-n shop -A", "web-0 web-1 db-0"),
        ("-l app!=db", "web-0 web-1"),
        ("-A deploy/db", "db-0"),
    ],
)
def test_choosing_pods(run, flags, expected):
    objects = [node("n"), *replicas("web", 2), *replicas("db", 1, namespace="shop")]
    found = run("-o", "json", *flags.split(), objects=objects)
    assert [each["pod"].partition("/")[2] for each in found["pods"]] == expected.split()
    assert found["pods"][-1]["workload"] in ("Deployment shop/db", "Deployment default/web")


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        ("-l a=(", "not a label selector"),
        ("-l a=b x", "not both"),
        ("-A x", "in the namespaces default, shop"),
        ("-A y", "no namespace has"),
    ],
)
def test_a_bad_choice_gets_one_line(explain, flags, complaint):  # noqa: F811
    status, output, errors = explain(*flags.split(), objects=[pod("x"), pod("x", namespace="shop")])
    assert (status, output, errors.count("\n"), complaint in errors) == (2, "", 1, True)


def test_a_namespace_that_does_not_narrow_files_is_remarked_on(explain):  # noqa: F811
    objects = [pod("x"), pod("y", namespace="shop")]
    assert "so all are shown" in explain("-n", "shop", objects=objects)[2]
    assert "so all are shown" not in explain("-n", "shop", objects=objects[1:])[2]


@pytest.mark.parametrize(
    ("asked", "found"), [("rayjob/a", "shop/a-0"), ("RayJob/a", "shop/a-0"), ("x/a", "x/a")]
)
def test_an_operators_workload_can_be_named_as_its_row_names_it(run, asked, found):
    def owned(name, kind):
        owner = {"apiVersion": "ray.io/v1", "kind": kind, "name": "a", "uid": kind, "controller": True}
        return dumped(pod(name, namespace="shop"), ownerReferences=[owner])

    objects = [owned("a-0", "RayJob"), owned("a-1", "X"), pod("a", namespace="x")]
    assert "rayjob/a" in run(objects=objects)
    assert run(asked, "-n", "shop", "-o", "json", objects=objects)["pods"][0]["pod"] == found


def test_yaml_is_the_json(run):
    objects = [node("no"), *replicas("web", 2)]
    assert yaml.safe_load(run("-o", "yaml", objects=objects)) == run("-o", "json", objects=objects)


def test_a_pod_that_no_scheduler_has_taken(run):
    objects = [node("n"), *replicas("web", 1, "1", status={}, schedulerName="volcano"), pod("new")]
    lines = run("web-0", objects=objects).splitlines()
    assert lines[:3] == [
        "No scheduler has taken default/web-0 in 5h.",
        "It asks for volcano. Check that a scheduler of that name runs, and leads.",
        "Once taken, it would go to n. It fits 1 of 1 node.",
    ]
    assert run(objects=objects).startswith("No scheduler has taken 1 pod. Check that volcano runs")
    assert [each["untried"] for each in run("-o", "json", objects=objects)["pods"]] == [True, False]


def lacking(kind, spec=(), **status):
    made = deployment("web", 4, "1")
    made = {**made, "kind": kind, "spec": {**made["spec"], **dict(spec)}, "status": status}
    return dumped({**made, "apiVersion": "batch/v1"} if kind == "Job" else made)


def refusing(message):
    return [{"type": "ReplicaFailure", "status": "True", "reason": "FailedCreate", "message": message}]


def event(message, at):
    fields = {"involvedObject": {"uid": "web"}, "reason": "FailedCreate", "lastTimestamp": at}
    return dumped(manifest("v1", "Event", f"web.{len(message)}", message=message, **fields))


def test_a_deployment_held_by_its_quota_gets_no_score_table(run):
    objects = [node("n"), node("m"), *replicas("web", 2, "1", on="n", status={})]
    objects.append(lacking("Deployment", replicas=2, conditions=refusing(QUOTA)))
    expected = (
        f"Deployment default/web has 2 of its 4 pods: FailedCreate: {QUOTA}. What may help: raise the quota"
    )
    replica_set = lacking("ReplicaSet", replicas=2, conditions=refusing(QUOTA))
    owner = {"kind": "Deployment", "name": "web", "uid": "web", "controller": True}
    objects.append(dumped(replica_set, name="web-h", uid="u", ownerReferences=[owner]))
    output = run("rs/web-h", objects=objects)
    assert (output.startswith("ReplicaSet default/web-h has 2 of its 4"), "RANK" in output) == (True, False)
    for arguments in (["deployment/web"], []):
        assert " ".join(run(*arguments, objects=objects).split()) == f"{expected} small."
    assert run("web-0", objects=objects).startswith("default/web-0 is on n")


@pytest.mark.parametrize(
    ("objects", "code", "missing"),
    [
        ([lacking("Deployment", replicas=4, updatedReplicas=1, conditions=refusing(QUOTA))], "quota", 3),
        ([lacking("ReplicaSet", conditions=refusing("maximum cpu usage per Pod is 1"))], "limit-range", 4),
        ([lacking("ReplicaSet", conditions=refusing('serviceaccount "x" not found'))], "failed-create", 4),
        ([lacking("Deployment", {"paused": True}, observedGeneration=1)], "paused", 4),
        ([lacking("Deployment", replicas=3)], "other", 1),
        ([lacking("Job", {"suspend": True}, startTime="x")], "suspended", 1),
        ([lacking("Job", {"parallelism": 3, "completions": 5}, succeeded=3, failed=1)], "backoff", 2),
        (
            [
                lacking("DaemonSet", desiredNumberScheduled=1),
                event("violates PodSecurity", "2025-01-02T00:00:00Z"),
                event(QUOTA, "2025-01-01T00:00:00Z"),
            ],
            "pod-security",
            1,
        ),
    ],
)
def test_why_pods_are_lacking(run, objects, code, missing):
    (found,) = run("web", "-o", "json", objects=[node("n"), *objects])["workloads"]
    assert (found["code"], found["missing"]) == (code, missing)


@pytest.mark.parametrize(
    "workload",
    [
        lacking("Deployment", replicas=4),
        lacking("Deployment"),
        lacking("Job", {"suspend": True}, startTime="x"),
        lacking("Job", conditions=[{"type": "Failed", "status": "True"}]),
    ],
)
def test_what_does_not_count_as_lacking(run, workload):
    assert run("-o", "json", objects=[node("n"), workload])["workloads"] == []


def test_a_schedulers_message_gives_the_codes_that_the_whole_cluster_would():
    taint = {"key": "gpu", "effect": "NoSchedule"}
    nodes = [
        node("a", "1"),
        node("b", unschedulable=True),
        node("c", taints=[taint]),
        node("d", labels={"x": "y"}),
    ]
    rule = {"matchExpressions": [{"key": "x", "operator": "DoesNotExist"}]}
    required = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [rule]}}
    answer = explain_offline(*nodes, pod("p", "2", affinity={"nodeAffinity": required}))
    reported = [each.code for each in _causes_in(answer.message)]
    assert (reported[0], sorted(reported)) == (
        "insufficient-resource",
        sorted(it.code for it in answer.causes),
    )
