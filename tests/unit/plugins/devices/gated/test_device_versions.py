"""DynamicResources: the gated rules, and what each version changes."""

import pytest

from tests.support import device_cases
from tests.support.builders import enabling, node
from tests.support.device_cases import A100, CANNOT, MIXED, T4, case, n1, part
from tests.support.devices import (
    GATES,
    RESOURCE,
    allocated,
    allocated_share,
    attachable,
    claim,
    consumer,
    counter_set,
    device,
    device_class,
    first_available,
    gpus,
    labelled,
    only,
    partition,
    request,
    resource_slice,
    same,
    share,
    shareable,
    taint_rule,
    tainted,
    without_empty,
)
from tests.support.rig import explained, scheduling
from tests.support.sharing_cases import (
    CASES,
    FIRST,
    ILL,
    LISTED,
    PARTS,
    SECOND,
    SHARED,
    SPLIT,
    STEPPED,
    TWO,
    per_device,
)

pytestmark = pytest.mark.looptime

NAMED = {each.name: each for each in (*device_cases.CASES, *CASES)}
INVALID = "1 cannot allocate all claims, 1 invalid resource pools were encountered"
SETS = part("sets", slices=2, sharedCounters=[counter_set(memory="8Gi")])


# The first version with a change, a case with its outcome until then, and its outcome from then on.
# fmt: off
CHANGES = [
    (35, NAMED["incomplete pool"], CANNOT),
    (35, NAMED["duplicate device"], INVALID),
    (35, NAMED["all of a pool that spans nodes"], "n1: r=n1/a"),
    (35, case("newer generation elsewhere", "n1: r=n1/old", part("s1", device("old"), slices=2),
              part("s2", generation=2, nodeName="n2"), claim("c")), CANNOT),
    (36, NAMED["all as second subrequest gets one device"], "n1: r/b=n1/gpu-1 r/b=n1/gpu-3"),
    (36, NAMED["all as both subrequests"], "n1: r/b=n1/gpu-1 r/b=n1/gpu-3"),
    (36,
              case("order of pools", FIRST, TWO,
         resource_slice("a", [device("far")], nodeSelector=labelled(rack="a")),
              claim("c")), "n1: r=a/far"),
    (36, NAMED["taints are ignored"], CANNOT),
    (36, NAMED["partitions are passed over"], "n1: r=n1/part"),
    (36, NAMED["nodes chosen per device"], "n1: r=n1/a"),
    (36, NAMED["capacity request"], FIRST),
    (37, case("taint rule", FIRST, TWO, taint_rule({"device": "gpu-0"}, version="v1"), claim("c")), SECOND),
]
CHANGES_WITH_GATES = [
    (35, case("missing counter", "pool n1 is invalid: counter cores not found in counter set gpu-0", SETS,
              part("parts", partition("a", cores="1"), slices=2), claim("c")), INVALID),
    (35, case("missing counter set", "pool n1 is invalid: counter set other not found", SETS,
              part("parts", partition("a", "other", memory="1"), slices=2), claim("c")), INVALID),
    (36, NAMED["shares in one request"], "n1: r=n1/gpu-0 r=n1/gpu-1"),
    (37, NAMED["all with room"], CANNOT),
    (37, NAMED["rule without a selector"], FIRST),
]
LATER = [
    case("counters in a slice of their own", "n1: r=n1/half-1", SETS, part("parts", *PARTS, slices=2),
         allocated("x", "n1", "half-0"), claim("c")),
    case("counters used by another node's slice", CANNOT,
         part("sets", slices=3, sharedCounters=[counter_set(memory="8Gi")], nodeName="n2"),
         part("here", PARTS[1], slices=3), part("there", PARTS[0], slices=3, nodeName="n2"),
         allocated("x", "n1", "whole"), claim("c")),
    case("a shared partition draws once", "n1: a=n1/gpu-0 b=n1/gpu-0", SETS,
         part("parts", partition("gpu-0", memory="8Gi") | shareable(), slices=2),
         allocated_share("x", "n1", "gpu-0", "1Gi"), claim("c", share("1Gi", "a"), share("1Gi", "b"))),
    case("a shared partition has drawn", CANNOT, SETS,
         part("parts", partition("gpu-0", memory="8Gi") | shareable(), PARTS[1], slices=2),
         allocated_share("x", "n1", "gpu-0", "8Gi"), claim("c")),
    case("a full device does not hide the next", SECOND, n1(shareable(), shareable("gpu-1")),
         allocated_share("x", "n1", "gpu-0", "8Gi"), claim("c", share("1Gi"))),
    case("distinct shareable devices", "n1: a=n1/gpu-0 b=n1/gpu-1", n1(shareable(), shareable("gpu-1")),
         claim("c", share("1Gi", "a"), share("1Gi", "b"),
              constraints=[{"distinctAttribute": same("id")["matchAttribute"]}])),
    case("an invalid pool beside a good one", "n1: r=good/a", part("s1", device("a"), slices=2),
         part("s2", device("a"), slices=2), resource_slice("good", [device("a")], nodeName="n1"), claim("c")),
    case("the effect None", FIRST, n1(tainted("gpu-0", "None")), claim("c")),
    case("a negative request", "has a negative capacity request", SHARED, claim("c", share("-1Gi"))),
    *(case(f"rule of {each}", CANNOT, TWO, taint_rule({}, version=each), claim("c")) for each in ("v1beta2",
              "v1")),
]
# fmt: on


def name_of(value):
    return getattr(value, "name", "")


async def check(case, **options):
    async with scheduling(*case.objects, case.pod, **options) as rig:
        pod, claims = rig.get(case.pod), [rig.get(claim(name)) for name in case.claims]
        assert case.agrees(pod, claims), case.summary(pod, claims)


async def allocation(*objects, minor=36, **options):
    cluster = node("n1", labels={"rack": "a"}), device_class(), *objects, consumer("p", "c")
    async with scheduling(*cluster, version=(1, minor), **options) as rig:
        return without_empty(rig.get(claim("c")))["status"]["allocation"]


async def result(*objects, **options):
    return (await allocation(*objects, **options))["devices"]["results"][0]


@pytest.mark.parametrize("case", CASES, ids=name_of)
async def test_rule_with_the_gates_on_in_1_34(case):
    await check(case, gates=GATES)


@pytest.mark.parametrize("case", LATER, ids=name_of)
async def test_rule_of_1_37(case):
    await check(case, version=(1, 37))


@pytest.mark.parametrize(
    ("minor", "case", "after", "gates"),
    [
        *((*each, {}) for each in CHANGES),
        *((*each, GATES | {"DRADeviceTaintRules": True}) for each in CHANGES_WITH_GATES),
    ],
    ids=name_of,
)
async def test_change(minor, case, after, gates):
    await check(case, version=(1, minor - 1), gates=gates)
    await check(case._replace(expected=after), version=(1, minor), gates=gates)


async def test_tolerations_are_copied_from_1_35():
    tolerations = [{"key": "ill", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 0}]
    objects = TWO, claim("c", request(tolerations=tolerations))
    assert "tolerations" not in await result(*objects, minor=34, gates=GATES)
    assert (await result(*objects, minor=35, gates=GATES))["tolerations"] == tolerations


@pytest.mark.parametrize(
    ("devices", "wanted", "charged"),
    [
        (SHARED, request(), "8Gi"),
        (SHARED, share("1500m"), "1500m"),
        (STEPPED, request(), "2Gi"),
        (STEPPED, share("1"), "2Gi"),
        (STEPPED, share("4Gi"), "4Gi"),
        (STEPPED, share("4097Mi"), "6Gi"),
        (LISTED, share("2Gi"), "5Gi"),
    ],
)
async def test_what_a_share_is_charged(devices, wanted, charged):
    written = await result(devices, claim("c", wanted))
    assert (written["consumedCapacity"], len(written["shareID"])) == ({"memory": charged}, 36)


@pytest.mark.parametrize(
    ("devices", "minor", "selector"),
    [
        (per_device(device("a", fields={"nodeName": "n1"})), 36, only("n1")),
        (per_device(device("a", fields={"nodeSelector": labelled(rack="a")})), 36, labelled(rack="a")),
        (per_device(device("a", fields={"allNodes": True})), 36, None),
        (resource_slice("net", [device("a", fields={"bindsToNode": True})], allNodes=True), 35, None),
        (resource_slice("net", [device("a", fields={"bindsToNode": True})], allNodes=True), 36, only("n1")),
    ],
)
async def test_the_nodes_of_an_allocation(devices, minor, selector):
    assert (await allocation(devices, claim("c"), minor=minor)).get("nodeSelector") == selector


@pytest.mark.parametrize(("minor", "scores"), [(34, {}), (35, {"n1": 200, "n2": 186})])
async def test_an_earlier_subrequest_scores_higher(minor, scores):
    wanted = claim("c", first_available("r", request("a", A100), request("b", T4)))
    earlier = claim("d", first_available("r", request("a"), request("b"))) | {
        "status": allocated("d", "net", "x")["status"]
    }
    earlier["status"]["allocation"] = {
        "devices": {"results": [{"request": "r/a", "driver": "d", "pool": "p", "device": "x"}]}
    }
    hosts = node("n1"), node("n2"), MIXED, resource_slice("n2", gpus(1, model="t4"))
    answer = await explained(
        *hosts, device_class(), wanted, earlier, consumer("p", "c", "d"), version=(1, minor)
    )
    listed = {
        name: it.scores["DynamicResources"]
        for name, it in answer.nodes.items()
        if "DynamicResources" in it.scores
    }
    assert listed == scores  # 8 + 8 and 8 + 7, of which the highest becomes 100, times the weight of 2.


@pytest.mark.parametrize(
    ("minor", "reason", "message"),
    [(35, "Unschedulable", "1 timed out trying"), (36, "SchedulerError", "node n1: timed out trying")],
)
async def test_filter_timeout_is_an_error_from_1_36(minor, reason, message):
    cards = n1(*(device(f"gpu-{n}", id=n) for n in range(31)))
    hard = claim(
        "p", request("a", count=15), request("b", count=16), request("c"), constraints=[same("id", "c")]
    )
    options = {"version": (1, minor), "profile": enabling(DynamicResources={"filterTimeout": "1ns"})}
    async with scheduling(node("n1"), device_class(), cards, hard, consumer("p"), **options) as rig:
        assert rig.pod("p").condition("PodScheduled").reason == reason
        assert message in rig.message("p")


@pytest.mark.parametrize(
    ("user", "named", "gate"),
    [
        (ILL, "ResourceSlice n1, device gpu-0, uses taints", "DRADeviceTaints"),
        (
            claim("c", request(tolerations=[{"key": "a"}])),
            "default/c, request r, uses tolerations",
            "DRADeviceTaints",
        ),
        (SPLIT, "device whole, uses consumesCounters", "DRAPartitionableDevices"),
        (per_device(), "net uses perDeviceNodeSelection", "DRAPartitionableDevices"),
        (SHARED, "uses allowMultipleAllocations", "DRAConsumableCapacity"),
        (claim("c", share("1Gi")), "request r, uses capacity", "DRAConsumableCapacity"),
        (n1(attachable()), "device far, uses bindingConditions", "DRADeviceBindingConditions"),
        (
            device_class(extendedResourceName=RESOURCE),
            "DeviceClass gpu uses extendedResourceName",
            "DRAExtendedResource",
        ),
    ],
)
async def test_one_warning_for_a_gate_that_is_off(user, named, gate, caplog):
    another = {**user, "metadata": {**user["metadata"], "name": "other"}}
    for minor, warnings in ((36, 0), (35, 1)):
        async with scheduling(user, version=(1, minor)) as rig:
            await rig.put(another)
        assert len(caplog.messages) == warnings
    assert named in caplog.messages[0]
    assert f"{gate} is off" in caplog.messages[0]


async def test_a_device_that_uses_the_node_s_own_resources_is_warned_of(caplog):
    async with scheduling(
        n1(device("cpus", fields={"nodeAllocatableResources": {"cpu": {}}})), version=(1, 37)
    ):
        (warning,) = caplog.messages
    assert "device cpus, uses the node's allocatable resources" in warning


async def test_derived_attributes_and_compatibility_groups_are_warned_of(caplog):
    part = device(
        "part", fields={"consumesCounters": [{"counterSet": "gpu", "compatibilityGroups": ["mig"]}]}
    )
    derived = claim("c", request(derivedAttributes=[{"name": "numa", "expression": "1"}]))
    async with scheduling(n1(part), derived, version=(1, 37)):
        assert (
            sum(
                "uses compatibilityGroups" in each or "uses derivedAttributes" in each
                for each in caplog.messages
            )
            == 2
        )
