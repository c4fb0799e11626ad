"""The retired plugins beside kube-scheduler 1.21.2, on seeded clusters: same feasible nodes, same scores."""

import json
import random
import re

import pytest
import yaml

from kubesched.config._loading import load_draft
from tests.support.admin import Admin, eventually
from tests.support.builders import HOST, ZONE, manifest, node, pod, term
from tests.support.configs import saved, versioned
from tests.support.controlplane import ControlPlane, free_port, stop
from tests.support.rig import watching

pytestmark = pytest.mark.extended

REGION = "topology.kubernetes.io/region"
DISKS = {
    "awsElasticBlockStore": ("aws-ebs", lambda name: {"volumeID": name}),
    "gcePersistentDisk": ("gce-pd", lambda name: {"pdName": name}),
    "azureDisk": ("azure-disk", lambda name: {"diskName": name, "diskURI": f"https://disks.example/{name}"}),
    "cinder": ("cinder", lambda name: {"volumeID": name}),
}
SHAPE = [{"utilization": 0, "score": 2}, {"utilization": 40, "score": 10}, {"utilization": 100, "score": 1}]
WEIGHTS = [
    {"name": "cpu", "weight": 3},
    {"name": "memory", "weight": 1},
    {"name": "example.com/fpga", "weight": 2},
]
ARGUMENTS = {
    "NodeLabel": {
        "absentLabels": ["retiring"],
        "presentLabelsPreference": ["ssd", "rack"],
        "absentLabelsPreference": ["spot"],
    },
    "ServiceAffinity": {"affinityLabels": [REGION], "antiAffinityLabelsPreference": [ZONE, "rack"]},
    "NodeResourcesMostAllocated": {"resources": WEIGHTS},
    "RequestedToCapacityRatio": {"shape": SHAPE, "resources": WEIGHTS},
}
SCORERS = ["NodeResourcesLeastAllocated", *ARGUMENTS, "SelectorSpread", "NodePreferAvoidPods"]
POINTS = {
    "preFilter": ["NodeResourcesFit", "ServiceAffinity"],
    "filter": [
        "NodeResourcesFit",
        "NodeLabel",
        "ServiceAffinity",
        "EBSLimits",
        "GCEPDLimits",
        "AzureDiskLimits",
        "CinderLimits",
    ],
    "preScore": ["SelectorSpread"],
    "score": SCORERS,
    **dict.fromkeys(("postFilter", "reserve", "preBind"), ()),
}
PROFILE = {
    "plugins": {
        point: {"disabled": [{"name": "*"}], "enabled": [{"name": name} for name in names]}
        for point, names in POINTS.items()
    },
    "pluginConfig": [{"name": name, "args": args} for name, args in ARGUMENTS.items()],
}


@pytest.fixture(scope="module")
def old_plane():
    with ControlPlane("1.21.2") as plane:
        yield plane


def owner(app):
    return {
        "apiVersion": "apps/v1",
        "kind": "ReplicaSet",
        "name": app,
        "uid": f"uid-{app}",
        "controller": True,
    }


def some_node(rng, number):
    labels = {key: rng.choice("xy") for key in ("ssd", "spot", "rack") if rng.random() < 0.6}
    labels |= {"retiring": ""} if number == 0 else {}
    labels |= {REGION: f"r{number % 2}", ZONE: rng.choice("abc")} if number < 10 else {}
    labels["node.kubernetes.io/instance-type"] = rng.choice(["m5.large", "m4.large"])
    limits = {
        f"attachable-volumes-{cloud}": str(rng.randrange(5))
        for cloud, _ in DISKS.values()
        if rng.random() < 0.7
    }
    limits |= {"example.com/fpga": "4"} if number % 3 else {}
    made = node(
        f"n{number}",
        str(rng.randrange(16, 40)),
        f"{rng.randrange(32, 90)}Gi",
        labels=labels,
        allocatable=limits,
    )
    if rng.random() < 0.4:
        avoided = {"preferAvoidPods": [{"podSignature": {"podController": owner(rng.choice(["web", "db"]))}}]}
        made["metadata"]["annotations"] = {
            "scheduler.alpha.kubernetes.io/preferAvoidPods": json.dumps(avoided)
        }
    return made


def storage():
    for source, (cloud, disk) in DISKS.items():
        size = {"storage": "1Gi"}
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": size}}
        yield manifest("storage.k8s.io/v1", "StorageClass", cloud, provisioner=f"kubernetes.io/{cloud}")
        yield manifest(
            "v1",
            "PersistentVolume",
            cloud,
            spec={source: disk("d0"), "capacity": size, "accessModes": ["ReadWriteOnce"]},
        )
        for name, spec in (("bound", {"volumeName": cloud}), ("unbound", {"storageClassName": cloud})):
            yield manifest("v1", "PersistentVolumeClaim", f"{cloud}-{name}", "default", spec=claim | spec)
    migrated = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/cinder"}}
    yield manifest("storage.k8s.io/v1", "CSINode", "n3", metadata=migrated, spec={"drivers": []})


def workloads():
    yield manifest(
        "v1", "Service", "web", "default", spec={"selector": {"app": "web"}, "ports": [{"port": 80}]}
    )
    for app in ("web", "db"):
        template = {"metadata": {"labels": {"app": app}}, "spec": pod(app)["spec"]}
        yield manifest(
            "apps/v1",
            "ReplicaSet",
            app,
            "default",
            spec={"selector": {"matchLabels": {"app": app}}, "template": template},
        )


def some_pod(rng, name):
    app, volumes = rng.choice(["web", "web", "db", "loose"]), []
    if rng.random() < 0.6:
        source, (cloud, disk) = rng.choice(list(DISKS.items()))
        # The large counts are just over the default limits.
        for number in rng.sample(range(45), rng.choice([0, 1, 2, 2, 16, 17, 26, 40])):
            volumes.append({"name": f"v{number}", source: disk(f"d{number}")})
        for state in rng.sample(["bound", "unbound"], rng.randrange(3)):
            volumes.append({"name": state, "persistentVolumeClaim": {"claimName": f"{cloud}-{state}"}})
    made = pod(
        name,
        f"{rng.randrange(100, 2000)}m",
        labels={"app": app},
        requests={"memory": f"{rng.randrange(100, 4000)}Mi"},
        volumes=volumes,
    )
    if app != "loose":
        made["metadata"]["ownerReferences"] = [owner(app)]
    if app != "web" and rng.random() < 0.2:
        made["spec"]["nodeSelector"] = {REGION: "r1"}
    if rng.random() < 0.1:
        made["spec"]["topologySpreadConstraints"] = [
            {"maxSkew": 1, "whenUnsatisfiable": "ScheduleAnyway", **term(HOST, app=app)}
        ]
    return made


def logged_scores(log, name):
    """By node and plugin. Empty if fewer than two nodes were feasible."""
    scores = {}
    for plugin, host, score in re.findall(rf'"default/{name}" plugin="(\w+)" node="(\w+)" score=(\d+)', log):
        scores.setdefault(host, {})[plugin] = int(score)
    return scores


@pytest.mark.parametrize("seed", range(4))
async def test_same_decisions(old_plane, tmp_path, seed):
    rng = random.Random(seed)
    cluster = [*(some_node(rng, number) for number in range(12)), *storage(), *workloads()]
    connection = {"kubeconfig": str(old_plane.kubeconfig)}
    fields = {"profiles": [PROFILE], "clientConnection": connection, "leaderElection": {"leaderElect": False}}
    path = saved(
        tmp_path,
        versioned(
            "v1beta1",
            yaml.safe_dump(
                fields
                | {
                    "healthzBindAddress": f"127.0.0.1:{(port := free_port())}",
                    "metricsBindAddress": f"127.0.0.1:{port}",
                }
            ),
        ),
    )
    compared = {"scored": 0, "refused": 0}
    async with (
        Admin(old_plane) as admin,
        watching(*cluster, profiles=load_draft(path, {}).config.profiles) as rig,
    ):
        await admin.create(*cluster)
        scheduler = old_plane.start(
            "scheduler", old_plane.bin / "kube-scheduler", f"--config={path}", "--secure-port=0", "--port=0",
            "--vmodule=generic_scheduler=10", "--feature-gates=CSIMigrationOpenStack=true",
        )  # fmt: skip
        try:
            for number in range(50):
                probe = await admin.create(some_pod(rng, f"p{number}"))
                await rig.put(probe)
                ours = await rig.explain(f"p{number}")
                feasible = {name: each for name, each in ours.nodes.items() if each.feasible}
                theirs = await decided(admin, probe)
                if host := theirs["spec"].get("nodeName"):
                    scores = logged_scores(scheduler.log.read_text(), f"p{number}")
                    assert feasible.keys() == (scores.keys() or {host}), ours
                    for name, expected in scores.items():
                        expected["NodeResourcesFit"] = expected.pop("NodeResourcesLeastAllocated")
                        assert feasible[name].scores == expected, (number, name)
                    compared["scored"] += bool(scores)
                    await rig.patch(probe, {"spec": {"nodeName": host}})
                else:
                    assert ours.message.startswith(theirs["status"]["conditions"][0]["message"])
                    compared["refused"] += 1
                    await admin.delete(probe)
                    await rig.remove(probe)
        finally:
            stop(scheduler)
            await admin.clean()
    assert compared["scored"] > 25
    assert compared["refused"]


async def decided(admin, probe):
    async def answer():
        now = await admin.get(probe)
        return now if now["status"].get("conditions") else None

    return await eventually(answer)
