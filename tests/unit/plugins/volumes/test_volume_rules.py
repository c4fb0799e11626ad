"""What each volume plugin accepts, and what it says otherwise."""

import pytest

from kubesched import Code, CycleState
from kubesched.config._errors import InputError
from tests.support.builders import HOST, ZONE, enabling, node, pod, priority_class
from tests.support.rig import explained, watching
from tests.support.storage import (
    BIND_COMPLETED,
    DRIVER,
    SELECTED_NODE,
    affinity,
    attachment,
    bound,
    claim,
    csi_driver,
    csi_node,
    ephemeral,
    local_class,
    owned_by,
    pool,
    requires,
    storage_class,
    topologies,
    user,
    volume,
)

NODES = [node("a", zone="east"), node("b", zone="west")]
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
NO_VOLUME = "node(s) didn't find available persistent volumes to bind"
OUT_OF_REACH = "node(s) didn't match PersistentVolume's node affinity"
NO_SPACE = "node(s) did not have enough free storage"
FULL = "node(s) exceed max volume count"
DONE = {"annotations": {BIND_COMPLETED: "yes"}}
FOR_C = {"namespace": "default", "name": "c"}
SCORING = {"StorageCapacityScoring": True}
PRIORITY = priority_class("high", 10)


async def refusals(*manifests, **options):
    answer = await explained(*manifests, **options)
    assert answer.nodes, answer.message
    return {name: ", ".join(each.reasons) for name, each in answer.nodes.items() if not each.feasible}


def only_at_filter(name):
    others = ("VolumeRestrictions", "NodeVolumeLimits", "VolumeBinding", "VolumeZone")
    disabled = [{"name": each} for each in others]
    return {"plugins": {"multiPoint": {"disabled": disabled}, "filter": {"enabled": [{"name": name}]}}}


async def test_pods_without_claims_or_disks_skip_every_plugin():
    token = user("token", {"projected": {"sources": []}}, {"emptyDir": {}})
    async with watching(*NODES, pod("plain"), token, gates=SCORING) as rig:
        (profile,) = rig.engine.profiles.values()
        hooks = [each for each in profile.pre_filter + profile.pre_score if "Volume" in each.plugin]
        assert len(hooks) == 5
        for name in ("plain", "token"):
            assert {hook.method(CycleState(), rig.pod(name), None).code for hook in hooks} == {Code.SKIP}


# VolumeBinding


@pytest.mark.parametrize(
    ("objects", "source", "message"),
    [
        ([], "c", 'persistentvolumeclaim "c" not found'),
        ([claim("c", of="")], "c", "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", of="missing")], "c", "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", volumeName="v"), volume("v")], "c", "pod has unbound immediate PersistentVolumeClaims"),
        ([claim("c", volumeName="v", metadata=DONE)], "c", 'persistentvolume "v" not found'),
        (
            [claim("c", volumeName="v", phase="Lost")],
            "c",
            'persistentvolumeclaim "c" bound to non-existent persistentvolume "v"',
        ),
        (
            [claim("c", metadata={"deletionTimestamp": "2025-01-01T00:00:00Z"})],
            "c",
            'persistentvolumeclaim "c" is being deleted',
        ),
        (
            [],
            ephemeral(),
            'waiting for ephemeral volume controller to create the persistentvolumeclaim "p-v0"',
        ),
        (
            [claim("p-v0", metadata=owned_by("p", "an-earlier-pod"))],
            ephemeral(),
            "PVC default/p-v0 was not created for pod default/p (pod is not owner)",
        ),
    ],
)
async def test_a_claim_that_is_of_no_use_anywhere(objects, source, message):
    answer = await explained(*NODES, local_class(), *objects, user("p", source))
    assert answer.message.startswith(f"0/2 nodes are available: {message}.")


async def test_an_ephemeral_volume_uses_the_claim_that_its_pod_owns():
    owner = user("p", ephemeral())
    owner["metadata"]["uid"] = "u"
    owned = claim("p-v0", metadata=owned_by("p", "u"))
    assert await refusals(*NODES, local_class(), volume("v", on="b"), owned, owner) == {"a": NO_VOLUME}


@pytest.mark.parametrize(
    ("offered", "asked", "matches"),
    [
        ({"size": "1Gi"}, {"size": "1Gi"}, True),
        ({"size": "1G"}, {"size": "1Gi"}, False),
        ({"of": "other"}, {}, False),
        (
            {
                "of": "other",
                "metadata": {"annotations": {"volume.beta.kubernetes.io/storage-class": "local"}},
            },
            {},
            True,
        ),
        ({"accessModes": ["ReadWriteOnce", "ReadWriteMany"]}, {"accessModes": ["ReadWriteMany"]}, True),
        ({}, {"accessModes": ["ReadWriteMany"]}, False),
        ({"volumeMode": "Block"}, {}, False),
        ({"volumeMode": "Filesystem"}, {}, True),
        ({}, {"volumeAttributesClassName": "gold"}, False),
        ({"metadata": {"labels": {"tier": "a"}}}, {"selector": {"matchLabels": {"tier": "a"}}}, True),
        ({}, {"selector": {"matchLabels": {"tier": "a"}}}, False),
        ({"phase": "Released"}, {}, False),
        ({"metadata": {"deletionTimestamp": "2025-01-01T00:00:00Z"}}, {}, False),
        ({"claimRef": {"namespace": "default", "name": "another"}}, {}, False),
        ({"claimRef": FOR_C | {"uid": "an-earlier-claim"}}, {}, False),
        ({"claimRef": FOR_C, "phase": "Pending"}, {"selector": {"matchLabels": {"tier": "a"}}}, True),
        ({"claimRef": FOR_C}, {"size": "1Ti"}, False),
    ],
)
async def test_which_volume_a_claim_can_take(offered, asked, matches):
    objects = [local_class(), volume("v", on="a", **offered), claim("c", **asked)]
    expected = dict.fromkeys("b" if matches else "ab", NO_VOLUME)
    assert await refusals(*NODES, *objects, user("p", "c")) == expected


async def test_a_volume_set_aside_for_the_claim_rules_out_the_free_ones():
    volumes = [volume("free"), volume("mine", on="b", claimRef=FOR_C)]
    assert await refusals(*NODES, local_class(), *volumes, claim("c"), user("p", "c")) == {"a": NO_VOLUME}


async def test_two_claims_need_two_volumes_and_one_claim_named_twice_needs_one():
    everywhere = volume("shared", nodeAffinity=affinity([requires(HOST, "a", "b")], [requires(ZONE, "east")]))
    objects = [*NODES, local_class(), everywhere, volume("own", on="b"), claim("c"), claim("d")]
    assert await refusals(*objects, user("p", "c", "d")) == {"a": NO_VOLUME}
    assert await refusals(*objects, user("p", "c", "c")) == {}


async def test_a_node_gets_a_reason_for_bound_and_for_unbound_claims():
    objects = [local_class(), *bound("c", on="b"), claim("d")]
    assert await refusals(*NODES, *objects, user("p", "c", "d")) == {
        "a": f"{OUT_OF_REACH}, {NO_VOLUME}",
        "b": NO_VOLUME,
    }


async def test_a_node_that_migrated_the_plugin_is_judged_by_the_drivers_zone_label():
    nodes = [node(name, labels={"topology.ebs.csi.aws.com/zone": "east"}) for name in "ab"]
    disk = bound(
        "c", awsElasticBlockStore={"volumeID": "vol-1"}, nodeAffinity=affinity([requires(BETA_ZONE, "east")])
    )
    migrated = csi_node("b", migrated=["kubernetes.io/aws-ebs"])
    assert await refusals(*nodes, migrated, *disk, user("p", "c")) == {"a": OUT_OF_REACH}


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([storage_class("dynamic")], {}),
        ([storage_class("dynamic", allowedTopologies=topologies(ZONE, "west"))], {"a": NO_VOLUME}),
        (
            [
                storage_class("dynamic", allowedTopologies=topologies(ZONE, "west")),
                volume("v", on="a", of="dynamic"),
            ],
            {},
        ),
        ([storage_class("dynamic"), csi_driver(capacity=False)], {}),
        ([storage_class("dynamic"), csi_driver(), pool("x", "5Gi", {ZONE: "west"})], {"a": NO_SPACE}),
        ([storage_class("dynamic"), csi_driver(), pool("x", "5Gi", {})], {}),
        ([storage_class("dynamic"), csi_driver(), pool("x", None, {}, maximumVolumeSize="5Gi")], {}),
        *[
            ([storage_class("dynamic"), csi_driver(), useless], {"a": NO_SPACE, "b": NO_SPACE})
            for useless in (
                pool("x", "4Gi", {}),
                pool("x", "1Ti", {}, maximumVolumeSize="4Gi"),
                pool("x", "1Ti", None),
                pool("x", None, {}),
                pool("x", "1Ti", {}, of="other"),
            )
        ],
    ],
)
async def test_where_a_volume_can_be_provisioned(objects, expected):
    assert await refusals(*NODES, *objects, claim("c", "5Gi", of="dynamic"), user("p", "c")) == expected


async def test_a_claim_that_is_being_provisioned_keeps_its_node():
    selected = claim("c", of="dynamic", metadata={"annotations": {SELECTED_NODE: "b"}})
    objects = [storage_class("dynamic"), volume("v", on="a", of="dynamic"), selected]
    assert await refusals(*NODES, *objects, user("p", "c")) == {"a": NO_VOLUME}


async def test_a_malformed_capacity_is_refused_by_name():
    with pytest.raises(InputError, match="maximumVolumeSize: 'much' is not a quantity"):
        await explained(*NODES, pool("x", "1Gi", {}, maximumVolumeSize="much"), pod("p"))


async def scores(*manifests, **options):
    answer = await explained(*NODES, *manifests, **options)
    return [each.scores.get("VolumeBinding") for each in answer.nodes.values()]


async def test_capacity_is_scored_only_behind_its_gate_and_by_the_shape():
    volumes = [volume("tight", "10Gi", on="a"), volume("loose", "40Gi", on="b"), volume("vast", "1Ti")]
    objects = [local_class(), *volumes, claim("c", "8Gi"), user("p", "c")]
    packing = enabling(VolumeBinding={"shape": [{"utilization": 0}, {"utilization": 100, "score": 10}]})
    assert await scores(*objects) == [None, None]
    assert await scores(*objects, gates=SCORING) == [20, 80]
    assert await scores(*objects, version=(1, 36)) == [None, None]
    assert await scores(*objects, version=(1, 37)) == [20, 80]
    assert await scores(*objects, version=(1, 37), profile=packing) == [80, 20]
    off = {"StorageCapacityScoring": False}
    assert await scores(*objects, version=(1, 37), profile=packing, gates=off) == [None, None]
    assert await scores(*objects, gates=SCORING, profile=packing) == [80, 20]
    with pytest.raises(InputError, match=r"shape.* needs .*StorageCapacityScoring"):
        await scores(*objects, profile=packing)


async def test_claims_share_their_pool_and_existing_volumes_come_before_pools():
    objects = [storage_class("dynamic"), csi_driver(), pool("x", "100Gi", {})]
    objects += [volume("v", "20Gi", on="b", of="dynamic"), claim("c", "10Gi", of="dynamic")]
    assert await scores(*objects, claim("d", "30Gi", of="dynamic"), user("p", "c", "d"), gates=SCORING) == [
        60,
        50,
    ]


# VolumeZone


@pytest.mark.parametrize(
    ("volume_labels", "node_labels", "fits"),
    [
        ({ZONE: "east"}, {ZONE: "east"}, True),
        ({ZONE: "east"}, {ZONE: "west"}, False),
        ({ZONE: "east__west"}, {ZONE: "west"}, True),
        ({ZONE: "east____north"}, {ZONE: "west"}, True),
        ({ZONE: "east"}, {}, True),
        ({ZONE: "east"}, {BETA_ZONE: "east"}, False),
        ({BETA_ZONE: "east"}, {ZONE: "east"}, True),
        ({BETA_ZONE: "east"}, {ZONE: "east", BETA_ZONE: "west"}, False),
        ({ZONE: "east", "topology.kubernetes.io/region": "r"}, {ZONE: "east"}, False),
    ],
)
@pytest.mark.parametrize("profile", [None, only_at_filter("VolumeZone")])
async def test_zone_labels(volume_labels, node_labels, fits, profile):
    objects = [node("a", labels=node_labels), *bound("c", metadata={"labels": volume_labels})]
    expected = {} if fits else {"a": "node(s) had no available volume zone"}
    assert await refusals(*objects, user("p", "c"), profile=profile) == expected


# VolumeRestrictions


def gce(name="d", **fields):
    return {"gcePersistentDisk": {"pdName": name, **fields}}


def ebs(name="vol-1", **fields):
    return {"awsElasticBlockStore": {"volumeID": name, **fields}}


def rbd(*monitors, **fields):
    return {"rbd": {"monitors": list(monitors), "image": "i", **fields}}


@pytest.mark.parametrize(
    ("held", "wanted", "clashes"),
    [
        (gce(), gce(), True),
        (gce(), gce("other"), False),
        (gce(readOnly=True), gce(), True),
        (gce(readOnly=True), gce(readOnly=True), False),
        (ebs(readOnly=True), ebs(readOnly=True), True),
        ({"iscsi": {"iqn": "q", "lun": 0}}, {"iscsi": {"iqn": "q", "lun": 1}}, True),
        (rbd("x", "y"), rbd("y", "z", pool="rbd"), True),
        (rbd("x"), rbd("y"), False),
        (rbd("x"), rbd("x", pool="other"), False),
    ],
)
@pytest.mark.parametrize("profile", [None, only_at_filter("VolumeRestrictions")])
async def test_inline_disks(held, wanted, clashes, profile):
    found = await refusals(*NODES, user("holder", held, on="a"), user("p", wanted), profile=profile)
    assert found == ({"a": "node(s) had no available disk"} if clashes else {})


@pytest.mark.parametrize("source", ["c", gce()])
async def test_preemption_evicts_only_the_pod_that_is_in_the_way(source):
    objects = [node("a"), *bound("c", mode="ReadWriteOncePod"), PRIORITY]
    residents = [user("holder", source, on="a"), user("namesake", "c", on="a", namespace="other")]
    answer = await explained(*objects, *residents, user("p", source, priorityClassName="high"))
    assert (answer.nominated_node, answer.victims) == ("a", ["default/holder"])


@pytest.mark.parametrize(
    ("mode", "holder_on", "refused"),
    [("ReadWriteOncePod", "a", "ab"), ("ReadWriteOncePod", "gone", ""), ("ReadWriteOnce", "a", "")],
)
async def test_a_read_write_once_pod_claim_is_taken_on_every_node(mode, holder_on, refused):
    found = await refusals(*NODES, *bound("c", mode=mode), user("holder", "c", on=holder_on), user("p", "c"))
    assert "".join(found) == refused


# NodeVolumeLimits

HOLDER = [*bound("held"), user("holder", "held", on="a")]
EBS, PORTWORX = "ebs.csi.aws.com", "pxd.portworx.com"


@pytest.mark.parametrize(
    ("limit", "objects", "sources", "fits"),
    [
        (2, HOLDER, ["c"], True),
        (1, HOLDER, ["c"], False),
        (None, HOLDER, ["c"], True),
        (2, HOLDER, ["c", "new"], False),
        (0, HOLDER, ["held"], True),
        (2, [*HOLDER, user("sharer", "held", on="a")], ["c"], True),
        (1, [user("holder", "new", on="a")], ["c"], False),
        (1, [user("holder", "new", on="a")], ["new"], True),
        (1, [user("holder", "missing", on="a")], ["c"], True),
        (1, [*bound("nfs", nfs={"server": "s", "path": "/"}), user("holder", "nfs", on="a")], ["c"], True),
        (1, [*bound("left"), attachment("pv-left", "a")], ["c"], False),
        (1, [*bound("left"), attachment("pv-left", "b")], ["c"], True),
        (2, [*HOLDER, attachment("pv-held", "a")], ["c"], True),
        (1, [attachment("pv-c", "a")], ["c"], False),
    ],
)
@pytest.mark.parametrize("profile", [None, only_at_filter("NodeVolumeLimits")])
async def test_what_counts_against_a_limit(limit, objects, sources, fits, profile):
    common = [
        csi_node("a", {DRIVER: limit}),
        storage_class("dynamic"),
        claim("new", of="dynamic"),
        *bound("c"),
    ]
    found = await refusals(*NODES, *common, *objects, user("p", *sources), profile=profile)
    assert found == ({} if fits else {"a": FULL})


@pytest.mark.parametrize(
    ("wanted", "fits"),
    [(ebs("vol-2"), False), ("new", False), (ebs("aws://east/vol-1"), True), (gce(), True)],
)
async def test_in_tree_volumes_count_as_their_drivers(wanted, fits):
    held = [*bound("held", csi={"driver": EBS, "volumeHandle": "vol-1"}), user("holder", "held", on="a")]
    objects = [csi_node("a", {EBS: 1}), storage_class("gp2", "kubernetes.io/aws-ebs"), claim("new", of="gp2")]
    assert await refusals(*NODES, *objects, *held, user("p", wanted)) == ({} if fits else {"a": FULL})


async def test_in_tree_portworx_volumes_count_only_where_the_plugin_is_migrated():
    limits = [
        csi_node("a", {PORTWORX: 0}),
        csi_node("b", {PORTWORX: 0}, migrated=["kubernetes.io/portworx-volume"]),
    ]
    assert await refusals(*NODES, *limits, user("p", {"portworxVolume": {"volumeID": "v"}})) == {"b": FULL}


@pytest.mark.parametrize(
    ("attached", "victims"), [([], ["default/holder"]), ([attachment("pv-held", "a")], [])]
)
async def test_preemption_frees_a_slot_unless_the_volume_would_stay_attached(attached, victims):
    objects = [
        node("a"),
        csi_node("a", {DRIVER: 1}),
        *HOLDER,
        pod("bystander", on="a"),
        *bound("c"),
        PRIORITY,
    ]
    answer = await explained(*objects, *attached, user("p", "c", priorityClassName="high"))
    assert answer.victims == victims


@pytest.mark.parametrize(
    ("source", "wanted", "reason"), [("held", "c", FULL), (gce(), gce(), "node(s) had no available disk")]
)
async def test_a_nominated_pod_keeps_its_slot_and_its_disk(source, wanted, reason):
    nominee = user("nominee", source, status={"nominatedNodeName": "a"})
    objects = [csi_node("a", {DRIVER: 1}), *bound("held"), *bound("c"), nominee]
    assert await refusals(*NODES, *objects, user("p", wanted)) == {"a": reason}


# Defaults for manifests


def default_class(name, created=None):
    metadata = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    return storage_class(name, metadata=metadata | ({"creationTimestamp": created} if created else {}))


@pytest.mark.parametrize(
    ("classes", "of", "expected"),
    [
        ([storage_class("plain")], None, None),
        ([default_class("b"), default_class("a")], None, "a"),
        ([default_class("a", "2024-01-01T00:00:00Z"), default_class("b", "2025-01-01T00:00:00Z")], None, "b"),
        ([default_class("a")], "", ""),
    ],
)
async def test_a_claim_without_a_class_gets_the_default(classes, of, expected):
    async with watching(*classes, claim("c", of=of)) as rig:
        assert rig.get(claim("c"))["spec"].get("storageClassName") == expected


async def test_a_volume_without_a_status_is_available():
    objects = [local_class(), volume("v", on="b", phase=None), claim("c")]
    assert await refusals(*NODES, *objects, user("p", "c")) == {"a": NO_VOLUME}
