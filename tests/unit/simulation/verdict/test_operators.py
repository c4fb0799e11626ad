"""Operators' kinds: the built-in descriptions, users' own, and those that have none."""

import re
from collections import Counter
from pathlib import Path

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import configuration, enabling, manifest, node, pod, workload
from tests.support.dumps import dumped, owned, running
from tests.support.policy_objects import autoscaler

TEMPLATE = {"metadata": {"labels": {"app": "x"}}, "spec": pod("x")["spec"]}
RAY = {
    "headGroupSpec": {"template": TEMPLATE},
    "workerGroupSpecs": [
        {
            "groupName": "gpu",
            "replicas": 1,
            "minReplicas": 2,
            "maxReplicas": 5,
            "numOfHosts": 2,
            "template": TEMPLATE,
        },
        {"groupName": "off", "replicas": 9, "suspend": True, "template": TEMPLATE},
    ],
}


def custom(api_version, kind, **spec):
    return manifest(api_version, kind, "x", "default", spec=spec)


def rollout(**spec):
    return custom(
        "argoproj.io/v1alpha1",
        "Rollout",
        **{"selector": {"matchLabels": {"app": "x"}}, "template": TEMPLATE, **spec},
    )


def training(workers=3, template=TEMPLATE, **spec):
    roles = {"Master": {"template": template}, "Worker": {"replicas": workers, "template": template}}
    return custom("kubeflow.org/v1", "PyTorchJob", pytorchReplicaSpecs=roles, **spec)


def groups(replicas, size):
    return custom(
        "leaderworkerset.x-k8s.io/v1",
        "LeaderWorkerSet",
        replicas=replicas,
        leaderWorkerTemplate={"size": size, "workerTemplate": TEMPLATE},
    )


def volcano(replicas, **spec):
    return custom(
        "batch.volcano.sh/v1alpha1",
        "Job",
        tasks=[{"name": "task", "replicas": replicas, "template": TEMPLATE}],
        **spec,
    )


def roles(report):
    return Counter(name.rpartition("-")[0].removeprefix("x-") for name in report["placed"])


JOB = {
    "name": "job",
    "replicas": 2,
    "template": {"spec": {"parallelism": 4, "completions": 3, "template": TEMPLATE}},
}


@pytest.mark.parametrize(
    ("given", "pods"),
    [
        (rollout(replicas=3), {"x": 3}),
        (training(), {"master": 1, "worker": 3}),
        (training(runPolicy={"suspend": True}), {}),
        (custom("jobset.x-k8s.io/v1alpha2", "JobSet", replicatedJobs=[JOB]), {"job": 6}),
        (custom("ray.io/v1", "RayCluster", **RAY), {"head": 1, "gpu": 4}),
        (custom("ray.io/v1", "RayJob", rayClusterSpec=RAY), {"head": 1, "gpu": 4, "submitter": 1}),
        (custom("ray.io/v1", "RayJob", rayClusterSpec=RAY, submissionMode="HTTPMode"), {"head": 1, "gpu": 4}),
        (groups(2, 3), {"leader": 2, "worker": 4}),
        (volcano(3), {"task": 3}),
    ],
)
def test_each_kind_makes_its_pods(simulate, given, pods):
    report = simulate([node("a", "99"), given])
    assert (roles(report), report["codes"]) == (pods, [])
    assert simulate([node("a", "500m"), given])["fits"] == (not pods)


def test_autoscaling_reaches_operators_kinds(simulate):
    assert roles(simulate([node("a", "99"), rollout(), autoscaler(4, 6, "Rollout", "x")])) == {"x": 4}
    report = simulate(
        [node("a", "99"), custom("ray.io/v1", "RayCluster", **RAY, enableInTreeAutoscaling=True)],
        "--replicas=max",
    )
    assert (roles(report), report["codes"]) == ({"head": 1, "gpu": 10}, ["unknown-field"])


def test_a_rollout_may_take_its_template_from_a_deployment(simulate):
    given = rollout(replicas=2, template=None, workloadRef={"kind": "Deployment", "name": "web"})
    assert roles(simulate([node("a"), workload("Deployment", "web", replicas=0), given])) == {"x": 2}
    assert simulate([node("a"), given])["codes"] == ["missing-object"]


@pytest.mark.parametrize(
    ("strategy", "cpu", "fits"),
    [
        ({"blueGreen": {}}, "7", False),
        ({"blueGreen": {}}, "8", True),
        ({"canary": {}}, "4", True),
        ({"canary": {"maxUnavailable": 0}}, "4", False),
    ],
)
def test_a_rollout_needs_room_beside_its_old_pods(simulate, strategy, cpu, fits):
    old = [owned(pod(f"old-{n}", on="a", labels={"app": "x"}), "ReplicaSet", "x-old") for n in range(4)]
    assert simulate([node("a", cpu), *old, rollout(replicas=4, strategy=strategy)])["pods"] == []
    changed = merge(TEMPLATE, {"metadata": {"labels": {"version": "2"}}})
    assert (
        simulate([node("a", cpu), *old, rollout(replicas=4, strategy=strategy, template=changed)])["fits"]
        == fits
    )


def test_a_rollout_answers_for_its_pending_pods_and_not_for_a_deployments(simulate):
    stuck = owned(pod("old", labels={"app": "x"}), "ReplicaSet", "x-old")
    assert not simulate([node("a", "500m"), stuck, rollout()])["fits"]
    assert not simulate([node("a", "1"), *running(workload("Deployment", "x"), "a"), rollout()])["fits"]


def test_a_dump_that_has_the_pods_is_not_doubled(simulate):
    assert simulate([node("a"), dumped(training()), owned(pod("p", on="a"), "PyTorchJob", "x")])["pods"] == []
    assert len(simulate([node("a"), dumped(training())])["pods"]) == 4


@pytest.mark.parametrize("plugin", ["Coscheduling", "VolcanoGangs"])
def test_a_gang_plugin_places_each_gang_whole_or_not_at_all(simulate, plugin):
    config = {"c": [configuration(profiles=[enabling(plugin)])]}
    assert simulate([node("a"), training(4)], "--config=c", **config)["placed"] == {}
    assert simulate([node("a"), training(3)], "--config=c", "--strict", **config)["fits"]
    assert roles(simulate([node("a", "5"), groups(2, 3)], "--config=c", **config)) == {
        "leader": 1,
        "worker": 2,
    }


def test_a_volcano_job_is_a_gang_without_a_plugin_too(simulate):
    report = simulate([node("a"), volcano(5)])
    assert (report["placed"], report["nodes"][0]["requested"]) == ({}, {})
    assert len(simulate([node("a"), volcano(5, minAvailable=4)])["placed"]) == 4
    assert simulate([node("a"), volcano(1, queue="research")])["codes"] == ["queue"]


def test_twelve_thousand_gpus_do_not_fit_one_node(simulate):
    def asking(side):
        return {"spec": {"containers": [{"name": "c", "resources": {side: {"example.com/gpu": "120"}}}]}}

    one = node("a", allocatable={"example.com/gpu": "120"})
    assert simulate([one, training(99, asking("limits"))])["codes"] == ["unschedulable"]
    assert simulate([one, training(99, asking("requests"))])["codes"] == ["invalid-pod"]


def test_the_manuals_description_adds_a_kind(simulate):
    manual = (Path(__file__).parents[4] / "docs/reference/simulated-cluster.md").read_text()
    kinds = re.search(r"```yaml\n(.*?)```", manual, re.DOTALL)[1]
    pools = [{"name": "fast", "size": 2, "template": TEMPLATE}, {"name": "slow", "template": TEMPLATE}]
    objects = [node("a"), custom("example.com/v1", "RenderFarm", manager={"template": TEMPLATE}, pools=pools)]
    assert simulate(objects)["codes"] == ["unknown-kind"]
    report = simulate(objects, "--workload-kinds=k", k=kinds)
    assert (roles(report), report["codes"]) == ({"manager": 1, "fast": 2, "slow": 1}, [])


@pytest.mark.parametrize(
    ("role", "given", "error"),
    [
        (
            {"template": "spec.t", "cuont": 1},
            training(),
            "k: kinds[0].pods[0].cuont: unknown field; did you mean count?",
        ),
        ({"template": "spec..t"}, training(), "k: kinds[0].pods[0].template: 'spec..t' is not a path"),
        ({"template": "spec.t"}, custom("example.com/v1", "Farm"), "Farm x: spec.t is missing"),
        ({"template": "spec.t"}, training("many"), "Worker.replicas must be a whole number, not 'many'"),
        ({"template": "spec.t"}, training(10**9), "the limit is 150,000"),
        ({"template": "spec.t"}, training(template={"spec": {}}), "Master.template.spec.containers is empty"),
    ],
)
def test_mistakes_in_a_description_or_its_object_are_bad_input(command, role, given, error):
    kinds = {"kinds": [{"group": "example.com", "kind": "Farm", "pods": [role]}]}
    status, _, errors = command("simulate", "-f", "f", "--workload-kinds=k", f=[node("a"), given], k=[kinds])
    assert status == 2
    assert error in errors


@pytest.mark.parametrize(
    ("given", "named"),
    [
        (custom("monitoring.coreos.com/v1", "Prometheus", resources={"requests": {"cpu": "9"}}), True),
        (custom("kafka.strimzi.io/v1", "Kafka", kafka={"replicas": 3}), True),
        (custom("serving.knative.dev/v1", "Service", template=TEMPLATE), True),
        (custom("apps.kruise.io/v1beta1", "StatefulSet", template=TEMPLATE), True),
        (custom("autoscaling.k8s.io/v1", "VerticalPodAutoscaler"), True),
        (custom("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", updatePolicy={"updateMode": "Off"}), False),
        (custom("kyverno.io/v1", "Policy", match={"resources": {"kinds": ["Pod"]}}), False),
        (custom("apiextensions.k8s.io/v1", "CustomResourceDefinition", default=TEMPLATE), False),
    ],
)
def test_other_objects_are_named_if_they_look_like_making_pods(simulate, given, named):
    assert simulate([node("a"), given])["codes"] == ["unknown-kind"] * named
