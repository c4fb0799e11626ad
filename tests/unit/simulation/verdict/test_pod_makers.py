"""Autoscalers, CronJobs, Helm's hooks, deletions, and the limit on pods."""

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import manifest, node, pod, priority_class, workload
from tests.support.dumps import dumped, running
from tests.support.policy_objects import autoscaler

LARGE = node("a", "99")


def hook(name, events, cpu="1", weight=None, **template):
    annotations = {"helm.sh/hook": events, "helm.sh/hook-weight": weight}
    return merge(workload("Job", name, {"cpu": cpu, **template}), {"metadata": {"annotations": annotations}})


def cron_job(cpu, **spec):
    job = workload("Job", "j", {"cpu": cpu}, parallelism=2)["spec"]
    return manifest("batch/v1", "CronJob", "nightly", spec={"jobTemplate": {"spec": job}, **spec})


@pytest.mark.parametrize("version", ["autoscaling/v1", "autoscaling/v2"])
@pytest.mark.parametrize(
    ("replicas", "flags", "pods"),
    [
        ({}, [], 8),
        ({}, ["--replicas=max"], 12),
        ({"replicas": 10}, [], 10),
        ({"replicas": 20}, [], 12),
        ({"replicas": 0}, [], 0),
    ],
)
def test_an_autoscaler_holds_replicas_within_its_bounds(simulate, version, replicas, flags, pods):
    objects = [LARGE, workload("Deployment", "web", **replicas), autoscaler(8, 12, version=version)]
    assert len(simulate(objects, *flags)["placed"]) == pods


def test_an_autoscaler_alone_scales_what_runs_and_names_what_it_cannot_find(simulate):
    web = running(workload("Deployment", "web"), "a")
    assert len(simulate([LARGE, *web, autoscaler(3, 5)])["placed"]) == 2
    assert simulate([LARGE, autoscaler(3, 5)])["codes"] == ["autoscaler"]


def test_replicas_max_is_for_the_files_workloads_or_without_any_for_all(simulate):
    cluster = [LARGE]
    for name in ("web", "api"):
        cluster += [*running(workload("Deployment", name), "a"), dumped(autoscaler(1, 4, name=name))]
    assert len(simulate(cluster, "--replicas=max")["placed"]) == 6
    assert len(simulate([*cluster, workload("Deployment", "api")], "--replicas=max")["placed"]) == 3


def test_a_scaled_object_is_an_autoscaler(simulate):
    spec = {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 4}
    report = simulate(
        [LARGE, workload("Deployment", "web"), manifest("keda.sh/v1alpha1", "ScaledObject", "s", spec=spec)]
    )
    assert (len(report["placed"]), report["codes"]) == (4, [])


def test_a_cron_job_runs_once_after_the_release(simulate):
    report = simulate([node("a"), cron_job("2"), workload("Deployment", "web")])
    assert ([each["object"] for each in report["problems"]], len(report["placed"])) == (
        ["CronJob default/nightly"],
        2,
    )
    assert simulate([node("a"), cron_job("9", suspend=True)])["pods"] == []


def test_hooks_run_one_at_a_time_in_helms_order_and_finish(simulate):
    objects = [
        hook("smoke", "post-install"),
        workload("Deployment", "web", {"cpu": "3"}),
        hook("a", "pre-install", "4", "10"),
        hook("c", "pre-upgrade", "4", "-1"),
        hook("b", "pre-install,pre-upgrade", "4", "-1"),
    ]
    report = simulate([node("a"), *objects], "--strict")
    assert [name.partition("-")[0] for name in report["placed"]] == ["b", "c", "a", "smoke", "web"]
    assert (report["fits"], report["nodes"][0]["requested"]["cpu"]) == (True, 3000)


def test_a_hook_cannot_use_the_room_that_the_release_frees_or_takes(simulate):
    old = running(workload("Deployment", "web", {"cpu": "2"}, replicas=2), "a", "a")
    smaller = workload("Deployment", "web", {"cpu": "2"}, replicas=1)
    assert simulate([node("a"), *old, smaller, hook("migrate", "pre-upgrade")])["codes"] == ["unschedulable"]
    assert simulate([node("a"), pod("app", "4"), hook("smoke", "post-install")])["codes"] == ["unschedulable"]
    assert simulate([node("a"), pod("app", "4"), hook("migrate", "pre-install")])["codes"] == []


def test_a_hook_that_needs_what_the_release_installs_is_named(simulate):
    objects = [node("a"), priority_class("gold", 1), hook("migrate", "pre-install", priorityClassName="gold")]
    assert simulate(objects)["codes"] == ["hook-order"]


@pytest.mark.parametrize("dump", [slice(None), slice(2, None)], ids=["with its workload", "pods alone"])
@pytest.mark.parametrize("name", ["deployment/old", "deploy/default/old", "deployments.apps/old"])
def test_a_renamed_deployment_gets_the_room_of_its_deleted_self(simulate, name, dump):
    objects = [
        node("a"),
        *running(workload("Deployment", "old", {"cpu": "3"}), "a")[dump],
        workload("Deployment", "new", {"cpu": "3"}),
    ]
    report = simulate(objects, "--delete", name)
    assert (simulate(objects)["fits"], report["fits"], [each["cause"] for each in report["removed"]]) == (
        False,
        True,
        ["deleted"],
    )


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("deployment/olde", "did you mean old"),
        ("old", "KIND/NAME"),
        ("widget/x", "no object of the kind"),
        ("pod/new", "defines it"),
    ],
)
def test_a_mistaken_deletion_is_bad_input(command, name, error):
    objects = [node("a"), *running(workload("Deployment", "old"), "a"), pod("new")]
    status, _, errors = command("simulate", "-f", "f", "--delete", name, f=objects)
    assert (status, error in errors) == (2, True)


@pytest.mark.parametrize(
    ("objects", "flags"),
    [
        ([workload("Deployment", name, replicas=100_000) for name in "ab"], []),
        ([workload("DaemonSet", name) for name in "ab"], ["--add-nodes=99999:a"]),
    ],
)
def test_too_many_pods_in_all_are_refused_before_any_is_made(command, objects, flags):
    assert command("simulate", "-f", "f", *flags, f=[node("a"), *objects]) == (
        2,
        "",
        "kubesched: the input asks for 200,000 new pods, and the limit is 150,000\n",
    )
