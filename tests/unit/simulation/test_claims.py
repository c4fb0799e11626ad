import pytest

from kubesched.cluster.memory._cluster import merge
from tests.support import devices
from tests.support.builders import HOST, PREFERRED, ZONE, manifest, node, pod, workload
from tests.support.dumps import running
from tests.support.storage import (
    DRIVER,
    bound,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    local_class,
    pool,
    requires,
    storage_class,
    topologies,
    user,
    volume,
)

NODES = [node("a", zone="east"), node("b", zone="west")]
DEFAULT = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
GPUS = [
    devices.device_class(),
    devices.resource_slice("a", devices.gpus(2)),
    manifest(devices.API, "ResourceClaimTemplate", "gpu", spec={"spec": devices.claim("")["spec"]}),
]
WITH_GPU = {"cpu": "10m", "resourceClaims": [{"name": "gpu", "resourceClaimTemplateName": "gpu"}]}


def database(replicas, of=None, **template):
    claims = [{"metadata": {"name": "data"}, "spec": claim("", of=of)["spec"]}]
    return workload("StatefulSet", "db", template, replicas=replicas, volumeClaimTemplates=claims)


@pytest.mark.parametrize("mode", ["Immediate", "WaitForFirstConsumer"])
def test_a_stateful_set_gets_volumes_of_the_default_class(simulate, mode):
    report = simulate([*NODES, storage_class("disk", mode=mode, metadata=DEFAULT), database(3)])
    assert (list(report["placed"]), report["notes"]) == (["db-0", "db-1", "db-2"], [])


@pytest.mark.parametrize(
    ("of", "note"), [(None, "no StorageClass in the input is the default"), ("x", "StorageClass x is not")]
)
def test_a_missing_class_is_pointed_out(simulate, of, note):
    report = simulate([*NODES, database(1, of)])
    assert "unbound immediate PersistentVolumeClaims" in report["pending"]["db-0"]
    assert note in report["notes"][0]


def test_local_volumes_run_out(simulate):
    report = simulate([*NODES, local_class(), volume("v", on="b"), database(2, "local")])
    assert (report["placed"], list(report["pending"])) == ({"db-0": "b"}, ["db-1"])


def test_an_immediate_claim_takes_the_smallest_volume_that_will_do(simulate):
    volumes = [
        volume("large", "9Gi", on="a", of=""),
        volume("tiny", "1Mi", on="a", of=""),
        volume("v", "2Gi", on="b", of=""),
    ]
    assert simulate([*NODES, *volumes, claim("c", of=""), user("p", "c")])["placed"] == {"p": "b"}


def test_immediate_volumes_go_to_the_allowed_zones_in_turn(simulate):
    disk = storage_class(
        "disk", mode="Immediate", allowedTopologies=topologies(ZONE, "east", "west", "empty")
    )
    report = simulate([*NODES, node("c", "99", zone="north"), disk, database(4, "disk")])
    assert list(report["placed"].values()) == ["a", "b", "a", "b"]


@pytest.mark.parametrize(("keys", "copies"), [(None, 2), ([HOST], 0), ([], 6)])
def test_a_new_volume_is_where_its_driver_says_or_else_in_the_zone(simulate, keys, copies):
    drivers = [] if keys is None else [{"name": DRIVER, "nodeID": "a", "topologyKeys": keys}]
    nodes = [node("a", "1", zone="east"), node("a2", "2", zone="east"), node("b", "4", zone="west")]
    wish = {"weight": 100, "preference": {"matchExpressions": [requires(HOST, "a")]}}
    first = user("p", "c", cpu="1", affinity={"nodeAffinity": {PREFERRED: [wish]}})
    installed = merge(csi_node("a"), {"spec": {"drivers": drivers}})
    report = simulate(
        [*nodes, installed, storage_class("disk"), claim("c", of="disk"), first], "--copies-of=p"
    )
    assert (report["placed"], report["copies"]["count"]) == ({"p": "a"}, copies)


def test_provisioning_uses_up_published_capacity(simulate):
    storage = [
        storage_class("local"),
        csi_driver(),
        *(pool(name, "2Gi", {HOST: name}, of="local") for name in "ab"),
    ]
    report = simulate([*NODES, *storage, *(user(f"p{number}", ephemeral()) for number in range(5))])
    assert sorted(report["placed"].values()) == ["a", "a", "b", "b"]
    assert "did not have enough free storage" in "".join(report["pending"].values())


def test_a_drained_pod_cannot_leave_its_volume(simulate):
    old = running(workload("StatefulSet", "db", {"volumes": user("", "data")["spec"]["volumes"]}), "a")
    report = simulate([*NODES, *bound("data", on="a"), *old], "--drain=a")
    assert "didn't match PersistentVolume's node affinity" in report["pending"]["db-0"]


def test_each_copy_of_a_stateful_pod_needs_a_volume_of_its_own(simulate):
    volumes = [volume(f"v{number}", on="a") for number in range(3)]
    assert (
        simulate([*NODES, local_class(), *volumes, database(1, "local")], "--copies-of=db")["copies"]["count"]
        == 2
    )


def test_each_pod_gets_a_claim_from_its_template(simulate):
    report = simulate([*NODES, *GPUS, pod("bare", **WITH_GPU), workload("Job", "j", WITH_GPU, parallelism=2)])
    assert list(report["placed"].values()) == ["a", "a"]
    assert "cannot allocate all claims" in "".join(report["pending"].values())


def test_a_missing_template_is_pointed_out(simulate):
    report = simulate([*NODES, pod("p", **WITH_GPU)])
    assert (report["fits"], report["notes"][:1]) == (
        False,
        ["The ResourceClaimTemplate default/gpu is not in the input."],
    )


def test_a_new_node_has_devices_of_its_own(simulate):
    report = simulate([*NODES, *GPUS, workload("Job", "j", WITH_GPU, parallelism=5)], "--add-nodes=1:a")
    assert sorted(report["placed"].values()) == ["a", "a", "a-new-1", "a-new-1"]


def test_a_drained_pod_gives_up_its_devices(simulate):
    holder = merge(devices.consumer("p", "c"), {"metadata": {"uid": "p"}, "spec": {"nodeName": "a"}})
    holder["metadata"]["ownerReferences"] = [{"kind": "StatefulSet", "name": "p", "controller": True}]
    held = devices.allocated("c", "a", "gpu-0", users=["p"])
    report = simulate(
        [*NODES, *GPUS, devices.resource_slice("b", devices.gpus(1)), held, holder], "--drain=a"
    )
    assert report["placed"] == {"p": "b"}


def test_a_placed_pod_lists_its_devices(simulate):
    report = simulate([*NODES, *GPUS, workload("Deployment", "web", WITH_GPU, replicas=3)])
    listed = sorted(each["devices"] for each in report["pods"])
    assert listed == [[], [f"{devices.DRIVER}/a/gpu-0"], [f"{devices.DRIVER}/a/gpu-1"]]


def test_an_extended_resource_gets_a_device_that_becomes_ready(simulate):
    served = devices.device_class(extendedResourceName=devices.RESOURCE)
    host = node("a"), served, devices.resource_slice("a", [devices.attachable()])
    report = simulate([*host, devices.extended("p")], "--emulated-version=1.36")
    assert [each["devices"] for each in report["pods"]] == [[f"{devices.DRIVER}/a/far"]]
    assert "Devices with binding conditions are taken to become ready at once." in report["notes"]
