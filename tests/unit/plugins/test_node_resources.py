"""What a pod requests, NodeResourcesFit and NodeResourcesBalancedAllocation."""

import pytest

from kubesched import Pod
from kubesched.config._errors import InputError
from tests.support.builders import node, pod
from tests.support.judging import configure, reasons, scores
from tests.support.rig import explained

FIT, BALANCE, GPU = "NodeResourcesFit", "NodeResourcesBalancedAllocation", "example.com/gpu"
MI = 1 << 20


def container(cpu=None, name="c", **requests):
    return {"name": name, "resources": {"requests": ({"cpu": cpu} if cpu else {}) | requests}}


def sidecar(cpu):
    return container(cpu, "side") | {"restartPolicy": "Always"}


def resizing(*, actual, allocated=None, reason=None, name="main"):
    status = {"name": name, "resources": {"requests": actual}, "allocatedResources": allocated}
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    field = "initContainerStatuses" if name == "side" else "containerStatuses"
    return {"status": {field: [status], "conditions": conditions}}


@pytest.mark.parametrize(
    ("fields", "millicores"),
    [
        ({"containers": [container("1"), container("250m")]}, 1250),
        ({"initContainers": [container("3"), container("2")]}, 3000),
        ({"initContainers": [sidecar("500m")]}, 1500),
        ({"initContainers": [sidecar("500m"), container("2")]}, 2500),
        ({"initContainers": [container("2"), sidecar("500m")]}, 2000),
        ({"overhead": {"cpu": "100m"}}, 1100),
        ({"resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "100m"}}, 3100),
        ({"resources": {"requests": {"memory": "1Gi"}}}, 1000),
        (resizing(actual={"cpu": "2"}), 2000),
        (resizing(actual={"cpu": "500m"}), 1000),
        (resizing(actual={"cpu": "500m"}, allocated={"cpu": "3"}), 3000),
        (resizing(actual={"cpu": "500m"}, reason="Deferred"), 1000),
        (resizing(actual={"cpu": "500m"}, reason="Infeasible"), 500),
        (resizing(actual={"cpu": "2"}, name="side") | {"initContainers": [sidecar("1")]}, 3000),
    ],
)
def test_what_a_pod_requests(fields, millicores):
    assert Pod.from_manifest(pod("p", "1", **fields)).requests["cpu"] == millicores


def test_fractions_of_bytes_are_added_before_they_are_rounded():
    assert Pod.from_manifest(pod("p", containers=[container(memory="1500m")] * 3)).requests["memory"] == 5


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"containers": [container(), container("1")]}, (1100, 400 * MI)),
        ({"containers": [container("0", memory="0")]}, (0, 0)),
        ({"containers": [container()], "resources": {"requests": {"cpu": "50m"}}}, (50, 200 * MI)),
        (
            {"containers": [container(), container("1")], "resources": {"requests": {"memory": "1"}}},
            (1000, 1),
        ),
        (
            resizing(actual={"cpu": "2"}, reason="Infeasible") | {"requests": {"memory": "1Gi"}},
            (2000, 200 * MI),
        ),
    ],
)
def test_scoring_assumes_a_little_for_a_missing_request(fields, expected):
    requests = Pod.from_manifest(pod("p", **fields)).scoring_requests
    assert (requests["cpu"], requests["memory"]) == expected


@pytest.mark.parametrize(
    ("requests", "arguments", "expected"),
    [
        ({"cpu": "1", GPU: "1"}, {}, None),
        ({"cpu": "1001m"}, {}, "Insufficient cpu"),
        ({"memory": "0"}, {}, None),  # Although memory is overcommitted.
        ({"cpu": "2", "memory": "1"}, {}, "Insufficient cpu, Insufficient memory"),
        ({"ephemeral-storage": "1"}, {}, "Insufficient ephemeral-storage"),
        ({"hugepages-2Mi": "2Mi"}, {"ignoredResources": ["hugepages-2Mi"]}, "Insufficient hugepages-2Mi"),
        ({GPU: "2"}, {}, f"Insufficient {GPU}"),
        ({GPU: "2"}, {"ignoredResources": [GPU]}, None),
        ({GPU: "2"}, {"ignoredResourceGroups": ["example.com"]}, None),
        ({GPU: "2"}, {"ignoredResourceGroups": ["example"]}, f"Insufficient {GPU}"),
    ],
)
async def test_a_node_needs_room(requests, arguments, expected):
    cluster = (
        node("a", allocatable={GPU: "2"}),
        pod("old", "3", on="a", requests={GPU: "1", "memory": "17Gi"}),
    )
    found = await reasons(*cluster, pod("p", None, requests=requests), NodeResourcesFit=arguments)
    assert found.get("a") == expected


@pytest.mark.parametrize(("phase", "expected"), [("Running", {"a": "Too many pods"}), ("Succeeded", {})])
async def test_pods_are_counted_until_they_finish(phase, expected):
    old = pod("old", None, on="a", status={"phase": phase})
    assert await reasons(node("a", allocatable={"pods": "1"}), old, pod("p", None)) == expected


async def test_preemption_cannot_help_on_a_node_that_is_too_small():
    answer = await explained(node("a"), node("b", cpu="8"), pod("old", "8", on="b"), pod("p", "5"))
    assert answer.message.endswith(
        "1 No preemption victims found for incoming pod, 1 Preemption is not helpful for scheduling."
    )


# With the pod, `a` has 25% of its CPU, memory and GPUs in use, and `b` 75%, 50% and 50%. `c` has no GPUs.
CLUSTER = (
    node("a", allocatable={GPU: "4"}),
    node("b", memory="8Gi", allocatable={GPU: "2"}),
    node("c", cpu="1", memory="4Gi"),
    pod("old", "2", on="b", requests={"memory": "0"}),
)
PLAIN = pod("p", "1", requests={"memory": "4Gi"})
WITH_GPU = pod("p", "1", requests={"memory": "4Gi", GPU: "1"})


def strategy(kind, weights=None, shape=None):
    fields = {"resources": [{"name": name, "weight": weight} for name, weight in (weights or {}).items()]}
    if shape is not None:
        fields["requestedToCapacityRatio"] = {"shape": [{"utilization": u, "score": s} for u, s in shape]}
    return {"scoringStrategy": {"type": kind, **fields}}


@pytest.mark.parametrize(
    ("arguments", "pending", "expected"),
    [
        ({}, PLAIN, [75, 37, 0]),
        (strategy("MostAllocated"), PLAIN, [25, 62, 100]),
        (strategy("MostAllocated", {"cpu": 3, "memory": 0}), PLAIN, [25, 68, 100]),
        (strategy("MostAllocated", {"cpu": 1, GPU: 4}), PLAIN, [25, 75, 100]),
        (strategy("MostAllocated", {"cpu": 1, GPU: 4}), WITH_GPU, [25, 55, 100]),
        (strategy("RequestedToCapacityRatio", shape=[(0, 0), (100, 10)]), PLAIN, [25, 63, 100]),
        # A resource that scores 0 is left out of the mean.
        (strategy("RequestedToCapacityRatio", shape=[(30, 10), (70, 0)]), PLAIN, [100, 50, 0]),
    ],
)
async def test_scoring_strategies(arguments, pending, expected):
    assert await scores(FIT, *CLUSTER, pending, ignoredResources=[GPU], **arguments) == expected


async def test_exabytes_do_not_overflow_a_score():
    nodes = [
        node(name, allocatable={"ephemeral-storage": size}) for name, size in (("a", "1Ei"), ("b", "2Ei"))
    ]
    pending = pod("p", requests={"ephemeral-storage": "512Pi"})
    assert await scores(FIT, *nodes, pending, **strategy("MostAllocated", {"ephemeral-storage": 1})) == [
        50,
        25,
    ]


@pytest.mark.parametrize(
    ("resources", "pending", "expected"),
    [
        ([], PLAIN, [100, 87, 100]),
        ([], pod("p", None), [0, 0, 0]),
        (["cpu", "memory", GPU], PLAIN, [100, 87, 100]),
        (["cpu", "memory", GPU], WITH_GPU, [100, 88]),
        (["cpu"], PLAIN, [100, 100, 100]),
    ],
)
async def test_balance(resources, pending, expected):
    cluster = [each for each in CLUSTER if pending is not WITH_GPU or each is not CLUSTER[2]]
    assert await scores(BALANCE, *cluster, pending, resources=[{"name": n} for n in resources]) == expected


@pytest.mark.parametrize(
    ("plugin", "arguments", "why"),
    [
        (FIT, strategy("Tightest"), "scoringStrategy.type"),
        (FIT, strategy("MostAllocated", {"cpu": 101}), "weight"),
        (FIT, strategy("RequestedToCapacityRatio"), "requestedToCapacityRatio"),
        (FIT, strategy("RequestedToCapacityRatio", shape=[]), "shape"),
        (FIT, strategy("RequestedToCapacityRatio", shape=[(50, 1), (50, 2)]), "utilization"),
        (FIT, strategy("RequestedToCapacityRatio", shape=[(50, 11)]), "score"),
        (FIT, {"ignoredResources": ["a/b/c"]}, "ignoredResources"),
        (FIT, {"ignoredResourceGroups": [GPU]}, "ignoredResourceGroups"),
        (BALANCE, {"resources": [{"name": "cpu", "weight": 2}]}, "must be 1"),
        (BALANCE, {"resources": [{"name": "cpu"}, {"name": "cpu"}]}, "twice"),
    ],
)
async def test_bad_arguments_are_refused(plugin, arguments, why):
    with pytest.raises(InputError, match=why):
        await configure(plugin, arguments)
