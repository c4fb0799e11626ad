"""Whether the workloads' pods stand where they may. It shares no code with the scheduler."""

import re
from collections import Counter, defaultdict

from tests.benchmarks import devices, sharing, volumes
from tests.benchmarks.cluster import BenchmarkError
from tests.support.builders import REQUIRED, ZONE

KINDS = {
    "Node": "v1",
    "Pod": "v1",
    "Namespace": "v1",
    "Service": "v1",
    "PersistentVolume": "v1",
    "PersistentVolumeClaim": "v1",
    "ResourceClaim": "resource.k8s.io/v1",
    "ResourceSlice": "resource.k8s.io/v1",
}
_UNITS = {"m": 1e-3, "": 1, "Mi": 1 << 20, "Gi": 1 << 30}


def audit(found, count=0):
    """`found` has the manifests for each of KINDS, with `count` measured pods. Raises BenchmarkError."""
    named = {kind: {each["metadata"]["name"]: each for each in found.get(kind, ())} for kind in KINDS}
    pods = [each for each in found["Pod"] if each["metadata"]["labels"]["role"] == "measured"]
    faults = [f"{_name(each)} is not on a node" for each in pods if _host(each) not in named["Node"]]
    if len(pods) < count:
        faults.append(f"{count - len(pods)} of the pods are gone")
    faults = faults or [
        fault
        for check in (_room, _labels, _gates, _topology, _namespaces, _services, _volumes, _devices, _parts)
        for fault in check(pods, named)
    ]
    if faults:
        raise BenchmarkError(f"{len(faults)} invalid placements: {'; '.join(faults[:3])}")


def _room(pods, named):
    used = {_host(each): Counter() for each in pods}
    for each in named["Pod"].values():
        if (total := used.get(_host(each))) is not None:
            requests = each["spec"]["containers"][0]["resources"]["requests"]
            total.update({resource: _amount(text) for resource, text in requests.items()}, pods=1)
    for name, total in used.items():
        for resource, text in named["Node"][name]["status"]["allocatable"].items():
            if round(total[resource], 3) > _amount(text):
                yield f"{name} has too little {resource}"


def _labels(pods, named):
    for each in pods:
        if not each["spec"].get("nodeSelector", {}).items() <= _node_labels(each, named).items():
            yield f"{_name(each)} is outside its node selector"
        required = each["spec"].get("affinity", {}).get("nodeAffinity", {}).get(REQUIRED)
        if required and [_host(each)] != required["nodeSelectorTerms"][0]["matchFields"][0]["values"]:
            yield f"{_name(each)} is not on its own node"


def _gates(pods, named):
    for each in named["Pod"].values():
        if each["spec"].get("schedulingGates") and _host(each):
            yield f"{_name(each)} has passed its gate"


def _topology(pods, named):
    """The rules that are about the pod's own application, whose pods all have the same."""
    apps = defaultdict(list)
    for each in pods:
        apps[each["metadata"]["labels"]["app"]].append(each)
    for app, members in apps.items():

        def counts(rule, members=members):
            return Counter(_node_labels(each, named)[rule["topologyKey"]] for each in members)

        spec = members[0]["spec"]
        for rule in spec.get("affinity", {}).get("podAffinity", {}).get(REQUIRED, ()):
            if len(counts(rule)) > 1:
                yield f"{app} is not together"
        for rule in spec.get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
            if "namespaceSelector" not in rule and max(counts(rule).values()) > 1:
                yield f"{app} is not apart"
        for rule in spec.get("topologySpreadConstraints", ()):
            domains = {each["metadata"]["labels"][rule["topologyKey"]] for each in named["Node"].values()}
            sizes = [*map(counts(rule).__getitem__, domains)]
            if rule["whenUnsatisfiable"] == "DoNotSchedule" and max(sizes) - min(sizes) > rule["maxSkew"]:
                yield f"{app} is skewed"


def _namespaces(pods, named):
    """Anti-affinity by node, to the pods of selected namespaces."""
    tenants = defaultdict(list)
    for each in named["Pod"].values():
        if each["metadata"]["namespace"] != "default":
            tenants[_host(each)].append(each)
    for each in pods:
        for rule in each["spec"].get("affinity", {}).get("podAntiAffinity", {}).get(REQUIRED, ()):
            for other in tenants[_host(each)] if "namespaceSelector" in rule else ():
                home = named["Namespace"][other["metadata"]["namespace"]]
                if _has(home, rule["namespaceSelector"]["matchLabels"]) and _has(
                    other, rule["labelSelector"]["matchLabels"]
                ):
                    yield f"{_name(each)} is beside {_name(other)}"


def _services(pods, named):
    """Default spreading only prefers a skew of 5 over zones, so a tenth of the pods is allowed on top."""
    zones = {each["metadata"]["labels"][ZONE] for each in named["Node"].values()}
    for name, service in named["Service"].items():
        if selector := service["spec"].get("selector"):
            counts = Counter(_node_labels(each, named)[ZONE] for each in pods if _has(each, selector))
            sizes = [counts[zone] for zone in zones]
            if max(sizes) - min(sizes) > 5 + sum(sizes) / 10:
                yield f"{name} is not spread"


def _volumes(pods, named):
    attached = Counter()
    for each in pods:
        for source in each["spec"].get("volumes", ()):
            if "persistentVolumeClaim" not in source:
                continue
            claim = named["PersistentVolumeClaim"][source["persistentVolumeClaim"]["claimName"]]
            volume = named["PersistentVolume"].get(claim["spec"].get("volumeName"), {}).get("spec", {})
            attached[_host(each)] += 1
            if volume.get("claimRef", {}).get("name") != _name(claim):
                yield f"{_name(each)} has no volume of its own"
                continue
            (zones,) = volume["nodeAffinity"]["required"]["nodeSelectorTerms"][0]["matchExpressions"]
            if _node_labels(each, named)[ZONE] not in zones["values"]:
                yield f"{_name(each)} is outside its volume's zone"
    yield from (f"{name} has too many volumes" for name, n in attached.items() if n > volumes.ATTACH_LIMIT)


def _devices(pods, named):
    holders = Counter()
    for each in _of_app(pods, "training"):
        for used in each["spec"].get("resourceClaims", ()):
            claim = named["ResourceClaim"][used["resourceClaimName"]]
            wanted, status = claim["spec"]["devices"]["requests"][0]["exactly"], claim.get("status", {})
            results = status.get("allocation", {}).get("devices", {}).get("results", ())
            held = [(result["pool"], result["device"]) for result in results]
            holders.update(held)
            local = named["ResourceSlice"].get(_host(each), {}).get("spec", {}).get("devices", ())
            cards = [card["attributes"] for card in local if (_host(each), card["name"]) in held]
            suiting = {devices.selector(card["model"]["string"]) for card in cards}
            if [user["uid"] for user in status.get("reservedFor", ())] != [each["metadata"]["uid"]]:
                yield f"{_name(each)} has not reserved its claim"
            elif len(cards) != wanted["count"] or suiting != {wanted["selectors"][0]["cel"]["expression"]}:
                yield f"{_name(each)} lacks its devices"
            elif len({card["numa"]["int"] for card in cards}) > 1:
                yield f"{_name(each)} has devices of two NUMA nodes"
    yield from (f"{'/'.join(device)} is given twice" for device, count in holders.items() if count > 1)


def _parts(pods, named):
    """Shares and partitions of GPUs."""
    listed = {
        (each["spec"]["pool"]["name"], device["name"]): device
        for each in named["ResourceSlice"].values()
        for device in each["spec"]["devices"]
    }
    memory, blocks = Counter(), Counter()
    for each in _of_app(pods, "inference"):
        claim, host = named["ResourceClaim"][_name(each)], _host(each)
        wanted, status = claim["spec"]["devices"]["requests"][0]["exactly"], claim.get("status", {})
        results = status.get("allocation", {}).get("devices", {}).get("results", ())
        device = len(results) == 1 and results[0]["pool"] == host and listed.get((host, results[0]["device"]))
        if not device or [user["uid"] for user in status.get("reservedFor", ())] != [each["metadata"]["uid"]]:
            yield f"{_name(each)} lacks its part of a GPU"
        elif "capacity" in wanted:
            memory[f"{host}/{device['name']}"] += _amount(wanted["capacity"]["requests"]["memory"])
        elif (
            sharing.selector(device["attributes"]["profile"]["string"])
            != wanted["selectors"][0]["cel"]["expression"]
        ):
            yield f"{_name(each)} has another partition"
        else:
            (drawn,) = device["consumesCounters"]
            blocks.update(f"{host}/{drawn['counterSet']}/{name}" for name in drawn["counters"])
    yield from (f"{gpu} has too little memory" for gpu, n in memory.items() if n > sharing.MEMORY_GIB << 30)
    yield from (f"{block} is given twice" for block, count in blocks.items() if count > 1)


def _of_app(pods, app):
    return [each for each in pods if each["metadata"]["labels"]["app"] == app]


def _has(manifest, labels):
    return labels.items() <= manifest["metadata"]["labels"].items()


def _amount(text):
    number, unit = re.fullmatch(r"(\d+)(\D*)", text).groups()
    return int(number) * _UNITS[unit]


def _name(manifest):
    return manifest["metadata"]["name"]


def _host(pod):
    return pod["spec"].get("nodeName")


def _node_labels(pod, named):
    return named["Node"][_host(pod)]["metadata"]["labels"]
