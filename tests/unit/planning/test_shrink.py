import pytest

from tests.support import devices, storage
from tests.support.builders import HOST, REQUIRED, ZONE, configuration, enabling, node, pod, term, workload
from tests.support.planning import TYPE, budget, node_with_claimed_gpu, owned, running

SAFE = "cluster-autoscaler.kubernetes.io/safe-to-evict"
ANCHOR = [node("big", "64"), pod("anchor", on="big")]


def replicas(app, cpu, *nodes, **fields):
    return [owned(f"{app}-{number}", app, cpu, on=name, **fields) for number, name in enumerate(nodes)]


def test_the_most_nodes_go_and_simulate_agrees(plan, simulate):
    objects = [node("a", "8"), *(node(name) for name in "bcd"), *replicas("web", "2", *"abcd")]
    answer = plan(objects, "shrink")
    assert (sorted(answer["remove"]), answer["lowerBound"], answer["kept"]) == ([*"bcd"], 1, {"a": "no-room"})
    assert answer["commands"] == [
        f"kubectl cordon {' '.join(answer['remove'])}",
        *(f"kubectl drain {name} --ignore-daemonsets" for name in answer["remove"]),
    ]
    assert len(answer["seeds"]) > 1
    assert simulate(objects, "--strict", *(f"--drain={name}" for name in answer["remove"]))["fits"]


def test_a_plan_that_needs_ideal_packing_depends_on_the_profile(plan):
    """The two small pods are spread unless the profile packs, and then the large one has no room."""
    objects = [
        *(node(name) for name in "abc"),
        pod("a", "2", on="a"),
        pod("b", "2", on="b"),
        *replicas("small", "1", "c", "c"),
        *replicas("large", "2", "c"),
    ]
    spreading = plan(objects, "shrink")
    assert (spreading["remove"], spreading["lowerBound"], spreading["kept"]["c"]) == ([], 2, "too-tight")
    most = {"scoringStrategy": {"type": "MostAllocated"}}
    packing = configuration(profiles=[enabling(NodeResourcesFit=most)])
    assert plan(objects, "shrink", "--config=packing", packing=[packing])["remove"] == ["c"]


def test_the_nodes_with_large_pods_are_drained_first(plan, simulate):
    objects = [
        *(node(name) for name in "abcd"),
        pod("a", "2", on="a"),
        pod("b", "2", on="b"),
        *replicas("small", "1", "c", "c"),
        *replicas("large", "2", "d"),
    ]
    assert plan(objects, "shrink")["remove"] == ["d", "c"]
    assert simulate(objects, "--drain=d", "--drain=c")["fits"]
    assert not simulate(objects, "--drain=c", "--drain=d")["fits"]


@pytest.mark.parametrize(
    ("code", "objects"),
    [
        ("pod-lost", [pod("p", on="n")]),
        ("do-not-evict", replicas("p", "1", "n", annotations={SAFE: "false"})),
        ("do-not-evict", replicas("p", "1", "n", annotations={"karpenter.sh/do-not-disrupt": "true"})),
        ("gang", replicas("p", "1", "n", labels={"scheduling.x-k8s.io/pod-group": "g"})),
        ("local-storage", replicas("p", "1", "n", volumes=[{"name": "v", "emptyDir": {}}])),
        ("local-storage", replicas("p", "1", "n", volumes=[{"name": "v", "hostPath": {"path": "/d"}}])),
        ("budget", [*replicas("p", "1", "n"), budget("p", minAvailable=1)]),
        ("pod-returns", replicas("p", "1", "n", tolerations=[{"operator": "Exists"}])),
        ("no-room", replicas("p", "1", "n", nodeSelector={HOST: "n"})),
        (
            "volume",
            [
                *storage.bound("data", on="n"),
                *replicas(
                    "p", "1", "n", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
                ),
            ],
        ),
        (None, [*replicas("p", "1", "n", "n"), budget("p", minAvailable=1)]),
        (None, replicas("p", "1", "n", kind="DaemonSet", annotations={SAFE: "false"})),
        (None, replicas("p", "1", "n", annotations={SAFE: "true"}, volumes=[{"name": "v", "hostPath": {}}])),
        (None, [pod("p", on="n", status={"phase": "Succeeded"})]),
    ],
)
def test_what_keeps_a_node(plan, code, objects):
    answer = plan([*ANCHOR, node("n"), *objects], "shrink")
    assert (answer["kept"].get("n"), answer["ok"]) == (code, code is None)


def test_nodes_that_are_marked_or_not_selected_stay(plan):
    marked = node("marked", labels={"pool": "x"})
    marked["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    master = node("master", labels={"pool": "x", "node-role.kubernetes.io/control-plane": ""})
    answer = plan([marked, master, node("x", labels={"pool": "x"}), node("y")], "shrink", "--nodes=pool=x")
    assert answer["kept"] == {"marked": "do-not-evict", "master": "control-plane", "y": "not-selected"}


def test_an_allowed_empty_dir_is_deleted(plan):
    objects = [*ANCHOR, node("n"), *replicas("p", "1", "n", volumes=[{"name": "v", "emptyDir": {}}])]
    answer = plan(objects, "shrink", "--allow=drain-empty-dir=p")
    assert answer["commands"][-1] == "kubectl drain n --ignore-daemonsets --delete-emptydir-data"


def test_anti_affinity_and_spread_hold_while_the_drained_nodes_still_exist(plan):
    nodes = [node(f"{zone}{number}", zone=zone) for zone in "ab" for number in range(3)]
    apart = replicas(
        "db", "100m", "a0", "a1", "a2", affinity={"podAntiAffinity": {REQUIRED: [term(HOST, app="db")]}}
    )
    assert len(plan([*nodes, *apart], "shrink")["keep"]) == 3
    rule = {**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    spread = replicas("web", "100m", "a0", "a1", "b0", "b1", topologySpreadConstraints=[rule])
    assert sorted(name[0] for name in plan([*nodes, *spread], "shrink")["kept"]) == ["a", "b"]


def test_a_pod_follows_the_one_that_it_must_share_a_node_with(plan):
    follower = replicas(
        "follower", "2", "n", affinity={"podAffinity": {REQUIRED: [term(HOST, app="leader")]}}
    )
    assert plan([*ANCHOR, node("n"), *follower, *replicas("leader", "1", "n")], "shrink")["remove"] == ["n"]


def test_claimed_devices_move_with_their_pods(plan):
    objects = [devices.device_class()]
    objects += [each for name in "abc" for each in node_with_claimed_gpu(name)]
    answer = plan(objects, "shrink")
    assert (len(answer["remove"]), answer["lowerBound"]) == (1, 2)


def test_pods_that_are_still_to_start_keep_their_room(plan):
    objects = [*(node(name) for name in "abcd"), workload("Deployment", "web", {"cpu": "2"}, replicas=5)]
    assert len(plan(objects, "shrink")["remove"]) == 1


def test_prices_choose_money_over_nodes(plan):
    objects = [node("a", "8", labels={TYPE: "dear"}), *(node(name, labels={TYPE: "cheap"}) for name in "bc")]
    objects += replicas("web", "2", *"abc")
    assert sorted(plan(objects, "shrink")["remove"]) == ["b", "c"]
    answer = plan(objects, "shrink", "--prices=prices", prices="dear: 5\ncheap: 1\n")
    assert (answer["remove"], answer["saving"], answer["cost"]) == (["a"], 5, 2)
    assert 1.5 <= answer["lowerBound"] + 1e-5 <= 2


@pytest.mark.parametrize(("headroom", "left"), [("0", 1), ("25%", 2), ("0.5", 2), ("51%", 3)])
def test_headroom_keeps_a_share_free(plan, headroom, left):
    answer = plan(
        [*(node(name) for name in "abcd"), *replicas("web", "1", *"abcd")], "shrink", "--headroom", headroom
    )
    assert len(answer["keep"]) == answer["lowerBound"] == left
    assert ("headroom" in answer["kept"].values()) == (left > 1)


def test_a_spent_time_budget_still_gives_a_checked_plan(plan, simulate):
    objects = running(6).manifests()
    answer = plan(objects, "shrink", "--time-budget=1ms")
    assert answer["timedOut"]
    assert answer["remove"]
    assert simulate(objects, "--strict", *(f"--drain={name}" for name in answer["remove"]))["fits"]
