import pytest

from tests.support import storage
from tests.support.builders import ZONE, manifest, node, pod, term
from tests.support.planning import budget, owned, running

NODES = [node(zone, zone=zone) for zone in "abc"]


def losses(answer):
    return {each["domain"]: each for each in answer["domains"]}


def test_volumes_are_told_apart_from_room(plan):
    objects = [
        *NODES,
        owned("big", "big", "3", on="a"),
        pod("filler", "2", on="b"),
        pod("other", "2", on="c"),
    ]
    for number, zone in enumerate("abc"):
        volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": zone}}]
        objects += storage.bound(zone, nodeAffinity=storage.affinity([storage.requires(ZONE, zone)]))
        objects.append(
            owned(f"kafka-{number}", "kafka", "100m", kind="StatefulSet", on=zone, volumes=volumes)
        )
    answer = plan(objects, "outage", "--by=zone")
    lost = losses(answer)["a"]
    assert (answer["ok"], lost["fits"]) == (False, False)
    assert {each["pod"]: each["cause"] for each in lost["pending"]} == {
        "default/big": "room",
        "default/kafka-0": "volume",
    }
    assert {"workload": "StatefulSet default/kafka", "pods": 3, "survivors": 2, "recovered": 2} in lost[
        "workloads"
    ]


def test_budgets_do_not_stop_an_outage_and_bare_pods_are_lost(plan):
    objects = [*NODES, owned("web", "web", on="a"), budget("web", minAvailable=1), pod("bare", on="a")]
    answer = plan(objects, "outage", "--by", ZONE)
    lost = losses(answer)["a"]
    assert (answer["ok"], lost["lost"]) == (True, ["default/bare"])
    assert lost["workloads"] == [
        {"workload": "ReplicaSet default/web", "pods": 1, "survivors": 0, "recovered": 1}
    ]


def test_a_victim_needs_a_node_too(plan):
    objects = [
        *NODES[:2],
        owned("urgent", "urgent", "3", on="a", priority=10),
        owned("batch", "batch", "3", on="b"),
    ]
    lost = losses(plan(objects, "outage", "--by=node"))["a"]
    assert (lost["preempted"], [each["pod"] for each in lost["pending"]]) == (
        ["default/batch"],
        ["default/batch"],
    )


@pytest.mark.parametrize(("policy", "fits"), [("Ignore", False), ("Honor", True)])
def test_a_lost_zone_still_counts_for_spread(plan, policy, fits):
    rule = {
        **term(ZONE, app="web"),
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "nodeTaintsPolicy": policy,
    }
    pods = [owned(zone, "web", on=zone, topologySpreadConstraints=[rule]) for zone in "abc"]
    lost = losses(plan([*NODES, *pods], "outage", "--by=zone"))["a"]
    assert (lost["fits"], [each["cause"] for each in lost["pending"]]) == (fits, [] if fits else ["rules"])


def test_a_gang_comes_back_whole_or_not_at_all(plan):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "g", "default", spec={"minMember": 2})
    pods = [
        owned(f"g{n}", "g", "3", on="big", labels={"scheduling.x-k8s.io/pod-group": "g"}) for n in range(2)
    ]
    for others, pending in ((1, 2), (2, 0)):
        answer = plan(
            [node("big", "8"), *NODES[:others], group, *pods], "outage", "--by=node", "--preset=batch"
        )
        assert len(losses(answer)["big"]["pending"]) == pending


def test_a_loss_that_fits_only_in_some_orders_says_so(plan):
    small = [owned(f"small-{number}", "small", on="a") for number in range(2)]
    objects = [
        *NODES,
        pod("b", "2", on="b"),
        pod("c", "2", on="c"),
        owned("large", "large", "2", on="a"),
        *small,
    ]
    for ordered, expected in ((objects, (True, True)), (objects[::-1], (False, False))):
        lost = losses(plan(ordered, "outage", "--by=zone"))["a"]
        assert (lost["fits"], lost["narrowly"]) == expected


def test_domains_that_the_time_budget_leaves_do_not_pass(plan):
    answer = plan(NODES, "outage", "--by=zone", "--time-budget=1ns")
    assert (answer["ok"], [each["fits"] for each in answer["domains"]]) == (False, [True, None, None])


def test_it_agrees_with_simulate(plan, simulate):
    objects = running(2).manifests()
    found = {name: each["fits"] for name, each in losses(plan(objects, "outage", "--by=node")).items()}
    assert found == {name: simulate(objects, f"--drain={name}")["fits"] for name in found}
    assert {*found.values()} == {True, False}
