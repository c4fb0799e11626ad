"""What each built-in plugin says, and the fixes that come of it."""

import pytest

from kubesched.objects import Node
from tests.support import devices, storage
from tests.support.builders import HOST, REQUIRED, ZONE, enabling, node, pod, term
from tests.support.rig import explained, watching

WEB = {"app": "web"}
GPU = "example.com/gpu"
CORDON = {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}
NOT_READY = [{"key": "node.kubernetes.io/not-ready", "effect": each} for each in ("NoSchedule", "NoExecute")]


def taints(*keys):
    return [{"key": key, "effect": "NoSchedule"} for key in keys]


def spread(key=ZONE, **fields):
    return [{**term(key, **WEB), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule", **fields}]


def avoiding(key, **labels):
    return {"podAntiAffinity": {REQUIRED: [term(key, **labels)]}}


def requiring(*terms):
    return {"nodeAffinity": {REQUIRED: storage.affinity(*terms)["required"]}}


def owned(manifest, kind):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "owner", "uid": "owner", "controller": True}
    return {**manifest, "metadata": {**manifest["metadata"], "ownerReferences": [owner]}}


def listening(manifest, port):
    manifest["spec"]["containers"][0]["ports"] = [{"containerPort": port, "hostPort": port}]
    return manifest


def causes(answer):
    return {cause.text: " ".join(sorted(cause.nodes)) for cause in answer.causes}


def fixes(answer):
    return [f"{' + '.join(fix.changes)} -> {fix.node}" for fix in answer.fixes]


CASES = {
    "resources": (
        [node("a"), node("b"), pod("x", "3", on="a"), pod("y", "1500m", on="b"), pod("p", "3")],
        {"needs 3 CPU; the most free is 2.5, on b": "a b"},
        ["lower the CPU request to 2.5 -> b", "remove pod default/y from b -> b"],
    ),
    "the most free node is of no use": (
        [node("a", "3", taints=taints("x")), node("b", "2"), pod("p", "4")],
        {
            "needs 4 CPU; the most free is 3, on a, and none is that large": "a b",
            "untolerated taint x:NoSchedule": "a",
        },
        ["lower the CPU request to 2 -> b"],
    ),
    "a missing resource": (
        [node("a"), node("b", allocatable={GPU: "1"}), pod("p", requests={GPU: "2"})],
        {f"needs 2 {GPU}; it has only 1": "b", f"needs 2 {GPU}; it has none allocatable": "a"},
        [f"lower the {GPU} request to 1 -> b"],
    ),
    "too many pods, of which a DaemonSet's must stay": (
        [
            node("a", allocatable={"pods": "2"}),
            pod("x", on="a", priority=5),
            owned(pod("agent", on="a"), "DaemonSet"),
            pod("p"),
        ],
        {"full: at the limit of 2 pods": "a"},
        ["remove pod default/x from a -> a"],
    ),
    "room held for a nominated pod": (
        [node("a"), pod("vip", "3", priority=9, status={"nominatedNodeName": "a"}), pod("p", "2")],
        {"needs 2 CPU; 1 of 4 is free, with room held for the nominated pod default/vip": "a"},
        ["lower the CPU request to 1 -> a"],
    ),
    "a cordon with its taint": (
        [node("a", unschedulable=True, taints=[CORDON]), pod("p")],
        {"cordoned": "a"},
        ["uncordon a -> a"],
    ),
    "a node that is not ready": (
        [node("a", taints=NOT_READY), pod("p")],
        {"not ready (taint node.kubernetes.io/not-ready)": "a"},
        ["repair a, which is not ready -> a"],
    ),
    "two taints": (
        [node("a", taints=taints("x", "y")), pod("p")],
        {"untolerated taint x:NoSchedule": "a", "untolerated taint y:NoSchedule": "a"},
        ["tolerate the taint x:NoSchedule + tolerate the taint y:NoSchedule -> a"],
    ),
    "a node selector": (
        [node("a", "8", labels={"disk": "hdd"}), node("b"), pod("p", nodeSelector={"disk": "ssd"})],
        {"nodeSelector wants disk=ssd, which no node has; they have hdd, none": "a b"},
        ["drop disk=ssd from the nodeSelector -> a", "label b disk=ssd -> b"],
    ),
    "one requirement of node affinity": (
        [
            node("a", zone="east"),
            pod("p", affinity=requiring([storage.requires(ZONE, "west"), storage.requires(HOST, "a")])),
        ],
        {f"node affinity wants {ZONE}=west, which no node has; it has east": "a"},
        [f"drop {ZONE}=west from the node affinity -> a"],
    ),
    "a DaemonSet's pod, past the narrowing to its node": (
        [
            node("a"),
            node("b", "500m", taints=taints("x")),
            owned(pod("p", affinity={"nodeAffinity": {REQUIRED: devices.only("b")}}), "DaemonSet"),
        ],
        {
            "a DaemonSet's pod is for one node: metadata.name=b": "a",
            "needs 1 CPU; it has only 500m": "b",
            "untolerated taint x:NoSchedule": "b",
        },
        ["lower the CPU request to 500m + tolerate the taint x:NoSchedule -> b"],
    ),
    "a host port": (
        [node("a"), listening(pod("x", on="a"), 80), pod("y", on="a"), listening(pod("p"), 80)],
        {"host port 80/TCP is held by default/x": "a"},
        ["remove pod default/x from a -> a"],
    ),
    "spread": (
        [
            node("a", zone="east"),
            node("b", zone="west", unschedulable=True),
            pod("x", on="a", labels=WEB),
            pod("y", on="a", labels=WEB),
            pod("p", labels=WEB, topologySpreadConstraints=spread()),
        ],
        {"zone spread of app=web would exceed maxSkew 1; it has 2 in east, 0 in west": "a", "cordoned": "b"},
        [
            "raise maxSkew of the zone spread to 3 -> a",
            "uncordon b -> b",
            "make the zone spread ScheduleAnyway -> a",
        ],
    ),
    "anti-affinity to a pod on another node": (
        [
            node("a", zone="east"),
            node("b", "1", zone="east", unschedulable=True),
            pod("x", on="b", labels=WEB),
            pod("p", affinity=avoiding(ZONE, **WEB)),
        ],
        {
            "must not share a zone with app=web: default/x": "a b",
            "cordoned": "b",
            "needs 1 CPU; 0 of 1 is free": "b",
        },
        ["make the anti-affinity to app=web preferred -> a", "remove pod default/x from b -> a"],
    ),
    "another pod's anti-affinity": (
        [node("a"), pod("x", on="a", affinity=avoiding(HOST, **WEB)), pod("p", labels=WEB)],
        {"kept out of the node by the anti-affinity of default/x": "a"},
        ["remove pod default/x from a -> a"],
    ),
    "affinity to nothing": (
        [node("a"), pod("p", affinity={"podAffinity": {REQUIRED: [term(HOST, **WEB)]}})],
        {"must share a node with app=web; no node has such a pod in namespace default": "a"},
        ["make the pod affinity preferred -> a"],
    ),
    "a gate, and what would follow": (
        [node("a"), pod("p", "5", schedulingGates=[{"name": "quota"}])],
        {"waits for the scheduling gate quota": "a", "needs 5 CPU; it has only 4": "a"},
        ["remove the scheduling gate quota + lower the CPU request to 4 -> a"],
    ),
    "a missing claim, and what is behind it": (
        [node("a", taints=taints("x")), storage.user("p", "data")],
        {"claim data does not exist in namespace default": "a", "untolerated taint x:NoSchedule": "a"},
        [],
    ),
    "a claim of a missing class": (
        [node("a"), storage.claim("data", of="fast"), storage.user("p", "data")],
        {"claim data is not bound, and its StorageClass fast does not exist": "a"},
        [],
    ),
    "a volume on a cordoned node": (
        [node("a"), node("b", unschedulable=True), *storage.bound("data", on="b"), storage.user("p", "data")],
        {f"claim data is bound to volume pv-data, which needs {HOST}=b": "a", "cordoned": "b"},
        ["uncordon b -> b"],
    ),
    "two claims for one volume": (
        [
            node("a"),
            storage.local_class(),
            storage.volume("v", on="a"),
            storage.claim("one"),
            storage.claim("two"),
            storage.user("p", "one", "two"),
        ],
        {"there are too few free volumes for all of the claims one, two": "a"},
        [],
    ),
    "an exclusive claim": (
        [
            node("a"),
            *storage.bound("data", mode="ReadWriteOncePod"),
            storage.user("x", "data", on="a"),
            storage.user("p", "data"),
        ],
        {"claim data is ReadWriteOncePod, and default/x uses it": "a"},
        ["remove pod default/x from a -> a"],
    ),
    "a volume limit": (
        [
            node("a"),
            storage.csi_node("a", {storage.DRIVER: 1}),
            *storage.bound("one"),
            *storage.bound("two"),
            storage.user("x", "one", on="a"),
            storage.user("p", "two"),
        ],
        {f"needs 1 volume of {storage.DRIVER}; it has 1 of 1 attached": "a"},
        ["remove pod default/x from a -> a"],
    ),
    "devices": (
        [
            node("a"),
            node("b"),
            devices.device_class(),
            devices.resource_slice("a", devices.gpus(2)),
            devices.allocated("old", "a", "gpu-0", users=["x"]),
            devices.claim("p", devices.request(count=2)),
            devices.consumer("p"),
        ],
        {
            "claim p needs 2 devices of class gpu; 1 of 2 free; held by default/pod-x": "a",
            "claim p needs 2 devices of class gpu; no device there matches": "b",
        },
        [],
    ),
    "a missing resource claim": (
        [node("a"), devices.consumer("p")],
        {'could not find ResourceClaim "default/p"': "a"},
        [],
    ),
}


@pytest.mark.parametrize(("objects", "expected", "cures"), CASES.values(), ids=CASES)
async def test_causes_and_fixes(objects, expected, cures, caplog):
    answer = await explained(*objects)
    assert (causes(answer), fixes(answer)) == (expected, cures)
    assert not [each for each in caplog.messages if "blocked the event loop" not in each]


async def test_a_lowered_request_counts_all_containers_and_the_overhead():
    big = pod("p", "2", requests={"memory": "3Gi"}, overhead={"memory": "1Gi"})
    big["spec"]["containers"].append({"name": "log", "resources": {"requests": {"memory": "1001Mi"}}})
    big["spec"]["initContainers"] = [{"name": "init", "resources": {"requests": {"memory": "3500Mi"}}}]
    answer = await explained(node("a", memory="3000001Ki"), big)
    assert fixes(answer) == ["lower the memory request to 2929Mi in all -> a"]


async def test_the_nearest_misses_have_their_own_numbers():
    gpu = {GPU: "1"}
    nodes = [
        node("plain", "64"),
        node("far", "1", allocatable=gpu),
        node("twice", "2", allocatable=gpu, taints=taints("x")),
        node("near", "3", allocatable=gpu),
    ]
    answer = await explained(*nodes, pod("p", "4", requests=gpu))
    assert answer.nearest == ["near", "far", "twice"]  # Nothing can be done about the one without a GPU.
    assert [each.text for each in answer.details["far"]] == ["needs 4 CPU; it has only 1"]
    assert (answer.causes[0].nodes, answer.causes[0].alone) == (["near", "far", "twice"], 2)


async def test_the_profiles_own_affinity_is_not_the_pods_to_drop():
    added = {"addedAffinity": requiring([storage.requires("pool", "batch")])["nodeAffinity"]}
    answer = await explained(node("a"), pod("p"), profile=enabling(NodeAffinity=added))
    assert (causes(answer), answer.fixes) == ({"the profile's addedAffinity wants pool=batch": "a"}, [])


async def test_a_bound_pod_is_judged_against_the_cluster_as_it_is_now():
    answer = await explained(node("a", taints=taints("x")), node("b"), pod("p", "4", on="a"))
    assert (answer.bound_to, answer.node, answer.fixes) == ("a", "b", [])
    assert [each.text for each in answer.details["a"]] == ["untolerated taint x:NoSchedule"]


async def test_trying_changes_leaves_no_trace():
    objects = node("a", unschedulable=True), node("b"), pod("x", "4", on="b"), pod("p")
    async with watching(*objects) as rig:
        cache, version = rig.engine.cache, rig.cluster.latest(Node)
        before = cache.node("a").node, list(cache.pods())
        first = await rig.explain("p")
        assert sorted(fixes(first)) == ["remove pod default/x from b -> b", "uncordon a -> a"]
        assert (cache.node("a").node, list(cache.pods()), rig.cluster.latest(Node)) == (*before, version)
        cache.validate()
        assert await rig.explain("p") == first
