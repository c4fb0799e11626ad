from collections import Counter

from tests.support import storage
from tests.support.builders import HOST, REQUIRED, ZONE, node, pod, priority_class, term, workload
from tests.support.planning import TYPE, owned

FULL = [node("a", labels={TYPE: "small"}), pod("filler", "4", on="a")]


def web(replicas, cpu="2", **template):
    return workload("Deployment", "web", {"cpu": cpu, **template}, replicas=replicas)


def likes(answer):
    return Counter(each["like"] for each in answer["add"])


def test_the_fewest_nodes_count_their_daemons(plan, simulate):
    assert likes(plan([*FULL, web(6)], "grow", "--like=a")) == {"a": 3}
    objects = [node("a"), workload("DaemonSet", "agent"), web(6)]
    answer = plan(objects, "grow", "--like=a")
    assert (answer["ok"], likes(answer), answer["lowerBound"]) == (True, {"a": 5}, 5)
    assert [simulate(objects, f"--add-nodes={count}:a")["fits"] for count in (4, 5)] == [False, True]


def test_pending_pods_do_not_take_the_room_of_a_new_nodes_daemon(plan):
    waiting = [owned(f"web-{number}", "web", "2") for number in range(4)]
    answer = plan([*FULL, owned("agent", "agent", kind="DaemonSet", on="a"), *waiting], "grow", "--like=a")
    assert (answer["ok"], likes(answer), answer["lowerBound"]) == (True, {"a": 4}, 4)


def test_the_answer_is_what_the_profile_needs_and_says_when_that_is_far_from_ideal(plan):
    answer = plan([*FULL, web(4, "1"), pod("z1", "4"), pod("z2", "4")], "grow", "--like=a")
    assert (len(answer["add"]), answer["notes"]) == (3, [])
    late = [*(pod(f"small-{number}") for number in range(4)), pod("z1", "4"), pod("z2", "4")]
    answer = plan([*FULL, *late], "grow", "--like=a")
    assert (len(answer["add"]), answer["lowerBound"]) == (6, 3)
    assert "plan again" in answer["notes"][0]


def test_nothing_is_added_where_everything_fits(plan):
    answer = plan([node("a"), web(1)], "grow", "--like=a")
    assert (answer["ok"], answer["add"]) == (True, [])


def test_the_cheapest_mix_of_manifests(plan):
    large = node("large", "16", labels={TYPE: "large"})
    files = {"large.yaml": [large], "prices": "small: 1\nlarge: 3\n"}
    answer = plan([*FULL, web(10)], "grow", "--like", "a", "large.yaml", "--prices=prices", **files)
    assert (likes(answer), answer["cost"], answer["lowerBound"]) == ({"large": 1, "a": 1}, 4, 3.75)
    assert likes(plan([*FULL, web(16)], "grow", "--like", "a", "large.yaml", **files)) == {"large": 2}


def test_a_selector_offers_each_of_its_zones(plan):
    nodes = [node(zone, "1", zone=zone, labels={"pool": "x"}) for zone in "abc"]
    fillers = [pod(zone, on=zone) for zone in "abc"]
    rule = {**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread = plan(
        [*nodes, *fillers, web(3, "100m", topologySpreadConstraints=[rule])], "grow", "--like=pool=x"
    )
    assert sorted(each["zone"] for each in spread["add"]) == [*"abc"]
    pinned = plan([*nodes, *fillers, web(2, "1", nodeSelector={ZONE: "c"})], "grow", "--like=pool=x")
    assert likes(pinned) == {"c": 2}


def test_pods_that_come_one_by_one_or_repel_each_other(plan):
    apart = {"cpu": "100m", "affinity": {"podAntiAffinity": {REQUIRED: [term(HOST, app="db")]}}}
    assert likes(plan([*FULL, workload("StatefulSet", "db", apart, replicas=7)], "grow", "--like=a")) == {
        "a": 7
    }


def test_nodes_are_added_rather_than_pods_preempted(plan):
    objects = [*FULL, priority_class("high", 10), pod("urgent", priorityClassName="high")]
    assert likes(plan(objects, "grow", "--like=a")) == {"a": 1}


def test_pods_that_no_such_node_would_help_are_named(plan):
    data = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    hopeless = [
        pod("huge", "5"),
        pod("picky", nodeSelector={"disk": "ssd"}),
        pod("gated", schedulingGates=[{"name": "example.com/wait"}]),
        owned("tied", "tied", volumes=data),
    ]
    answer = plan([*FULL, *storage.bound("data", on="a"), *hopeless, web(4)], "grow", "--like=a")
    causes = {each["pod"].removeprefix("default/"): each["cause"] for each in answer["unhelped"]}
    assert causes == {"huge": "room", "picky": "rules", "gated": "rules", "tied": "volume"}
    assert (answer["ok"], likes(answer)) == (False, {"a": 2})


def test_a_pod_that_fits_only_without_the_daemons_is_named(plan):
    answer = plan(
        [*FULL, owned("agent", "agent", kind="DaemonSet", on="a"), pod("whole", "4")], "grow", "--like=a"
    )
    assert (answer["ok"], answer["add"]) == (False, [])
    assert [(each["pod"], each["cause"]) for each in answer["unhelped"]] == [("default/whole", "room")]
