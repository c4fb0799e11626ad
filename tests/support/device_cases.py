"""What kube-scheduler 1.34.3 does with claims, rule by rule. An extended test asks it again.

Each case has the nodes n1 and n2, the class `gpu`, and one pod that uses the claims `c` and, if present, `d`.
kube-scheduler takes pools and slices in any order, so no case depends on that order.
"""

from typing import NamedTuple

from tests.support.builders import node
from tests.support.devices import (
    DRIVER,
    OWN,
    allocated,
    claim,
    consumer,
    device,
    device_class,
    first_available,
    gpus,
    held,
    labelled,
    opaque,
    request,
    resource_slice,
    same,
)

CANNOT = "2 cannot allocate all claims"
A100, T4, BROKEN = f'{OWN}.model == "a100"', f'{OWN}.model == "t4"', f'{OWN}.absent == "x"'


class Case(NamedTuple):
    name: str
    expected: str
    """`node: devices of c | devices of d`, or a part of the pod's message."""
    objects: tuple
    pod: dict

    @property
    def claims(self):
        return [each["resourceClaimName"] for each in self.pod["spec"]["resourceClaims"]]

    def summary(self, pod, claims):
        if node_name := pod["spec"].get("nodeName"):
            return f"{node_name}: {' | '.join(map(held, claims))}"
        return "".join(each["message"] for each in pod.get("status", {}).get("conditions", ()))

    def agrees(self, pod, claims):
        summary = self.summary(pod, claims)
        return summary == self.expected if pod["spec"].get("nodeName") else self.expected in summary


def case(name, expected, *objects, **pod_fields):
    nodes = node("n1", labels={"rack": "a", "row": "1"}), node("n2", labels={"rack": "b", "row": "1"})
    names = [each["metadata"]["name"] for each in objects]
    pod = consumer("p", *(each for each in "cd" if each in names), **pod_fields)
    return Case(name, expected, (*nodes, device_class(), *objects), pod)


def n1(*devices, **fields):
    return resource_slice("n1", list(devices), **fields)


def part(name, *devices, **fields):
    return resource_slice(name, list(devices), **{"pool": "n1", "nodeName": "n1", **fields})


MIXED = n1(
    device("gpu-0", model="a100", numa=0),
    device("gpu-1", model="t4", numa=1),
    device("gpu-2", model="a100", numa=1),
    device("gpu-3", model="t4"),
)
ON_N1 = {"nodeSelector": {"rack": "a"}}
COUNTERS = {"sharedCounters": [{"name": "set", "counters": {"memory": {"value": "8Gi"}}}]}
PARTITION = device(
    "part", fields={"consumesCounters": [{"counterSet": "set", "counters": {"memory": {"value": "1Gi"}}}]}
)
ATTACHED = device("far", fields={"bindingConditions": ["Attached"], "bindingFailureConditions": ["Failed"]})
TAINTED = device("gpu-0", fields={"taints": [{"key": "ill", "effect": "NoSchedule"}]})
SHARABLE = device("gpu-0", "8Gi", fields={"allowMultipleAllocations": True})
TUNED = device_class("tuned", config=[opaque("class-1"), opaque("class-2")])

# fmt: off
CASES = [
    case("one device by default", "n1: r=n1/gpu-0", MIXED, claim("c")),
    case("exact count", "n1: r=n1/gpu-1 r=n1/gpu-3", MIXED, claim("c", request("r", T4, count=2))),
    case("too few", CANNOT, MIXED, claim("c", request("r", T4, count=3))),
    case("devices in use", "n1: r=n1/gpu-2", MIXED, allocated("x", "n1", "gpu-0", "gpu-1"), claim("c")),
    case("class of another driver", CANNOT, n1(*gpus(1), driver="nic.example.com"), claim("c")),
    case("no requests", "n1: ", {**claim("c"), "spec": {}}, **ON_N1),
    case("missing class", "request r: device class none does not exist", MIXED,
         claim("c", request(of="none"))),
    case("missing class of a subrequest", "request r/b: device class none does not exist", MIXED,
         claim("c", first_available("r", request("a"), request("b", of="none")))),
    case("backtracking", "n1: any=n1/gpu-1 big=n1/gpu-0 big=n1/gpu-2", MIXED,
         claim("c", request("any"), request("big", A100, count=2))),
    case("backtracking across claims", "n1: r=n1/gpu-1 | r=n1/gpu-0 r=n1/gpu-2", MIXED,
         claim("c"), claim("d", request("r", A100, count=2))),
    case("more than a claim holds",
         "claim default/c: number of requested devices 33 exceeds the claim limit of 32", MIXED,
         claim("c", request("a", count=30), request("b", count=3))),
    case("all are more than a claim holds", "number of requested devices 33 exceeds the claim limit of 32",
         n1(*gpus(33)), claim("c", request(count="All"))),

    case("all", "n1: r=n1/gpu-0 r=n1/gpu-2", MIXED, claim("c", request("r", A100, count="All"))),
    case("all of none", CANNOT, MIXED, claim("c", request("r", "false", count="All"))),
    case("all with one in use", CANNOT, MIXED, allocated("x", "n1", "gpu-2"),
         claim("c", request(count="All"))),
    case("all after another request", "n1: one=n1/gpu-1 all=n1/gpu-0 all=n1/gpu-2", MIXED,
         claim("c", request("one"), request("all", A100, count="All"))),
    case("all against a constraint",
         f"request r: cannot add device {DRIVER}/n1/gpu-2 because a claim constraint would not be satisfied",
         MIXED, claim("c", request("r", A100, count="All"), constraints=[same("numa")])),
    case("all against a constraint, after one in use", CANNOT, MIXED, allocated("x", "n1", "gpu-0"),
         claim("c", request("r", A100, count="All"), constraints=[same("numa")])),

    case("first available", "n1: r/a=n1/gpu-1", MIXED,
         claim("c", first_available("r", request("a", T4), request("b")))),
    case("second available", "n1: r/b=n1/gpu-0", MIXED,
         claim("c", first_available("r", request("a", T4, count=3), request("b")))),
    case("none available", CANNOT, MIXED,
         claim("c", first_available("r", request("a", count=5), request("b", "false")))),
    case("subrequest yields to a later request", "n1: r/b=n1/gpu-1 s=n1/gpu-0", MIXED,
         claim("c", first_available("r", request("a", A100, count=2), request("b", T4)), request("s", A100))),
    case("earlier request's device outranks a subrequest", "n1: s=n1/gpu-0 r/b=n1/gpu-1", MIXED,
         claim("c", request("s"), first_available("r", request("a", A100, count=2), request("b", T4)))),
    case("all as first subrequest", "n1: r/a=n1/gpu-1 r/a=n1/gpu-3", MIXED,
         claim("c", first_available("r", request("a", T4, count="All"), request("b")))),
    case("all as second subrequest gets one device", "n1: r/b=n1/gpu-1", MIXED,
         claim("c", first_available("r", request("a", "false"), request("b", T4, count="All")))),
    case("all as second subrequest goes on as the first", "n1: r/b=n1/gpu-1 r/a=n1/gpu-0 r/a=n1/gpu-2", MIXED,
         claim("c", first_available("r", request("a", A100, count=3), request("b", T4, count="All")))),
    case("all as second subrequest fails as the first", CANNOT, MIXED,
         claim("c", first_available("r", request("a", "false", count=2), request("b", T4, count="All")))),
    case("all as both subrequests", CANNOT, MIXED, allocated("x", "n1", "gpu-0"),
         claim("c", first_available("r", request("a", A100, count="All"), request("b", T4, count="All")))),
    case("all as first and third subrequest", "n1: r/c=n1/gpu-1 r/a=n1/gpu-2", MIXED,
         allocated("x", "n1", "gpu-0"),
         claim("c",
               first_available("r", request("a", A100, count="All"), request("b", "false"),
                               request("c", T4, count="All")))),
    case("subrequest over the limit", "n1: r/b=n1/gpu-0", n1(*gpus(40)),
         claim("c", first_available("r", request("a", count=33), request("b")))),

    case("constraint", "n1: r=n1/gpu-1 r=n1/gpu-2", MIXED,
         claim("c", request(count=2), constraints=[same("numa")])),
    case("two constraints", CANNOT, MIXED,
         claim("c", request(count=2), constraints=[same("numa"), same("model")])),
    case("constraint on some requests", "n1: a=n1/gpu-2 b=n1/gpu-1 c=n1/gpu-0", MIXED,
         claim("c", request("a", A100), request("b", T4), request("c"),
               constraints=[same("numa", "a", "b")])),
    case("constraint on a subrequest", "n1: a=n1/gpu-0 r/y=n1/gpu-1", MIXED,
         claim("c", request("a"), first_available("r", request("x", T4), request("y", T4)),
               constraints=[same("numa", "a", "r/x")])),
    case("constraint on a request with subrequests", "n1: a=n1/gpu-2 r/x=n1/gpu-1", MIXED,
         claim("c", request("a", A100), first_available("r", request("x", T4)),
               constraints=[same("numa", "a", "r")])),
    case("constraints stay in their claim", "n1: r=n1/gpu-0 | r=n1/gpu-1", MIXED,
         claim("c", constraints=[same("numa")]), claim("d", constraints=[same("numa")])),
    case("constraint on a missing attribute", CANNOT, MIXED, claim("c", constraints=[same("absent")])),
    case("constraint tells types apart", CANNOT,
         n1(device("a", v=1), device("b", v=True), device("c", v="1.0.0"),
               device("d", v={"version": "1.0.0"})), claim("c", request(count=2), constraints=[same("v")])),
    case("constraint on a qualified name", "n1: r=n1/a r=n1/b",
         n1(device("a", v=1), device("b", **{f"{DRIVER}/v": 1})),
         claim("c", request(count=2), constraints=[same("v")])),
    case("constraint on another domain", "n1: r=n1/b",
         n1(device("a", root="x"), device("b", **{"pci.io/root": "x"})),
         claim("c", constraints=[same("pci.io/root")])),

    case("admin access to a device in use", "n1: r=n1/gpu-0", MIXED, allocated("x", "n1", "gpu-0"),
         claim("c", request(adminAccess=True))),
    case("admin access to all", "n1: r=n1/gpu-0 r=n1/gpu-2", MIXED, allocated("x", "n1", "gpu-0"),
         claim("c", request("r", A100, count="All", adminAccess=True))),
    case("admin access holds nothing", "n1: r=n1/gpu-0", MIXED, allocated("x", "n1", "gpu-0", admin=True),
         claim("c")),
    case("admin access within a claim", "n1: a=n1/gpu-0 b=n1/gpu-1", MIXED,
         claim("c", request("a"), request("b", adminAccess=True))),
    case("admin access after another claim", "n1: r=n1/gpu-0 | r=n1/gpu-0", MIXED,
         claim("c"), claim("d", request(adminAccess=True))),
    case("admin access before another claim", "n1: r=n1/gpu-0 | r=n1/gpu-1", MIXED,
         claim("c", request(adminAccess=True)), claim("d")),
    case("admin access declined", "n1: r=n1/gpu-0", MIXED, claim("c", request(adminAccess=False))),

    case("pool of two slices", "n1: a=n1/a b=n1/b", part("s1", device("a", model="a100"), slices=2),
         part("s2", device("b", model="t4"), slices=2), claim("c", request("a", A100), request("b", T4))),
    case("incomplete pool", "n1: r=n1/gpu-0", n1(*gpus(1), slices=2), claim("c")),
    case("all of an incomplete pool",
         f"request r: asks for all devices, but resource pool {DRIVER}/n1 is currently being updated",
         n1(*gpus(1), slices=2), claim("c", request(count="All"))),
    case("all beside another driver's incomplete pool",
         "resource pool nic.example.com/n1 is currently being updated", MIXED,
         part("nic", slices=2, driver="nic.example.com"), claim("c", request(count="All"))),
    case("all as a spare subrequest, of an incomplete pool", "request b: asks for all devices",
         n1(*gpus(1), slices=2), claim("c", first_available("r", request("a"), request("b", count="All")))),
    case("newest generation", "n1: r=n1/new", part("s1", device("old")),
         part("s2", device("new"), generation=2), claim("c", request(count="All"))),
    case("old generation", CANNOT, part("s1", device("old")), part("s2", generation=2), claim("c")),
    case("newer generation on another node", "n1: r=n1/old", part("s1", device("old")),
         part("s2", generation=2, nodeName="n2"), claim("c")),
    case("all of a pool that spans nodes", "is currently being updated", part("s1", device("a"), slices=2),
         part("s2", device("b"), slices=2, nodeName="n2"), claim("c", request(count="All")), **ON_N1),
    case("duplicate device", "pool n1 is invalid: duplicate device name a", part("s1", device("a"), slices=2),
         part("s2", device("a"), slices=2), claim("c")),
    case("all of an invalid pool", f"resource pool {DRIVER}/n1 is currently invalid",
         part("s1", device("a"), slices=2), part("s2", device("a"), slices=2),
         claim("c", request(count="All"))),

    case("slice for all nodes", "n1: r=net/gpu-0", resource_slice("net", gpus(1), allNodes=True), claim("c"),
         **ON_N1),
    case("slice for selected nodes", "n2: r=net/gpu-0",
         resource_slice("net", gpus(1), nodeSelector=labelled(rack="b")), claim("c")),
    case("node selectors add up", "n2: a=s1/a b=s2/b",
         resource_slice("s1", [device("a", model="a100")], nodeSelector=labelled(row="1")),
         resource_slice("s2", [device("b", model="t4")], nodeSelector=labelled(rack="b", row="1")),
         claim("c", request("a", A100), request("b", T4))),
    case("a local device pins the claim", "n1: a=s1/a b=n1/b",
         resource_slice("s1", [device("a", model="a100")], nodeSelector=labelled(row="1")),
         n1(device("b", model="t4")), claim("c", request("a", A100), request("b", T4))),

    case("configuration", "n1: a=n1/gpu-0 b=n1/gpu-1", MIXED, TUNED,
         claim("c", request("a", of="tuned"), request("b", of="tuned"),
               config=[opaque("all"), opaque("b", "b")])),
    case("configuration for two requests", "n1: a=n1/gpu-0 b=n1/gpu-1", MIXED,
         claim("c", request("a"), request("b"), config=[opaque("both", "a", "b")])),
    case("configuration of subrequests", "n1: r/b=n1/gpu-0", MIXED, TUNED,
         claim("c", first_available("r", request("a", "false"), request("b", of="tuned")),
               config=[opaque("a", "r/a"), opaque("b", "r/b"), opaque("r", "r")])),

    case("allocated claim", "n2: r=n2/gpu-0", allocated("c", "n2", "gpu-0")),
    case("shared claim", "n2: r=n2/gpu-0", allocated("c", "n2", "gpu-0", users=["other"])),
    case("shared claim on another node", "1 resourceclaim not available on the node",
         allocated("c", "n2", "gpu-0", users=["other"]), **ON_N1),
    case("allocated and new claims disagree",
         "1 cannot allocate all claims, 1 resourceclaim not available on the node", MIXED,
         allocated("c", "n2", "gpu-0", users=["other"]), claim("d")),
    case("new claim's reason comes first", CANNOT, allocated("c", "n2", "gpu-0", users=["other"]),
         claim("d")),
    case("unused allocation is given up", "n1: r=n1/gpu-0", MIXED, allocated("c", "n2", "gpu-0"), **ON_N1),

    case("CEL error", "claim default/c: selector #1: CEL runtime error: ", MIXED,
         claim("c", request("r", "true", BROKEN))),
    case("CEL error in a class", "class bad: selector #0: CEL runtime error: ", MIXED,
         device_class("bad", BROKEN), claim("c", request(of="bad"))),
    case("CEL error after a refusal", CANNOT, MIXED, claim("c", request("r", "false", BROKEN))),
    case("CEL error after the solution", "n1: r=n1/gpu-0", MIXED,
         claim("c", request("r", f"{OWN}.numa == 0"))),
    case("CEL error before giving up", "CEL runtime error", MIXED,
         claim("c", request("r", f"{OWN}.numa == 0", count=9))),
    case("CEL error on a device in use", CANNOT, MIXED, allocated("x", "n1", "gpu-3"),
         claim("c", request("r", f"{OWN}.numa == 7"))),
    case("CEL error in a request not reached", CANNOT, MIXED,
         claim("c", request("a", "false"), request("b", BROKEN))),
    case("CEL error on a node not reached", "n2: r=n2/a", MIXED,
         resource_slice("n2", [device("a", absent="x")]), claim("c", request("r", BROKEN)),
         nodeSelector={"rack": "b"}),

    # Fields that the API server accepts only behind gates.
    case("partitions are passed over", "n1: r=n1/whole",
         n1(PARTITION, device("whole"), nodeName="n1", **COUNTERS), claim("c")),
    case("all with a partition", CANNOT, n1(PARTITION, device("whole"), nodeName="n1", **COUNTERS),
         claim("c", request(count="All"))),
    case("nodes chosen per device", CANNOT,
         n1(device("a", fields={"nodeName": "n1"}), perDeviceNodeSelection=True), claim("c")),
    case("binding conditions are passed over", "n1: r=n1/near", n1(ATTACHED, device("near")),
         claim("c", request(count="All"))),
    case("taints are ignored", "n1: r=n1/gpu-0", n1(TAINTED), claim("c")),
    case("tolerations", "n1: r=n1/gpu-0", n1(TAINTED),
         claim("c", request(tolerations=[{"key": "ill", "operator": "Exists"}]))),
    case("sharable device", "n1: r=n1/gpu-0", n1(SHARABLE), claim("c")),
    case("sharable device in use", CANNOT, n1(SHARABLE), allocated("x", "n1", "gpu-0"), claim("c")),
    case("capacity in a subrequest", "claim default/c, request r: has capacity requests", n1(SHARABLE),
         claim("c", first_available("r", request("a", capacity={"requests": {"memory": "1Gi"}})))),
    case("capacity request",
         "default/c, request r: has capacity requests, but the DRAConsumableCapacity feature is disabled",
         n1(SHARABLE), claim("c", request(capacity={"requests": {"memory": "1Gi"}}))),
    case("selector on a sharable device", "n1: r=n1/gpu-0", n1(device("whole"), SHARABLE),
         claim("c", request("r", "device.allowMultipleAllocations"))),
]

# Selectors, and what each says of PROBE: True, False, or None for an error.
PROBE = device(
    "probe", "40Gi", model="a100", cores=108, shared=True, firmware={"version": "1.10.0-rc.2+build"},
    address="10.1.2.3", **{"pci.io/root": "pci0000:00"},
)
MEMORY, FIRMWARE = f'device.capacity["{DRIVER}"].memory', f"{OWN}.firmware"
SELECTORS = {
    f"{OWN}.shared": True,
    f"{OWN}.model": None,
    f"{OWN}.cores > 100.5 && 1 < 1.5": True,
    f"{OWN}.cores == 108.0": True,
    f"{OWN}.model == 1": False,
    f"{OWN}.model > 1": None,
    f"{OWN}.cores / 0 == 1": None,
    f"{OWN}.absent == 1 || true": True,
    f"has({OWN}.absent)": False,
    f'"model" in {OWN}': True,
    f"{OWN}.?absent.orValue(3) == 3": True,
    f"cel.bind(g, {OWN}, g.shared && g.model.startsWith('a'))": True,
    'device.attributes["pci.io"].root.matches("^pci[0-9]+")': True,
    'has(device.attributes["pci.io"].model)': False,
    'has(device.attributes["none.io"].model)': False,
    "has(device.attributes['none' + '.io'].model)": False,
    "has(device.attributes.none.model)": False,
    "has(device.attributes[device.driver].model)": True,
    "has(device.capacity['pci.io'].memory)": False,
    'device.attributes["none.io"].model == "x"': None,
    'device.attributes["none.io"].size() == 0': True,
    '"none.io" in device.attributes': False,
    '"pci.io" in device.attributes': True,
    '"none.io" in device.attributes && device.attributes["none.io"].x == 1': False,
    'device.attributes[?"none.io"].?model.orValue("x") == "x"': True,
    "cel.bind(a, device.attributes, has(a['none.io'].model))": False,
    "device.attributes.size() == 2": True,
    "device.attributes.exists(d, has(device.attributes[d].root))": True,
    f'{MEMORY} == quantity("40960Mi")': True,
    f'{MEMORY} in [quantity("16Gi"), quantity("40Gi")]': True,
    f'{MEMORY}.compareTo(quantity("40Gi")) >= 0': True,
    f'{MEMORY}.compareTo(quantity("1Ti")) == -1': True,
    f'{MEMORY}.isGreaterThan(quantity("40G")) && {MEMORY}.isLessThan(quantity("43G"))': True,
    f'{MEMORY}.add(quantity("1Gi")).sub(1024) == quantity("42991615Ki")': True,
    f'{MEMORY}.add(1).sub(quantity("40Gi")).asInteger() == 1': True,
    f"{MEMORY}.isInteger() && {MEMORY}.asApproximateFloat() > 4e10": True,
    'quantity("1500m").isInteger()': False,
    'quantity("1.5k").asInteger() == 1500': True,
    'quantity("1500m").asInteger() == 1': None,
    'quantity("1e30").isInteger()': False,
    'sign(quantity("-1m")) == -1': True,
    'quantity("0.1n") == quantity("1n")': True,
    'isQuantity("1.5Gi") && !isQuantity("1GB") && !isQuantity(" 1")': True,
    f'quantity({OWN}.model) == quantity("1")': None,
    f'{FIRMWARE} == semver("1.10.0-rc.2")': True,
    f'{FIRMWARE} != "1.10.0-rc.2+build"': True,
    f'{FIRMWARE}.isGreaterThan(semver("1.9.0")) && {FIRMWARE}.isLessThan(semver("1.10.0"))': True,
    f'{FIRMWARE}.isLessThan(semver("1.10.0-rc.10")) && {FIRMWARE}.isGreaterThan(semver("1.10.0-rc"))': True,
    f'{FIRMWARE}.compareTo(semver("1.10.0-9")) == 1': True,
    f"{FIRMWARE}.major() == 1 && {FIRMWARE}.minor() == 10 && {FIRMWARE}.patch() == 0": True,
    f'{FIRMWARE}.isGreaterThan(quantity("1"))': None,
    f'{OWN}.model.isGreaterThan(semver("1.0.0"))': None,
    'semver("v1.02", true) == semver("1.2.0")': True,
    'isSemver("1.2.3") && !isSemver("v1.2.3") && !isSemver("1.2")': True,
    '!isSemver("01.2.3") && isSemver("v1", true)': True,
    'isSemver("1.2-rc", true) || isSemver("1.2.3-01")': False,
    'semver("1.2") == semver("1.2.0")': None,
    f"{OWN}.model.upperAscii().split('1')[0] == 'A' && {OWN}.model.indexOf('0') == 2": True,
    f"{OWN}.model.find('[0-9]+') == '100' && {OWN}.model.findAll('[0-9]', 2) == ['1', '0']": True,
    f"{OWN}.model.find('(a)([(0-9])') == 'a1'": True,
    f"{OWN}.model.find('x') == '' && {OWN}.model.findAll('[0-9]').size() == 3": True,
    "sets.intersects(['a100', 't4'], ['t4'])": True,
    f"{OWN}.exists(name, value, name == 'cores')": True,
    "[1, 2, 2].isSorted() && [1, 2].sum() == 3": True,
    "[2, 1].min() < 2 && [1, 3].max() > 2": True,
    "[1, 2, 1].indexOf(1) == 0 && [1, 2, 1].lastIndexOf(1) == 2 && [1].indexOf(5) == -1": True,
    f"cidr('10.0.0.0/8').containsIP({OWN}.address) && ip({OWN}.address).family() == 4": True,
    f"isIP({OWN}.address) && !isIP({OWN}.model) && isCIDR('::1/128') && !isCIDR('10.0.0.0')": True,
    "cidr('10.0.0.0/8').containsCIDR(cidr('10.1.0.0/16')) && !cidr('10.0.0.0/8').containsIP(ip('::1'))": True,
    "cidr('10.1.2.3/8').masked() == cidr('10.0.0.0/8') && cidr('10.1.2.3/8').prefixLength() == 8": True,
    "cidr('127.0.0.1/8').ip().isLoopback() && ip('10.0.0.1').isGlobalUnicast()": True,
    "ip('ff02::1').isLinkLocalMulticast() && ip('169.254.0.1').isLinkLocalUnicast()": True,
    "ip('::').isUnspecified()": True,
}
# fmt: on
