"""What kube-scheduler 1.34.3 does with the five device gates on. An extended test asks it again.

The cases are like those of `device_cases`. Each shareable device has a slice to itself, because that version
also checks a request against the first device of the slice.
"""

from tests.support.device_cases import CANNOT, case, n1, part
from tests.support.devices import (
    DRIVER,
    OWN,
    allocated,
    allocated_share,
    attachable,
    claim,
    counter_set,
    device,
    first_available,
    gpus,
    labelled,
    partition,
    request,
    resource_slice,
    share,
    shareable,
    taint_rule,
    tainted,
)

FIRST, SECOND = "n1: r=n1/gpu-0", "n1: r=n1/gpu-1"
TWO, ILL = n1(*gpus(2)), n1(tainted("gpu-0", value="very"), device("gpu-1"))
HALF, WHOLE = f'{OWN}.profile == "half"', f'{OWN}.profile == "whole"'
PARTS = [
    partition("whole", memory="8Gi"),
    partition("half-0", memory="4Gi"),
    partition("half-1", memory="4Gi"),
]
COUNTERS = {"nodeName": "n1", "sharedCounters": [counter_set(memory="8Gi")]}
SPLIT = n1(*PARTS, **COUNTERS)
SHARED, HALF_USED = n1(shareable()), allocated_share("x", "n1", "gpu-0", "4Gi")
STEPPED = n1(shareable(default="2Gi", validRange={"min": "2Gi", "step": "2Gi", "max": "6Gi"}))
LISTED = n1(shareable(default="1Gi", validValues=["1Gi", "5Gi"]))
TWO_SHARED = part("s0", shareable(), slices=2), part("s1", shareable("gpu-1"), slices=2)


def tolerating(**toleration):
    return claim("c", request(tolerations=[toleration]))


def per_device(*devices, **fields):
    return resource_slice("net", list(devices), perDeviceNodeSelection=True, **fields)


# fmt: off
TAINTS = [
    case("NoSchedule", SECOND, ILL, claim("c")),
    case("NoExecute", CANNOT, n1(tainted("gpu-0", "NoExecute")), claim("c")),
    case("admin access to a tainted device", SECOND, ILL, claim("c", request(adminAccess=True))),
    case("all with a tainted device", CANNOT, ILL, claim("c", request(count="All"))),
    case("tolerated by value", FIRST, ILL, tolerating(key="ill", value="very")),
    case("tolerated by key", FIRST, ILL, tolerating(key="ill", operator="Exists", effect="NoSchedule")),
    case("everything tolerated", FIRST, ILL, tolerating(operator="Exists")),
    case("another value tolerated", SECOND, ILL, tolerating(key="ill", value="slightly")),
    case("another effect tolerated", SECOND, ILL, tolerating(operator="Exists", effect="NoExecute")),
    case("tolerated by a subrequest", "n1: r/b=n1/gpu-0", n1(tainted("gpu-0")),
         claim("c", first_available("r", request("a"), request("b", tolerations=[{"operator": "Exists"}])))),
]
RULES = [
    case("rule for a device", SECOND, TWO, taint_rule({"device": "gpu-0"}), claim("c")),
    case("rule for a pool", CANNOT, TWO, taint_rule({"driver": DRIVER, "pool": "n1"}), claim("c")),
    case("rule for another pool", FIRST, TWO, taint_rule({"pool": "n2"}), claim("c")),
    case("rule for another driver", FIRST, TWO, taint_rule({"driver": "nic.example.com"}), claim("c")),
    case("rule for everything", CANNOT, TWO, taint_rule({}), claim("c")),
    case("rule without a selector", CANNOT, TWO, taint_rule(None), claim("c")),
    case("rule tolerated", FIRST, TWO, taint_rule({}), tolerating(key="ill")),
    case("rule for a class", CANNOT, TWO, taint_rule({"deviceClassName": "gpu"}), claim("c")),
    case("rule for a missing class", FIRST, TWO, taint_rule({"deviceClassName": "none"}), claim("c")),
    case("rule with an expression", SECOND, n1(device("gpu-0", old=True), device("gpu-1", old=False)),
         taint_rule({"selectors": [{"cel": {"expression": f"{OWN}.old"}}]}), claim("c")),
]
PARTITIONS = [
    case("a partition", "n1: r=n1/whole", SPLIT, claim("c")),
    case("partitions that fit together", "n1: r=n1/half-0 r=n1/half-1", SPLIT, claim("c", request(count=2))),
    case("partitions that overlap", CANNOT, SPLIT, claim("c", request("a", WHOLE), request("b", HALF))),
    case("partitions of two claims", "n1: r=n1/half-0 | r=n1/half-1", SPLIT, claim("c"), claim("d")),
    case("counter partly used", "n1: r=n1/half-1", SPLIT, allocated("x", "n1", "half-0"), claim("c")),
    case("counter used up", CANNOT, SPLIT, allocated("x", "n1", "whole"), claim("c")),
    case("all partitions", CANNOT, SPLIT, claim("c", request(count="All"))),
    case("admin access needs counters", CANNOT, SPLIT, allocated("x", "n1", "whole"),
         claim("c", request(adminAccess=True))),
    case("another counter set overdrawn", CANNOT,
         n1(*PARTS, partition("other", "gpu-1", memory="1Gi"), nodeName="n1",
            sharedCounters=[counter_set(memory="8Gi"), counter_set("gpu-1", memory="8Gi")]),
         allocated("x", "n1", "whole", "half-0"), claim("c")),
    case("device for one node", "n2: r=net/b",
         per_device(device("a", fields={"nodeName": "n3"}), device("b", fields={"nodeName": "n2"})),
         claim("c")),
    case("device for selected nodes", "n2: r=net/a",
         per_device(device("a", fields={"nodeSelector": labelled(rack="b")})), claim("c")),
    case("device for all nodes", "n1: r=net/a", per_device(device("a", fields={"allNodes": True})),
         claim("c"),
         nodeSelector={"rack": "a"}),
    case("devices for different nodes", CANNOT,
         per_device(device("a", fields={"nodeName": "n1"}), device("b", fields={"nodeName": "n2"})),
         claim("c", request(count=2))),
    case("counter used from another node", CANNOT,
         per_device(partition("a", memory="8Gi", fields={"nodeName": "n1"}),
                    partition("b", memory="8Gi", fields={"nodeName": "n2"}),
                    sharedCounters=[counter_set(memory="8Gi")]),
         allocated("x", "net", "a"), claim("c")),
]
CAPACITY = [
    case("a share", FIRST, SHARED, HALF_USED, claim("c", share("4Gi"))),
    case("too large a share", CANNOT, SHARED, HALF_USED, claim("c", share("4097Mi"))),
    case("a share of the next device", SECOND, part("s0", shareable(), slices=2),
         part("s1", shareable("gpu-1"), slices=2), HALF_USED, claim("c", share("5Gi"))),
    case("a fraction", FIRST, n1(shareable(memory="1")), allocated_share("x", "n1", "gpu-0", "750m"),
         claim("c", share("250m"))),
    case("no request takes all", FIRST, SHARED, claim("c")),
    case("no request needs all", CANNOT, SHARED, HALF_USED, claim("c")),
    case("the default share", FIRST, STEPPED, HALF_USED, claim("c")),
    case("below the range", FIRST, STEPPED, claim("c", share("1Mi"))),
    case("between steps", FIRST, STEPPED, claim("c", share("3Gi"))),
    case("rounded past what is left", CANNOT, STEPPED, allocated_share("x", "n1", "gpu-0", "5Gi"),
         claim("c", share("3Gi"))),
    case("above the range", CANNOT, STEPPED, claim("c", share("7Gi"))),
    case("the next valid value", FIRST, LISTED, claim("c", share("2Gi"))),
    case("above the valid values", CANNOT, LISTED, claim("c", share("6Gi"))),
    case("a capacity that it lacks", CANNOT, SHARED,
         claim("c", request(capacity={"requests": {"cores": "1"}}))),
    case("shares in one claim", "n1: a=n1/gpu-0 b=n1/gpu-0", SHARED,
         claim("c", share("4Gi", "a"), share("4Gi", "b"))),
    case("shares that exceed together", CANNOT, SHARED, claim("c", share("5Gi")), claim("d", share("5Gi"))),
    # The binary crashes if the slice has fewer devices than the count.
    case("shares in one request", "n1: r=n1/gpu-0 r=n1/gpu-0", n1(shareable(), shareable("gpu-1")),
         claim("c", share("2Gi", count=2))),
    case("held whole", CANNOT, SHARED, allocated("x", "n1", "gpu-0"), claim("c", share("1Gi"))),
    case("all with room", SECOND, *TWO_SHARED, HALF_USED, claim("c", share("5Gi", count="All"))),
    case("admin access needs capacity", CANNOT, SHARED, HALF_USED,
         claim("c", share("5Gi", adminAccess=True))),
    case("a whole device that is large enough", FIRST, n1(device("gpu-0", "8Gi")), claim("c", share("5Gi"))),
    case("a whole device that is too small", CANNOT, n1(device("gpu-0", "4Gi")), claim("c", share("5Gi"))),
    case("distinct devices", "n1: a=n1/gpu-0 b=n1/gpu-1", *TWO_SHARED,
         allocated_share("x", "n1", "gpu-1", "4Gi"),
         claim("c", share("5Gi", "a"), share("1Gi", "b"),
              constraints=[{"distinctAttribute": f"{DRIVER}/id"}])),
]
BINDING = [
    case("pools with binding conditions go last", "n1: r=z/near",
         resource_slice("a", [attachable()], nodeName="n1"),
         resource_slice("z", [device("near")], nodeName="n1"), claim("c")),
    case("binds to the node", "n1: r=net/a",
         resource_slice("net", [device("a", fields={"bindsToNode": True})], allNodes=True),
         claim("c"), nodeSelector={"rack": "a"}),
]
# fmt: on
CASES = [*TAINTS, *RULES, *PARTITIONS, *CAPACITY, *BINDING]
