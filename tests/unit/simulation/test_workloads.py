"""What becomes of workloads. tests/integration/test_expansion.py compares their pods with real ones."""

import json
from collections import Counter

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import manifest, node, pod, priority_class, workload
from tests.support.dumps import dumped, running

KINDS = ["Deployment", "ReplicaSet", "ReplicationController", "StatefulSet"]


def causes(report):
    return Counter(each["cause"] for each in report["removed"])


def cpu(report):
    return sum(each["requested"].get("cpu", 0) for each in report["nodes"])


@pytest.mark.parametrize("kind", KINDS)
def test_only_the_missing_replicas_are_made(simulate, kind):
    web = workload(kind, "web", replicas=3)
    assert len(simulate([node("a"), web])["placed"]) == 3
    assert len(simulate([node("a"), *running(web, "a")])["placed"]) == 2
    again = simulate([node("a"), *running(web, "a", "a", "a"), web])
    assert (again["pods"], again["removed"]) == ([], [])


@pytest.mark.parametrize("kind", KINDS)
def test_replicas_spread_by_default(simulate, kind):
    report = simulate(
        [node("large", "400"), node("small", "4"), workload(kind, "web", {"cpu": "100m"}, replicas=4)]
    )
    assert Counter(report["placed"].values()) == {"large": 2, "small": 2}


@pytest.mark.parametrize("kind", KINDS)
def test_fewer_replicas_make_room(simulate, kind):
    old = running(workload(kind, "web", replicas=3), "a", "a", "a")
    report = simulate([node("a", "3"), *old, workload(kind, "web", replicas=1), pod("new", "2")])
    assert (report["placed"], causes(report)) == ({"new": "a"}, {"scaled down": 2})


def test_a_dump_of_pods_alone_is_not_doubled(simulate):
    web = workload("Deployment", "web", replicas=3)
    pods = running(web, "a", "a")[2:]
    report = simulate([node("a"), *pods, web])
    assert ([name[:8] for name in report["placed"]], report["removed"]) == (["web-old-"], [])
    larger = simulate([node("a", "9"), *pods, workload("Deployment", "web", {"cpu": "2"}, replicas=3)])
    assert (len(larger["placed"]), causes(larger)) == (3, {"updated": 2})


def test_pods_written_beside_a_workload_count_and_stay(simulate):
    own = [pod(name, on="a", labels={"app": "web"}) for name in "xy"]
    assert len(simulate([node("a"), *own, workload("ReplicaSet", "web", replicas=3)])["placed"]) == 1
    assert simulate([node("a"), *own, workload("ReplicaSet", "web", replicas=0)])["removed"] == []


def test_replicas_that_a_manifest_leaves_out_stay_as_they_are(simulate):
    old = running(workload("Deployment", "web", replicas=3), "a", "a", "a")
    assert simulate([node("a"), *old, workload("Deployment", "web")])["removed"] == []


@pytest.mark.parametrize(("recorded", "node_after"), [({"disk": "ssd"}, "b"), (None, None)])
def test_a_field_goes_only_if_the_last_manifest_had_it(simulate, recorded, node_after):
    last = workload("Deployment", "web", {"nodeSelector": recorded} if recorded else {})
    note = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": json.dumps(last)}}
    old = merge(workload("Deployment", "web", {"nodeSelector": {"disk": "ssd"}}), {"metadata": note})
    nodes = [node("a", "1", labels={"disk": "ssd"}), node("b")]
    report = simulate([*nodes, *running(old, "a"), workload("Deployment", "web")])
    assert next(iter(report["placed"].values()), None) == node_after


@pytest.mark.parametrize(
    ("strategy", "room", "fits"),
    [
        ({}, "2", False),  # Of two replicas, none may be unavailable.
        ({}, "3", True),
        ({"type": "Recreate"}, "2", True),
        ({"rollingUpdate": {"maxSurge": 0, "maxUnavailable": "50%"}}, "2", True),
        ({"rollingUpdate": {"maxSurge": "0%", "maxUnavailable": "10%"}}, "2", True),
    ],
)
def test_a_rollout_needs_room_for_its_surge(simulate, strategy, room, fits):
    old = running(workload("Deployment", "web", replicas=2), "a", "a")
    new = workload("Deployment", "web", {"labels": {"app": "web", "v": "2"}}, replicas=2, strategy=strategy)
    report = simulate([node("a", room), *old, new])
    assert (report["fits"], cpu(report)) == (fits, 2000)
    if fits:
        assert (len(report["placed"]), causes(report)) == (2, {"updated": 2})
    else:
        assert (len(report["pending"]), report["removed"]) == (1, [])
        assert report["stalled"] == [{"workload": "Deployment default/web", "unmade": 1}]


def test_undoing_a_stuck_rollout_keeps_the_old_pods(simulate):
    good, bad = (workload("Deployment", "web", {"cpu": cpu}, replicas=2) for cpu in ("1", "99"))
    stuck = json.loads(json.dumps(running(bad, None)).replace("old", "new"))
    report = simulate([node("a"), *stuck, *running(good, "a", "a")[1:], good])
    assert (report["pods"], [each["pod"] for each in report["removed"]]) == ([], ["default/web-new-0"])


def test_a_paused_deployment_rolls_nothing_out(simulate):
    old = running(workload("Deployment", "web"), "a")
    assert simulate([node("a"), *old, workload("Deployment", "web", {"cpu": "2"}, paused=True)])["pods"] == []


@pytest.mark.parametrize(
    ("policy", "pending", "unmade"), [("OrderedReady", ["db-2"], [1]), ("Parallel", ["db-2", "db-3"], [])]
)
def test_a_stateful_set_waits_for_each_pod_unless_it_is_parallel(simulate, policy, pending, unmade):
    report = simulate([node("a", "2"), workload("StatefulSet", "db", replicas=4, podManagementPolicy=policy)])
    assert (list(report["pending"]), [each["unmade"] for each in report["stalled"]]) == (pending, unmade)


@pytest.mark.parametrize(
    ("strategy", "updated"),
    [
        ({}, ["db-2", "db-1", "db-0"]),
        ({"rollingUpdate": {"partition": 2}}, ["db-2"]),
        ({"type": "OnDelete"}, []),
    ],
)
def test_a_stateful_set_is_updated_from_the_top(simulate, strategy, updated):
    old = running(workload("StatefulSet", "db", replicas=3), "a", "a", "a")
    new = workload("StatefulSet", "db", {"cpu": "2"}, replicas=3, updateStrategy=strategy)
    assert list(simulate([node("a", "6"), *old, new])["placed"]) == updated


@pytest.mark.parametrize(("surge", "fitting"), [(0, ["a", "b"]), (1, ["b"])])
def test_a_daemon_set_is_updated_on_each_node(simulate, surge, fitting):
    old = running(workload("DaemonSet", "agent"), "a", "b")
    new = workload("DaemonSet", "agent", {"cpu": "2"}, updateStrategy={"rollingUpdate": {"maxSurge": surge}})
    report = simulate([node("a", "2"), node("b", "3"), *old, new])
    assert (sorted(report["placed"].values()), causes(report)) == (fitting, {"updated": len(fitting)})


@pytest.mark.parametrize(
    ("spec", "status", "pods"),
    [
        ({"parallelism": 3, "completions": 5}, {"succeeded": 4}, 1),
        ({"parallelism": 3}, {"succeeded": 1}, 0),
        ({}, {"conditions": [{"type": "Failed", "status": "True"}]}, 0),
        ({}, {"conditions": [{"type": "Suspended", "status": "False"}]}, 1),
    ],
)
def test_a_job_makes_pods_for_the_work_that_is_left(simulate, spec, status, pods):
    assert (
        len(simulate([node("a"), dumped(workload("Job", "j", **spec)) | {"status": status}])["pods"]) == pods
    )


def test_an_indexed_job_goes_on_with_the_open_indexes(simulate):
    job = workload("Job", "j", parallelism=3, completions=9, completionMode="Indexed")
    report = simulate([node("a"), dumped(job) | {"status": {"succeeded": 3, "completedIndexes": "0-1,3"}}])
    assert [name[:3] for name in report["placed"]] == ["j-2", "j-4", "j-5"]


def test_a_victim_is_replaced_by_its_controller(simulate):
    old = running(workload("Deployment", "web"), "a")[2:]
    urgent = pod("urgent", nodeSelector={"kubernetes.io/hostname": "a"})
    cluster = [node("a", "1"), *old, priority_class("usual", 5, globalDefault=True), urgent]
    report = simulate([*cluster, node("b")])
    (removal,) = report["removed"]
    assert (report["victims"], removal["preemptor"]) == (["default/web-old-0"], "default/urgent")
    assert report["placed"] == {"urgent": "a", removal["successor"].removeprefix("default/"): "b"}
    assert not simulate(cluster)["fits"]


def test_terminating_pods_leave(simulate):
    leaving = merge(pod("old", on="a"), {"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}})
    assert simulate([node("a", "1"), leaving, pod("new")])["placed"] == {"new": "a"}


def test_a_pod_that_was_stuck_anyway_fails_only_a_question_about_itself(simulate):
    stuck = [node("a"), dumped(pod("stuck", "99"))]
    assert not simulate(stuck)["fits"]
    report = simulate([*stuck, pod("new")])
    assert (report["fits"], [each["alreadyPending"] for each in report["pods"]]) == (True, [True, False])


def test_other_kinds_are_passed_over(simulate):
    role = manifest("rbac.authorization.k8s.io/v1", "Role", "r", rules=[{"resources": ["pods"]}])
    assert simulate([node("a"), role], "--strict")["verdict"] == "Fits."


def test_explain_judges_the_first_pods_of_a_workload(command):
    objects = [node("a"), workload("StatefulSet", "db", replicas=2)]
    answers = json.loads(command("explain", "-f", "f", "-o=json", f=objects)[1])["pods"]
    assert [(each["pod"], each["node"]) for each in answers] == [("default/db-0", "a")]
