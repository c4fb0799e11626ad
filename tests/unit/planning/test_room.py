import pytest

from tests.support import devices
from tests.support.builders import HOST, REQUIRED, manifest, node, pod, term
from tests.support.planning import GPU, budget, node_with_claimed_gpu, owned, with_gpus


def moves(answer):
    return [(each["pod"].removeprefix("default/"), each["from"], each["to"]) for each in answer["moves"]]


def gpu_node(name, rack="r"):
    return node(name, "64", labels={"example.com/rack": rack}, allocatable={GPU: "8"})


def holder(name, gpus, on):
    return with_gpus(owned(name, name, on=on), gpus)


def gang(size, gpus):
    group = manifest("scheduling.x-k8s.io/v1alpha1", "PodGroup", "train", "default", spec={"minMember": size})
    labels = {"scheduling.x-k8s.io/pod-group": "train"}
    return [group, *(with_gpus(owned(f"train-{n}", "train", labels=labels), gpus) for n in range(size))]


def test_one_move_frees_a_whole_node(plan):
    objects = [
        gpu_node("a", "r1"),
        gpu_node("b", "r2"),
        holder("x", 1, "a"),
        holder("y", 1, "a"),
        holder("z", 3, "b"),
    ]
    answer = plan([*objects, with_gpus(pod("big"), 8)], "room", "big")
    assert (moves(answer), answer["placed"]) == ([("z", "b", "a")], {"default/big": "b"})
    assert answer["commands"] == [
        "kubectl cordon b",
        "kubectl drain b --ignore-daemonsets --pod-selector=app=z",
        "kubectl uncordon b",
    ]
    found = answer["fragmentation"]
    assert (found["resource"], found["label"]) == (GPU, "example.com/rack")
    assert found["total"] == {"domain": "", "nodes": 2, "freeNodes": 0, "free": 11, "mostOnOneNode": 6}
    assert [each["free"] for each in found["domains"]] == [6, 5]


def test_a_replica_that_its_labels_do_not_single_out_is_marked(plan):
    pods = [owned(f"web-{n}", "web", on=name) for n, name in enumerate("aabb")]
    cordon, mark, drain, _ = plan([node("a"), node("b"), *pods, pod("p", "3")], "room", "p")["commands"]
    _, _, _, name, label, *_ = mark.split()
    assert name in {each["metadata"]["name"] for each in pods if each["spec"]["nodeName"] == cordon[-1]}
    assert drain.endswith(f"--pod-selector={label}")


def test_smaller_pods_move_where_the_one_large_pod_has_nowhere_to_go(plan):
    nodes = [node("a", "6"), node("b", "1"), node("c", "1")]
    pods = [owned("large", "large", "3", on="a"), owned("s1", "s1", on="a"), owned("s2", "s2", on="a")]
    answer = plan([*nodes, *pods, pod("p", "3")], "room", "p")
    assert [{each[at] for each in moves(answer)} for at in (0, 2)] == [{"s1", "s2"}, {"b", "c"}]


def test_a_chain_makes_room_for_the_moved_pod_first(plan):
    nodes = [node("a", "4"), node("b", "2"), node("c", "1")]
    pods = [owned("two", "two", "2", on="a"), owned("one", "one", on="b"), pod("p", "4")]
    answer = plan([*nodes, *pods], "room", "p")
    assert moves(answer) == [("one", "b", "c"), ("two", "a", "b")]
    assert [" ".join(each.split()[1:3]) for each in answer["commands"]] == [
        "cordon a", "drain b", "uncordon b", "drain a", "uncordon a",
    ]  # fmt: skip


def test_a_pod_that_repels_it_is_moved_whatever_its_size(plan):
    repelled = {"podAntiAffinity": {REQUIRED: [term(HOST, app="p")]}}
    pods = [owned("tiny", "tiny", "10m", on="a", affinity=repelled), owned("other", "other", on="a")]
    answer = plan([node("a"), node("b", "1"), *pods, pod("p", "2", labels={"app": "p"})], "room", "p")
    assert moves(answer) == [("tiny", "a", "b")]


@pytest.mark.parametrize(
    ("objects", "why"),
    [
        ([pod("x", "2", on="a")], "no controller"),
        ([owned("x", "x", "2", on="a"), budget("x", minAvailable=1)], "PodDisruptionBudget"),
        ([owned("x", "x", "2", on="a", annotations={"karpenter.sh/do-not-disrupt": "true"})], "annotation"),
        ([owned("x", "x", "2", on="a", nodeSelector={HOST: "a"})], "finds no other node"),
    ],
)
def test_without_a_plan_it_says_what_is_in_the_way(plan, objects, why):
    answer = plan([node("a"), node("b", "2"), *objects, pod("p", "3")], "room", "p")
    assert (answer["ok"], answer["moves"]) == (False, [])
    assert why in answer["obstacles"][0]


def test_a_pod_that_fits_or_never_could(plan):
    assert plan([node("a"), pod("p")], "room", "p")["verdict"] == "default/p fits on a with no move."
    assert plan([node("a"), pod("p", "5")], "room", "p")["verdict"].startswith("No move would help")


def test_a_gang_gets_the_nodes_that_take_the_fewest_moves(plan):
    counts = {"a": 1, "b": 3, "c": 2, "d": 4}
    objects = [
        *map(gpu_node, counts),
        *(holder(f"{name}{n}", 1, name) for name in counts for n in range(counts[name])),
    ]
    answer = plan([*objects, *gang(2, 8)], "room", "podgroup/train", "--preset=batch")
    assert sorted(name for name, *_ in moves(answer)) == ["a0", "c0", "c1"]
    assert sorted(answer["placed"].values()) == ["a", "c"]


def test_one_move_can_make_room_for_several_members(plan):
    objects = [*map(gpu_node, "abcd"), holder("wide", 8, "a")]
    objects += [holder(f"{name}{n}", 4, name) for name in "bc" for n in range(2)]
    spare = gpu_node("spare") | {"spec": {"taints": [{"key": "k", "effect": "NoSchedule"}]}}
    for each in objects[4:]:
        each["spec"]["tolerations"] = [{"key": "k", "operator": "Exists"}]
    answer = plan([*objects, spare, *gang(4, 4)], "room", "train-0", "--preset=batch")
    assert moves(answer) == [("wide", "a", "spare")]


def test_room_is_also_made_for_a_pod_that_would_take_it_first(plan):
    nodes = [node("a", "3"), node("b", "3"), node("c", "2")]
    pods = [owned("x", "x", on="a"), owned("y", "y", on="b"), pod("first", "3"), pod("second", "3")]
    assert len(plan([*nodes, *pods], "room", "first")["moves"]) == 1
    answer = plan([*nodes, *pods], "room", "second")
    assert len(answer["moves"]) == 2
    assert "default/first" in answer["notes"][-1]


def test_claimed_devices_are_freed(plan):
    objects = [devices.device_class(), devices.claim("p", devices.request(count=2)), devices.consumer("p")]
    objects += [each for name in "ab" for each in node_with_claimed_gpu(name)]
    answer = plan(objects, "room", "p")
    assert len(answer["moves"]) == 1
    assert answer["fragmentation"]["total"] == {
        "domain": "",
        "nodes": 2,
        "freeNodes": 0,
        "free": 2,
        "mostOnOneNode": 1,
    }


@pytest.mark.parametrize(
    ("running", "wanted", "points"),
    [("2", "3", True), ("3", "3", False), ("1", "5", False), ("1", "3", False)],
)
def test_explain_points_here_only_where_moves_might_help(command, running, wanted, points):
    objects = [
        node("a"),
        node("b"),
        *(owned(name, name, running, on=name) for name in "ab"),
        pod("p", wanted),
    ]
    assert ("kubesched plan room default/p" in command("explain", "p", "-f", "f", f=objects)[1]) == points


def test_a_budget_is_waited_for_only_where_nothing_else_helps(plan):
    guarded = [*(owned(f"web-{n}", "web", on="a") for n in range(2)), budget("web", maxUnavailable=1)]
    objects = [node("a"), node("spare", "3"), *guarded, pod("p", "4")]
    assert [each[1] for each in moves(plan(objects, "room", "p"))] == ["a", "a"]
    objects += [node("b"), *(owned(f"other-{n}", "other", on="b") for n in range(3))]
    assert [each[1] for each in moves(plan(objects, "room", "p"))] == ["b", "b", "b"]
