"""Volume binding with the real volume controller. The test plays the provisioner."""

import pytest

from tests.support.admin import eventually
from tests.support.builders import HOST, manifest, node
from tests.support.controlplane import stop
from tests.support.storage import (
    DRIVER,
    SELECTED_NODE,
    affinity,
    claim,
    csi_driver,
    ephemeral,
    local_class,
    pool,
    requires,
    storage_class,
    user,
    volume,
)


@pytest.fixture(scope="module", autouse=True)
def controllers(plane):
    process = plane.start_controllers("persistentvolume-binder", "statefulset", "ephemeral-volume")
    yield
    stop(process)


@pytest.fixture
async def admin(admin):
    """Also removes what the controllers made."""
    yield admin
    await admin.delete(*await admin.list("apps/v1", "StatefulSet"))
    await admin.delete(*await admin.list("v1", "Pod"))
    await admin.delete(*await admin.list("apps/v1", "ControllerRevision"))
    await admin.delete(*await admin.list("v1", "PersistentVolumeClaim"))


def local_volume(name, size, on):
    made = volume(name, size, on=on, phase=None, local={"path": f"/mnt/{name}"})
    del made["spec"]["csi"]
    return made


async def volume_of(admin, claim_name):
    stored = await admin.get(claim(claim_name))
    return await admin.get(volume(stored["spec"]["volumeName"]))


def node_of(stored_volume):
    (term,) = stored_volume["spec"]["nodeAffinity"]["required"]["nodeSelectorTerms"]
    return term["matchExpressions"][0]["values"][0]


async def test_a_stateful_set_gets_a_local_volume_for_each_replica(admin, run_engine):
    await run_engine()
    template = {"metadata": {"labels": {"app": "db"}}, "spec": user("db")["spec"]}
    spec = {
        "replicas": 4,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": {"app": "db"}},
        "template": template,
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim("data", "5Gi")["spec"]}],
    }
    disks = [local_volume(f"disk-{n}", "10Gi", on) for n, on in enumerate("aab")]
    await admin.create(*map(node, "abc"), local_class(), *disks, local_volume("tiny", "1Gi", "c"))
    await admin.create(manifest("apps/v1", "StatefulSet", "db", spec=spec))

    async def one_left():
        pods = await admin.list("v1", "Pod")
        pending = [each for each in pods if not each["spec"].get("nodeName")]
        return pending if (len(pods), len(pending)) == (4, 1) else None

    (last,) = await eventually(one_left)

    async def lacks_a_volume():
        return "3 node(s) didn't find available persistent volumes" in (await admin.refusal(last))["message"]

    await eventually(lacks_a_volume)
    await admin.create(local_volume("late", "10Gi", "c"))
    assert await admin.bound(last) == "c"

    used = set()
    for replica in await admin.list("v1", "Pod"):
        stored = await volume_of(admin, f"data-{replica['metadata']['name']}")
        assert node_of(stored) == replica["spec"]["nodeName"]
        used.add(stored["metadata"]["name"])
    assert used == {"disk-0", "disk-1", "disk-2", "late"}

    # The replacement of a replica goes back to its data.
    await admin.delete(last)

    async def replaced():
        found = await admin.get(last)
        return found and found["metadata"]["uid"] != last["metadata"]["uid"] and found["spec"].get("nodeName")

    assert await eventually(replaced) == "c"


async def selected_node(admin, wanted, other_than=None):
    async def selected():
        name = (await admin.get(wanted))["metadata"].get("annotations", {}).get(SELECTED_NODE)
        return name != other_than and name

    return await eventually(selected)


async def test_a_volume_is_provisioned_on_another_node_after_the_provisioner_gives_up(admin, run_engine):
    await run_engine()
    pools = {name: pool(name, "10Gi", {HOST: name}) for name in "ab"}
    await admin.create(*map(node, "abc"), storage_class("dynamic"), csi_driver(), *pools.values())
    data = await admin.create(claim("data", "5Gi", of="dynamic"))
    db = await admin.create(user("db", "data"))

    first = await selected_node(admin, data)
    await admin.patch(pools[first], {"capacity": "1Gi"})
    await admin.patch(data, {"metadata": {"annotations": {SELECTED_NODE: None}}})
    assert (await admin.refusal(db))["message"].endswith('provisioning failed for PVC "data"')
    second = await selected_node(admin, data, other_than=first)
    assert {first, second} == {"a", "b"}
    assert await admin.node_of(db) is None

    await admin.create(
        volume(
            "provisioned",
            of="dynamic",
            phase=None,
            metadata={"annotations": {"pv.kubernetes.io/provisioned-by": DRIVER}},
            claimRef={key: data["metadata"][key] for key in ("namespace", "name", "uid")},
            nodeAffinity=affinity([requires(HOST, second)]),
        )
    )
    assert await admin.bound(db) == second


async def test_an_ephemeral_volume_is_bound_once_its_claim_has_been_made(admin, run_engine):
    await run_engine()
    await admin.create(node("a"), node("b"), local_class(), local_volume("scratch", "10Gi", "b"))
    job = await admin.create(user("job", ephemeral()))
    assert await admin.bound(job) == "b"
    assert (await admin.get(claim("job-v0")))["spec"]["volumeName"] == "scratch"
