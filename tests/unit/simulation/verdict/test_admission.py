"""What the API server refuses. tests/integration/test_pod_policies.py checks the rules against a real one."""

import json

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import manifest, node, pod, priority_class, workload
from tests.support.dumps import dumped, running
from tests.support.policy_objects import enforcing, limit_range, namespace, quota
from tests.support.storage import claim, storage_class

GPU = "example.com/gpu"
CONFINED = namespace(annotations={"scheduler.alpha.kubernetes.io/node-selector": "team=blue"})


def sized(**resources):
    return {"containers": [{"name": "main", "image": "app", "resources": resources}]}


def web(template=None, **spec):
    return workload("Deployment", "web", template, **spec)


def test_a_quota_admits_pods_until_it_is_full_counting_those_that_run(simulate):
    report = simulate([node("a"), quota({"requests.cpu": "3"}), dumped(pod("old", on="a")), web(replicas=4)])
    assert (len(report["placed"]), report["stalled"], report["notes"]) == (
        2,
        [],
        [
            "Deployment default/web: 2 pods would be refused: ResourceQuota default/team would be exceeded: "
            "requests.cpu needs 1 more, and 3 of 3 is used."
        ],
    )


def test_a_dumped_quota_knows_of_pods_that_the_dump_lacks(simulate):
    full = dumped(quota({"pods": "5"})) | {"status": {"used": {"pods": "5"}}}
    assert simulate([node("a"), full, pod("p")])["codes"] == ["quota"]


@pytest.mark.parametrize(("named", "codes"), [("usual", ["quota"]), ("other", [])])
def test_a_quotas_scope_sees_the_default_priority_class(simulate, named, codes):
    scope = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": [named]}]}
    objects = [priority_class("usual", 1, globalDefault=True), quota({"pods": "0"}, scopeSelector=scope)]
    assert simulate([node("a"), *objects, web()])["codes"] == codes


@pytest.mark.parametrize(("unavailable", "codes"), [(0, ["quota"]), (1, [])])
def test_a_rollout_under_a_full_quota_needs_to_free_some_first(simulate, unavailable, codes):
    new = web({"hostname": "v2"}, replicas=2, strategy={"rollingUpdate": {"maxUnavailable": unavailable}})
    assert (
        simulate([node("a"), quota({"pods": "2"}), *running(web(replicas=2), "a", "a"), new])["codes"]
        == codes
    )


@pytest.mark.parametrize(
    "policy",
    [
        quota({"persistentvolumeclaims": "1"}),
        quota({"disk.storageclass.storage.k8s.io/requests.storage": "1"}),
        quota({"count/statefulsets.apps": "0"}),
        limit_range("PersistentVolumeClaim", max={"storage": "1"}),
    ],
)
def test_claims_and_workloads_are_refused_too(simulate, policy):
    claims = [{"metadata": {"name": "data"}, "spec": claim("", of="disk")["spec"]}]
    objects = [
        node("a"),
        storage_class("disk"),
        workload("StatefulSet", "db", replicas=2, volumeClaimTemplates=claims),
    ]
    assert (simulate(objects)["fits"], simulate([*objects, policy])["fits"]) == (True, False)


def test_an_object_that_is_not_read_may_or_may_not_be_new_to_a_full_quota(simulate):
    secret, full = (
        manifest("v1", "Secret", "s"),
        dumped(quota({"secrets": "1"})) | {"status": {"used": {"secrets": "1"}}},
    )
    assert simulate([node("a"), quota({"secrets": "0"}), secret])["codes"] == ["quota"]
    assert simulate([node("a"), full, secret])["codes"] == ["missing-object"]


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        (limit_range(max={"cpu": "500m"}), "limit-range"),
        (limit_range(default={"cpu": "500m"}), "limit-range"),
        (quota({"limits.memory": "1Gi"}), "quota"),
        (enforcing("restricted"), "pod-security"),
    ],
)
@pytest.mark.parametrize("given", [web(), pod("p")], ids=["template", "pod"])
def test_a_namespaces_refusal_exits_1_and_explain_mentions_it(simulate, command, policy, code, given):
    report = simulate([node("a"), policy, given])
    assert (report["fits"], report["codes"], report["placed"]) == (False, [code], {})
    status, output, errors = command("explain", "-f", "f")
    assert (status, "goes to a" in output, "would be refused" in errors) == (0, True, True)


@pytest.mark.parametrize(
    ("given", "error"),
    [
        (
            web(sized(requests={"cpu": "2"}, limits={"cpu": "1"})),
            "spec.template.spec.containers[0].resources: the cpu request of 2 is above its limit of 1",
        ),
        (pod("p", **sized(requests={"cpu": "2"}, limits={"cpu": "1"})), "is above its limit"),
        (web(sized(requests={GPU: "1"})), "needs an equal limit"),
        (web(sized(requests={GPU: "1"}, limits={GPU: "2"})), "must equal its limit"),
        (web({"restartPolicy": "Never"}), "restartPolicy must be Always"),
        (
            web({"containers": [{"name": "c", "volumeMounts": [{"name": "v"}]}]}, replicas=0),
            "there is no volume v",
        ),
        (web({"tolerations": [{"operator": "Exists", "value": "x"}]}), "takes no value"),
        (web({"labels": {"app": "web", "version": "1.0+build"}}), "not a valid value"),
    ],
)
def test_a_template_that_is_invalid_in_itself_exits_2(command, given, error):
    status, _, errors = command("simulate", "-f", "f", f=[node("a"), given])
    assert (status, error in errors) == (2, True)


def test_pod_node_selector_is_applied_where_a_pod_shows_it_and_else_named(simulate):
    cluster = [CONFINED, node("ours", "2", labels={"team": "blue"}), node("theirs", "16")]
    *controllers, old = running(workload("Deployment", "old", {"cpu": "0"}), "ours")
    shown = [*controllers, merge(old, {"spec": {"nodeSelector": {"team": "blue"}}})]
    assert simulate([*cluster, *shown, web({"cpu": "4"})])["codes"] == ["unschedulable"]
    assert simulate([*cluster, *shown, pod("p", "4")])["codes"] == ["unschedulable"]
    assert simulate([*cluster, *shown, web({"nodeSelector": {"team": "red"}})])["codes"] == ["node-selector"]
    by_hand = running(workload("Deployment", "old", {"cpu": "0", "nodeSelector": {"team": "blue"}}), "ours")
    report = simulate([*cluster, *by_hand, web({"cpu": "4"})])
    assert (report["fits"], "PodNodeSelector" in report["notes"][0]) == (True, True)
    assert simulate([*cluster[:2], web()])["notes"] == []


def test_extended_resource_toleration_is_applied_where_a_pod_shows_it_and_else_named(simulate):
    tainted = node("a", allocatable={GPU: "2"}, taints=[{"key": GPU, "value": "yes", "effect": "NoSchedule"}])
    trainer, toleration = (
        web(sized(limits={GPU: "1"})),
        {"key": GPU, "operator": "Exists", "effect": "NoSchedule"},
    )
    shown = dumped(pod("old", on="a", requests={GPU: "1"}, tolerations=[toleration]))
    assert simulate([tainted, shown, trainer])["codes"] == []
    assert not simulate([tainted, shown, dumped(pod("other", requests={GPU: "9"})), trainer])["fits"]
    report = simulate([tainted, trainer])
    assert (report["fits"], "ExtendedResourceToleration" in report["notes"][1]) == (False, True)


VOLUMES = [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]


@pytest.mark.parametrize(
    "given",
    [
        web({"nodeName": "a", "volumes": VOLUMES}),
        pod("p", on="a", volumes=VOLUMES),
        dumped(pod("p", on="a", volumes=VOLUMES)),
    ],
)
def test_both_commands_say_that_node_name_never_gets_a_waiting_volume(simulate, command, given):
    assert simulate([node("a"), storage_class("disk"), claim("data", of="disk"), given])["codes"] == [
        "unbound-volume"
    ]
    assert "WaitForFirstConsumer" in command("explain", "-f", "f")[1]
    assert (
        "WaitForFirstConsumer"
        in json.loads(command("explain", "-f", "f", "-o=json")[1])["pods"][0]["message"]
    )


@pytest.mark.parametrize(
    "given",
    [
        pod("p", "9", on="a"),
        web({"nodeName": "a", "nodeSelector": {"disk": "ssd"}}),
        web({"nodeName": "a", "containers": [{"name": "c", "ports": [{"hostPort": 80}]}]}, replicas=2),
    ],
)
def test_a_real_nodes_kubelet_refuses_what_bypassed_the_scheduler(simulate, given):
    assert simulate([dumped(node("a")), given])["codes"] == ["kubelet-refusal"]


def test_a_pod_with_a_node_name_needs_its_claim(simulate):
    assert simulate([node("a"), web({"nodeName": "a", "volumes": VOLUMES})])["codes"] == ["unbound-volume"]
