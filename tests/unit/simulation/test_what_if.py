import json

import pytest

from tests.support.builders import HOST, configuration, enabling, manifest, node, pod, workload
from tests.support.dumps import dumped, running
from tests.support.storage import DRIVER, csi_node, ephemeral, storage_class, user

MIRROR = pod("proxy-a", on="a", annotations={"kubernetes.io/config.mirror": "x"})
AGENT = running(workload("DaemonSet", "agent"), "a")


def usage(report):
    return {each["name"]: each["requested"].get("cpu", 0) for each in report["nodes"]}


def test_a_drain_moves_all_but_daemons_and_static_pods(simulate):
    web = running(workload("Deployment", "web"), "a")
    report = simulate([node("a"), node("b"), MIRROR, AGENT[1], *web, pod("bare", on="a")], "--drain=a")
    assert [(each["pod"], each["cause"]) for each in report["removed"]] == [
        ("default/web-old-0", "drained"),
        ("default/bare", "drained"),
    ]
    assert (usage(report), report["victims"]) == ({"a": 2000, "b": 1000}, [])
    assert report["notes"][0] == "No controller would make default/bare again, so a real drain needs --force."


@pytest.mark.parametrize(
    ("selector", "drained"),
    [
        ("pool=x", "a"),
        ("pool==y", "b"),
        ("pool", "ab"),
        ("!pool", "c"),
        ("pool!=x", "bc"),
        ("pool in (x, y),pool notin (x)", "b"),
    ],
)
def test_nodes_are_chosen_as_by_kubectl(simulate, selector, drained):
    nodes = [node("a", labels={"pool": "x"}), node("b", labels={"pool": "y"}), node("c")]
    assert [each["name"] for each in simulate(nodes, "--drain", selector)["nodes"] if each["cordoned"]] == [
        *drained
    ]


def test_a_budget_that_would_block_the_drain_is_pointed_out(simulate):
    spec, status = {"selector": {"matchLabels": {"app": "web"}}}, {"expectedPods": 1, "disruptionsAllowed": 0}
    budget = dumped(manifest("policy/v1", "PodDisruptionBudget", "web", "default", spec=spec, status=status))
    report = simulate(
        [node("a"), node("b"), budget, *running(workload("Deployment", "web"), "a")], "--drain=a"
    )
    assert "default/web allows no eviction" in report["notes"][0]


@pytest.mark.parametrize("agent", [AGENT, AGENT[1:]], ids=["with its DaemonSet", "the pod alone"])
def test_new_nodes_come_with_daemons_and_static_pods_alone(simulate, agent):
    model = node(
        "a", unschedulable=True, taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]
    )
    report = simulate(
        [model, MIRROR, *agent, pod("other", on="a"), pod("p", nodeSelector={HOST: "a-new-2"})],
        "--add-nodes=2:a",
    )
    assert usage(report) == {"a": 3000, "a-new-1": 2000, "a-new-2": 3000}


def test_a_label_that_only_happens_to_be_the_name_is_kept(simulate):
    pods = [pod(name, "4", nodeSelector={"pool": "gpu"}) for name in "pq"]
    assert simulate([node("gpu", labels={"pool": "gpu"}), *pods], "--add-nodes=1:gpu")["fits"]


def test_new_nodes_have_the_same_volume_limit(simulate):
    pods = [user(f"p{number}", ephemeral()) for number in range(3)]
    storage = [storage_class("local"), csi_node("a", {DRIVER: 1})]
    assert sorted(simulate([node("a"), *storage, *pods], "--add-nodes=1:a")["placed"].values()) == [
        "a",
        "a-new-1",
    ]


def test_copies_fill_what_is_left_and_preempt_nothing(simulate):
    cluster = [node("a", "10"), node("b", "3500m"), pod("low", on="a"), pod("p", priority=9)]
    report = simulate(cluster, "--copies-of=default/p")
    assert report["copies"] == {
        "of": "default/p",
        "count": 11,
        "message": "0/2 nodes are available: 2 Insufficient cpu.",
    }
    assert sum(usage(report).values()) == 2000
    assert simulate(cluster, "--copies-of=p", "--max-copies=5")["copies"] == {
        "of": "default/p",
        "count": 5,
        "message": None,
    }


def test_two_configurations_run_on_the_same_input(command):
    packing = configuration(
        profiles=[enabling(NodeResourcesFit={"scoringStrategy": {"type": "MostAllocated"}})]
    )
    objects = [
        node("a", "2"),
        node("b", "2"),
        *(pod(name, requests={"memory": "8Gi"}) for name in "xy"),
        pod("large", "2"),
    ]
    status, output, _ = command(
        "simulate", "-f", "f", "--compare", "A", "B", "-o=json", f=objects, A=[configuration()], B=[packing]
    )
    assert (status, [(run["config"], run["fits"]) for run in json.loads(output)["runs"]]) == (
        1,
        [("A", False), ("B", True)],
    )


def test_things_are_named_as_for_kubectl(simulate, command):
    twins = [workload("Deployment", "redis", {"cpu": "1"}), workload("StatefulSet", "redis", {"cpu": "2"})]
    cluster = [node("a", cpu="9"), node("b"), *twins]
    for name, count in (("deployment/redis", 6), ("sts/redis", 3)):
        copies = simulate(cluster, "--drain=node/b", "--copies-of", name)["copies"]
        assert (copies["of"], copies["count"]) == ("default/redis", count)
    for question in (["simulate", "--copies-of=redis"], ["explain", "redis"]):
        assert "say deployment/redis or statefulset/redis" in command(*question, "-f", "f")[2]
    assert "did you mean -n default?" in command("simulate", "--copies-of=shop/redis", "-f", "f")[2]


@pytest.mark.parametrize(
    ("on", "placed", "why"),
    [
        ("a", 2, "its nodeName is a, whose kubelet would refuse it for lack of cpu"),
        ("gone", 0, "its nodeName is gone, and there is no such node"),
    ],
)
def test_a_template_that_names_its_node_does_not_fit_just_so(simulate, on, placed, why):
    report = simulate([node("a"), workload("Deployment", "web", {"cpu": "2", "nodeName": on}, replicas=3)])
    assert (report["fits"], len(report["placed"]), {*report["pending"].values()}) == (False, placed, {why})
    assert usage(report) == {"a": 2000 * placed}
