"""A pod that a volume plugin rejected is woken by what could help it, and by little else."""

import asyncio
import random

import pytest

from kubesched.cluster.memory._cluster import merge
from kubesched.objects import Pod
from tests.support.builders import HOST, ZONE, node, pod
from tests.support.rig import scheduling, watching, would_wake
from tests.support.storage import (
    BIND_COMPLETED,
    DRIVER,
    MIGRATED,
    SELECTED_NODE,
    affinity,
    attachment,
    bound,
    claim,
    csi_driver,
    csi_node,
    local_class,
    pool,
    requires,
    storage_class,
    topologies,
    user,
    volume,
)
from tests.support.storage_clusters import PLUGINS, ZONES, StorageCluster

pytestmark = pytest.mark.looptime


def put(*manifests):
    return lambda rig: rig.put(*manifests)


def patch(manifest, **change):
    return lambda rig: rig.patch(manifest, change)


def remove(manifest):
    return lambda rig: rig.remove(manifest)


A, C, DISK = node("a", zone="east"), claim("c"), {"gcePersistentDisk": {"pdName": "d"}}
NOTE = {"annotations": {"note": "x"}}
WEST = {"labels": {ZONE: "west"}}
WEST_ONLY = storage_class("local", allowedTopologies=topologies(ZONE, "west"))
SMALL_POOL = pool("x", "1Mi", {}, of="local")
IN_WEST = {"nodeAffinity": affinity([requires(ZONE, "west")])}
IN_TREE = bound("c", awsElasticBlockStore={"volumeID": "vol-1"}, **IN_WEST)
HOLDER = user("holder", "held", on="a")
LIMIT = csi_node("a", {DRIVER: 1})
FOR_C = {"namespace": "default", "name": "c"}

# What stands in the way of a pod with the claim `c`, the changes that wake it, and those that do not.
SITUATIONS = {
    "no claim": ([], [put(C)], [put(claim("d")), put(claim("c", namespace="other")), put(node("b"))]),
    "immediate": (
        [C],
        [
            put(local_class()),
            patch(C, spec={"volumeName": "v"}, metadata={"annotations": {BIND_COMPLETED: "yes"}}),
        ],
        [
            put(storage_class("other")),
            put(storage_class("local", mode="Immediate")),
            patch(C, metadata=NOTE),
            put(node("b")),
        ],
    ),
    "no volume": (
        [local_class(), C, volume("released", phase="Released"), volume("far", on="b")],
        [
            put(volume("v")),
            patch(volume("released"), status={"phase": "Available"}),
            put(node("b")),
            patch(A, metadata={"labels": {HOST: "b"}}),
        ],
        [
            patch(A, metadata=WEST),
            put(volume("v", "1Mi")),
            put(volume("v", of="other")),
            put(volume("v", phase="Pending")),
            patch(volume("far"), metadata=NOTE),
            remove(volume("far")),
            put(csi_node("a")),
            put(pod("x", on="a")),
        ],
    ),
    "set aside": (
        [local_class(), C, volume("far", on="b", claimRef=FOR_C), volume("v")],
        [remove(volume("far")), patch(A, metadata={"labels": {HOST: "b"}})],
        [patch(A, metadata=WEST)],
    ),
    "no volume anywhere": ([local_class(), C], [put(volume("v"))], [put(node("b"))]),
    "selected": (
        [storage_class("local"), claim("c", metadata={"annotations": {SELECTED_NODE: "b"}})],
        [patch(C, metadata={"annotations": {SELECTED_NODE: None}}), put(node("b"))],
        [put(node("z"))],
    ),
    "topology": (
        [WEST_ONLY, C],
        [patch(WEST_ONLY, allowedTopologies=None), patch(A, metadata=WEST)],
        [patch(WEST_ONLY, metadata=NOTE), patch(A, metadata=NOTE)],
    ),
    "capacity": (
        [storage_class("local"), C, csi_driver(), SMALL_POOL],
        [patch(SMALL_POOL, capacity="1Gi"), put(csi_driver(capacity=False)), remove(csi_driver())],
        [patch(SMALL_POOL, capacity="2Mi"), put(pool("y", "1Ti", {}, of="other")), put(csi_driver("other"))],
    ),
    "affinity": (
        bound("c", **IN_WEST),
        [patch(A, metadata=WEST), put(node("b", zone="west"))],
        [
            put(node("b", zone="east")),
            put(volume("v")),
            put(csi_node("a", migrated=["kubernetes.io/aws-ebs"])),
        ],
    ),
    "migration": (IN_TREE, [put(csi_node("a", migrated=["kubernetes.io/aws-ebs"]))], [put(csi_node("a"))]),
    "volume not seen yet": (bound("c")[1:], [put(bound("c")[0])], [put(volume("v"))]),
    "zone": (
        bound("c", metadata=WEST),
        [
            patch(A, metadata=WEST),
            patch(volume("pv-c"), metadata={"labels": None}),
            put(node("b", zone="west")),
        ],
        [put(node("b", zone="east")), patch(volume("pv-c"), metadata=NOTE)],
    ),
    "exclusive": (
        [
            *bound("c", mode="ReadWriteOncePod"),
            user("holder", "c", on="a"),
            user("other", "c", on="a", namespace="x"),
        ],
        [remove(HOLDER), patch(HOLDER, status={"phase": "Succeeded"}), remove(A)],
        [remove(user("other", namespace="x")), put(node("b"))],
    ),
    "limit": (
        [LIMIT, *bound("c"), *bound("held"), HOLDER, user("other", DISK, on="a")],
        [
            remove(HOLDER),
            remove(claim("held")),
            remove(LIMIT),
            put(csi_node("a", {DRIVER: 2})),
            put(node("b")),
            put(user("sharer", "c", on="a")),
        ],
        [
            remove(user("other")),
            put(csi_node("a", {DRIVER: 0})),
            put(claim("d")),
            put(volume("v")),
            patch(C, metadata=NOTE),
        ],
    ),
    "attached": (
        [LIMIT, *bound("c"), volume("v"), attachment("v", "a"), attachment("w", "a", "other")],
        [remove(attachment("v", "a")), remove(volume("v"))],
        [remove(attachment("w", "a")), patch(attachment("v", "a"), status={"attached": True})],
    ),
}


@pytest.mark.parametrize(
    ("objects", "change", "wakes"),
    [
        pytest.param(objects, change, wakes, id=f"{name}-{'wakes' if wakes else 'sleeps'}-{n}")
        for name, (objects, waking, other) in SITUATIONS.items()
        for wakes, changes in ((True, waking), (False, other))
        for n, change in enumerate(changes)
    ],
)
async def test_what_wakes_a_pod(objects, change, wakes):
    async with scheduling(A, *objects, user("p", "c")) as rig:
        pending = rig.engine.queue.get(rig.pod("p").uid)
        assert pending.rejected_by
        await change(rig)
        await asyncio.sleep(2)
        assert (pending.attempts > 1) == wakes


@pytest.mark.parametrize(
    ("change", "wakes"), [(remove(HOLDER), True), (put(node("b")), True), (remove(user("x")), False)]
)
async def test_what_wakes_a_pod_whose_disk_is_taken(change, wakes):
    residents = [user("holder", DISK, on="a"), user("x", {"gcePersistentDisk": {"pdName": "e"}}, on="a")]
    async with scheduling(A, *residents, user("p", DISK)) as rig:
        await change(rig)
        await asyncio.sleep(2)
        assert bool(rig.node_of("p")) == wakes


def alteration(rng, cluster, manifest):
    """A change that the API server would allow, or None."""
    zone, plugin = rng.choice(ZONES), rng.choice(list(PLUGINS))
    limits = {driver: rng.randint(0, 6) for driver in (DRIVER, *PLUGINS.values())}
    choices = {
        "Node": [
            {"metadata": {"labels": {ZONE: zone}}},
            {"metadata": {"labels": {"rack": rng.choice("12")}}},
        ],
        "CSINode": [
            {"spec": csi_node("n", limits)["spec"]},
            {"metadata": {"annotations": {MIGRATED: plugin}}},
        ],
        "PersistentVolume": [
            {"metadata": {"labels": {ZONE: zone, "tier": rng.choice("ab")}}},
            {"spec": {"claimRef": None}, "status": {"phase": "Available"}},
            {"spec": {"capacity": {"storage": f"{rng.randint(1, 10**5)}Mi"}}},
        ],
        "PersistentVolumeClaim": [
            {"metadata": {"annotations": {SELECTED_NODE: rng.choice((None, *cluster.nodes))}}}
        ],
        "StorageClass": [{"allowedTopologies": rng.choice((None, topologies(ZONE, zone)))}],
        "CSIDriver": [{"spec": {"storageCapacity": rng.random() < 0.5}}],
        "CSIStorageCapacity": [{"capacity": f"{rng.randint(1, 60)}Gi"}],
    }.get(manifest["kind"])
    return merge(manifest, rng.choice(choices)) if choices else None


@pytest.mark.parametrize("seed", range(5))
async def test_no_change_that_lets_a_pod_fit_is_missed_and_the_indexes_stay_true(seed, monkeypatch):
    cluster, rng, events, helped = StorageCluster(seed, probes=30), random.Random(seed), [], 0
    names = [each["metadata"]["name"] for each in cluster.probes]
    async with watching(*cluster.objects, *cluster.probes) as rig:
        monkeypatch.setattr(rig.engine.queue, "notify", events.append)
        present = [rig.get(each) for each in cluster.objects if each["kind"] != "PriorityClass"]
        absent, kinds = [], sorted({each["kind"] for each in present})
        before = [await rig.judge(name) for name in names]
        for _ in range(60):
            events.clear()
            kind = rng.choice(kinds)
            candidates = [each for each in present if each["kind"] == kind]
            if absent and (not candidates or rng.random() < 0.25):
                present.append(absent.pop(rng.randrange(len(absent))))
                await rig.put(present[-1])
            else:
                present.remove(chosen := rng.choice(candidates))
                if rng.random() < 0.6 and (changed := alteration(rng, cluster, chosen)):
                    present.append(changed)
                    await rig.put(changed)
                else:
                    absent.append(chosen)
                    await rig.remove(chosen)
            after = [await rig.judge(name) for name in names]
            for name, old, new in zip(names, before, after, strict=True):
                if new.node and not old.node and old.nodes:
                    helped += 1
                    assert woken(rig, name, old, events), (old.message, events)
            before = after
        pods = [each for each in rig.cluster.all(Pod) if each["metadata"]["name"] in names]
    assert helped
    async with watching(*present, *pods) as fresh:
        for name, answer in zip(names, before, strict=True):
            assert reasons(await fresh.judge(name)) == reasons(answer)


def woken(rig, name, answer, events):
    plugins = {each.plugin for each in answer.nodes.values()}
    return would_wake(rig.engine, rig.pod(name), plugins, events)


def reasons(answer):
    return {name: each.reasons for name, each in answer.nodes.items()}
