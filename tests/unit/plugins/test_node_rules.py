"""NodeUnschedulable, NodeName, TaintToleration, NodeAffinity, NodePorts and ImageLocality."""

import pytest

from kubesched import Pod
from kubesched.config._errors import InputError
from kubesched.decision._decide import decide
from tests.support.builders import PREFERRED, REQUIRED, node, pod
from tests.support.judging import configure, fitting, reasons, scores
from tests.support.rig import explained, watching

CORDON = "node.kubernetes.io/unschedulable"


@pytest.mark.parametrize(
    ("tolerations", "expected"),
    [
        ([], "b"),
        ([{"key": CORDON, "operator": "Exists"}], "ab"),
        ([{"operator": "Exists"}], "ab"),
        ([{"key": CORDON, "operator": "Exists", "effect": "NoExecute"}], "b"),
    ],
)
async def test_cordons(tolerations, expected):
    assert (
        await fitting(node("a", unschedulable=True), node("b"), pod("p", tolerations=tolerations)) == expected
    )


async def test_a_pod_that_names_a_node_fits_only_that_one():
    async with watching(node("a"), node("b")) as rig:
        named = Pod.from_manifest(pod("p", on="b"))
        engine = rig.engine  # `explain` would take the pod off its node.
        decision = await decide(engine.router.profile_of(named), named, engine.cache, engine.decider.rng)
    assert decision.node == "b"
    assert decision.verdicts[0].message == "node(s) didn't match the requested node name"


def taint(key, effect, value=""):
    return {"key": key, "effect": effect, "value": value}


@pytest.mark.parametrize(
    ("tolerations", "expected"),
    [
        ([], "c"),
        ([{"key": "team", "value": "x"}], "ac"),
        ([{"key": "team", "value": "y"}], "c"),
        ([{"key": "team", "operator": "Exists", "effect": "NoExecute"}], "c"),
        ([{"key": "team", "operator": "Exists"}, {"key": "spot"}], "abc"),
        ([{"operator": "Exists", "effect": "NoSchedule"}], "ac"),
        ([{"operator": "Exists"}], "abc"),
    ],
)
async def test_every_hard_taint_must_be_tolerated(tolerations, expected):
    nodes = (
        node("a", taints=[taint("team", "NoSchedule", "x")]),
        node("b", taints=[taint("team", "NoSchedule", "x"), taint("spot", "NoExecute")]),
        node("c", taints=[taint("team", "PreferNoSchedule")]),
    )
    assert await fitting(*nodes, pod("p", tolerations=tolerations)) == expected


@pytest.mark.parametrize(
    ("tolerations", "expected"),
    [
        ([], [100, 67, 34, 0]),
        ([{"key": "t0", "operator": "Exists"}], [100, 100, 50, 0]),
        ([{"key": "t0", "operator": "Exists", "effect": "NoSchedule"}], [100, 67, 34, 0]),
        ([{"operator": "Exists"}], [100] * 4),
    ],
)
async def test_soft_taints_lower_the_score(tolerations, expected):
    nodes = [node(f"n{n}", taints=[taint(f"t{i}", "PreferNoSchedule") for i in range(n)]) for n in range(4)]
    assert await scores("TaintToleration", *nodes, pod("p", tolerations=tolerations)) == expected


LABELLED = (
    node("a", labels={"disk": "ssd", "age": "3"}),
    node("b", labels={"disk": "hdd", "age": "10"}),
    node("c"),
)


def label(key, operator, *values):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def names(operator, *values):
    return {"matchFields": [{"key": "metadata.name", "operator": operator, "values": [v]} for v in values]}


def requiring(*terms, **spec):
    return pod("p", affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": list(terms)}}}, **spec)


@pytest.mark.parametrize(
    ("pending", "expected"),
    [
        (pod("p", nodeSelector={"disk": "ssd"}), "a"),
        (pod("p", nodeSelector={"disk": "ssd", "age": "10"}), ""),
        (pod("p", nodeSelector={"disk": ""}), ""),
        (requiring(label("disk", "In", "ssd", "hdd")), "ab"),
        (requiring(label("disk", "NotIn", "ssd")), "bc"),
        (requiring(label("disk", "Exists")), "ab"),
        (requiring(label("disk", "DoesNotExist")), "c"),
        (requiring(label("age", "Gt", "3")), "b"),
        (requiring(label("age", "Lt", "10")), "a"),
        (requiring(label("disk", "Gt", "0")), ""),
        (requiring(label("age", "Gt", "young"), names("In", "c")), "c"),
        (requiring({}), ""),
        (requiring(names("In", "a"), label("disk", "In", "hdd")), "ab"),
        (requiring(names("In", "a"), names("In", "gone")), "a"),
        (requiring(names("NotIn", "a") | label("disk", "Exists")), "b"),
        (requiring(label("disk", "Exists"), nodeSelector={"age": "10"}), "b"),
    ],
)
async def test_node_selectors(pending, expected):
    assert await fitting(*LABELLED, pending) == expected


async def test_terms_that_name_nodes_narrow_the_search():
    assert await reasons(*LABELLED, requiring(names("In", "a", "a"), names("In", "b"))) == {
        "c": "node(s) didn't satisfy plugin(s) [NodeAffinity]"
    }
    answer = await explained(*LABELLED, requiring(names("In", "a", "b")))
    assert answer.message.startswith("0/3 nodes are available: pod affinity terms conflict. preemption:")


async def test_added_affinity_applies_besides_the_pods_own():
    added = {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [label("disk", "Exists")]}}}
    assert await fitting(*LABELLED, pod("p"), NodeAffinity=added) == "ab"
    assert await reasons(*LABELLED, pod("p", nodeSelector={"disk": "ssd"}), NodeAffinity=added) == {
        "b": "node(s) didn't match Pod's node affinity/selector",
        "c": "node(s) didn't match scheduler-enforced node affinity",
    }


async def test_preferred_terms_add_up():
    terms = [(10, label("disk", "Exists")), (20, label("age", "Gt", "5")), (50, {})]
    preferred = {PREFERRED: [{"weight": weight, "preference": term} for weight, term in terms]}
    pending = pod("p", affinity={"nodeAffinity": preferred})
    assert await scores("NodeAffinity", *LABELLED, pending) == [33, 100, 0]
    added = {PREFERRED: [{"weight": 40, "preference": names("In", "c")}]}
    assert await scores("NodeAffinity", *LABELLED, pending, addedAffinity=added) == [25, 75, 100]


@pytest.mark.parametrize(
    ("term", "why"),
    [
        (label("disk", "In"), "In takes at least one"),
        (label("disk", "Exists", "ssd"), "Exists takes none"),
        (label("age", "Gt", "old"), "Gt takes one integer"),
        (label("age", "Gt", "1_0"), "Gt takes one integer"),
        (label("age", "Near", "1"), "operator"),
        ({"matchFields": label("spec.podCIDR", "In", "x")["matchExpressions"]}, "metadata.name"),
    ],
)
async def test_bad_added_affinity_is_refused(term, why):
    with pytest.raises(InputError, match=why):
        await configure("NodeAffinity", {"addedAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}})


def listening(port=80, *, init=None, **fields):
    container = {
        "name": "server",
        "image": "pause",
        "ports": [{"containerPort": 8080, "hostPort": port, **fields}],
    }
    return {"containers": [container]} if init is None else {"initContainers": [container | init]}


@pytest.mark.parametrize(
    ("held", "wanted", "free"),
    [
        (listening(), listening(), False),
        (listening(), listening(81), True),
        (listening(0), listening(0), True),
        (listening(), listening(protocol="UDP"), True),
        (listening(protocol="TCP"), listening(protocol=""), False),
        (listening(hostIP="10.0.0.1"), listening(hostIP="10.0.0.2"), True),
        (listening(hostIP="10.0.0.1"), listening(hostIP="10.0.0.1"), False),
        (listening(hostIP="10.0.0.1"), listening(), False),
        (listening(hostIP="0.0.0.0"), listening(hostIP="10.0.0.1"), False),
        (listening(init={}), listening(), True),
        (listening(init={"restartPolicy": "Always"}), listening(), False),
        (listening(8080), listening(0) | {"hostNetwork": True}, False),
    ],
)
async def test_host_ports(held, wanted, free):
    taken = {"a": "node(s) didn't have free ports for the requested pod ports"}
    assert await reasons(node("a"), pod("old", on="a", **held), pod("p", **wanted)) == ({} if free else taken)


def holding(name, **mebibytes):
    holder = node(name)
    holder["status"]["images"] = [
        {"names": [f"host:5000/{image}:latest"], "sizeBytes": size << 20} for image, size in mebibytes.items()
    ]
    return holder


@pytest.mark.parametrize(
    ("images", "expected"),
    [
        (["big"], [48, 48, 0, 0]),  # Half of the nodes have it, so it counts as 500 MiB.
        (["big:latest"], [48, 48, 0, 0]),
        (["big:2"], [0, 0, 0, 0]),
        (["small"], [0, 0, 0, 0]),
        (["huge"], [0, 0, 100, 0]),
        (["big", "small"], [25, 24, 0, 0]),
    ],
)
async def test_images_count_by_size_and_spread(images, expected):
    nodes = holding("a", big=1000, small=80), holding("b", big=1000), holding("c", huge=9000), node("d")
    containers = [{"name": f"c{i}", "image": f"host:5000/{image}"} for i, image in enumerate(images)]
    pending = pod("p", containers=containers[:1], initContainers=containers[1:])
    assert await scores("ImageLocality", *nodes, pending) == expected
