"""The pods and claims that `simulate` makes of workloads, against kube-controller-manager's."""

import json
import re
from collections import Counter

import msgspec

from kubesched.objects import Pod
from kubesched.simulation._kinds import PersistentVolumeClaim, ReplicaSet, ResourceClaim
from kubesched.simulation._sandbox import sandbox
from kubesched.simulation.controllers._manager import expand
from kubesched.simulation.input._manifests import given_manifests
from tests.support import devices
from tests.support.admin import eventually
from tests.support.builders import HOST, REQUIRED, ZONE, manifest, node, priority_class, term, workload
from tests.support.controlplane import stop
from tests.support.storage import claim, ephemeral, requires, storage_class

CONTROLLERS = "deployment replicaset replicationcontroller statefulset daemonset job ephemeral-volume"
# What is random or a hash. UIDs come first, since the start of one can pass for a generated name's suffix.
ARBITRARY = re.compile(r'(?<=[-"])([\da-f-]{36}|uid-[\w-]+|[b-df-hj-np-tv-xz24-9]{5,10})(?=[-"])')
CLAIMS = [{"metadata": {"name": "data", "labels": {"tier": "hot"}}, "spec": claim("", of=None)["spec"]}]
BY_REVISION = {**term(ZONE, app="web"), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
EAST = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": [requires(ZONE, "east")]}]}}}
OBJECTS = [
    node("plain", zone="east"),
    node("west", zone="west"),
    node("tainted", zone="east", taints=[{"key": "gpu", "effect": "NoSchedule"}]),
    node("disliked", taints=[{"key": "gpu", "effect": "PreferNoSchedule"}]),
    node("cordoned", taints=[{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]),
    node("offline", taints=[{"key": "node.kubernetes.io/network-unavailable", "effect": "NoSchedule"}]),
    priority_class("usual", 7, globalDefault=True),
    storage_class("disk", metadata={"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}),
    manifest(
        devices.API, "ResourceClaimTemplate", "gpu", "default", spec={"spec": devices.claim("")["spec"]}
    ),
]
WORKLOADS = [
    workload(
        "Deployment",
        "web",
        {"topologySpreadConstraints": [{**BY_REVISION, "matchLabelKeys": ["pod-template-hash"]}]},
        replicas=3,
    ),
    workload("Deployment", "paused", paused=True),
    workload("ReplicaSet", "set", {"volumes": [{"name": "scratch", **ephemeral()}]}),
    workload("ReplicationController", "legacy", replicas=2),
    workload("StatefulSet", "ordered", replicas=3, volumeClaimTemplates=CLAIMS),
    workload(
        "StatefulSet",
        "parallel",
        {"volumes": [{"name": "data", "emptyDir": {}}, {"name": "other", "emptyDir": {}}]},
        replicas=2,
        podManagementPolicy="Parallel",
        ordinals={"start": 5},
        volumeClaimTemplates=CLAIMS,
    ),
    workload("DaemonSet", "agent"),
    workload("DaemonSet", "network", {"hostNetwork": True, "nodeSelector": {HOST: "offline"}}),
    workload(
        "DaemonSet", "eastern", {"affinity": EAST, "tolerations": [{"key": "gpu", "operator": "Exists"}]}
    ),
    workload("Job", "once", {"resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}),
    workload("Job", "short", parallelism=5, completions=2),
    workload("Job", "indexed", parallelism=2, completions=4, completionMode="Indexed"),
    workload("Job", "suspended", suspend=True),
]


def essence(obj):
    """What scheduling can depend on."""
    metadata = obj["metadata"]
    owners = [(each["kind"], each["name"]) for each in metadata.get("ownerReferences", ())]
    labels = {
        key: value for key, value in metadata.get("labels", {}).items() if key != "pod-template-generation"
    }
    if obj["kind"] == "Pod":
        pod = Pod.from_manifest(obj)
        spec = msgspec.structs.asdict(pod.spec) | {
            "tolerations": sorted(map(repr, pod.spec.tolerations)),
            "priority_class_name": None,
            "claims": pod.status.resource_claim_statuses,
        }
    else:
        spec = {key: obj["spec"].get(key) for key in ("selector", "storageClassName", "resources")}
    data = msgspec.json.encode(
        [obj["kind"], metadata["name"], owners, labels, spec], enc_hook=dict, order="sorted"
    )
    return ARBITRARY.sub("*", data.decode())


async def test_the_same_pods_and_claims(plane, admin, processes):
    kinds = (Pod, PersistentVolumeClaim, ResourceClaim, ReplicaSet)
    async with sandbox(given_manifests(OBJECTS + WORKLOADS)) as box:
        await expand(box)
        ours = Counter(essence(each) for kind in kinds for each in box.cluster.all(kind))

    async def real():
        return [each for kind in kinds for each in await admin.list(kind.api_version, kind.kind, "default")]

    async def the_same():
        theirs = Counter(map(essence, await real()))
        differences[:] = [*map(json.loads, ours - theirs), "against", *map(json.loads, theirs - ours)]
        return theirs == ours

    differences = []
    await admin.create(*OBJECTS, *WORKLOADS)
    processes.append(controllers := plane.start_controllers(*CONTROLLERS.split(), "resourceclaim-controller"))
    try:
        await eventually(the_same, 40)
    finally:
        print(*differences, sep="\n")
        stop(controllers)
        await admin.delete(*await real(), *await admin.list("apps/v1", "ControllerRevision", "default"))
    assert ours.total() == 28
