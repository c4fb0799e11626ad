"""Drains, removed nodes and new nodes. tests/integration/test_verdicts.py compares drains with kubectl's."""

from collections import Counter

import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support.builders import HOST, node, pod, term, workload
from tests.support.dumps import dumped, running
from tests.support.policy_objects import budget, enforcing

NODES = [node("a"), node("b")]
UNREADY = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}


def web(*nodes, kind="Deployment", template=None, **spec):
    count = {"parallelism" if kind == "Job" else "replicas": len(nodes)}
    return running(workload(kind, "web", template, **count, **spec), *nodes)


@pytest.mark.parametrize(
    ("spec", "blocked"),
    [
        ({"minAvailable": 2}, False),
        ({"minAvailable": 3}, True),
        ({"minAvailable": "66%"}, False),
        ({"minAvailable": "67%"}, True),
        ({"maxUnavailable": "1%"}, False),
        ({"maxUnavailable": 0}, True),
    ],
)
def test_a_budget_from_a_manifest_is_worked_out_and_blocked_pods_are_still_placed(simulate, spec, blocked):
    objects = [*NODES, *web("a", "a", "a"), budget(**spec)]
    report = simulate(objects, "--drain=a")
    assert (report["fits"], report["codes"], [*report["placed"].values()]) == (
        True,
        ["drain-budget"] * blocked,
        ["b"] * 3,
    )
    assert simulate(objects, "--drain=a", "--strict")["fits"] != blocked


def test_a_budget_is_worked_out_again_after_each_eviction(simulate):
    stale = dumped(budget(maxUnavailable=1)) | {"status": {"disruptionsAllowed": 1, "expectedPods": 3}}
    report = simulate([node("a"), node("b", "1"), *web("a", "a", "a"), stale], "--drain=a")
    assert report["codes"] == ["unschedulable", "drain-budget"]
    assert "no eviction of default/web-old-2," in report["notes"][1]


def test_two_budgets_block_however_generous(simulate):
    budgets = [budget("x", minAvailable=0), budget("y", maxUnavailable=9)]
    assert simulate([*NODES, *web("a"), *budgets], "--drain=a")["codes"] == ["drain-multiple-budgets"]


@pytest.mark.parametrize(
    ("spec", "blocked"),
    [({"maxUnavailable": 9}, True), ({"minAvailable": "1%"}, True), ({"minAvailable": 1}, False)],
)
def test_pods_with_no_scale_need_a_whole_min_available(simulate, spec, blocked):
    assert (
        simulate([*NODES, *web("a", "b", kind="Job"), budget(**spec)], "--drain=a")["codes"]
        == ["drain-budget"] * blocked
    )


@pytest.mark.parametrize(
    ("state", "spec", "blocked"),
    [
        (UNREADY, {"minAvailable": 1}, False),
        (UNREADY, {"minAvailable": 2}, True),
        (UNREADY, {"minAvailable": 2, "unhealthyPodEvictionPolicy": "AlwaysAllow"}, False),
        ({"status": {"phase": "Pending"}}, {"minAvailable": 2}, False),
    ],
)
def test_an_unready_pod_goes_if_its_budget_is_met_or_allows_it(simulate, state, spec, blocked):
    *others, sick = web("b", "a")
    assert (
        simulate([*NODES, *others, merge(sick, state), budget(**spec)], "--drain=a")["codes"]
        == ["drain-budget"] * blocked
    )


def test_a_lost_pod_for_which_no_room_is_left_fails_without_strict(simulate):
    report = simulate([*NODES, *(dumped(pod(name, "3", on=name)) for name in "ab")], "--drain=a")
    assert (report["fits"], sorted(report["codes"])) == (False, ["pod-lost", "unschedulable"])


def test_an_unready_pod_elsewhere_uses_the_budget_up_and_holds_its_stateful_set(simulate):
    controller, first, second = web("b", "a", kind="StatefulSet")
    objects = [*NODES, controller, merge(first, UNREADY), second, budget(maxUnavailable=1)]
    assert simulate(objects, "--drain=a")["codes"] == ["stalled", "drain-budget"]


@pytest.mark.parametrize(
    ("objects", "code", "placed"),
    [
        (web("a", template={"volumes": [{"name": "v", "emptyDir": {}}]}), "drain-empty-dir", ["b"]),
        ([dumped(pod("bare", on="a"))], "pod-lost", []),
        (web("a", kind="Job", backoffLimit=0), "pod-lost", []),
        (
            web("a", template={"tolerations": [{"operator": "Exists"}], "nodeSelector": {HOST: "a"}}),
            "drain-pod-returns",
            ["a"],
        ),
        (web("a", template={"nodeName": "a"}), "drain-pod-returns", ["a"]),
    ],
)
def test_what_else_keeps_a_drain_from_being_clean(simulate, objects, code, placed):
    report = simulate([*NODES, *objects], "--drain=a", "--strict")
    assert (report["fits"], report["codes"], [*report["placed"].values()]) == (False, [code], placed)


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_successor_has_its_templates_size_and_the_injected_sidecar(simulate, kind):
    *controllers, old = web("a", kind=kind, template={"cpu": "3"})
    sizes = {"main": "500m", "proxy": "100m"}
    old["spec"]["containers"] = [
        {"name": name, "resources": {"requests": {"cpu": cpu}}} for name, cpu in sizes.items()
    ]
    assert simulate([*NODES, *controllers, old], "--drain=a")["nodes"][1]["requested"]["cpu"] == 3100


def test_a_successor_has_its_templates_new_rules_and_faces_admission(simulate):
    controller, old = web("a", kind="StatefulSet", updateStrategy={"type": "OnDelete"})
    moved = merge(controller, {"spec": {"template": {"spec": {"nodeSelector": {"disk": "ssd"}}}}})
    assert simulate([*NODES, moved, old], "--drain=a")["codes"] == ["unschedulable"]
    assert simulate([*NODES, controller, old, enforcing("restricted")], "--drain=a")["codes"] == [
        "pod-security"
    ]


def test_a_removed_node_stops_being_a_spread_domain(simulate):
    spread = {**term(HOST, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    agent = running(workload("DaemonSet", "agent"), "a", "b")
    objects = [*NODES, *agent, *web("a", "b", template={"topologySpreadConstraints": [spread]})]
    assert not simulate(objects, "--drain=a")["fits"]
    report = simulate(objects, "--remove-nodes=a", "--strict")
    assert (report["fits"], [each["name"] for each in report["nodes"]]) == (True, ["b"])


def test_new_nodes_get_every_daemon_that_selects_them(simulate):
    daemons = [
        *running(workload("DaemonSet", "logs")),
        *running(workload("DaemonSet", "gpu", {"nodeSelector": {"gpu": "yes"}})),
    ]
    report = simulate([dumped(node("a")), *daemons, node("given", labels={"gpu": "yes"})], "--add-nodes=1:a")
    assert Counter(report["placed"].values()) == {"a": 1, "a-new-1": 1, "given": 2}


def test_new_nodes_go_round_the_pools_zones(simulate):
    pool = [node(name, zone=name[0], labels={"pool": "p"}) for name in ("a1", "a2", "b1", "c1")]
    report = simulate([*pool, node("other", zone="d")], "--add-nodes=62:pool=p")
    assert {each["name"]: each["nodes"] for each in report["zones"]} == {"a": 22, "b": 22, "c": 22, "d": 1}


@pytest.mark.parametrize(
    ("keys", "fits"),
    [
        (["node.cilium.io/agent-not-ready"], True),
        (["startup-taint.cluster-autoscaler.kubernetes.io/x"], True),
        (["dedicated"], False),
    ],
)
def test_new_nodes_lack_start_up_taints_and_keep_lasting_ones(simulate, keys, fits):
    model = node("a", taints=[{"key": key, "effect": "NoSchedule"} for key in keys])
    assert simulate([model, pod("p")], "--add-nodes=1:a")["fits"] == fits


def test_a_node_that_is_starting_up_is_modelled_on_a_healthy_one(simulate):
    taints = [
        {"key": key, "effect": "NoSchedule"} for key in ("node.kubernetes.io/not-ready", "example.com/driver")
    ]
    pool = [
        node("a", zone="a", labels={"pool": "p"}, taints=taints),
        node("b", zone="b", labels={"pool": "p"}),
    ]
    assert simulate([*pool, workload("Deployment", "web", {"cpu": "4"}, replicas=3)], "--add-nodes=2:pool=p")[
        "fits"
    ]
